"""What a study returns, and its rows as CSV."""

import csv
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from tilesat.display.text import printable
from tilesat.display.viewable import Viewable
from tilesat.report.findings import Findings
from tilesat.report.summary import Figures, Row, label_of
from tilesat.report.totals import Axis, Sweep
from tilesat.study.answers import Answer
from tilesat.study.points import Point

if TYPE_CHECKING:
    from rich.console import RenderableType

RESULTS, REPORT = "results.csv", "report.html"

_FIGURES = Figures.__struct_fields__
_BASELINE_FIGURES = ("cycles", "time_us", "traffic")


class PointResult(NamedTuple):
    point: Point
    answer: Answer

    @property
    def status(self) -> str:
        return self.answer.summary.status

    @property
    def row(self) -> Row:
        point, record = self.point, self.point.record
        label = label_of(record.problem, record.source)
        return Row(label, record.problem, self.answer.summary, point.layer, point.setting)

    def to_json(self) -> dict[str, Any]:
        """The line of `solve`, and under `sweep` the value of each axis."""
        problem = self.point.record.problem
        line = {"problem": problem.to_record()} if problem else {}
        return {**line, **msgspec.json.decode(self.answer.line), "sweep": dict(self.point.values)}


@dataclass(frozen=True)
class StudyResult(Viewable):
    points: Sequence[PointResult]
    sweep: Sweep
    """Totals for each setting, and the effect of each axis."""
    solved: int
    """The problems that this run had to solve; the other points repeat one or were kept."""
    folder: Path
    earlier: Path | None
    """Where the folder's previous results.csv and report.html went, if they differed."""
    findings: Findings

    def __rich__(self) -> "RenderableType":
        from tilesat.study.view import study_view

        return study_view(self)


def value_label(value: object) -> str:
    """A swept value as a user would type it in a flag."""
    if isinstance(value, list) and value:
        return "x".join(map(value_label, value))
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def sweep_of(axes: Mapping[str, Sequence[Any]], results: Sequence[PointResult]) -> Sweep:
    labelled = [
        Axis(name, [printable(value_label(value)) for value in values])
        for name, values in axes.items()
    ]
    return Sweep(labelled, [result.row for result in results])


def csv_text(results: Sequence[PointResult]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_cells(0, results[0]))
    for number, result in enumerate(results, 1):
        writer.writerow(map(_inert, _cells(number, result).values()))
    return text.getvalue()


def _cells(number: int, result: PointResult) -> dict[str, object]:
    summary, problem = result.answer.summary, result.point.record.problem
    swept = {
        key: value if type(value) in (int, float) else value_label(value)
        for key, value in result.point.values.items()
    }
    layer = {
        key: getattr(problem, key, None) for key in ("name", "op", "shape", "soc", "dtype", "count")
    }
    return {
        "point": number,
        **swept,
        **{key: value for key, value in layer.items() if key not in swept},
        "status": summary.status,
        **{key: getattr(summary.ours, key, None) for key in _FIGURES},
        **{f"heuristic_{key}": getattr(summary.baseline, key, None) for key in _BASELINE_FIGURES},
        "heuristic_breaks": " ".join(summary.faults),
        "speedup": summary.speedup,
        "saved_us": result.row.saved_us if summary.speedup else None,
        "message": summary.message,
        "tiling": " ".join(f"{field}={value}" for field, value in summary.free_fields.items()),
    }


def _inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula; an apostrophe keeps it text."""
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        return "'" + cell
    return cell
