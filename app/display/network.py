"""Many layers as one table."""

from collections.abc import Sequence
from pathlib import PurePath

from rich import box
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from tilesat.display.text import baseline_title, duration, printable, ratio, whose
from tilesat.records import Record
from tilesat.results import TRUSTED_SPEEDUP, Solution, Verdict


def _table(*numeric: str, last: str) -> Table:
    names = (Column(title, overflow="fold", min_width=12) for title in ("layer", "shape"))
    figures = (Column(title, justify="right", no_wrap=True) for title in numeric)
    return Table(
        *names,
        *figures,
        Column(last, overflow="fold"),
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        padding=(0, 1, 0, 0),
    )


def _names(record: Record) -> tuple[str, str]:
    problem = record.problem
    kind = "" if problem.op == "conv3d" else problem.op.removeprefix("conv3d_") + " "
    return printable(problem.name or PurePath(record.source).name), kind + problem.shape


def _measured_us(record: Record) -> float | None:
    return record.findings.get("measured_us")


def _remark(solution: Solution) -> str:
    baseline = solution.baseline
    if solution.ours is None:
        return "no legal tiling"
    if solution.status != "optimal":
        return f"unproved, gap {solution.gap:.1%}"
    if baseline is None:
        return "no baseline"
    if baseline.assessment is None:
        return f"CANN refuses: {baseline.refusal}"
    if solution.speedup is None:
        return f"{baseline.origin} illegal: {baseline.assessment.violations[0].rule}"
    if solution.keep_baseline:
        return f"keep {whose(baseline.origin)}"
    if (spread := solution.sensitivity) is not None:
        return f"{spread.low:.2f}x to {spread.high:.2f}x"
    return "" if solution.worth_deploying else "within error"


def solutions_view(solved: Sequence[tuple[Record, Solution]]) -> RenderableType:
    """Ranked by time saved, or by measured time where a profile gave it."""
    profiled = any(_measured_us(record) is not None for record, _ in solved)
    rival = baseline_title(solution.baseline.origin for _, solution in solved if solution.baseline)
    table = _table(
        "count", *["measured"] * profiled, rival, "tilesat", "speed-up", "saved", last=""
    )
    ranked = sorted(solved, key=lambda pair: (-(_measured_us(pair[0]) or 0), -pair[1].saved_us))
    for record, solution in ranked:
        theirs = solution.baseline_costing
        table.add_row(
            *_names(record),
            str(solution.problem.count),
            *[duration(_measured_us(record))] * profiled,
            duration(theirs.time_us if theirs else None),
            duration(solution.time_us),
            ratio(solution.speedup),
            duration(solution.saved_us or None),
            _remark(solution),
        )
    solutions = [solution for _, solution in ranked]
    failures = [Text(printable(f"{s.problem.label}: {s.message}")) for s in solutions if s.message]
    return Group(table, *_totals(solutions), *failures, *_notes(solutions))


def _totals(solutions: Sequence[Solution]) -> list[Text]:
    proved = sum(solution.status == "optimal" for solution in solutions)
    seconds = sum(solution.seconds for solution in solutions)
    lines = [Text(f"{proved} of {len(solutions)} layers proved optimal in {seconds:.1f} s.")]
    compared = [(s, theirs) for s in solutions if s.ours and (theirs := s.baseline_costing)]
    if compared:
        before = sum(theirs.time_us * solution.problem.count for solution, theirs in compared)
        saved = sum(solution.saved_us for solution, _ in compared)
        scope = (
            "" if len(compared) == len(solutions) else f" of the {len(compared)} compared layers"
        )
        change = (
            f"{duration(before)} -> {duration(before - saved)}, {before / (before - saved):.2f}x"
        )
        lines.append(Text(f"Total{scope}: {change}, saving {duration(saved)}.", "bold"))
    elif total := sum((s.time_us or 0) * s.problem.count for s in solutions):
        lines.append(Text(f"Total: {duration(total)}.", "bold"))
    error = f"a gain under {TRUSTED_SPEEDUP - 1:.0%} on one layer is within the model's error"
    return [*lines, Text(f"Times are modelled, not measured; {error}.")]


def _notes(solutions: Sequence[Solution]) -> list[Text]:
    """Each distinct note once, with the first few layers that it is about."""
    layers: dict[str, list[str]] = {}
    for solution in solutions:
        for note in solution.notes:
            layers.setdefault(note, []).append(solution.problem.label)
    lines = []
    for note, labels in layers.items():
        others = f" and {len(labels) - 1} more" if len(labels) > 1 else ""
        lines.append(Text(printable(f"Note ({labels[0]}{others}): {note}"), "dim"))
    return lines


def tiling_source(record: Record) -> str | None:
    """What a debug log says about where the tiling came from."""
    hit = record.findings.get("bank_hit")
    return None if hit is None else "bank hit" if hit else "heuristic, no bank hit"


def verdicts_view(judged: Sequence[tuple[Record, Verdict]]) -> RenderableType:
    table = _table("tiling", "time", "optimum", "gap", last="verdict")
    details = []
    for record, verdict in judged:
        costing = verdict.assessment.costing
        rules = ", ".join(violation.rule for violation in verdict.violations)
        table.add_row(
            *_names(record),
            tiling_source(record) or verdict.origin,
            duration(costing.time_us if costing else None),
            duration(verdict.solution.time_us if verdict.solution else None),
            "-" if verdict.gap is None else f"{verdict.gap:.1%}",
            Text("legal") if verdict.legal else Text(f"ILLEGAL: {rules}", "red"),
        )
        where = _names(record)[0]
        details += [Text(f"{where}: {rule}: {message}") for rule, message in verdict.violations]
    legal = sum(verdict.legal for _, verdict in judged)
    summary = Text(f"{legal} of {len(judged)} tilings are legal. Times are modelled.", "bold")
    return Group(table, *details, summary)
