"""The replay's caller and its addresses: which calls, groups, tiles and chunks there are."""

from collections.abc import Hashable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from tilesat.models.backprop_filter.geometry import Geometry
from tilesat.models.backprop_filter.tiling import Tiling
from tilesat.models.expr import align, cdiv
from tilesat.models.units import ACCUMULATOR_BYTES


def _lines(length: int, line: int) -> int:
    """The kernel's count of the rows, or channel blocks, that a piece may touch."""
    return cdiv(length, line) + bool(line % length if length < line else 2 * length % line)


class Tile(NamedTuple):
    """One side of a tile. Columns are one channel block wide, and counted within the slice."""

    column: int
    size: int
    """In elements."""
    group_block: int
    group_blocks: int


class Side(NamedTuple):
    """The channels of one operand in one call."""

    first_block: int
    blocks: int
    taps: int
    block_channels: int
    tile_columns: int
    group_tiles: int
    chunks: int
    slots: int

    @property
    def resident(self) -> bool:
        return self.chunks <= self.slots

    @property
    def tiles(self) -> int:
        return cdiv(self.blocks * self.taps, self.tile_columns)

    @property
    def groups(self) -> int:
        return cdiv(self.tiles, self.group_tiles)

    @property
    def breaks(self) -> list[int]:
        """Only groups near the end can be short, or be clipped by the slice."""
        width = self.group_tiles * self.tile_columns
        clipped = cdiv((self.blocks - _lines(width, self.taps) + 1) * self.taps, width)
        return [1, clipped, self.groups - 1]

    def tiles_of(self, group: int) -> range:
        return range(self.tiles)[group * self.group_tiles : (group + 1) * self.group_tiles]

    def _first_block_of(self, group: int) -> int:
        return group * self.group_tiles * self.tile_columns // self.taps

    def blocks_of(self, group: int) -> int:
        wanted = _lines(len(self.tiles_of(group)) * self.tile_columns, self.taps)
        return min(wanted, self.blocks - self._first_block_of(group))

    def tile(self, index: int) -> Tile:
        column, group = index * self.tile_columns, index // self.group_tiles
        size = self.block_channels * min(self.tile_columns, self.blocks * self.taps - column)
        return Tile(column, size, self._first_block_of(group), self.blocks_of(group))

    def kind(self, group: int) -> Hashable:
        tiles = self.tiles_of(group)
        parity = self.chunks * group % self.slots
        return len(tiles), self.tile(tiles[-1]).size, self.blocks_of(group), parity


class Rows(NamedTuple):
    """A row slice. All that lie well inside the image are equal."""

    positions: int
    span: int
    top: int
    """The input row of its first window, or 0 if that is not in the padding."""
    image: int
    """The input rows from row 0 or from its first window on, as far as it could load them."""


class XChunk(NamedTuple):
    start: int
    """The row of its first window, counted as `Rows.top` is."""
    rows: int
    is_empty: bool


class Call(NamedTuple):
    plane: int
    first_row: int
    rows: Rows
    dy: Side
    x: Side

    @property
    def kind(self) -> Hashable:
        return self.rows, self.dy.blocks, self.x.blocks


class Work:
    def __init__(self, geometry: Geometry, tiling: Tiling[int]) -> None:
        self.geometry, self.tiling = geometry, tiling
        self._cout_slices = cdiv(geometry.padded_cout, tiling.slice_cout)
        self._cin_slices = cdiv(geometry.padded_cin, tiling.slice_cin)
        self._per_row_slice = geometry.planes * self._cout_slices * self._cin_slices
        self._row_slices = cdiv(geometry.out_height, tiling.slice_rows)
        self.calls = self._row_slices * self._per_row_slice
        self.cores = max(min(tiling.cores, self.calls), 1)
        self.channel_period = self._cin_slices if geometry.padded_cin % tiling.slice_cin else 1
        """After so many calls, the sizes of the channel slices recur."""
        if geometry.padded_cout % tiling.slice_cout and self._cout_slices > 1:
            self.channel_period = self._cout_slices * self._cin_slices

        element = geometry.element_bytes
        self.l0_slots = min(tiling.l0a_slots, tiling.l0b_slots)
        self.dy_length, self.x_length = (
            n * tiling.step_k for n in (tiling.dy_steps, tiling.x_steps)
        )
        self.dy_slot_bytes = element * tiling.dy_group * tiling.tile_m * self.dy_length
        self.x_slot_bytes = element * align(tiling.x_slot_elements, geometry.block_channels)
        self.tile_bytes = ACCUMULATOR_BYTES * tiling.tile_m * tiling.tile_n

    def deal(self) -> list[range]:
        each, more = divmod(self.calls, self.cores)
        starts = (core * each + min(core, more) for core in range(self.cores + 1))
        return [range(*ends) for ends in pairwise(starts)]

    def stretches(self) -> Iterator[range]:
        """Runs of calls whose row slices are equal."""
        for first, stop in pairwise(self._row_changes):
            yield range(first * self._per_row_slice, stop * self._per_row_slice)

    @cached_property
    def _row_changes(self) -> list[int]:
        height, count = self.geometry.height, self._row_slices
        reach = self.tiling.slice_rows * height.stride
        top, bottom = (cdiv(pad, reach) + 2 for pad in (height.pad_before, height.pad_after))
        return sorted({*range(min(top, count)), *range(max(count - bottom, 0), count + 1)})

    def call(self, number: int) -> Call:
        geometry, tiling, block = self.geometry, self.tiling, self.geometry.block_channels
        number, cin_slice = divmod(number, self._cin_slices)
        number, cout_slice = divmod(number, self._cout_slices)
        row_slice, plane = divmod(number, geometry.planes)
        first_row = row_slice * tiling.slice_rows
        height = min(tiling.slice_rows, geometry.out_height - first_row)
        top, span = geometry.input_row(first_row), geometry.span(height)
        image = min(geometry.height.size - max(top, 0), span)
        rows = Rows(height * geometry.out_width, span, min(top, 0), image)

        def channels(index: int, size: int, blocks: int) -> tuple[int, int]:
            return index * size // block, min(size // block, blocks - index * size // block)

        dy = Side(
            *channels(cout_slice, tiling.slice_cout, geometry.cout_blocks),
            *(1, block, tiling.tile_m // block, tiling.dy_group),
            *(cdiv(rows.positions, self.dy_length), tiling.dy_slots),
        )
        x = Side(
            *channels(cin_slice, tiling.slice_cin, geometry.cin_blocks),
            *(geometry.taps, block, tiling.tile_n // block, tiling.x_group),
            *(cdiv(rows.positions, self.x_length), tiling.x_slots),
        )
        return Call(plane, first_row, rows, dy, x)

    def dy_chunk(self, rows: Rows, start: int) -> int:
        return min(self.dy_length, rows.positions - start)

    def x_chunk(self, rows: Rows, start: int) -> XChunk:
        geometry, width = self.geometry, self.geometry.out_width
        first = rows.top + start // width * geometry.height.stride
        end = first + geometry.span(_lines(min(self.x_length, rows.positions - start), width))
        # Below 0, the kernel's unsigned count wraps round and is clipped.
        loaded = rows.image if end < 0 else min(end, rows.image) - max(first, 0)
        return XChunk(first, loaded, loaded <= 0)

    def irregular_steps(self, rows: Rows) -> Iterator[int]:
        """The steps at which loads change their size: in and near the padding, and at the end."""
        geometry, tiling, width = self.geometry, self.tiling, self.geometry.out_width
        stride, height = geometry.height.stride, rows.positions // width
        reach = geometry.span(_lines(self.x_length, width))
        unclipped = max((rows.image - rows.top - reach) // stride + 1, 0)
        padded = range(1, min(cdiv(-rows.top, stride), height) + 1)
        clipped = range(unclipped, min(height, unclipped + geometry.height.pad_after + 3) + 1)
        for row in (*padded, *clipped):
            yield cdiv(row * width, self.x_length) * tiling.x_steps
        for length in (self.dy_length, self.x_length):
            yield (rows.positions - 1) // length * length // tiling.step_k
