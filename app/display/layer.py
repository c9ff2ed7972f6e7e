"""One layer in full: two tilings side by side."""

from collections.abc import Callable, Iterator, Mapping

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from tilesat.advice import gap_sentence
from tilesat.assessment import Assessment, Costing
from tilesat.display.text import duration, printable, size
from tilesat.models.chip import Chip
from tilesat.models.problem import Problem
from tilesat.results import Solution, Verdict

_BAR_CELLS = 16
_PIPE_NAMES = {
    "MTE2": "MTE2 (fetch)",
    "MTE1": "MTE1 (load L0)",
    "CUBE": "cube",
    "FIX": "Fixpipe (write)",
}


def solution_view(solution: Solution) -> RenderableType:
    parts: list[RenderableType] = [
        heading(solution.problem, solution.chip),
        Text(_status(solution)),
    ]
    columns = {"tilesat": solution.ours}
    if (baseline := solution.baseline) is not None:
        columns[baseline.origin] = baseline.assessment
        if baseline.assessment is None and solution.ours is None:
            parts.append(Text(f"CANN's tiler refuses it too ({baseline.refusal})."))
    if solution.costing is not None:
        parts.append(_comparison(columns))
    if baseline is not None and baseline.assessment is not None:
        parts += broken_rules(f"{baseline.origin} breaks ", baseline.assessment)
    parts.append(Text(printable(solution.advice), style="bold"))
    if (spread := solution.sensitivity) is not None:
        outcome = "ours stays faster" if spread.safe else "the win is not safe"
        cause = f"; {spread.most_sensitive_to} matters most" if spread.most_sensitive_to else ""
        span = f"{spread.low:.2f}x to {spread.high:.2f}x"
        parts.append(Text(f"As the guessed constants vary: {span}, so {outcome}{cause}."))
    return Group(*parts, *_notes(solution.notes))


def verdict_view(verdict: Verdict) -> RenderableType:
    whose = "CANN's tiling" if verdict.origin == "CANN" else "The tiling"
    finding = (
        Text(f"{whose} is legal.", "green")
        if verdict.legal
        else Text(f"{whose} is ILLEGAL.", "red")
    )
    parts: list[RenderableType] = [heading(verdict.problem, verdict.chip), finding]
    parts += broken_rules("  ", verdict.assessment)
    solution = verdict.solution
    columns = {verdict.origin: verdict.assessment, "optimum": solution.ours if solution else None}
    if verdict.assessment.costing is not None:
        parts.append(_comparison(columns))
    if gap := gap_sentence(verdict):
        parts.append(Text(gap, "bold"))
    if solution is not None and solution.ours is None:
        parts.append(Text(printable(solution.advice)))
    return Group(*parts, *_notes(solution.notes if solution else []))


def heading(problem: Problem, chip: Chip) -> Text:
    name = f"{problem.name}: " if problem.name else ""
    return Text(
        printable(f"{name}{problem.op} {problem.shape}, {problem.dtype}, on {chip.name}"), "bold"
    )


def _status(solution: Solution) -> str:
    if solution.ours is not None and solution.bound is None:
        return f"{solution.kernel}: the record's own tiling, with no search. Times are modelled."
    outcome = {
        "optimal": f"proved optimal for {solution.objective}",
        "feasible": f"best so far, at most {solution.gap or 0:.1%} above the optimum",
        "infeasible": "no legal tiling",
    }[solution.status]
    return f"{solution.kernel}: {outcome}, in {solution.seconds:.2f} s. Times are modelled."


def broken_rules(prefix: str, assessment: Assessment) -> list[Text]:
    return [Text(f"{prefix}{rule}: {message}", "red") for rule, message in assessment.violations]


def _notes(notes: list[str]) -> list[Text]:
    return [Text(f"Note: {note}", "dim") for note in notes]


def _comparison(columns: Mapping[str, Assessment | None]) -> Table:
    costings = {title: a.costing for title, a in columns.items() if a and a.costing}
    table = Table("", *costings, box=box.SIMPLE_HEAD, pad_edge=False)
    table.columns[0].no_wrap = True
    longest = max(costing.cycles for costing in costings.values())
    sections: list[Callable[[Costing], Iterator[tuple[str, str]]]] = [
        _totals,
        lambda costing: _pipes(costing, longest),
        _buffers,
        _tiling,
    ]
    for section in sections:
        cells = [dict(section(costing)) for costing in costings.values()]
        for label in cells[0]:
            if any(column[label] for column in cells):
                table.add_row(label, *(column[label] for column in cells))
        table.add_section()
    return table


def _bar(share: float) -> str:
    filled = min(round(share * _BAR_CELLS), _BAR_CELLS)
    return "#" * filled + "." * (_BAR_CELLS - filled)


def _totals(costing: Costing) -> Iterator[tuple[str, str]]:
    yield "time", f"{duration(costing.time_us)} ({costing.cycles:,} cycles)"
    yield "traffic", size(costing.traffic)
    yield "busy cores", f"{costing.busy_cores} of {costing.kernel.cores}"
    yield "cube utilisation", f"{costing.cube_utilisation:.0%}"
    yield "bottleneck", _PIPE_NAMES.get(costing.bottleneck, costing.bottleneck)


def _pipes(costing: Costing, longest: int) -> Iterator[tuple[str, str]]:
    for pipe, cycles in costing.pipes.items():
        busy = f"{_bar(cycles / longest)} {duration(costing.kernel.chip.microseconds(cycles))}"
        yield _PIPE_NAMES.get(pipe, pipe), busy if cycles else ""


def _buffers(costing: Costing) -> Iterator[tuple[str, str]]:
    for name, used, capacity in costing.buffers:
        yield name, f"{_bar(used / capacity)} {used / capacity:.0%}, {size(used)}"


def _tiling(costing: Costing) -> Iterator[tuple[str, str]]:
    loops = [loop for loop in costing.loops if loop.trips > 1 or loop.moves]
    lines = [
        " " * depth + f"{loop.trips} x {loop.over}" + (f": {loop.moves}" if loop.moves else "")
        for depth, loop in enumerate(loops)
    ]
    yield "loops of a core", "\n".join(lines)
    fields = costing.kernel.free_fields(costing.tiling)
    yield "fields", " ".join(f"{name}={value:d}" for name, value in fields.items())
