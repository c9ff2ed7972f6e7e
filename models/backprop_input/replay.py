"""The kernel's loops as instructions. It shares no closed form with the cost or counters."""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from itertools import pairwise
from math import lcm, prod
from typing import NamedTuple, cast

from tilesat.models.backprop_input.geometry import Geometry
from tilesat.models.backprop_input.replay_data import TilePlace
from tilesat.models.backprop_input.replay_tile import COUNTERS, TileProgram, TileShape, breaks_of
from tilesat.models.backprop_input.tiling import Tiling
from tilesat.models.expr import cdiv
from tilesat.models.replay.core import Core
from tilesat.models.replay.outcome import Replay, ReplayMode
from tilesat.models.timing import Timing


def replay(geometry: Geometry, tiling: Tiling[int], mode: ReplayMode) -> Replay:
    chip = geometry.chip
    timing, core = Timing(chip, tiling.cores), Core(mode, chip.step_floor_cycles)
    tiles = TileProgram(geometry, tiling, timing, core, mode.data)
    tasks = _Tasks(geometry, tiling, core, tiles)
    length, longer = divmod(tasks.count, tiling.cores)
    ends = [number * length + min(number, longer) for number in range(tiling.cores + 1)]
    execution = core.execute([partial(tasks.run, *run) for run in pairwise(ends)])

    clearing = timing.clearing(geometry.dx_bytes) if geometry.clears_output else 0
    cycles = timing.on_chip(clearing + execution.cycles, timing.spilled(geometry.footprint))
    counters = dict.fromkeys(COUNTERS, 0) | execution.counters | tiles.allocations
    matches = tiles.data.matches() if tiles.data else None
    return Replay(cast("int", cycles), counters if mode.counters else {}, matches, execution.events)


class _Level(NamedTuple):
    """One of the four loops that number the tasks."""

    trips: int
    kind: Callable[[int], Hashable]
    period: int
    breaks: Sequence[int]


def _level(kinds: Sequence[Hashable], period: int) -> _Level:
    return _Level(len(kinds), kinds.__getitem__, period, breaks_of(kinds, period))


class _MTile(NamedTuple):
    positions: int
    dy_rows: int
    is_last: bool
    parity: int


class _Band(NamedTuple):
    """The M tiles of a task that hold a row of dy."""

    numbers: list[int]
    tiles: list[_MTile]
    skipped: int
    period: int
    breaks: list[int]


class _Tasks:
    def __init__(
        self, geometry: Geometry, tiling: Tiling[int], core: Core, tiles: TileProgram
    ) -> None:
        self._geometry, self._tiling, self._core, self._tiles = geometry, tiling, core, tiles
        self._window = cast("int", geometry.window_rows(tiling.tile_m))
        self._band = cache(self._band_at)
        self._bands = [self._alike(start) for start in range(0, geometry.positions, tiling.task_m)]
        self._taps: list[int] = geometry.taps.tolist()
        self._channels = _cut(geometry.channels, tiling.task_n)
        self._levels = [
            _level(self._bands, geometry.height.stride),
            _Level(geometry.problem.batch, lambda _: None, 1, ()),
            _level(self._taps, geometry.depth.stride),
            _level(self._channels, 1),
        ]
        self.count = prod(level.trips for level in self._levels)

    def run(
        self, start: int, stop: int, indices: tuple[int, ...] = (), kind: Hashable = ()
    ) -> None:
        """Tasks `start` to `stop`, counted within the loops whose `indices` are given."""
        if len(indices) == len(self._levels):
            self._task(*indices)
            return
        level, *inner = self._levels[len(indices) :]
        size = prod(below.trips for below in inner)

        def trip(index: int) -> None:
            low, high = max(start - index * size, 0), min(stop - index * size, size)
            self.run(low, high, (*indices, index), (kind, level.kind(index)))

        first, end = cdiv(start, size), stop // size
        if start % size:
            trip(first - 1)
        if first < end:
            self._core.loop(
                end - first,
                lambda index: trip(first + index),
                lambda index: (kind, level.kind(first + index)),
                period=level.period,
                breaks=[index - first for index in level.breaks],
            )
        if stop % size and first <= end:
            trip(end)

    def _alike(self, start: int) -> tuple[int, int]:
        """The start and size of the first task whose tiles hold the same numbers of rows."""
        height, row = self._geometry.height, self._geometry.width.dx
        size = min(self._tiling.task_m, self._geometry.positions - start)
        top = start // row - height.lead
        if top < 0 or top + size // row + self._window > height.spread_dy:
            return start, size
        return (height.lead + top % height.stride) * row, size

    def _band_at(self, start: int, size: int) -> _Band:
        geometry, tile_m = self._geometry, self._tiling.tile_m
        sizes = _cut(size, tile_m)
        numbers, tiles = [], []
        for number, positions in enumerate(sizes):
            if rows := len(self._dy_rows(start + number * tile_m)):
                numbers.append(number)
                tiles.append(_MTile(positions, rows, number == len(sizes) - 1, number % 2))
        stride = geometry.height.stride
        phases = lcm(stride * geometry.width.dx, tile_m) // tile_m if stride > 1 else 1
        period = max(bisect_left(numbers, 2 * phases), 1)
        breaks = breaks_of(list(pairwise([None, *tiles])), period)
        return _Band(numbers, tiles, len(sizes) - len(tiles), period, breaks)

    def _dy_rows(self, position: int) -> range:
        height = self._geometry.height
        top = position // self._geometry.width.dx - height.lead
        end = min(cdiv(top + self._window, height.stride), height.dy)
        return range(cdiv(max(top, 0), height.stride), end)

    def _task(self, m_task: int, image: int, plane: int, n_task: int) -> None:
        tiling, core = self._tiling, self._core
        band, taps = self._band(*self._bands[m_task]), self._taps[plane]
        widths = _cut(self._channels[n_task], tiling.tile_n)
        rows, columns = len(band.tiles), len(widths)
        core.count(tasks=1, tiles_skipped=(band.skipped + (0 if taps else rows)) * columns)
        if not taps or not rows:
            return

        def shape(row: int, column: int) -> TileShape:
            if tiling.m_first:
                before = (row - 1, column) if row else (rows - 1, column - 1)
            else:
                before = (row, column - 1) if column else (row - 1, columns - 1)
            follows = (band.tiles[before[0]].parity, before[1] % 2) if row or column else None
            positions, dy_rows, is_last, parity = band.tiles[row]
            parities = (parity, column % 2)
            return self._tiles.shape(
                positions, widths[column], dy_rows, is_last, taps, parities, follows
            )

        def tile(row: int, column: int) -> None:
            start = m_task * tiling.task_m + band.numbers[row] * tiling.tile_m
            channel = n_task * tiling.task_n + column * tiling.tile_n
            place = TilePlace(image, plane, start, channel, self._dy_rows(start))
            self._tiles.run(shape(row, column), place)

        def along_m(body: Callable[[int], None], kind: Callable[[int], Hashable]) -> None:
            core.loop(rows, body, kind, period=band.period, breaks=band.breaks)

        def along_n(body: Callable[[int], None], kind: Callable[[int], Hashable]) -> None:
            core.loop(columns, body, kind, period=2, breaks=(1, columns - 1))

        if tiling.m_first:
            along_n(
                lambda column: along_m(partial(tile, column=column), partial(shape, column=column)),
                lambda column: ("column", self._bands[m_task], column % 2, shape(0, column)),
            )
        else:
            along_m(
                lambda row: along_n(partial(tile, row), partial(shape, row)),
                lambda row: ("row", self._channels[n_task], shape(row, 0)),
            )


def _cut(extent: int, size: int) -> list[int]:
    full, rest = divmod(extent, size)
    return [size] * full + [rest] * (rest > 0)
