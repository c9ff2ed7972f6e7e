"""One sentence on where a gain comes from, or why there is none to trust."""

from tilesat.assessment import Costing
from tilesat.display.text import duration, whose
from tilesat.results import TRUSTED_SPEEDUP, Solution, Verdict

_WORK = {
    "MTE2": "fetching from global memory",
    "MTE1": "loading L0",
    "CUBE": "multiplying",
    "FIX": "writing the output",
    "scalar": "issuing steps",
    "HBM": "waiting for HBM",
}


def advice(solution: Solution) -> str:
    ours, theirs, baseline = solution.costing, solution.baseline_costing, solution.baseline
    if solution.ours is not None and not solution.ours.legal:
        return f"Do not use this tiling: it breaks rule {solution.ours.violations[0].rule}."
    if ours is None:
        return solution.message or ""
    if baseline is None:
        return "There is no baseline: give a tiling to compare with."
    rival = f"{whose(baseline.origin)} tiling"
    if baseline.assessment is None:
        return f"CANN's tiler refuses this problem ({baseline.refusal}), but this tiling is legal."
    if theirs is None:
        rule = baseline.assessment.violations[0].rule
        return f"Use this tiling: {rival} breaks rule {rule}, so no speed-up is claimed."
    speedup = theirs.cycles / ours.cycles
    if solution.objective == "traffic" and ours.traffic < theirs.traffic:
        saving = f"It moves {theirs.traffic / max(ours.traffic, 1):.2f}x fewer bytes than {rival}"
        if solution.keep_baseline:
            return f"{saving} but is no faster: for speed, keep {rival}."
        return f"{saving}, and is {speedup:.2f}x as fast."
    if speedup <= 1:
        return f"Keep {rival}: it is at least as fast."
    if solution.keep_baseline:
        return f"Keep {rival}: the replay finds ours no faster."
    if speedup < TRUSTED_SPEEDUP:
        return f"No gain to trust: {speedup - 1:.1%} on one layer is within the model's error."
    return f"{speedup:.2f}x as fast as {rival}, mostly from {_cause(ours, theirs)}."


def gap_sentence(verdict: Verdict) -> str | None:
    if (gap := verdict.gap) is None:
        return None
    direction = "longer" if gap >= 0 else "less"
    return f"It takes {abs(gap):.1%} {direction} than the search's best (modelled)."


def _cause(ours: Costing, theirs: Costing) -> str:
    """Split the time saved into a shorter longest pipe and less waiting around it."""
    pipe = theirs.bottleneck
    longest, our_longest = theirs.pipes[pipe], ours.pipes[ours.bottleneck]
    waiting, our_waiting = theirs.cycles - longest, ours.cycles - our_longest
    if waiting - our_waiting > longest - our_longest:
        before, after = (duration(ours.kernel.chip.microseconds(c)) for c in (waiting, our_waiting))
        return f"better overlap: the busiest pipe waits {after}, not {before}"
    if ours.busy_cores / theirs.busy_cores >= (longest / our_longest) ** 0.5:
        return f"keeping {ours.busy_cores} cores busy, not {theirs.busy_cores}"
    less = f"{1 - ours.pipes[pipe] / longest:.0%} less time {_WORK[pipe]} ({pipe})"
    return f"the busiest core spending {less}"
