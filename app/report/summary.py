"""A result reduced to plain values: what a report draws, and what a study keeps on disk."""

from dataclasses import dataclass, replace
from typing import Any

import msgspec

from tilesat.advice import gap_sentence
from tilesat.assessment import Assessment, Costing
from tilesat.display.text import printable
from tilesat.models.problem import Problem
from tilesat.records import BadRecord, Record
from tilesat.results import Solution, Verdict

Result = Solution | Verdict | BadRecord
Reported = Result | tuple[Record, Solution | Verdict]
"""A result, or a pair whose record adds what a profile measured."""


class Figures(msgspec.Struct, frozen=True):
    """One tiling's modelled costs, for one occurrence of its layer."""

    cycles: int
    time_us: float
    traffic: int
    l1_bytes: int
    busy_cores: int
    bottleneck: str
    cube_utilisation: float


class Roofline(msgspec.Struct, frozen=True):
    """A layer's useful work, and the chip's limits for it."""

    operations: float
    peak_operations_per_us: float
    l2_bytes_per_us: float


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    """Nothing here depends on the layer's name or count, so equal problems share one."""

    status: str
    message: str
    origin: str = "CANN"
    """Whose tiling the baseline is: "CANN" or "given"."""
    ours: Figures | None = None
    baseline: Figures | None = None
    """None unless the baseline gives the right output, so that its time means something."""
    keep_baseline: bool = False
    faults: tuple[str, ...] = ()
    """The rules that the baseline breaks."""
    roofline: Roofline | None = None
    detail: msgspec.Raw = msgspec.Raw(b"{}")
    """What layer.js draws, already as JSON: a tenth of the memory of the objects."""

    @property
    def free_fields(self) -> dict[str, int]:
        """Our tiling, without the fields that follow from the others."""
        return dict(msgspec.json.decode(self.detail)["ours"]["tiling"]) if self.ours else {}

    @property
    def speedup(self) -> float | None:
        return self.baseline.cycles / self.ours.cycles if self.ours and self.baseline else None

    @property
    def saved_us(self) -> float:
        if not self.ours or not self.baseline or self.keep_baseline:
            return 0.0
        return self.baseline.time_us - self.ours.time_us


@dataclass(frozen=True, slots=True)
class Row:
    """One line of a report."""

    label: str
    problem: Problem | None
    summary: Summary
    layer: int
    """Rows of one layer, under the settings of a sweep, have the same number."""
    setting: int = 0
    measured_us: float | None = None
    """From a profile: the total of all its calls."""

    @property
    def count(self) -> int:
        return self.problem.count if self.problem else 1

    @property
    def saved_us(self) -> float:
        return self.summary.saved_us * self.count


def label_of(problem: Problem | None, source: str = "") -> str:
    return printable(problem.label if problem else source or "(unreadable)")


def row_of(reported: Reported, layer: int) -> Row:
    if isinstance(reported, tuple):
        record, result = reported
        return replace(row_of(result, layer), measured_us=record.findings.get("measured_us"))
    source = reported.source if isinstance(reported, BadRecord) else ""
    return Row(label_of(reported.problem, source), reported.problem, summarise(reported), layer)


def summarise(result: Result) -> Summary:
    if isinstance(result, BadRecord):
        return Summary(status="invalid", message=printable(result.message))
    if isinstance(result, Verdict):
        message = _judgement(result)
        status = "legal" if result.legal else "illegal"
        return _summary(status, message, result.solution, result.assessment, result.origin)
    baseline = result.baseline
    judged, origin = (baseline.assessment, baseline.origin) if baseline else (None, "CANN")
    return _summary(result.status, result.advice, result, judged, origin)


def _judgement(verdict: Verdict) -> str:
    if not verdict.legal:
        return " ".join(f"{rule}: {message.rstrip('.')}." for rule, message in verdict.violations)
    return " ".join(filter(None, ("This tiling breaks no rule.", gap_sentence(verdict))))


def _summary(
    status: str, message: str, solution: Solution | None, judged: Assessment | None, origin: str
) -> Summary:
    ours = solution.costing if solution else None
    theirs = judged.costing if judged and judged.comparable else None
    slower = bool(ours and theirs and ours.cycles >= theirs.cycles)
    replay = solution.second_opinion if solution else None
    detail = {
        "ours": _side(solution.ours if solution else None),
        "baseline": _side(judged),
        "kernel": solution.kernel if solution else None,
        "notes": solution.notes if solution else [],
        "replay": replay,
        "sensitivity": solution.sensitivity if solution else None,
    }
    return Summary(
        status=status,
        message=printable(message),
        origin=origin,
        ours=_figures(ours) if ours else None,
        baseline=_figures(theirs) if theirs else None,
        keep_baseline=slower or bool(solution and replay and solution.keep_baseline),
        faults=tuple(violation.rule for violation in judged.violations) if judged else (),
        roofline=_roofline(costing) if (costing := ours or theirs) else None,
        detail=msgspec.Raw(msgspec.json.encode(detail)),
    )


def _figures(costing: Costing) -> Figures:
    return Figures(
        **costing.measures,
        time_us=costing.time_us,
        bottleneck=costing.bottleneck,
        cube_utilisation=costing.cube_utilisation,
    )


def _roofline(costing: Costing) -> Roofline | None:
    if not costing.traffic:
        return None  # The operands of the basic API start on the chip.
    chip = costing.kernel.chip
    return Roofline(
        operations=2.0 * costing.kernel.useful_macs,
        peak_operations_per_us=2.0 * costing.peak_macs_per_cycle * chip.clock_mhz,
        l2_bytes_per_us=1000.0 * chip.l2_gb_s,
    )


def _side(judged: Assessment | None) -> dict[str, Any] | None:
    if judged is None:
        return None
    side: dict[str, Any] = {"tiling": judged.tiling, "violations": judged.violations}
    if costing := judged.costing:
        side |= {
            "tiling": costing.kernel.free_fields(costing.tiling),
            "cycles": costing.cycles,
            "time": round(costing.time_us, 3),
            "cores": costing.busy_cores,
            "traffic": costing.traffic,
            "spilled": costing.spilled_bytes,
            "flows": costing.flows,
            "buffers": costing.buffers,
            "pipes": costing.pipes,
            "loops": costing.loops if judged.comparable else [],
        }
    return side
