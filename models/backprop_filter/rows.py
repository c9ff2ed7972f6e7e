"""The input rows that chunks of x load. Rows under a stride and rows shared count too."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, cast

from tilesat.models.backprop_filter.cuts import Covering, cover, cut
from tilesat.models.backprop_filter.geometry import Geometry
from tilesat.models.expr import (
    Num,
    all_of,
    any_of,
    cdiv,
    ceil_div,
    eq,
    excess,
    maximum,
    minimum,
    total,
    where,
)

# `RowChunks.total` takes off the padding of this many output rows at either edge.
MOST_PADDED_ROWS = 8


class Chunk(NamedTuple):
    start: Num
    """The input row of its first window; below 0 in the top padding."""
    end: Num
    rows: Num
    """What it loads."""


class RowChunks:
    """The slices of a plane's rows, each cut into chunks of `length` positions."""

    def __init__(self, geometry: Geometry, slice_rows: Num, length: Num) -> None:
        self.geometry = geometry
        self.length = length
        self.slices = cut(geometry.out_height, slice_rows)

    @cached_property
    def full(self) -> Covering:
        return Covering(self.slices.full, self.geometry.out_width, self.length)

    @cached_property
    def last(self) -> Covering:
        return Covering(self.slices.last, self.geometry.out_width, self.length)

    def chunk(self, slice_index: Num, index: Num) -> Chunk:
        """Numbers past the last slice, or past its last chunk, stand for the last."""
        geometry, width, image = self.geometry, self.geometry.out_width, self.geometry.height.size
        first_row = minimum(slice_index, self.slices.count - 1) * self.slices.full
        rows = minimum(self.slices.full, geometry.out_height - first_row)
        position = minimum(index, excess(ceil_div(rows * width, self.length), 1)) * self.length
        length = minimum(self.length, rows * width - position)
        start = geometry.input_row(first_row + position // width)
        end = start + geometry.span(cover(length, width))
        slice_end = maximum(geometry.input_row(first_row), 0) + geometry.span(rows)
        loaded = minimum(end, image, slice_end) - maximum(start, 0)
        if geometry.height.pad_before > geometry.height.window:
            # The kernel's unsigned count wraps round, and is then clipped.
            loaded = where(end < 0, minimum(image, geometry.span(rows)), loaded)
        return Chunk(start, end, loaded)

    @cached_property
    def peak(self) -> Num:
        """The most rows that any chunk loads."""
        return maximum(*(self.chunk(*at).rows for at in self._tallest_candidates()))

    def _tallest_candidates(self) -> Iterator[tuple[Num, Num]]:
        """Loads grow while they leave the top padding and never grow after it."""
        geometry, last = self.geometry, self.geometry.positions
        yield 0, 0
        if not geometry.padded_rows:
            return
        edge = (geometry.padded_rows - 1) // self.slices.full
        inside = self.full.before(geometry.padded_rows - edge * self.slices.full)
        yield from ((edge, inside), (edge + 1, 0))
        if geometry.padded_rows > 1:
            rows = minimum(self.slices.full, geometry.out_height - edge * self.slices.full)
            yield edge, excess(minimum(inside, self.full.before(rows) - 1), 1)
            yield from ((excess(edge, 1), excess(self.full.count, 2)), (excess(edge, 1), last))
        if geometry.height.pad_before > geometry.height.window:
            yield from ((0, last), (last, 0), (last, last))

    @property
    def starts_below_image(self) -> Num:
        height, last = self.geometry.height, self.geometry.positions
        if self.geometry.input_row(self.geometry.out_height - 1) < height.size:
            return False
        return self.chunk(last, last).start >= height.size

    @property
    def ends_above_image(self) -> Num:
        """Whether a chunk ends just where the image starts."""
        height, rows, last = self.geometry.height, self.slices.full, self.geometry.positions
        end_row, off_edge = divmod(height.pad_before - height.window, height.stride)
        if end_row < 0 or off_edge:
            return False
        start_row = excess(end_row + 1, self.full.each)
        candidates = (
            (start_row // rows, self.full.before(start_row % rows)),
            (end_row // rows, last),
            (max(end_row - 1, 0) // rows, last),
        )
        return any_of(*(eq(self.chunk(*at).end, 0) for at in candidates))

    @property
    def count(self) -> Num:
        return (self.slices.count - 1) * self.full.count + self.last.count

    def unpadded(self, covered: Num, chunks: Num) -> Num:
        """Input rows for `chunks` that cover so many output rows, were there no padding."""
        stride, window = self.geometry.height.stride, self.geometry.height.window
        if window >= stride:
            return stride * covered + (window - stride) * chunks
        return window * covered + (stride - window) * excess(covered, chunks)

    @property
    def total(self) -> Num:
        """Rows that the chunks of all slices load.

        It is exact for pads of up to one stride, and nearly always for pads up to the window.
        """
        covered = (self.slices.count - 1) * self.full.total + self.last.total
        loaded = self.unpadded(covered, self.count) + self._past_slice_ends()
        return excess(loaded, self._top_padding() + self._bottom_padding())

    @property
    def of_last_slice(self) -> Num:
        """The part of `total` that the last slice loads, if it meets no top padding."""
        first = self.geometry.out_height - self.slices.last
        return excess(self.unpadded(self.last.total, self.last.count), self._bottom_padding(first))

    @property
    def of_full_chunks(self) -> Num:
        """Rows that whole chunks load at least, padding included, wherever the slices are cut."""
        geometry, slices = self.geometry, self.slices.count
        whole = excess(geometry.positions // self.length, slices)
        clipped = slices * ceil_div(geometry.out_width, self.length)
        rows = maximum(geometry.span(self.full.each), 0)
        return excess(whole * rows, geometry.height.stride * clipped)

    def fewest(self, chunks: Num) -> Num:
        """No `total` is lower if there are at least so many chunks."""
        geometry, height = self.geometry, self.geometry.height
        below = geometry.input_row(geometry.out_height - 1) + height.window - height.size
        padding = height.pad_before + max(below, 0)
        if height.window < height.stride:
            skipped = (height.stride - height.window) * excess(geometry.out_height, self.count)
            usual = height.window * geometry.out_height + skipped
        else:
            usual = self.unpadded(geometry.out_height, chunks)
        # Deep in the padding, another chunk adds fewer rows than elsewhere.
        deepest = max(height.pad_before, height.pad_after)
        if deepest > min(height.stride, height.window):
            usual = minimum(usual, self.unpadded(geometry.out_height, 1))
        if deepest >= height.window:
            return 0
        return excess(usual, padding)

    def _before(self, row: Num) -> Num:
        """The chunks of the plane that start before an output row."""
        rows = self.slices.full
        return row // rows * self.full.count + self.full.before(row % rows)

    def _top_padding(self) -> Num:
        """Each layer of padding is lost to the chunks that start in it or above it."""
        geometry = self.geometry
        depths = [-geometry.input_row(row) for row in range(geometry.padded_rows)]
        layers = enumerate(_layers(depths[:MOST_PADDED_ROWS]))
        return total(self._before(row + 1) * layer for row, layer in layers)

    def _bottom_padding(self, first_row: Num = 0) -> Num:
        """And at the bottom, to the chunks that reach it."""
        geometry, height = self.geometry, self.geometry.height
        rows = range(geometry.out_height)[::-1][:MOST_PADDED_ROWS]
        depths = (geometry.input_row(row) + height.window - height.size for row in rows)
        lost: Num = 0
        for row, layer in zip(rows, _layers([d for d in depths if d > 0]), strict=False):
            first = maximum(row + 1 - self.full.each, row - row % self.slices.full)
            lost += (row >= first_row) * (self.count - self._before(first)) * layer
        return lost

    def _past_slice_ends(self) -> Num:
        """A slice that starts in the padding counts its end from row 0, so spare rows stay."""
        geometry, width = self.geometry, self.geometry.out_width
        extra: Num = 0
        for index in range(min(geometry.padded_rows, MOST_PADDED_ROWS)):
            first_row = index * self.slices.full
            top = geometry.input_row(first_row)
            room = geometry.height.size - top - geometry.span(self.slices.full)
            spare = maximum(minimum(geometry.height.stride, 0 - top, room), 0)
            tail = cut(self.slices.full * width, self.length).last
            overshooting = self.full.clipped + (cover(tail, width) > self.full.last)
            extra += (first_row + self.slices.full <= geometry.out_height) * spare * overshooting
        return extra


def _layers(depths: list[int]) -> list[int]:
    """By how much each of the falling `depths` exceeds the next."""
    return [deeper - shallower for deeper, shallower in pairwise([*depths, 0])]


def loads_by_slice(geometry: Geometry, slice_rows: int, length: int) -> Counter[tuple[int, int]]:
    """For integers: how many chunks of a plane have each (slice height, rows loaded)."""
    chunks = RowChunks(geometry, slice_rows, length)
    height, rows = geometry.height, min(slice_rows, geometry.out_height)
    slices = cdiv(geometry.out_height, rows)
    # The slices between these two lie inside the image, and all load alike.
    inner = min(cdiv(geometry.padded_rows, rows), slices)
    inside = (height.size + height.pad_before - height.window) // height.stride + 1
    outer = max(inside // rows, inner)
    repeats = dict.fromkeys((*range(inner), *range(outer, slices)), 1)
    if inner < outer:
        repeats[inner] = outer - inner
    loads: Counter[tuple[int, int]] = Counter()
    for index, times in repeats.items():
        own_rows = min(rows, geometry.out_height - index * rows)
        for loaded, count in _runs(chunks, index, cdiv(own_rows * geometry.out_width, length)):
            loads[own_rows, loaded] += times * count
    return loads


def _runs(chunks: RowChunks, slice_index: int, count: int) -> Iterator[tuple[int, int]]:
    """A slice's chunks as runs that load equally many rows."""
    geometry, index = chunks.geometry, 0
    while index < count:
        chunk = chunks.chunk(slice_index, index)
        row = index * chunks.length // geometry.out_width
        if all_of(chunk.start >= 0, eq(chunk.rows, chunk.end - chunk.start)):
            # Nothing changes until a chunk meets the end of the slice or of the image.
            to_slice_end = chunks.slices.full - chunks.full.each - row
            to_image_end = (geometry.height.size - chunk.end) // geometry.height.stride
            row += maximum(minimum(to_slice_end, to_image_end), 0)
        stop = cast("int", maximum(minimum(chunks.full.before(row + 1), count - 1), index + 1))
        yield cast("int", chunk.rows), stop - index
        index = stop
