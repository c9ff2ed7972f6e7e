"""MatMulV3's loop nest as instructions, independently of the closed forms."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import NamedTuple, cast

import numpy as np

from tilesat.models.expr import Num, align, cdiv
from tilesat.models.gemm import transfers
from tilesat.models.gemm.cost import reuse
from tilesat.models.gemm.dealing import Indices, cuts, positions
from tilesat.models.gemm.geometry import Geometry, Matrix
from tilesat.models.gemm.replay_data import Data, Tile
from tilesat.models.gemm.spill import spilled_bytes
from tilesat.models.gemm.tiling import Side, Tiling
from tilesat.models.gemm.transfers import Access
from tilesat.models.replay.core import CUBE, FIX, MTE1, MTE2, Core, Program, Ring
from tilesat.models.replay.memory import require_at_most, require_multiple
from tilesat.models.replay.outcome import Replay, ReplayFault, ReplayMode
from tilesat.models.timing import Link, Pipe, Timing

# Without data, a core's later tiles are taken to repeat the sizes of this many first ones.
_WALKED_TILES = 512


def replay(geometry: Geometry, tiling: Tiling[int], mode: ReplayMode) -> Replay:
    data = Data(geometry, tiling) if mode.data else None
    walk = _Walk(geometry, tiling, mode._replace(counters=mode.data), data)
    done = walk.core.execute(walk.programs())
    counters = done.counters
    if mode.counters and not mode.data:
        counting = _Walk(geometry, tiling, ReplayMode())
        counters = counting.core.execute([counting.every_tile]).counters
    timing, calls = walk.timing, geometry.problem.batch
    core_cycles = calls * done.cycles + (calls - 1) * timing.launch_cycles
    cycles = timing.on_chip(core_cycles, spilled_bytes(timing, reuse(geometry, tiling)))
    counters = {"bias_bytes": 0, "bias_copies": 0, **counters, "busy_cores": walk.busy_cores}
    return Replay(cast("int", cycles), counters, data.matches() if data else None, done.events)


class _Operand(NamedTuple):
    name: str
    matrix: Matrix
    chunk_steps: int
    l1: Ring
    to_l0: Link


class _Walk:
    """The program of a core. It follows the pipe model in what the sources leave open: the operand
    with the longer chunk is fetched first, and instructions are timed on whole fractals."""

    def __init__(
        self, geometry: Geometry, tiling: Tiling[int], mode: ReplayMode, data: Data | None = None
    ) -> None:
        self.geometry, self.tiling, self.data = geometry, tiling, data
        self.rows, self.columns = cuts(geometry.problem, tiling)
        self.tiles = self.rows.tiles * self.columns.tiles
        self.steps = cdiv(geometry.problem.k, tiling.step_k)
        self.busy_cores = min(tiling.cores, self.tiles)
        self._require_walkable()
        self.timing = timing = Timing(geometry.chip, self.busy_cores)
        self.core = core = Core(mode, geometry.chip.step_floor_cycles)

        def operand(name: str, matrix: Matrix, side: Side[int], to_l0: Link) -> _Operand:
            ring = Ring(core, 2 if side.l1_double else 1)
            return _Operand(name, matrix, side.chunk_steps, ring, to_l0)

        self.a = operand("A", geometry.a, tiling.a, timing.load_l0a)
        self.b = operand("B", geometry.b, tiling.b, timing.load_l0b)
        a_rank, b_rank = (
            (-cdiv(self.steps, side.chunk_steps), side.l1_double) for side in (tiling.a, tiling.b)
        )
        self.fetch_order = (self.b, self.a) if b_rank > a_rank else (self.a, self.b)
        self.l0 = Ring(core, 2 if tiling.l0_double else 1)
        self.l0c = Ring(core, tiling.l0c_slots)
        if geometry.problem.bias:
            self.l1_bias, self.bias_table = Ring(core, 1), Ring(core, 1)

    def _require_walkable(self) -> None:
        require_at_most("usedCoreNum", self.tiling.cores, self.geometry.chip.cores)
        shorter, longer = sorted((self.tiling.a.chunk_steps, self.tiling.b.chunk_steps))
        require_multiple("the larger of stepKa and stepKb", longer, shorter)
        if min(self.rows.last_group_tiles, self.columns.last_group_tiles) < 1:
            raise ReplayFault("an L2 group starts past the last tile")

    def programs(self) -> list[Program]:
        """One for each core; with data, for each product of the batch too."""
        cores = self.tiling.cores
        turns = np.arange(self.tiles if self.data else min(self.tiles, _WALKED_TILES * cores))
        rows, columns = positions(turns, self.rows, self.columns, cores, self.tiling.tile_order)
        places = np.stack([rows, columns], axis=1)
        entries = range(self.geometry.problem.batch if self.data else 1)
        return [
            partial(self._one_core, entry, cdiv(self.tiles - core, cores), places[core::cores])
            for entry, core in product(entries, range(self.busy_cores))
        ]

    def _one_core(self, entry: int, count: int, places: Indices) -> None:
        operands = (self.geometry.a.access(1, 1, 1), self.geometry.b.access(1, 1, 1))
        self._spend("odd pitch", MTE2, transfers.start_cycles(self.timing, *operands))
        at_edge = places == (self.rows.tiles - 1, self.columns.tiles - 1)
        sizes = [self._tile_at(0, *corner)[-2:] for corner in product(*self._corners)]
        kinds = [("tile", sizes[index]) for index in (at_edge @ (2, 1)).tolist()]
        self.core.loop(
            count,
            lambda i: self._tile(self._tile_at(entry, *places[i % len(places)].tolist())),
            kinds.__getitem__,
            period=len(kinds),
        )

    @property
    def _corners(self) -> tuple[tuple[int, int], tuple[int, int]]:
        return (0, self.rows.tiles - 1), (0, self.columns.tiles - 1)

    def every_tile(self) -> None:
        """All tiles of all cores and products, sorted by size: exact counts, however many."""
        (_, last_row), (_, last_column) = self._corners
        for (row, rows), (column, columns) in product(
            ((0, last_row), (last_row, 1)), ((0, last_column), (last_column, 1))
        ):
            self._repeat(
                self._tile_at(0, row, column), self.geometry.problem.batch * rows * columns
            )

    def _repeat(self, tile: Tile, times: int) -> None:
        self.core.loop(times, lambda _: self._tile(tile), lambda _: ("tile", tile[-2:]))

    def _tile_at(self, entry: int, row: int, column: int) -> Tile:
        """The kernel computes one base block of a tile and no more."""
        problem, a, b = self.geometry.problem, self.tiling.a, self.tiling.b
        top, left = row * a.tile, column * b.tile
        m, n = min(a.tile, a.base, problem.m - top), min(b.tile, b.base, problem.n - left)
        return Tile(entry, top, left, m, n)

    def _tile(self, tile: Tile) -> None:
        last = self.steps - 1
        chunks = (self.a.chunk_steps, self.b.chunk_steps)
        self._move_data(lambda data: data.begin_tile(tile))
        self.core.loop(
            self.steps,
            partial(self._step, tile),
            lambda step: (
                *("step", tile.m, tile.n, step == 0, step == last),
                *(self._fetched_length(operand, step) for operand in (self.a, self.b)),
                *((step + 1) % chunk == 0 for chunk in chunks),
            ),
            period=max(chunks),
            breaks=(1, last, *(last - last % chunk for chunk in chunks)),
        )

    def _fetched_length(self, operand: _Operand, step: int) -> int:
        """How much of K is fetched before `step`: 0 within a chunk."""
        return 0 if step % operand.chunk_steps else self._length(step, operand.chunk_steps)

    def _length(self, step: int, steps: int) -> int:
        step_k = self.tiling.step_k
        return min(steps * step_k, self.geometry.problem.k - step * step_k)

    def _step(self, tile: Tile, step: int) -> None:
        core, first, last = self.core, step == 0, step == self.steps - 1
        widths = {"A": tile.m, "B": tile.n}
        with_bias = first and self.geometry.problem.bias
        if with_bias:
            self._load_bias(tile.n)
        for operand in self.fetch_order:
            if length := self._fetched_length(operand, step):
                self._fetch(operand, widths[operand.name], step, length)

        length = self._length(step, 1)
        padded_k = align(length, self.geometry.k_granule)
        self.l0.acquire(MTE1)
        core.begin_step()
        for operand in (self.a, self.b):
            size = self.geometry.element_bytes * align(widths[operand.name], 16) * padded_k
            core.run(f"L1 to L0{operand.name}", operand.to_l0, size)
            letter = operand.name.lower()
            core.count(**{f"l0{letter}_bytes": size, f"l0{letter}_loads": 1})
        for operand in (self.a, self.b):
            if last or (step + 1) % operand.chunk_steps == 0:
                operand.l1.release(MTE1)
        starts = [step % each.chunk_steps * self.tiling.step_k for each in (self.a, self.b)]
        self._move_data(lambda data: data.multiply(starts[0], starts[1], length))
        self._multiply(tile, padded_k, first, last)
        if with_bias:
            self.bias_table.release(CUBE)

    def _load_bias(self, n: int) -> None:
        core, size = self.core, self.geometry.bias_bytes * n
        self.l1_bias.acquire(MTE2)
        self._spend("load bias", MTE2, transfers.read(self.timing, Access(size, 1, 0, 0, 0)).cycles)
        core.count(bias_bytes=size, bias_copies=1)
        core.wait(MTE1, MTE2)
        self.bias_table.acquire(MTE1)
        core.run("L1 to bias table", self.timing.bias_table, size)
        self.l1_bias.release(MTE1)

    def _fetch(self, operand: _Operand, width: int, step: int, length: int) -> None:
        matrix, letter = operand.matrix, operand.name.lower()
        operand.l1.acquire(MTE2)
        access = matrix.access(matrix.whole_fractals(width), length, length)
        self._spend(f"load {operand.name}", MTE2, transfers.read(self.timing, access).cycles)
        self.core.wait(MTE1, MTE2)
        size = matrix.element_bytes * width * length
        self.core.count(**{f"gm_{letter}_bytes": size, f"gm_{letter}_copies": 1})
        self._move_data(lambda data: data.fetch(operand.name, step * self.tiling.step_k, length))

    def _multiply(self, tile: Tile, padded_k: int, first: bool, last: bool) -> None:
        """Fractal by fractal, a Fixpipe follows its last Mmad, and the next tile follows it."""
        core, problem = self.core, self.geometry.problem
        fractals = cast("int", self.geometry.fractals(tile.m, tile.n, padded_k))
        core.wait(CUBE, MTE1)
        if last:
            core.wait(FIX, CUBE)
        cycles = fractals * self.timing.fractal_cycles(problem.dtype, problem.hf32)
        core.run("Mmad", self.timing.cube, cycles)
        core.count(mmads=1, fractals=fractals)
        if first:
            self.l0c.acquire(CUBE)
        self.l0.release(CUBE)
        if last:
            self._write(tile)

    def _write(self, tile: Tile) -> None:
        geometry = self.geometry
        m, n = geometry.a.whole_fractals(tile.m), geometry.b.whole_fractals(tile.n)
        self._spend("Fixpipe", FIX, transfers.write(self.timing, geometry.c.access(m, n, n)).cycles)
        self.core.wait(FIX, CUBE)
        self.l0c.release(FIX)
        self.core.count(out_bytes=geometry.c.element_bytes * tile.m * tile.n, fixpipes=1)
        self._move_data(Data.write_tile)

    def _spend(self, name: str, pipe: Pipe, cycles: Num) -> None:
        self.core.run(name, Link(pipe, 1, 0), cast("int", cycles))

    def _move_data(self, move: Callable[[Data], None]) -> None:
        if self.data and self.core.moves_data:
            move(self.data)
