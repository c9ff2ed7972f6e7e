"""Which core computes which tile of C, and in what order."""

import numpy as np
from numpy.typing import NDArray

from tilesat.models.gemm.tiling import Cut

Indices = NDArray[np.int64]

_DIAGONAL, _ROW_MAJOR = 0, 1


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
