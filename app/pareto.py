"""`pareto_front`: every tiling that no other beats in both cycles and a second measure."""

import time
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from tilesat.arguments import ChipLike, given_options, given_record
from tilesat.assessment import as_searched
from tilesat.display.viewable import Viewable
from tilesat.models.errors import InputError, known_name
from tilesat.models.problem import Problem
from tilesat.options import Options
from tilesat.records import Record
from tilesat.results import Solution
from tilesat.solver.formulation import Limit, spelled
from tilesat.solver.search import search
from tilesat.solving import limits_of, solve_record

if TYPE_CHECKING:
    from rich.console import RenderableType

MEASURE_TITLES = {"traffic": "global-memory traffic", "l1_bytes": "L1 use"}


@dataclass(frozen=True)
class Front(Viewable):
    against: str
    fastest: Solution
    """The answer of `solve`, which also says why if nothing fits."""
    points: list[Solution]
    """From the fastest to the most frugal: cycles rise and the measure falls, both strictly."""
    complete: bool
    """If not, slower points are missing, and a tiling as fast as the last may be more frugal."""
    seconds: float
    interrupted: bool = False

    @property
    def status(self) -> str:
        return "infeasible" if not self.points else "optimal" if self.complete else "feasible"

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The cycles and the measure of each point."""
        return [(_measure(point, "cycles"), _measure(point, self.against)) for point in self.points]

    def to_json(self) -> dict[str, Any]:
        solved = self.fastest.to_json()
        shared = ("problem", "target", "reason", "message", "heuristic", "kernel", "notes")
        return {key: solved[key] for key in shared if key in solved} | {
            "status": self.status,
            "against": self.against,
            "complete": self.complete,
            "front": [
                {**costing.measures, "time_us": costing.time_us, "tiling": point.tiling}
                for point in self.points
                if (costing := point.costing)
            ],
            "seconds": self.seconds,
        }

    def __rich__(self) -> "RenderableType":
        from tilesat.display.front import front_view

        return front_view(self)


def pareto_front(
    problem: Problem,
    against: str = "traffic",
    chip: ChipLike | None = None,
    *,
    target: str | None = None,
    **options: Any,
) -> Front:
    """The exact front of cycles against "traffic" or "l1_bytes".

    `options` are the fields of `Options`; `time_limit` is for the whole front.
    """
    record = given_record(problem, chip=chip, target=target)
    return front_of_record(record, against, given_options(options))


def front_of_record(record: Record, against: str, options: Options) -> Front:
    """Ask again and again for the fastest tiling that is more frugal than the last."""
    started = time.monotonic()
    against = known_name(against, MEASURE_TITLES, "measure")
    options = replace(options, objective="cycles", replay=False)
    fastest = solve_record(record, options)
    walk = _Walk(fastest, against, options, started + options.time_limit)
    complete = walk.run()
    seconds = time.monotonic() - started
    return Front(against, fastest, walk.points, complete, seconds, walk.interrupted)


class _Walk:
    def __init__(self, fastest: Solution, against: str, options: Options, deadline: float) -> None:
        self.points = [fastest] if fastest.ours else []
        self.interrupted = fastest.interrupted
        self._fastest = fastest
        self._against = against
        self._options = options
        self._deadline = deadline

    def run(self) -> bool:
        """Whether the walk reached the front's end."""
        if self._fastest.status != "optimal":
            return not self.points
        try:
            while self._step():
                pass
        except TimeoutError:
            return False
        except KeyboardInterrupt:
            self.interrupted = True
            return False
        return True

    def _step(self) -> bool:
        last = self.points[-1]
        found = self._least("cycles", self._against, _measure(last, self._against) - 1)
        if found is None:
            return False
        if found.cycles != last.cycles:
            self.points.append(found)
        else:
            # There can be many such ties, so go straight to the most frugal of them.
            self.points[-1] = (
                self._least(self._against, "cycles", _measure(last, "cycles")) or found
            )
        return True

    def _least(self, objective: str, limited: str, most: int) -> Solution | None:
        """The proved optimum among tilings whose `limited` measure is at most `most`."""
        if self.interrupted:
            raise KeyboardInterrupt
        if (seconds := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        options, costing = self._options, self._fastest.costing
        assert costing is not None
        kernel = costing.kernel
        # Naming the measure as limited stops the space from pruning what is frugal in it.
        limits = {self._against: Limit(None, None)} | spelled(kernel, limits_of(kernel, options))
        limits[limited] = Limit(limits.get(limited, Limit(None, None)).low, most)
        try:
            outcome = search(
                kernel, objective, limits, seconds, options.screen, options.cpsat_parameters
            )
        except InputError as error:
            # The time ran out before a first tiling; the points so far still stand.
            if error.reason == "time-limit":
                raise TimeoutError from None
            raise
        if outcome.interrupted:
            raise KeyboardInterrupt
        if outcome.status == "feasible":
            raise TimeoutError
        if outcome.fields is None:
            return None
        ours = as_searched(kernel, outcome.fields)
        return replace(self._fastest, ours=ours, bound=ours.cycles, sensitivity=None)


def _measure(solution: Solution, name: str) -> int:
    assert solution.costing is not None
    return solution.costing.measures[name]
