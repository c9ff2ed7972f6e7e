"""The forward kernel's loops on one core, from its images down to its tiles."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from math import gcd
from typing import NamedTuple

from tilesat.models.conv3d.geometry import Geometry
from tilesat.models.conv3d.replay_shapes import (
    Cursor,
    InputBlock,
    Plan,
    Taps,
    Tile,
    WeightBlock,
    plan_for,
    reach,
    real_taps,
    unpadded,
)
from tilesat.models.conv3d.replay_tile import (
    FINDS_L1_RELEASED,
    LOADS_INPUT,
    LOADS_WEIGHT,
    TileRunner,
)
from tilesat.models.conv3d.split import CoreSlice
from tilesat.models.conv3d.tiling import Tiling
from tilesat.models.expr import align, cdiv
from tilesat.models.replay.core import Core


class _Nest(NamedTuple):
    """One merged group of one image on one core."""

    plan: Plan
    channels: int
    weight: WeightBlock | None = None
    """The N block, where its loop is the outermost."""


class NestWalker:
    """`duties` are passed to the first trip of each loop, and so reach the first tile in it."""

    def __init__(
        self, geometry: Geometry, tiling: Tiling[int], core: Core, tiles: TileRunner, cursor: Cursor
    ) -> None:
        self._geometry = geometry
        self._tiling = tiling
        self._core = core
        self._tiles = tiles
        self._cursor = cursor
        self._inner_depths, self._inner_rows = unpadded(geometry.depth), unpadded(geometry.height)
        self._plan = cache(partial(plan_for, geometry, tiling))

    def run(self, work: CoreSlice) -> None:
        self._cursor.positions = work.positions

        def image(index: int) -> None:
            self._cursor.image = work.images[index]
            self._groups(work)
            self._tiles.end_image()

        self._core.loop(len(work.images), image, lambda _: self._image_kind(work))

    def _image_kind(self, work: CoreSlice) -> Hashable:
        geometry = self._geometry
        ends_short = geometry.short_group is not None and work.groups.stop == geometry.merged_groups
        channels = work.channels if ends_short else len(work.channels)
        depths, positions = self._depths_kind(work.depths), self._positions_kind(work.positions)
        return "image", len(work.groups), channels, depths, positions

    def _groups(self, work: CoreSlice) -> None:
        geometry, short = self._geometry, self._geometry.short_group
        groups, channels = work.groups, work.channels
        last = full = _Nest(self._plan(False, False), len(channels))
        if short is not None and groups.stop == geometry.merged_groups:
            slow = short.channel_blocks < geometry.group.channel_blocks
            if channels.start < short.cout:
                width = min(channels.stop, short.cout) - channels.start
                last = _Nest(self._plan(True, slow), width)
            else:
                groups, last = groups[:-1], _Nest(self._plan(False, slow), len(channels))
        # Only a load to the bias table can put MTE1 ahead of MTE2 at an image's first fetch.
        duties = FINDS_L1_RELEASED if geometry.has_bias else 0
        depths, positions = self._depths_kind(work.depths), self._positions_kind(work.positions)

        def shape(index: int) -> tuple[_Nest, int]:
            return last if index == len(groups) - 1 else full, 0 if index else duties

        def group(index: int) -> None:
            nest, duties = shape(index)
            self._cursor.group, self._cursor.channels = groups[index], channels[: nest.channels]
            self._tiles.begin_nest(nest.channels)
            self._nest(work, nest, duties)
            self._tiles.end_nest()

        self._core.loop(
            len(groups),
            group,
            lambda index: ("nest", shape(index), depths, positions),
            breaks=(bool(duties), len(groups) - (last is not full)),
        )

    def _depths_kind(self, depths: range) -> Hashable:
        inner = self._inner_depths
        return len(depths) if depths[0] in inner and depths[-1] in inner else depths

    def _positions_kind(self, positions: range) -> Hashable:
        geometry = self._geometry
        if geometry.pointwise:
            return len(positions)
        row = 1 if geometry.hw_mode else geometry.out_width
        inner = self._inner_rows
        if positions[0] // row in inner and positions[-1] // row in inner:
            return len(positions), positions.start % row
        return positions

    def _nest(self, work: CoreSlice, nest: _Nest, duties: int) -> None:
        if self._tiling.n_first:
            self._depths(work, nest, duties)
            return
        self._n_blocks(
            nest,
            duties,
            lambda weight, duties: self._depths(work, nest._replace(weight=weight), duties),
            (self._depths_kind(work.depths), self._positions_kind(work.positions)),
        )

    def _n_blocks(
        self, nest: _Nest, duties: int, body: Callable[[WeightBlock, int], None], kind: Hashable
    ) -> None:
        stream, pointwise = nest.plan.weight, self._geometry.pointwise
        size = nest.channels if stream is None else self._tiling.block_n
        own_duty = LOADS_WEIGHT if stream is not None and stream.resident else 0
        trips = cdiv(nest.channels, size)

        def shape(index: int) -> tuple[WeightBlock, int]:
            channels = min(size, nest.channels - index * size)
            block = WeightBlock(channels, pointwise and index == trips - 1)
            return block, own_duty | (0 if index else duties)

        def block(index: int) -> None:
            self._cursor.block_channel = self._cursor.channels.start + index * size
            body(*shape(index))

        self._core.loop(
            trips, block, lambda i: ("N block", nest.plan, shape(i), kind), breaks=(1, trips - 1)
        )

    def _depths(self, work: CoreSlice, nest: _Nest, duties: int) -> None:
        axis, depths = self._geometry.depth, work.depths
        positions = self._positions_kind(work.positions)

        def shape(index: int) -> tuple[Taps, int]:
            return real_taps(axis, depths[index]), 0 if index else duties

        def depth(index: int) -> None:
            self._cursor.depth = depths[index]
            self._plane(work.positions, nest, *shape(index))

        self._core.loop(
            len(depths),
            depth,
            lambda index: ("depth", nest, shape(index), positions),
            breaks=[bool(duties), *_breaks_outside(self._inner_depths, depths, 1)],
        )

    def _plane(self, positions: range, nest: _Nest, taps: Taps, duties: int) -> None:
        geometry, size, row = self._geometry, self._tiling.block_m, self._geometry.out_width
        if geometry.hw_mode:
            self._rows(range(positions.start * row, positions.stop * row), nest, taps, duties)
        elif geometry.pointwise:
            self._m_blocks(positions, nest, taps, duties)
        elif size < row:
            self._rows(positions, nest, taps, duties)
        else:
            inner = self._inner_rows
            edges = _breaks_outside(range(inner.start * row, inner.stop * row), positions, size)
            self._m_blocks(positions, nest, taps, duties, row // gcd(row, size), edges)

    def _rows(self, positions: range, nest: _Nest, taps: Taps, duties: int) -> None:
        """The M blocks that start in one output row after another.

        In HW mode this is the kernel's own loop. Otherwise it only folds better than one long loop.
        """
        geometry, size, row = self._geometry, self._tiling.block_m, self._geometry.out_width
        # In HW mode each row starts a block; otherwise they lie end to end.
        pitch = row if geometry.hw_mode else size
        rows = range(positions.start // row, positions[::pitch][-1] // row + 1)
        edges = _breaks_outside(unpadded(geometry.width), range(row), size) * geometry.hw_mode

        def blocks_in(index: int) -> range:
            start, stop = (max(rows[index] * row + end - positions.start, 0) for end in (0, row))
            return positions[align(start, pitch) : align(stop, pitch)]

        def kind(index: int) -> Hashable:
            span, first = blocks_in(index), rows[index]
            heights = [len(reach(geometry.height, first, end)) for end in (first, span[-1] // row)]
            return "row", nest, taps, len(span), *heights, 0 if index else duties

        def one_row(index: int) -> None:
            span = blocks_in(index)
            self._m_blocks(span, nest, taps, 0 if index else duties, breaks=edges)

        breaks = [1, len(rows) - 1, *_breaks_outside(self._inner_rows[:-1], rows, 1)]
        self._core.loop(len(rows), one_row, kind, period=pitch // gcd(row, pitch), breaks=breaks)

    def _m_blocks(
        self,
        positions: range,
        nest: _Nest,
        taps: Taps,
        duties: int,
        period: int = 1,
        breaks: Sequence[int] = (),
    ) -> None:
        size, own_duty = self._tiling.block_m, LOADS_INPUT if nest.plan.input.resident else 0
        trips = cdiv(len(positions), size)
        breaks = [bool(duties), trips - 1, *breaks]

        def shape(index: int) -> tuple[InputBlock, int]:
            start = positions.start + index * size
            block = self._input_block(taps, start, min(start + size, positions.stop), positions)
            return block, own_duty | (0 if index else duties)

        def m_block(index: int) -> None:
            self._cursor.block_position = positions.start + index * size
            block, duties = shape(index)
            tiles = partial(self._tiles_of, nest.plan, block)
            if nest.weight is None:
                self._n_blocks(nest, duties, tiles, block)
            else:
                tiles(nest.weight, duties)

        self._core.loop(
            trips, m_block, lambda i: ("M block", nest, shape(i)), period=period, breaks=breaks
        )

    def _input_block(self, taps: Taps, start: int, stop: int, positions: range) -> InputBlock:
        geometry, row, count = self._geometry, self._geometry.out_width, stop - start
        if geometry.pointwise:
            return InputBlock(taps, count, 1, count, stop == positions.stop)
        rows = len(reach(geometry.height, start // row, (stop - 1) // row))
        if not geometry.hw_mode:
            return InputBlock(taps, count, rows, geometry.width.size)
        columns = len(reach(geometry.width, start % row, (stop - 1) % row))
        return InputBlock(taps, count, rows, columns)

    def _tiles_of(self, plan: Plan, block: InputBlock, weight: WeightBlock, duties: int) -> None:
        tiling, cursor, core = self._tiling, self._cursor, self._core
        along_m, along_n = (
            cdiv(block.positions, tiling.tile_m),
            cdiv(weight.channels, tiling.tile_n),
        )
        lines, per_line = (along_m, along_n) if tiling.n_first else (along_n, along_m)

        def place(line: int, index: int) -> tuple[int, int]:
            m, n = (line, index) if tiling.n_first else (index, line)
            return m * tiling.tile_m, n * tiling.tile_n

        def shape(line: int, index: int) -> tuple[Tile, InputBlock, int]:
            position, channel = place(line, index)
            positions = min(tiling.tile_m, block.positions - position)
            channels = min(tiling.tile_n, weight.channels - channel)
            return Tile(plan, weight, positions, channels), block, 0 if line or index else duties

        def tile(line: int, index: int) -> None:
            cursor.tile_position, cursor.tile_channel = place(line, index)
            self._tiles.run(*shape(line, index))

        def tiles_in(line: int) -> None:
            core.loop(per_line, partial(tile, line), partial(shape, line), breaks=(1, per_line - 1))

        core.loop(lines, tiles_in, lambda line: ("line", shape(line, 0)), breaks=(1, lines - 1))


def _breaks_outside(inner: range, whole: range, size: int) -> list[int]:
    """Breaks around each of the pieces of `size` that cut `whole` and do not lie in `inner`."""
    trips = cdiv(len(whole), size)
    first_inside = min(cdiv(inner.start - whole.start, size), trips)
    first_beyond = max((inner.stop - whole.start) // size, 0)
    return [*range(1, first_inside + 1), *range(first_beyond, trips)]
