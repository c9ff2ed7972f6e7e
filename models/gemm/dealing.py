"""How the tiles of C fall into groups, and which core computes which tile in what order."""

from dataclasses import dataclass
from typing import Generic, cast

import numpy as np
from numpy.typing import NDArray

from tilesat.models.expr import Num, all_of, ceil_div, maximum, where
from tilesat.models.fields import N
from tilesat.models.gemm.tiling import Side, Tiling
from tilesat.models.problem import Gemm

Indices = NDArray[np.int64]

_DIAGONAL, _ROW_MAJOR = 0, 1


@dataclass(frozen=True)
class Cut(Generic[N]):
    """How one axis of C falls into tiles and groups. The last group takes whatever remains."""

    tiles: N
    groups: N
    group_tiles: N
    last_group_tiles: N

    @property
    def largest_group_tiles(self) -> Num:
        return maximum(self.group_tiles * (self.groups > 1), self.last_group_tiles)


def cuts(problem: Gemm, tiling: Tiling[N]) -> tuple[Cut[N], Cut[N]]:
    """Along M, then along N."""
    stated = all_of(tiling.a.group_tiles > 0, tiling.b.group_tiles > 0)

    def cut(side: Side[Num], size: int) -> Cut[N]:
        tiles = ceil_div(size, side.tile)
        each = where(stated, side.group_tiles, ceil_div(tiles, side.groups))
        return cast("Cut[N]", Cut(tiles, side.groups, each, tiles - (side.groups - 1) * each))

    return cut(tiling.a, problem.m), cut(tiling.b, problem.n)


def positions(
    turns: Indices, rows: Cut[int], columns: Cut[int], cores: int, order: int
) -> tuple[Indices, Indices]:
    """The row and column of tiles. Turns count through all groups; core u has u, u + cores, ..."""
    group_row = np.minimum(turns // (rows.group_tiles * columns.tiles), rows.groups - 1)
    top = group_row * rows.group_tiles
    height = np.where(group_row == rows.groups - 1, rows.last_group_tiles, rows.group_tiles)

    # Odd rows of groups run backwards, so they begin with the last group, whatever its width.
    backwards = group_row % 2 == 1
    passed = (turns - top * columns.tiles) // height
    column = np.where(backwards, columns.tiles - 1 - passed, passed)
    group_column = np.minimum(column // columns.group_tiles, columns.groups - 1)
    left = group_column * columns.group_tiles
    is_last = group_column == columns.groups - 1
    width = np.where(is_last, columns.last_group_tiles, columns.group_tiles)
    earlier = top * columns.tiles + height * np.where(backwards, columns.tiles - left - width, left)

    number = turns - earlier
    if order == _DIAGONAL:
        return top + number % height, left + (number + number // np.lcm(height, width)) % width
    number = _run_start(turns % cores, height * width, earlier % cores, cores) + number // cores
    if order == _ROW_MAJOR:
        return top + number // width, left + number % width
    return top + number % height, left + number // height


def _run_start(core: Indices, tiles: Indices, first_core: Indices, cores: int) -> Indices:
    """How many of a group's tiles go to lower cores. The odd ones are dealt from `first_core`."""
    end = first_core + tiles % cores
    odd = (np.minimum(core, end) - first_core).clip(0) + np.minimum(core, (end - cores).clip(0))
    start: Indices = core * (tiles // cores) + odd
    return start
