"""A finished study as text for the terminal."""

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from tilesat.display.figures import table_of
from tilesat.display.text import counted, duration, ratio
from tilesat.report.findings import MOST_LISTED, baseline_name
from tilesat.report.totals import Sweep
from tilesat.study.results import StudyResult

_MOST_LINES = 24


def study_view(result: StudyResult) -> RenderableType:
    sweep, answer = result.sweep, result.findings
    parts: list[RenderableType] = []
    if sweep.varies:
        parts.append(_settings(sweep))
    if sum(len(axis.labels) > 1 for axis in sweep.axes) > 1:
        parts.append(_effects(sweep))
    for number in answer.troubled[:MOST_LISTED]:
        row = sweep.rows[number]
        words = (sweep.describe(row.setting), row.label, row.summary.message)
        parts.append(Text(": ".join(filter(None, words)), "red"))
    closing = f"This run solved {counted(result.solved, 'problem')}. Times are modelled."
    return Group(*parts, Text(answer.headline, "bold"), *map(Text, [*answer.remarks, closing]))


def _settings(sweep: Sweep) -> Table:
    """Every setting, or of many, those that gain most."""
    listed = [(setting, total) for setting, total in enumerate(sweep.totals) if total]
    caption = ""
    if len(listed) > _MOST_LINES:
        listed = sorted(listed, key=lambda pair: -(pair[1].speedup or 0))[:MOST_LISTED]
        caption = "The settings that gain most"
    lines = [
        [
            *sweep.labels(setting),
            duration(total.baseline_us),
            duration(total.time_us),
            ratio(total.speedup),
        ]
        for setting, total in listed
    ]
    titles = [*(axis.name for axis in sweep.axes), baseline_name(sweep.rows), "tilesat", "speed-up"]
    return table_of(titles, lines, caption)


def _effects(sweep: Sweep) -> Table:
    lines = [
        ["" if at else name, label, ratio(relative_time, 3), ratio(speedup)]
        for name, effects in sweep.effects().items()
        for at, (label, relative_time, speedup) in enumerate(effects)
    ]
    titles = ["axis", "value", "time against the first value", "speed-up"]
    return table_of(titles, lines, "Each axis, as geometric means over the others")
