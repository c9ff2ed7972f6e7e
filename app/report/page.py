"""The report: one HTML file that needs no network."""

import base64
import gzip
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jinja2
import msgspec
from plotly.offline import get_plotlyjs

from tilesat.display.text import duration, printable, ratio
from tilesat.formats.files import write_atomically
from tilesat.report.findings import MOST_LISTED, Findings, baseline_name, findings
from tilesat.report.summary import Figures, Reported, Result, Row, row_of
from tilesat.report.totals import Sweep
from tilesat.results import TRUSTED_SPEEDUP

# Details are most of the data. Packed in blocks, they cost nothing until a layer is opened.
_ROWS_PER_BLOCK = 200
_TEMPLATES = Path(__file__).parent / "templates"


def write_report(
    path: str | Path, results: Result | Iterable[Reported], title: str | None = None
) -> None:
    """Write the results of `solve` or `verify` as a page that opens with the answer.

    A pair of a record and its result also shows the record's `measured_us`.
    """
    given = [results] if isinstance(results, Result) else results
    rows = [row_of(result, layer) for layer, result in enumerate(given)]
    write_atomically(Path(path), page(Sweep((), rows), title or "Tiling report"))


def page(
    sweep: Sweep, title: str, answer: Findings | None = None, fronts: dict[str, Any] | None = None
) -> str:
    """`answer` replaces the usual opening, and `fronts` adds a chart of Pareto fronts."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"duration": duration, "ratio": ratio}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("report.html").render(
        title=printable(title),
        answer=answer or findings(sweep),
        most_listed=MOST_LISTED,
        trusted_speedup=TRUSTED_SPEEDUP,
        sweep=sweep,
        profiled=any(row.measured_us is not None for row in sweep.rows),
        data=_data(sweep) | {"fronts": fronts},
        plotly=get_plotlyjs(),
    )


def _data(sweep: Sweep) -> dict[str, Any]:
    rows = sweep.rows
    return {
        "baseline": baseline_name(rows),
        "axes": [
            {**axis._asdict(), "stride": stride}
            for axis, stride in zip(sweep.axes, sweep.strides, strict=True)
        ],
        "totals": [
            total and _rounded(total.time_us, total.baseline_us, total.speedup, total.traffic)
            for total in sweep.totals
        ],
        "rows": [_cells(row) for row in rows],
        "rowsPerBlock": _ROWS_PER_BLOCK,
        "blocks": [
            _packed(rows[start : start + _ROWS_PER_BLOCK])
            for start in range(0, len(rows), _ROWS_PER_BLOCK)
        ],
    }


def _cells(row: Row) -> list[object]:
    """A row in the order in which data.js unpacks it."""
    summary, problem = row.summary, row.problem
    return [
        row.label,
        f"{problem.op} {problem.shape}" if problem else "",
        row.setting,
        row.count,
        summary.status,
        *_rounded(summary.speedup, row.saved_us, row.measured_us),
        _side_cells(summary.ours),
        _side_cells(summary.baseline),
        summary.roofline and _rounded(*msgspec.structs.astuple(summary.roofline)),
    ]


def _side_cells(figures: Figures | None) -> list[object] | None:
    if figures is None:
        return None
    numbers = (figures.time_us, figures.traffic, figures.l1_bytes, figures.cube_utilisation)
    return [*_rounded(*numbers), figures.bottleneck]


def _rounded(*numbers: float | None) -> list[float | None]:
    return [float(f"{n:.6g}") if isinstance(n, float) else n for n in numbers]


def _packed(rows: Sequence[Row]) -> str:
    details = [
        (row.summary.message, row.problem and row.problem.to_record(), row.summary.detail)
        for row in rows
    ]
    packed = gzip.compress(msgspec.json.encode(details), compresslevel=6, mtime=0)
    return base64.b64encode(packed).decode()
