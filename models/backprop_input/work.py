"""How much work a tiling makes, on the busiest core and on the chip, before any timing."""

from collections.abc import Callable
from typing import NamedTuple

from tilesat.models.backprop_input.buffers import Layout
from tilesat.models.backprop_input.dealing import Share, busiest_run
from tilesat.models.backprop_input.geometry import Geometry
from tilesat.models.backprop_input.tiling import Tiling
from tilesat.models.expr import (
    Num,
    all_of,
    any_of,
    cdiv,
    ceil_div,
    divides,
    excess,
    implied,
    maximum,
    minimum,
    round_up,
    tabulate,
    where,
)


class AlongM(NamedTuple):
    """An amount in one column of tiles: of a full task, and of a plane."""

    task: Num
    plane: Num


class Measure:
    """Something counted along one side of a plane: tiles, fractals or blocks."""

    def __init__(self, side: "Side", count: Callable[[Num], Num]) -> None:
        self.full = count(side.task)
        self.last = count(side.last_task)
        self.uncut = count(side.extent)
        """If the side were a single task."""
        self._tasks = side.tasks

    @property
    def plane(self) -> Num:
        return (self._tasks - 1) * self.full + self.last

    def over(self, share: Share) -> Num:
        return share.full * self.full + share.last * self.last


class Side:
    """The positions or the channels of a plane, cut into tasks and those into tiles."""

    def __init__(self, extent: int, tasks: Num, task: Num, tile: Num, granule: int) -> None:
        self.extent, self.tasks, self.task = extent, tasks, task
        self.last_task = excess(extent, (tasks - 1) * task)
        self.tile = minimum(tile, round_up(task, 16))
        self._granule = granule
        self.tiles = Measure(self, lambda size: ceil_div(size, self.tile))
        self.whole_tiles = Measure(self, lambda size: size // self.tile)
        self.fractals = Measure(self, self._fractals)
        self.plane_tiles = implied(self.tiles.plane, at_least=self.tiles.uncut)

    def _fractals(self, size: Num) -> Num:
        if self._granule == 16:
            return ceil_div(size, 16)
        # A float32 tile may end in half a fractal.
        padded = size // self.tile * ceil_div(self.tile, 16) + ceil_div(size % self.tile, 16)
        return implied(padded, at_least=ceil_div(size, 16))


class Work:
    """Each amount is the busiest run's, and never below the mean over the cores.

    The mean also bounds the objective closely before the task shape is known.
    """

    def __init__(self, geometry: Geometry, tiling: Tiling[Num]) -> None:
        self.geometry, self.tiling = geometry, tiling
        self.layout = layout = Layout(geometry, tiling)
        block = geometry.block_channels
        self.m = Side(geometry.positions, tiling.m_tasks, layout.task_m, tiling.tile_m, block)
        self.n = Side(geometry.channels, tiling.n_tasks, layout.task_n, tiling.tile_n, block)
        self.n_blocks = Measure(self.n, lambda channels: ceil_div(channels, block))
        self.run = busiest_run(geometry, tiling)
        self.tasks = maximum(self.run.live_tasks.full + self.run.live_tasks.last, 1)

        stride = geometry.height.stride
        self._may_skip_rows = stride > geometry.height.window
        self.live_rows = (
            minimum(geometry.window_rows(self.m.tile), stride) if self._may_skip_rows else stride
        )
        """Of `stride` consecutive rows, those in which a tile can start and meet a row of dy."""
        # Tiles that start beyond this position meet no row of dy.
        reach = (geometry.height.spread_dy + geometry.height.lead) * geometry.width.dx
        task_tiles, plane_tiles = (
            self._live(ceil_div(minimum(size, reach), self.m.tile))
            for size in (layout.task_m, geometry.positions)
        )
        self.m_tiles = AlongM(task_tiles, plane_tiles)
        self.positions = AlongM(layout.task_m, geometry.positions)
        self.m_fractals = AlongM(self.m.fractals.full, self.m.fractals.uncut)
        if reach < geometry.positions or self._may_skip_rows:
            self.positions = self._in_live_tiles(self.positions, self.m.tile)
            self.m_fractals = self._in_live_tiles(self.m_fractals, ceil_div(self.m.tile, 16))
        cut_tiles = where(tiling.m_tasks > 1, self._live(self.m.plane_tiles), 0)
        self.plane_m_tiles = maximum(cut_tiles, plane_tiles)
        self.dy_rows = self._dy_rows()

    def per_pass(self, along_m: AlongM, along_n: Measure) -> Num:
        """A sum over all passes of all tiles."""
        return self._busiest(along_m, along_n, self.run.passes, self.geometry.plane_passes)

    def per_tile(self, along_m: AlongM, along_n: Measure) -> Num:
        return self._busiest(along_m, along_n, self.run.live_tasks, self.geometry.live_planes)

    def _busiest(self, along_m: AlongM, along_n: Measure, run: Share, planes: int) -> Num:
        mean = ceil_div(along_m.plane * along_n.uncut * planes, self.tiling.cores)
        return maximum(along_m.task * along_n.over(run), mean)

    def _live(self, amount: Num) -> Num:
        """Where the stride outruns a tile's window, some tiles meet no row of dy."""
        stride = self.geometry.height.stride
        return ceil_div(amount * self.live_rows, stride) if self._may_skip_rows else amount

    def _in_live_tiles(self, amounts: AlongM, of_tile: Num) -> AlongM:
        pairs = zip(amounts, self.m_tiles, strict=True)
        return AlongM(*(minimum(amount, tiles * of_tile) for amount, tiles in pairs))

    def _dy_rows(self) -> AlongM:
        """Rows of dy in the tiles of a task and of a plane: exact for a plane's two end tiles."""
        m, height, row = self.m, self.geometry.height, self.geometry.width.dx
        stride, window = height.stride, tabulate(self.geometry.window_rows, self.tiling.tile_m)

        def rows_from(position: Num) -> Num:
            top = position // row - height.lead
            end = minimum(top + window, height.spread_dy)
            return excess(ceil_div(end, stride), ceil_div(maximum(top, 0), stride))

        # Tiles that all start on a multiple of the stride hold equally many rows. Others hold
        # window / stride on average.
        in_phase = all_of(
            any_of(m.tiles.full < 2, divides(stride * row, self.tiling.tile_m)),
            any_of(m.tasks < 2, divides(stride * row, m.task)),
        )
        phased = (ceil_div(window - height.lead, stride) - cdiv(-height.lead, stride)) * stride
        spread = where(in_phase, phased, window) if stride > 1 else window
        spread = minimum(spread, height.dy * stride)

        last_start = (m.tasks - 1) * m.task + excess(m.tiles.last, 1) * m.tile
        ends = rows_from(0) + (m.plane_tiles > 1) * rows_from(last_start)
        of_plane = ends + ceil_div(excess(m.plane_tiles, 2) * spread, stride)
        of_task = where(m.tasks > 1, ceil_div(m.tiles.full * spread, stride), of_plane)
        return AlongM(of_task, of_plane)
