"""The basic API's variables. Only K can be cut."""

from tilesat.models.basic.geometry import Geometry
from tilesat.models.basic.tiling import MODE_MN, MODE_NM, MOST_TILE_BLOCKS, Tiling
from tilesat.models.expr import Num
from tilesat.models.space import Space

_LOOP_MODES = range(4)


def declare(geometry: Geometry, space: Space) -> Tiling[Num]:
    # The two working modes cost the same, but in CANN's choice Gemm leaks event ids.
    loop_mode: Num = MODE_NM if geometry.conv else MODE_MN
    if space.is_limited("loopMode"):
        loop_mode = space.choose("loopMode", _LOOP_MODES)
    # A step beyond the reduction acts as one that just covers it, and a step beyond L0 is illegal.
    # The least value that the user allows stands for them, so that it is found or explained.
    steps = {*range(1, min(geometry.k_blocks, geometry.longest_step) + 1)}
    steps.add(min(max(space.least("kTileBlock"), 1), MOST_TILE_BLOCKS))
    step_k = space.choose("kTileBlock", sorted(steps))
    return Tiling(loop_mode, geometry.m_blocks, geometry.n_blocks, step_k)
