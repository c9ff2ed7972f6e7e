"""What `solve` and `verify` return."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from tilesat.assessment import Assessment, Costing
from tilesat.display.viewable import Viewable
from tilesat.models.chip import Chip
from tilesat.models.problem import Problem
from tilesat.models.rules import Violation
from tilesat.sensitivity import Sensitivity

if TYPE_CHECKING:
    from rich.console import RenderableType

# A smaller gain on one layer is within the model's error.
TRUSTED_SPEEDUP = 1.10


@dataclass(frozen=True)
class Baseline:
    """The tiling to beat: CANN's, or the user's where we do not know CANN's heuristic."""

    assessment: Assessment | None
    refusal: str | None = None
    origin: str = "CANN"

    def to_json(self) -> dict[str, Any]:
        judged = self.assessment
        costing = judged.costing if judged else None
        broken = judged.violations if judged else []
        return {
            "accepted": judged is not None,
            "legal": judged.legal if judged else None,
            "reason": broken[0].rule if broken else self.refusal,
            "tiling": judged.tiling if judged else None,
            "cycles": costing.cycles if costing else None,
            "traffic": costing.traffic if costing else None,
            "busy_cores": costing.busy_cores if costing else None,
            "origin": self.origin,
        }


class SecondOpinion(NamedTuple):
    """Both tilings timed by the replay, which shares no closed form with the objective."""

    cycles: int
    baseline_cycles: int


@dataclass(frozen=True)
class Solution(Viewable):
    """The best tiling found for one problem. `optimal` means proved, for tilesat's cost model."""

    problem: Problem
    chip: Chip
    target: str | None
    kernel: str
    objective: str
    status: str
    seconds: float
    ours: Assessment | None = None
    bound: int | None = None
    baseline: Baseline | None = None
    second_opinion: SecondOpinion | None = None
    sensitivity: Sensitivity | None = None
    conflict: tuple[str, ...] = ()
    message: str | None = None
    notes: list[str] = field(default_factory=list)
    interrupted: bool = False

    @property
    def tiling(self) -> dict[str, int] | None:
        return self.ours.tiling if self.ours else None

    @property
    def costing(self) -> Costing | None:
        return self.ours.costing if self.ours else None

    @property
    def baseline_costing(self) -> Costing | None:
        """The baseline's costs, if it gives the right output and so can be compared."""
        judged = self.baseline.assessment if self.baseline else None
        return judged.costing if judged and judged.comparable else None

    @property
    def cycles(self) -> int | None:
        return self.costing.cycles if self.costing else None

    @property
    def time_us(self) -> float | None:
        return self.costing.time_us if self.costing else None

    @property
    def gap(self) -> float | None:
        """How far the objective may be above the optimum: 0 once it is proved."""
        if self.costing is None or self.bound is None:
            return None
        value = self.costing.measures[self.objective]
        return 0.0 if value == self.bound else value / max(self.bound, 1) - 1

    @property
    def speedup(self) -> float | None:
        ours, theirs = self.costing, self.baseline_costing
        return theirs.cycles / ours.cycles if ours and theirs else None

    @property
    def saved_us(self) -> float:
        """Modelled time saved over all occurrences of the layer; 0 where the baseline is kept."""
        ours, theirs = self.costing, self.baseline_costing
        if not ours or not theirs or self.keep_baseline:
            return 0.0
        return (theirs.time_us - ours.time_us) * self.problem.count

    @property
    def keep_baseline(self) -> bool:
        """The model or the replay finds our tiling no faster than the baseline."""
        replayed = self.second_opinion
        if replayed and replayed.cycles >= replayed.baseline_cycles:
            return True
        return self.speedup is not None and self.speedup <= 1

    @property
    def worth_deploying(self) -> bool:
        """Ours is faster by more than the model's error, or there is no working baseline."""
        if self.ours is None or not self.ours.legal or self.keep_baseline:
            return False
        return self.speedup is None or self.speedup >= TRUSTED_SPEEDUP

    @property
    def advice(self) -> str:
        """In a sentence, where the gain comes from, or that there is none to trust."""
        from tilesat.advice import advice

        return advice(self)

    def to_json(self) -> dict[str, Any]:
        line: dict[str, Any] = {"problem": self.problem.to_record(), "status": self.status}
        if self.target is not None:
            line["target"] = self.target
        if self.ours and (costing := self.costing):
            line |= {
                "tiling": self.tiling,
                "objective": self.objective,
                **costing.measures,
                "bound": self.bound,
                "gap": self.gap,
                "time_us": costing.time_us,
                "counters": self.ours.counters,
                "pipes": costing.pipes,
                "bottleneck": costing.bottleneck,
                "cube_utilisation": costing.cube_utilisation,
                "replay": self.second_opinion._asdict() if self.second_opinion else None,
                "keep_heuristic": self.keep_baseline,
                "advice": self.advice,
            }
            if self.sensitivity:
                line["sensitivity"] = self.sensitivity._asdict() | {"safe": self.sensitivity.safe}
        else:
            reason = self.conflict[0] if self.conflict else "no-legal-tiling"
            line |= {"reason": reason, "conflict": list(self.conflict), "message": self.message}
        return line | {
            "heuristic": self.baseline.to_json() if self.baseline else None,
            "speedup": self.speedup,
            "kernel": self.kernel,
            "notes": self.notes,
            "seconds": self.seconds,
        }

    def __rich__(self) -> "RenderableType":
        from tilesat.display.layer import solution_view

        return solution_view(self)


@dataclass(frozen=True)
class Judged(Viewable):
    """One tiling of a problem, held against the rules."""

    problem: Problem
    chip: Chip
    target: str | None
    origin: str
    """Whose tiling it is: "given", "CANN" or "tilesat"."""
    assessment: Assessment

    @property
    def tiling(self) -> dict[str, int]:
        return self.assessment.tiling

    @property
    def legal(self) -> bool:
        return self.assessment.legal

    @property
    def violations(self) -> list[Violation]:
        return self.assessment.violations

    def to_json(self) -> dict[str, Any]:
        return {
            "problem": self.problem.to_record(),
            **({} if self.target is None else {"target": self.target}),
            "tiling": self.tiling,
            "origin": self.origin,
            "legal": self.legal,
            "violations": [violation._asdict() for violation in self.violations],
        }


@dataclass(frozen=True)
class Verdict(Judged):
    """What `verify` finds. `solution` holds the optimum unless that was not asked for."""

    solution: Solution | None

    @property
    def counters(self) -> dict[str, int] | None:
        return self.assessment.counters

    @property
    def cycles(self) -> int | None:
        return self.assessment.cycles

    @property
    def optimum(self) -> int | None:
        return self.solution.cycles if self.solution else None

    @property
    def gap(self) -> float | None:
        """Cycles over the optimum's, less 1; None for a tiling that gives a wrong output."""
        if self.optimum is None or self.cycles is None or not self.assessment.comparable:
            return None
        return self.cycles / self.optimum - 1

    def to_json(self) -> dict[str, Any]:
        costing = self.assessment.costing
        line = super().to_json() | {
            "counters": self.counters,
            "cycles": self.cycles,
            "time_us": costing.time_us if costing else None,
            "traffic": costing.traffic if costing else None,
        }
        if self.solution is not None:
            line |= {
                "optimum": self.optimum,
                "gap": self.gap,
                "optimum_status": self.solution.status,
            }
        return line

    def __rich__(self) -> "RenderableType":
        from tilesat.display.layer import verdict_view

        return verdict_view(self)
