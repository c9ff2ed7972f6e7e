"""The slice of each core, which the kernel works out from the five dims."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from tilesat.models.conv3d.geometry import Geometry
from tilesat.models.conv3d.tiling import Tiling
from tilesat.models.expr import align, cdiv


class CoreSlice(NamedTuple):
    images: range
    groups: range
    depths: range
    channels: range
    """Within one merged group. Empty only if the split breaks rule `n-share`."""
    positions: range
    """Output rows in HW mode."""


def parts(extent: int, dim: int) -> list[range]:
    """Equal shares laid end to end; the last takes what is left, and later cores get nothing."""
    share = cdiv(extent, dim)
    return [range(start, min(start + share, extent)) for start in range(0, extent, share)]


def part_count(extent: int, dim: int) -> int:
    return cdiv(extent, cdiv(extent, dim))


def channel_parts(cout: int, dim: int) -> list[range]:
    *full, last = parts(align(cout, 16), dim)
    return [*full, range(last.start, cout)]


def core_slices(geometry: Geometry, tiling: Tiling[int]) -> Iterator[CoreSlice]:
    """A `single_core` problem is one slice of one image, at the origin."""
    if (part := geometry.slice) is not None:
        yield CoreSlice(range(1), range(1), range(part.dout), range(part.cout), range(part.m))
        return
    axes = (
        parts(geometry.problem.batch, tiling.batch_dim),
        parts(geometry.merged_groups, tiling.group_dim),
        parts(geometry.out_depth, tiling.depth_dim),
        channel_parts(geometry.group.cout, tiling.n_dim),
        parts(geometry.m_extent, tiling.m_dim),
    )
    for ranges in product(*axes):
        yield CoreSlice(*ranges)
