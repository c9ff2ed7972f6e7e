"""What the loop over K issues, for any tiling. The costs and the counters both add this up."""

from typing import NamedTuple

from tilesat.models.basic.geometry import Geometry
from tilesat.models.basic.tiling import MODE_NM, Tiling
from tilesat.models.expr import Num, ceil_div, eq, minimum, where
from tilesat.models.timing import FRACTAL_BYTES


class Work(NamedTuple):
    """The instructions of one step or several, and what they move and multiply."""

    a_loads: Num
    a_bytes: Num
    b_loads: Num
    b_bytes: Num
    mmads: Num
    block_products: Num


class Steps:
    """`count` steps, of which all but the last are `full`."""

    def __init__(self, geometry: Geometry, tiling: Tiling[Num]) -> None:
        self._geometry, self._tiling = geometry, tiling
        self.m_tiles = ceil_div(geometry.m_blocks, tiling.tile_m)
        self.n_tiles = ceil_div(geometry.n_blocks, tiling.tile_n)
        self.count = ceil_div(geometry.k_blocks, tiling.step_k)
        self.double_buffered = 2 * tiling.step_k <= geometry.longest_step
        length = minimum(tiling.step_k, geometry.k_blocks)
        self.l0a_bytes = FRACTAL_BYTES * tiling.tile_m * length
        self.l0b_bytes = FRACTAL_BYTES * tiling.tile_n * length
        self.full = self._work(length)
        self.last = self._work((geometry.k_blocks - 1) % length + 1)
        pairs = zip(self.full, self.last, strict=True)
        self.total = Work(*((self.count - 1) * full + last for full, last in pairs))

    def _work(self, blocks: Num) -> Work:
        geometry, tiling = self._geometry, self._tiling
        tiles, n_outside = self.m_tiles * self.n_tiles, eq(tiling.loop_mode, MODE_NM)
        a_tiles = where(n_outside, tiles, self.m_tiles)
        b_tiles = where(n_outside, self.n_tiles, tiles)
        # Otherwise a tile of A takes one instruction for each row of blocks.
        in_one_load = geometry.on_a2 if geometry.conv else eq(blocks, 1)
        return Work(
            a_loads=a_tiles * where(in_one_load, 1, tiling.tile_m),
            a_bytes=FRACTAL_BYTES * a_tiles * tiling.tile_m * blocks,
            b_loads=b_tiles * where(eq(self.n_tiles, 1), 1, blocks),
            b_bytes=FRACTAL_BYTES * b_tiles * tiling.tile_n * blocks,
            mmads=tiles,
            block_products=tiles * tiling.tile_m * tiling.tile_n * blocks,
        )
