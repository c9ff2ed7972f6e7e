"""Exactly what the kernel does with a legal tiling, summed over all tasks.

Images, planes and channel tiles factor out, which leaves the M tiles of one plane: one array.
"""

from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from tilesat.models.backprop_input.buffers import Layout
from tilesat.models.backprop_input.geometry import BARRIER_ELEMENTS, Geometry
from tilesat.models.backprop_input.tiling import Tiling
from tilesat.models.expr import Num, align, cdiv
from tilesat.models.notes import Macs
from tilesat.models.pieces import pieces
from tilesat.models.units import BLOCK_BYTES, LONGEST_GAP

Column = NDArray[np.int64]


def counters(geometry: Geometry, tiling: Tiling[int]) -> dict[str, int]:
    return _Tally(geometry, tiling).counters()


def macs(geometry: Geometry) -> Macs:
    """Without what is skipped: depth taps in the pad, and rows of dx that no row of dy reaches."""
    height, width = geometry.height, geometry.width
    rows = min(height.dx, height.dy * height.window)
    cube = align(rows * width.dx, 16) * align(geometry.channels, 16) * geometry.reduction
    useful = height.dy * width.dy * geometry.kernel_area * geometry.cin * geometry.cout
    return Macs(geometry.plane_passes * min(useful, cube), geometry.plane_passes * cube)


class _MTiles(NamedTuple):
    """The M tiles of one plane that hold a row of dy, in order."""

    all_tiles: int
    """Counts those without a row too."""
    task: Column
    number: Column
    """Within the task."""
    positions: Column
    cube_rows: Column
    """The positions as the Mmad is told them: padded in a task's last tile."""
    dy_rows: Column


def _m_tiles(geometry: Geometry, tiling: Tiling[int]) -> _MTiles:
    height, task_m = geometry.height, min(tiling.task_m, geometry.positions)
    task, number = np.indices((tiling.m_tasks, cdiv(task_m, tiling.tile_m))).reshape(2, -1)
    start = task * task_m + number * tiling.tile_m
    left = np.minimum((task + 1) * task_m, geometry.positions) - start
    top = start // geometry.width.dx - height.lead
    end = np.minimum(top + geometry.window_rows(tiling.tile_m), height.spread_dy)
    dy_rows = (end - 1) // height.stride - (np.maximum(top, 0) - 1) // height.stride
    positions = np.minimum(left, tiling.tile_m)
    cube_rows = np.where(left > tiling.tile_m, positions, -(-positions // 16) * 16)
    live = (left > 0) & (dy_rows > 0)
    columns = (column[live] for column in (task, number, positions, cube_rows, dy_rows))
    return _MTiles(int((left > 0).sum()), *columns)


class _Tally:
    def __init__(self, geometry: Geometry, tiling: Tiling[int]) -> None:
        self.geometry, self.tiling = geometry, tiling
        self.layout = Layout(geometry, tiling)
        self.passes, self.planes = geometry.plane_passes, geometry.live_planes
        self.m_tiles = _m_tiles(geometry, tiling)
        self.rows = len(self.m_tiles.task)
        self.live_m_tasks = len(np.unique(self.m_tiles.task))
        self.n_tasks = pieces(geometry.channels, tiling.task_n)
        self.n_tiles = [
            (channels, tasks * tiles)
            for task_n, tasks in self.n_tasks
            for channels, tiles in pieces(task_n, tiling.tile_n)
        ]
        self.columns = sum(count for _, count in self.n_tiles)
        self.tiles = self.planes * self.rows * self.columns
        self.tile_passes = self.passes * self.rows * self.columns

    def counters(self) -> dict[str, int]:
        geometry, layout = self.geometry, self.layout
        positions = self.planes * int(self.m_tiles.positions.sum())
        found = {
            "tasks": layout.tasks,
            "tiles": self.tiles,
            "tiles_skipped": geometry.planes * self.m_tiles.all_tiles * self.columns - self.tiles,
            **self._dy(),
            **self._weights(),
            **self._steps(),
            "fixpipes": self.tiles,
            "fixpipe_bytes": geometry.element_bytes * positions * geometry.channels,
            "l1_alloc": layout.l1_bytes,
            "l0c_alloc": layout.l0c_bytes,
        }
        return cast("dict[str, int]", found)

    def _dy(self) -> dict[str, Num]:
        geometry, dy_rows, slabs = self.geometry, self.m_tiles.dy_rows, self.geometry.slabs
        chunks, row = cast("int", self.layout.dy_chunks), geometry.width.dy
        slab_rows = slabs * int(dy_rows.sum())
        far_apart = (geometry.height.dy - dy_rows) * row > LONGEST_GAP
        unstrided = int(np.where(far_apart, slabs, chunks).sum())
        copies, bursts = geometry.dy_copies(slabs * self.rows, slab_rows, unstrided)
        repeats, loads = self.passes * self.columns, self.tile_passes * chunks
        fills = loads * geometry.inserts_zeros
        return {
            "a_loads": loads,
            "a_same_buffer": self._same_buffer(
                loads, chunks, self.tiling.dy_buffers, self._repeated_m_parities()
            ),
            "a_copies": repeats * copies,
            "a_bursts": repeats * bursts,
            "a_bytes": repeats * slab_rows * row * BLOCK_BYTES,
            "fills": fills,
            "fill_bytes": fills * self.layout.dy_bytes,
        }

    def _weights(self) -> dict[str, int]:
        geometry, layout = self.geometry, self.layout
        chunks = cast("int", layout.weight_chunks)
        loading = self.passes * (self.live_m_tasks if layout.weights_resident else self.rows)
        bursts = geometry.kernel_area * geometry.channel_blocks
        copies = padded_cout = 0
        chunk_cout = cast("int", layout.weight_slabs) * geometry.block_channels
        for cout, count in pieces(geometry.slabs * geometry.block_channels, chunk_cout):
            far_apart = align(geometry.cout, 16) - align(cout, 16) > LONGEST_GAP
            copies += count * (bursts if far_apart else self.columns)
            padded_cout += count * align(cout, 16)
        loads = loading * self.columns * chunks
        return {
            "b_loads": loads,
            "b_same_buffer": self._same_buffer(
                loads, chunks, self.tiling.weight_buffers, self._repeated_n_parities()
            ),
            "b_copies": loading * copies,
            "b_bursts": loading * chunks * bursts,
            "b_bytes": loading * bursts * padded_cout * BLOCK_BYTES,
        }

    def _steps(self) -> dict[str, int]:
        geometry, steps = self.geometry, cast("int", self.layout.pass_steps)
        k_fractals = self.passes * geometry.reduction // geometry.block_channels
        m_fractals = int((-(-self.m_tiles.positions // 16)).sum())
        n_fractals = sum(count * cdiv(channels, 16) for channels, count in self.n_tiles)
        small_tiles = sum(
            count * int((self.m_tiles.cube_rows * channels <= BARRIER_ELEMENTS).sum())
            for channels, count in self.n_tiles
        )
        return {
            "l0a_loads": self.tile_passes * steps,
            "l0a_bytes": k_fractals * m_fractals * self.columns * 16 * BLOCK_BYTES,
            "l0b_loads": k_fractals * self.rows * self.columns,
            "l0b_bytes": k_fractals * self.rows * n_fractals * geometry.l0b_fractal_bytes,
            "mmads": self.tile_passes * steps,
            "mmad_fractals": k_fractals * m_fractals * n_fractals,
            "mmad_barriers": self.passes * steps * small_tiles,
        }

    def _same_buffer(self, loads: int, chunks: int, buffers: int, repeated_parities: int) -> int:
        if buffers == 1:
            return loads - self.planes * self.live_m_tasks * self.tiling.n_tasks
        return chunks % 2 * (self.tile_passes - self.tiles + self.planes * repeated_parities)

    def _repeated_m_parities(self) -> int:
        """Pairs of consecutive tiles of a task whose M numbers are both odd or both even."""
        task, parity = self.m_tiles.task, self.m_tiles.number % 2
        same_task = task[1:] == task[:-1]
        neighbours = int((same_task & (parity[1:] == parity[:-1])).sum())
        new_columns = self.columns - self.tiling.n_tasks
        if not self.tiling.m_first:
            return self.rows * new_columns + neighbours * self.tiling.n_tasks
        firsts, lasts = np.append(True, ~same_task), np.append(~same_task, True)
        wraps = int((parity[firsts] == parity[lasts]).sum()) if self.rows else 0
        return neighbours * self.columns + wraps * new_columns

    def _repeated_n_parities(self) -> int:
        new_rows = self.rows - self.live_m_tasks
        if self.tiling.m_first:
            return new_rows * self.columns
        tile_n = self.tiling.tile_n
        return new_rows * sum(tasks * (cdiv(task_n, tile_n) % 2) for task_n, tasks in self.n_tasks)
