"""The loop nest of one call, for showing to a user."""

from tilesat.models.basic.geometry import Geometry
from tilesat.models.basic.tiling import MODE_NM, Tiling
from tilesat.models.expr import cdiv
from tilesat.models.kernel import Loop


def loop_nest(geometry: Geometry, tiling: Tiling[int]) -> list[Loop]:
    over_m = Loop("M tiles", cdiv(geometry.m_blocks, tiling.tile_m), "A to L0A")
    over_n = Loop("N tiles", cdiv(geometry.n_blocks, tiling.tile_n), "B to L0B")
    tiles = (over_n, over_m) if tiling.loop_mode == MODE_NM else (over_m, over_n)
    return [Loop("K steps", cdiv(geometry.k_blocks, tiling.step_k)), *tiles]
