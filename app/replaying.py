"""`replay`: run a tiling's instructions on a model of the core."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tilesat.arguments import ChipLike, given_record
from tilesat.assessment import assess
from tilesat.formats.perfetto import Timeline, write_trace
from tilesat.models.errors import InputError, not_covered
from tilesat.models.kernel import Fields, Kernel
from tilesat.models.problem import Problem
from tilesat.models.registry import kernel_for
from tilesat.models.replay.outcome import Event, ReplayFault, ReplayMode
from tilesat.models.values import checked
from tilesat.options import Options
from tilesat.records import Record
from tilesat.results import Judged, Solution
from tilesat.verifying import tiling_or_canns

if TYPE_CHECKING:
    from rich.console import RenderableType


@dataclass(frozen=True)
class Replayed(Judged):
    """What a tiling's instructions did. One that gives a wrong output has no cycles or counters."""

    cycles: int | None = None
    counters: dict[str, int] | None = None
    matches: bool | None = None
    """With data: whether the kernel's output equals the operator computed directly."""
    fault: str | None = None
    """Why it does not."""
    events: list[Event] = field(default_factory=list, repr=False)

    @property
    def time_us(self) -> float | None:
        return None if self.cycles is None else self.chip.microseconds(self.cycles)

    @property
    def objective_cycles(self) -> int | None:
        """What the closed form that the solver minimises says of the same tiling."""
        return None if self.cycles is None else self.assessment.cycles

    @property
    def timeline(self) -> Timeline:
        title = f"{self.problem.label} ({self.problem.op}, {self.origin} tiling)"
        return Timeline(title, self.chip.clock_mhz, self.events)

    def to_json(self) -> dict[str, Any]:
        optional = {"matches": self.matches, "fault": self.fault}
        return {
            **super().to_json(),
            "counters": self.counters,
            "cycles": self.cycles,
            "time_us": self.time_us,
            "objective_cycles": self.objective_cycles,
            **{key: value for key, value in optional.items() if value is not None},
        }

    def __rich__(self) -> "RenderableType":
        from tilesat.display.replay import replay_view

        return replay_view(self)


def replay(
    problem: Problem,
    tiling: Fields | None = None,
    chip: ChipLike | None = None,
    *,
    target: str | None = None,
    data: bool = False,
    trace: str | Path | None = None,
) -> Replayed:
    """Run `tiling`, or CANN's, or our optimum where CANN's heuristic is not known.

    With `data`, also move values through the buffers and compare the output. `trace` names a file
    for a timeline that Perfetto opens.
    """
    record = given_record(problem, tiling, chip, target)
    mode = ReplayMode(data=checked("data", data, bool), trace=trace is not None)
    result = replay_record(record, mode, Options())
    if isinstance(result, Solution):
        raise InputError("no-tiling", f"there is no legal tiling to replay: {result.message}")
    if trace is not None:
        write_trace(Path(trace), [result.timeline])
    return result


def replay_record(
    record: Record, mode: ReplayMode, options: Options, solve: bool = False
) -> Replayed | Solution:
    """With `solve`, a record without a tiling gets ours. If there is none, its `Solution`."""
    kernel = kernel_for(record.problem, record.chip, record.target)
    if not kernel.has_replay:
        raise not_covered(f"there is no replay for {kernel.name}")
    if record.tiling is None and (solve or kernel.baseline() is None):
        # Imported here so that replaying alone never waits for the solver to load.
        from tilesat.solving import solve_record

        solution = solve_record(record, replace(options, replay=False))
        if solution.interrupted:
            raise KeyboardInterrupt
        if solution.ours is None:
            return solution
        origin, assessment = "tilesat", solution.ours
    else:
        origin = "CANN" if record.tiling is None else "given"
        assessment = assess(kernel, tiling_or_canns(kernel, record.tiling))
    judged = Replayed(record.problem, kernel.chip, record.target, origin, assessment)
    return _run(kernel, judged, mode) if mode.data or assessment.comparable else judged


def _run(kernel: Kernel[Any], judged: Replayed, mode: ReplayMode) -> Replayed:
    def failed(fault: str) -> Replayed:
        return replace(judged, matches=False if mode.data else None, fault=fault)

    if (costing := judged.assessment.costing) is None:
        return failed("a field is out of range, so the kernel cannot start")
    try:
        run = kernel.replay(costing.tiling, mode)
    except ReplayFault as fault:
        return failed(str(fault))
    if run.matches is False:
        return failed("the output differs from the operator computed directly")
    if not judged.assessment.comparable:
        # Races, hangs and slips in the kernel's own index arithmetic leave no mark on our values.
        rules = ", ".join(dict.fromkeys(violation.rule for violation in judged.violations))
        return failed(f"the replay's values came out right, but it does not model {rules}")
    return replace(
        judged, cycles=run.cycles, counters=run.counters, matches=run.matches, events=run.events
    )
