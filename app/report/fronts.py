"""Pareto fronts in words, and as a report."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tilesat.display.front import front_sentences
from tilesat.display.text import counted
from tilesat.formats.files import write_atomically
from tilesat.pareto import MEASURE_TITLES, Front
from tilesat.records import BadRecord
from tilesat.report.findings import Findings, troubled
from tilesat.report.page import page
from tilesat.report.summary import Row, label_of, row_of
from tilesat.report.totals import Sweep


def write_front_report(path: str | Path, results: Sequence[Front | BadRecord]) -> None:
    """The fronts must all be against one measure."""
    rows: list[Row] = []
    members, remarks = [], []
    for layer, result in enumerate(results):
        if isinstance(result, BadRecord) or not result.points:
            rows.append(row_of(result if isinstance(result, BadRecord) else result.fastest, layer))
            continue
        members.append(list(range(len(rows), len(rows) + len(result.points))))
        for number, point in enumerate(result.points, 1):
            row = row_of(point, layer)
            rows.append(replace(row, label=f"{row.label}, point {number}"))
        remarks.append(f"{label_of(result.fastest.problem)}: {' '.join(front_sentences(result))}")
    fronts = [result for result in results if isinstance(result, Front) and result.points]
    headline, chart = "No tiling was found.", None
    if fronts:
        against = fronts[0].against
        chart = {"against": against, "title": MEASURE_TITLES[against], "members": members}
        headline = f"Time against {MEASURE_TITLES[against]}, for {counted(len(fronts), 'layer')}."
    if len(fronts) == 1:
        headline, *remarks = front_sentences(fronts[0])
    answer = Findings(headline, remarks, "", [], troubled(rows))
    write_atomically(Path(path), page(Sweep((), rows), "Pareto front", answer, chart))
