"""How much of a GEMM's traffic misses L2."""

from typing import NamedTuple

from tilesat.models.expr import Num, excess, floor_div, minimum
from tilesat.models.timing import Timing

# Shares of L2 misses are counted in these parts, which keeps their products with bytes small.
_PARTS = 256


class Reuse(NamedTuple):
    """What the whole chip asks of L2, in bytes."""

    footprint: Num
    working_set: Num
    """Of the largest group of tiles that the cores work through together."""
    group_rereads: Num
    """Operands that a later group reads again."""
    reads: Num


def spilled_bytes(timing: Timing, reuse: Reuse) -> Num:
    """HBM traffic. As for a convolution, misses rise from none at one usable L2 to all at two."""
    usable = timing.usable_l2_bytes

    def missed(size: Num, working_set: Num) -> Num:
        share = floor_div(_PARTS * minimum(excess(working_set, usable), usable), usable)
        return floor_div(size, _PARTS) * share

    exposed_reads = floor_div(reuse.reads, 100) * timing.chip.reread_miss_percent
    between_groups = missed(reuse.footprint + reuse.group_rereads, reuse.footprint)
    return between_groups + missed(exposed_reads, reuse.working_set)
