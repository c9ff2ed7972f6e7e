"""Replays in the terminal: one in full, or a row for each."""

from collections.abc import Sequence

from rich import box
from rich.columns import Columns
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from tilesat.display.layer import broken_rules, heading
from tilesat.display.text import duration, printable
from tilesat.replaying import Replayed

_WHOSE = {"given": "The given tiling", "CANN": "CANN's tiling", "tilesat": "tilesat's tiling"}


def replay_view(replayed: Replayed) -> RenderableType:
    whose = _WHOSE[replayed.origin]
    parts: list[RenderableType] = [heading(replayed.problem, replayed.chip)]
    if not replayed.legal:
        parts += [Text(f"{whose} is ILLEGAL.", "red"), *broken_rules("  ", replayed.assessment)]
    if replayed.cycles is not None:
        parts.append(
            Text(
                f"{whose} replays in {duration(replayed.time_us)} "
                f"({replayed.cycles:,} cycles, modelled). "
                f"The objective says {replayed.objective_cycles:,} ({_error(replayed)})."
            )
        )
    if replayed.matches:
        parts.append(Text("The output equals the operator computed directly.", "green"))
    if replayed.fault:
        parts.append(Text(f"The replay FAILS: {replayed.fault}.", "red"))
    if replayed.counters:
        cells = [Text(f"{name:<17}{value:>17,}") for name, value in replayed.counters.items()]
        parts += [Text(), Columns(cells, padding=(0, 4), column_first=True)]
    return Group(*parts)


def replays_view(replays: Sequence[Replayed]) -> RenderableType:
    figures = (Column(title, justify="right") for title in ("time", "cycles", "objective", ""))
    table = Table("layer", "op", "tiling", *figures, "", box=box.SIMPLE_HEAD, pad_edge=False)
    for replayed in replays:
        problem, times = replayed.problem, [""] * 4
        if replayed.cycles is not None:
            cycles = (f"{count:,}" for count in (replayed.cycles, replayed.objective_cycles))
            times = [duration(replayed.time_us), *cycles, _error(replayed)]
        names = (Text(printable(problem.label), overflow="fold"), problem.op, replayed.origin)
        table.add_row(*names, *times, _outcome(replayed))
    return Group(table, Text("Times are modelled."))


def _error(replayed: Replayed) -> str:
    return f"{(replayed.objective_cycles or 0) / (replayed.cycles or 1) - 1:+.1%}"


def _outcome(replayed: Replayed) -> Text:
    rules = dict.fromkeys(violation.rule for violation in replayed.violations)
    findings = [f"breaks {', '.join(rules)}"] if rules else []
    findings += [replayed.fault] if replayed.fault else []
    if findings:
        return Text("; ".join(findings), "red")
    return Text("output matches" if replayed.matches else "", "green")
