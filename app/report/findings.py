"""The answer that a report opens with, in words."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import geometric_mean
from typing import NamedTuple

from tilesat.display.text import baseline_title, counted, duration, size, whose
from tilesat.report.summary import Row
from tilesat.report.totals import Sweep, Totals
from tilesat.results import TRUSTED_SPEEDUP

MOST_LISTED = 8

_STATUS_WORDS = {
    "optimal": "proved optimal",
    "feasible": "not proved within the time limit",
    "infeasible": "with no legal tiling",
    "invalid": "invalid or not covered",
    "legal": "legal",
    "illegal": "illegal",
}


class Leader(NamedTuple):
    """A layer, or a point of a sweep, where much is to be gained."""

    row: int
    label: str
    totals: Totals


class Findings(NamedTuple):
    headline: str
    remarks: list[str]
    leaders_title: str
    leaders: list[Leader]
    troubled: list[int]


def baseline_name(rows: Sequence[Row]) -> str:
    summaries = (row.summary for row in rows)
    return baseline_title(each.origin for each in summaries if each.baseline or each.faults)


def findings(sweep: Sweep) -> Findings:
    rows = sweep.rows
    theirs = whose(baseline_name(rows))
    statuses = Counter(row.summary.status for row in rows)
    lines = _of_sweep(sweep, theirs) if sweep.varies else _of_layers(rows, theirs)
    if judged := statuses["legal"] + statuses["illegal"]:
        lines.insert(0, _of_verdicts(statuses["illegal"], judged))
    elif faulty := sum(bool(row.summary.faults) for row in rows):
        lines.append(f"A rule is broken by {faulty:,} of {theirs} tilings.")
    headline, *remarks = lines or ["No tiling was found."]
    if rows:
        counts = (f"{statuses[s]:,} {words}" for s, words in _STATUS_WORDS.items() if statuses[s])
        noun = "point" if sweep.varies else "layer"
        remarks.append(f"{counted(len(rows), noun)}: {', '.join(counts)}.")
    return Findings(headline, remarks, *_leaders(sweep), troubled(rows))


def troubled(rows: Sequence[Row]) -> list[int]:
    """The rows with an illegal tiling or no answer, the illegal first."""
    return [
        number
        for status in ("illegal", "infeasible", "invalid")
        for number, row in enumerate(rows)
        if row.summary.status == status
    ]


def _of_verdicts(illegal: int, judged: int) -> str:
    if judged == 1:
        return f"The tiling is {'illegal' if illegal else 'legal'}."
    if illegal:
        return f"{illegal:,} of {judged:,} tilings {'is' if illegal == 1 else 'are'} illegal."
    return f"All {judged:,} tilings are legal."


def _of_layers(rows: Sequence[Row], theirs: str) -> list[str]:
    totals = Totals.of(rows)
    if not totals.solved:
        return []
    if totals.speedup is None:
        time = duration(totals.time_us)
        return [f"The best tilings take {time} of modelled time, with no baseline to compare."]
    saved, before = duration(totals.saved_us), duration(totals.compared_us)
    left_traffic = totals.compared_traffic - totals.saved_traffic
    lines = [
        f"Retiling saves {saved} of {before} in modelled time: "
        f"{totals.speedup:.2f}x as fast as {theirs} tiling."
        if totals.saved_us
        else f"Keep {theirs} tiling: retiling saves nothing of its {before} of modelled time.",
        f"Global-memory traffic is {size(left_traffic)} with our tilings "
        f"and {size(totals.compared_traffic)} with {theirs} tilings.",
    ]
    if 1 < totals.speedup < TRUSTED_SPEEDUP:
        lines.append("A gain this small is within the model's error.")
    if alone := sum(1 for row in rows if row.summary.ours and not row.summary.baseline):
        lines.append(f"These totals leave out {counted(alone, 'layer')} with no working baseline.")
    return lines


def _of_sweep(sweep: Sweep, theirs: str) -> list[str]:
    times = {setting: total.time_us for setting, total in enumerate(sweep.totals) if total}
    if not times:
        return ["No setting has a tiling for every layer."]
    gains = {s: total.speedup for s, total in enumerate(sweep.totals) if total and total.speedup}
    fastest, slowest = min(times, key=times.__getitem__), max(times, key=times.__getitem__)
    lines = [
        f"Modelled time runs from {duration(times[fastest])} ({sweep.describe(fastest)}) "
        f"to {duration(times[slowest])} ({sweep.describe(slowest)})."
    ]
    if gains:
        best = max(gains, key=gains.__getitem__)
        lines[:0] = [
            f"Over {counted(len(gains), 'setting')}, retiling is "
            f"{geometric_mean(gains.values()):.2f}x as fast as {theirs} tiling (geometric mean).",
            f"The gain runs from {min(gains.values()):.2f}x to {gains[best]:.2f}x, "
            f"and is largest at {sweep.describe(best)}.",
        ]
    if partial := len(sweep.totals) - len(times):
        lines.append(f"Totals leave out {counted(partial, 'setting')} where a layer has no tiling.")
    return lines


def _leaders(sweep: Sweep) -> tuple[str, list[Leader]]:
    """Layers by the time that they save; for one layer under many settings, points by gain."""
    rows = sweep.rows
    layers = defaultdict(list)
    for number, row in enumerate(rows):
        if row.summary.speedup:
            layers[row.layer].append(number)
    if len(layers) == 1 and sweep.varies:
        gaining = [number for number, row in enumerate(rows) if row.saved_us]
        gaining.sort(key=lambda number: -(rows[number].summary.speedup or 0))
        return "Where retiling gains most", [
            Leader(number, sweep.describe(rows[number].setting), Totals.of([rows[number]]))
            for number in gaining[:MOST_LISTED]
        ]
    leaders = []
    for numbers in layers.values():
        best = max(numbers, key=lambda number: rows[number].saved_us)
        if rows[best].saved_us:
            leaders.append(Leader(best, rows[best].label, Totals.of(rows[n] for n in numbers)))
    leaders.sort(key=lambda leader: -leader.totals.saved_us)
    summed = ", summed over all settings" if sweep.varies else ""
    return f"The layers that matter{summed}", leaders[:MOST_LISTED]
