"""One channel axis of a plane, as slices, groups and tiles cut it."""

from dataclasses import dataclass
from functools import cached_property

from tilesat.models.backprop_filter.cuts import Covering, cover, cut
from tilesat.models.backprop_filter.geometry import Geometry
from tilesat.models.backprop_filter.tiling import Tiling
from tilesat.models.expr import Num, cdiv, ceil_div, maximum, minimum, where


class Channels:
    """Output channels (the rows of a tile) or input channels times taps (its columns).

    Lengths count *columns* of one channel block each. Totals run over all slices. Their `maximum`
    never changes a value: it lets the screen bound them before the slice is known.
    """

    def __init__(self, blocks: int, taps: int, block: int, size: Num, tile: Num, group: Num):
        self.blocks, self.taps, self.block, self.group = blocks, taps, block, group
        self.slices = cut(blocks, size // block)
        self.tile = tile // block

    def tiles_in(self, blocks: Num) -> Num:
        return ceil_div(blocks * self.taps, self.tile)

    def groups_in(self, blocks: Num) -> Num:
        return ceil_div(self.tiles_in(blocks), self.group)

    def covering(self, blocks: Num) -> Covering:
        return Covering(blocks, self.taps, self.group * self.tile)

    def streamed_in(self, blocks: Num) -> Num:
        """Channel blocks loaded if each tile loads its whole group."""
        covering = self.covering(blocks)
        in_last = (self.tiles_in(blocks) - 1) % self.group + 1
        last = covering.last if self.taps > 1 else cut(blocks, self.group * self.tile).last
        return self.group * (covering.total - last) + in_last * last

    @cached_property
    def tiles(self) -> Num:
        fewest = maximum(self.tiles_in(self.blocks), self.slices.count)
        return maximum(self.slices.total(self.tiles_in), fewest)

    @cached_property
    def whole_tiles(self) -> Num:
        return self.slices.total(lambda blocks: blocks * self.taps // self.tile)

    @cached_property
    def groups(self) -> Num:
        return maximum(self.slices.total(self.groups_in), self.slices.count)

    @cached_property
    def fractals(self) -> Num:
        """In float32 a slice may end in half of one."""
        if self.block == 16:
            return self.blocks * self.taps
        padded = self.slices.total(lambda blocks: ceil_div(blocks * self.taps, 2))
        return maximum(padded, cdiv(self.blocks * self.taps, 2))

    @cached_property
    def grouped(self) -> Num:
        """Channel blocks loaded if each group is loaded once."""
        if self.taps == 1:
            return self.blocks
        loaded = self.slices.total(lambda blocks: self.covering(blocks).total)
        return maximum(loaded, self.blocks)

    @cached_property
    def streamed(self) -> Num:
        fewest: Num = self.blocks
        if self.taps > 1:
            alone = self.slices.total(lambda blocks: Covering(blocks, self.taps, self.tile).total)
            fewest = maximum(alone, self.blocks, self.tiles)
        return maximum(self.slices.total(self.streamed_in), fewest)

    @cached_property
    def held(self) -> Num:
        """The channel blocks of the largest group."""
        widest = maximum(cover(self.group * self.tile, self.taps), cover(self.tile, self.taps))
        return minimum(widest, self.slices.full)


@dataclass(slots=True)
class Passes:
    """An operand's passes through the positions of one row slice, over all channel slices."""

    count: Num
    blocks: Num
    """Channel blocks, summed over the passes."""


def channel_axes(geometry: Geometry, tiling: Tiling[Num]) -> tuple[Channels, Channels]:
    """Those of dy and of x."""
    block, taps = geometry.block_channels, geometry.taps
    return (
        Channels(geometry.cout_blocks, 1, block, tiling.slice_cout, tiling.tile_m, tiling.dy_group),
        Channels(geometry.cin_blocks, taps, block, tiling.slice_cin, tiling.tile_n, tiling.x_group),
    )


def passes(own: Channels, other: Channels, resident: Num, is_outer: Num) -> Passes:
    """Only the outer operand stays in L1 while the other's tiles go by."""
    repeats = where(resident, where(is_outer, other.slices.count, other.tiles), other.tiles)
    count = where(resident, own.groups, own.tiles)
    return Passes(repeats * count, repeats * where(resident, own.grouped, own.streamed))
