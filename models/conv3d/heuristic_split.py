"""How CANN's operator splits a problem over the cores."""

from collections.abc import Iterator
from typing import NamedTuple

from tilesat.models.conv3d.geometry import Geometry
from tilesat.models.expr import cdiv

# Elements per cycle, as the tiler assumes them. It is no part of our own timing model.
_L2_RATE = 110
_MOST_REBALANCED_DEPTH_PARTS = 6


class Split(NamedTuple):
    batch_dim: int = 1
    group_dim: int = 1
    depth_dim: int = 1
    m_dim: int = 1
    n_dim: int = 1


def choose_split(geometry: Geometry) -> Split:
    costs = dict(_costed_splits(geometry))
    lowest = min(costs.values())
    tied = sorted((split for split, cost in costs.items() if cost == lowest), key=_precedence)
    if tied[0].depth_dim > _MOST_REBALANCED_DEPTH_PARTS:
        return tied[0]
    depth = geometry.out_depth
    gapless = (
        split for split in tied if cdiv(depth, cdiv(depth, split.depth_dim)) == split.depth_dim
    )
    return next(gapless, tied[0])


def _precedence(split: Split) -> tuple[int, ...]:
    return -split.batch_dim, -split.group_dim, -split.depth_dim, split.m_dim, split.n_dim


def _candidates(geometry: Geometry) -> list[tuple[int, ...]]:
    """The dims that the tiler tries, in the order of `Split`."""
    cores, batch = geometry.chip.cores, geometry.problem.batch

    def dividing(extent: int) -> list[int]:
        return [dim for dim in range(1, min(extent, cores) + 1) if extent % dim == 0]

    def mixed(extent: int) -> set[int]:
        return {*dividing(extent), *(dim for dim in dividing(cores) if dim <= extent)}

    splits: list[tuple[tuple[int, ...], int]] = [((), cores)]
    for dims in (
        dividing(cores) if batch >= 2 * cores else mixed(batch),
        dividing(geometry.merged_groups),
        mixed(geometry.out_depth),
        mixed(geometry.m_extent if geometry.hw_mode else cdiv(geometry.m_extent, 16)),
        dividing(cdiv(geometry.group.cout, 16)),
    ):
        splits = [
            ((*so_far, dim), left // dim) for so_far, left in splits for dim in dims if dim <= left
        ]
    return [dims for dims, _ in splits]


def _costed_splits(geometry: Geometry) -> Iterator[tuple[Split, int]]:
    """The tiler's estimate. Rounding can decide a tie, so the order of operations is CANN's."""
    group, depth, grouped = geometry.group, geometry.out_depth, geometry.problem.groups != 1
    plane = geometry.height.size * geometry.width.size
    positions = geometry.out_height * geometry.out_width
    read_channels = group.slabs * geometry.block_channels
    n_blocks, k_blocks = cdiv(group.cout, 16), group.reduction // geometry.block_channels
    batch, channels = float(geometry.problem.batch), float(16 * n_blocks)
    for split in map(Split._make, _candidates(geometry)):
        batch_dim, group_dim, depth_dim, m_dim, n_dim = split
        if geometry.hw_mode:
            m_blocks = float(cdiv(cdiv(geometry.out_height, m_dim) * geometry.out_width, 16))
        else:
            m_blocks = float(cdiv(positions, 16)) / m_dim
        images = batch / batch_dim
        terms = [
            images * depth / depth_dim * plane / m_dim * read_channels / _L2_RATE,
            channels / n_dim * group.reduction * batch / batch_dim / _L2_RATE,
            images * channels / n_dim * depth / depth_dim * positions / m_dim / _L2_RATE,
            images * n_blocks / n_dim * depth / depth_dim * k_blocks * m_blocks,
        ]
        if grouped:
            terms = [term * geometry.merged_groups / group_dim for term in terms]
        # Not `sum`, which compensates for rounding.
        read, weight, written, cube = terms
        yield split, int(read + weight + written + cube)
