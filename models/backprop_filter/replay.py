"""The kernel's loop nest as instructions. It shares no count with the cost or the counters."""

from collections.abc import Hashable
from functools import partial
from math import gcd, lcm
from typing import NamedTuple, cast

from tilesat.models.backprop_filter.counters import COUNTERS
from tilesat.models.backprop_filter.geometry import SMALL_MMAD, Geometry
from tilesat.models.backprop_filter.replay_data import Data
from tilesat.models.backprop_filter.replay_work import Call, Side, Tile, Work
from tilesat.models.backprop_filter.tiling import Tiling
from tilesat.models.expr import align, cdiv
from tilesat.models.replay.core import CUBE, FIX, MTE1, MTE2, Core, Ring
from tilesat.models.replay.outcome import Replay, ReplayMode
from tilesat.models.timing import Timing
from tilesat.models.units import ACCUMULATOR_BYTES, BLOCK_BYTES, LONGEST_GAP, MOST_BURSTS


def replay(geometry: Geometry, tiling: Tiling[int], mode: ReplayMode) -> Replay:
    program = _Program(geometry, tiling, mode)
    work, timing = program.work, program.timing
    done = program.core.execute([partial(program.run, calls) for calls in work.deal()])
    cycles = timing.clearing(geometry.result_bytes) + done.cycles
    sizes = {
        "l1_bytes": tiling.dy_slots * work.dy_slot_bytes + tiling.x_slots * work.x_slot_bytes,
        "l0c_bytes": tiling.l0c_slots * work.tile_bytes,
        "b_peak": program.x_peak,
    }
    return Replay(
        cast("int", timing.on_chip(cycles, timing.spilled(geometry.footprint))),
        dict.fromkeys(COUNTERS, 0) | done.counters | sizes if mode.counters else {},
        None if program.data is None else program.data.matches(),
        done.events,
    )


class _Use(NamedTuple):
    """What a tile does with one operand's slots."""

    blocks: int
    loads: bool
    releases: bool
    first_slot: int


class _SlotEvents(NamedTuple):
    """The slot of a run of steps, whether it is loaded before, and whether released after."""

    slot: int
    loads: bool
    releases: bool


class _Program:
    def __init__(self, geometry: Geometry, tiling: Tiling[int], mode: ReplayMode) -> None:
        self.geometry, self.tiling = geometry, tiling
        self.work = Work(geometry, tiling)
        self.data = Data(self.work) if mode.data else None
        self.timing = Timing(geometry.chip, self.work.cores)
        self.load_x = self.timing.load3d(geometry.width.stride, geometry.out_width, to_l0b=True)
        self.core = core = Core(mode, geometry.chip.step_floor_cycles)
        self.l0, self.l0c = Ring(core, self.work.l0_slots), Ring(core, tiling.l0c_slots)
        self.dy_free = [core.mark() for _ in range(tiling.dy_slots)]
        self.x_free = [core.mark() for _ in range(tiling.x_slots)]
        self.x_peak = 0

    def run(self, calls: range) -> None:
        """One core's calls, as runs within stretches of row slices that load alike."""
        work = self.work
        for stretch in work.stretches():
            own = range(max(calls.start, stretch.start), min(calls.stop, stretch.stop))
            if own:
                self._calls(own)

    def _calls(self, calls: range) -> None:
        work = self.work
        self.core.loop(
            len(calls),
            lambda i: self._call(work.call(calls[i])),
            lambda i: ("call", work.call(calls[i]).kind),
            period=work.channel_period,
        )

    def _call(self, call: Call) -> None:
        self.core.count(calls=1)
        outer, inner = (call.x, call.dy) if self.tiling.x_is_outer else (call.dy, call.x)

        def sweep(outer_group: int) -> None:
            def body(inner_group: int) -> None:
                self._groups(call, outer, inner, outer_group, inner_group)

            def kind(inner_group: int) -> Hashable:
                ends = inner_group == 0, inner_group == inner.groups - 1
                return "groups", call.rows, outer.kind(outer_group), inner.kind(inner_group), ends

            self.core.loop(inner.groups, body, kind, period=2, breaks=inner.breaks)

        def sweep_kind(group: int) -> Hashable:
            return "sweep", call.rows, outer.kind(group), inner.blocks

        self.core.loop(outer.groups, sweep, sweep_kind, period=2, breaks=outer.breaks)

    def _groups(
        self, call: Call, outer: Side, inner: Side, outer_group: int, inner_group: int
    ) -> None:
        outer_tiles, inner_tiles = outer.tiles_of(outer_group), inner.tiles_of(inner_group)

        def uses(i: int, j: int) -> tuple[_Use, _Use]:
            first, last = j == 0, j == len(inner_tiles) - 1
            opens = first and i == 0 and inner_group == 0
            closes = last and i == len(outer_tiles) - 1 and inner_group == inner.groups - 1
            return _use(outer, outer_group, opens, closes), _use(inner, inner_group, first, last)

        def tile(i: int, j: int) -> tuple[Tile, Tile, _Use, _Use]:
            of_outer, of_inner = outer.tile(outer_tiles[i]), inner.tile(inner_tiles[j])
            outer_use, inner_use = uses(i, j)
            if self.tiling.x_is_outer:
                return of_inner, of_outer, inner_use, outer_use
            return of_outer, of_inner, outer_use, inner_use

        def kind(i: int, j: int) -> Hashable:
            m, n, *used = tile(i, j)
            return "tile", call.rows, m.size, n.size, *used

        def row(i: int) -> None:
            body, breaks = lambda j: self._tile(call, *tile(i, j)), (1, len(inner_tiles) - 1)
            self.core.loop(len(inner_tiles), body, partial(kind, i), breaks=breaks)

        def row_kind(i: int) -> Hashable:
            return "row", len(inner_tiles), kind(i, 0), kind(i, len(inner_tiles) - 1)

        self.core.loop(len(outer_tiles), row, row_kind, breaks=(1, len(outer_tiles) - 1))

    def _tile(self, call: Call, m: Tile, n: Tile, dy: _Use, x: _Use) -> None:
        core, tiling = self.core, self.tiling
        self.l0c.acquire(CUBE)
        steps = cdiv(call.rows.positions, tiling.step_k)
        # Both operands' chunks begin and end only where a run of steps does.
        chunked = [length for length in (tiling.dy_steps, tiling.x_steps) if length < steps]
        run = gcd(*chunked) or steps
        runs = cdiv(steps, run)

        def events(index: int) -> tuple[_SlotEvents, _SlotEvents]:
            first, stop = index * run, min((index + 1) * run, steps)
            return (
                _slot_events(dy, tiling.dy_steps, tiling.dy_slots, first, stop, steps),
                _slot_events(x, tiling.x_steps, tiling.x_slots, first, stop, steps),
            )

        def kind(index: int) -> Hashable:
            of_dy, of_x = events(index)
            start = index * run * tiling.step_k
            left = call.rows.positions - start
            dy_load = of_dy.loads and (dy.blocks, min(left, tiling.dy_steps * tiling.step_k))
            x_load = of_x.loads and (x.blocks, self.work.x_chunk(call.rows, start).rows)
            length = min(left, run * tiling.step_k)
            return "run", m.size, n.size, length, of_dy, of_x, dy_load, x_load

        def body(index: int) -> None:
            self._run(call, m, n, range(index * run, min((index + 1) * run, steps)), *events(index))

        cycle = 2 * lcm(*(per_chunk // run for per_chunk in chunked))
        breaks = [step // run for step in self.work.irregular_steps(call.rows)]
        core.loop(runs, body, kind, period=cycle, breaks=(1, *breaks, runs - 1))
        size = ACCUMULATOR_BYTES * m.size * n.size
        core.wait(FIX, CUBE)
        core.run("Fixpipe", self.timing.atomic_add, size)
        self.l0c.release(FIX)
        core.count(fixpipe_count=1, fixpipe_bytes=size, atomic_bytes=size)
        if self.data and core.moves_data:
            self.data.add_to_result(call, m, n)

    def _run(
        self, call: Call, m: Tile, n: Tile, steps: range, dy: _SlotEvents, x: _SlotEvents
    ) -> None:
        core, step_k = self.core, self.tiling.step_k
        (dy_slot, loads_dy, releases_dy), (x_slot, loads_x, releases_x) = dy, x
        if loads_x:
            self._load_x(call, n, steps[0] * step_k, x_slot)
        if loads_dy:
            self._load_dy(call, m, steps[0] * step_k, dy_slot)
        if loads_x or loads_dy:
            core.wait(MTE1, MTE2)

        def length(i: int) -> int:
            return min(step_k, call.rows.positions - steps[i] * step_k)

        def step(i: int) -> None:
            self._step(m.size, n.size, length(i))
            if self.data and core.moves_data:
                self.data.multiply(call, m, n, steps[i] * step_k, length(i), dy_slot, x_slot)

        last = (len(steps) - 1,)
        core.loop(len(steps), step, lambda i: ("step", m.size, n.size, length(i)), breaks=last)
        if releases_dy:
            core.signal(self.dy_free[dy_slot], MTE1)
        if releases_x:
            core.signal(self.x_free[x_slot], MTE1)

    def _load_x(self, call: Call, n: Tile, start: int, slot: int) -> None:
        geometry, core = self.geometry, self.core
        chunk = self.work.x_chunk(call.rows, start)
        rows, blocks = max(chunk.rows, 0), n.group_blocks
        row_wise = (geometry.height.size - rows) * geometry.width.size > LONGEST_GAP
        copies, bursts = (
            (blocks, blocks * rows) if row_wise else (cdiv(blocks, MOST_BURSTS), blocks)
        )
        size = blocks * rows * geometry.row_bytes
        self.x_peak = max(self.x_peak, size // geometry.element_bytes)
        core.wait(MTE2, self.x_free[slot])
        core.run("load x", self.timing.gm_read, size, copies, bursts)
        core.count(b_loads=1, b_pong_loads=slot, b_copies=copies, b_bursts=bursts, b_bytes=size)
        if self.data and core.moves_data:
            self.data.load_x(call, n, chunk, slot, row_wise)

    def _load_dy(self, call: Call, m: Tile, start: int, slot: int) -> None:
        geometry, core, blocks = self.geometry, self.core, m.group_blocks
        length = self.work.dy_chunk(call.rows, start)
        copies = blocks if geometry.positions - length > LONGEST_GAP else 1
        size = blocks * length * BLOCK_BYTES
        core.wait(MTE2, self.dy_free[slot])
        core.run("load dy", self.timing.gm_read, size, copies, blocks)
        core.count(a_loads=1, a_pong_loads=slot, a_copies=copies, a_bursts=blocks, a_bytes=size)
        if blocks * geometry.block_channels % 16:
            core.run("zeros after dy", self.timing.l1_fill, length * BLOCK_BYTES)
            core.count(fill_count=1, fill_bytes=length * BLOCK_BYTES)
        if self.data and core.moves_data:
            self.data.load_dy(call, m, start, length, slot)

    def _step(self, m: int, n: int, k: int) -> None:
        geometry, core, timing = self.geometry, self.core, self.timing
        dy, x = (geometry.element_bytes * align(size, 16) * align(k, 16) for size in (m, n))
        fractals = cdiv(m, 16) * cdiv(n, 16) * cdiv(k, geometry.block_channels)
        self.l0.acquire(MTE1)
        core.begin_step()
        core.run("L1 to L0B", self.load_x, x)
        core.run("L1 to L0A", timing.load_l0a, dy)
        core.wait(CUBE, MTE1)
        problem, small = geometry.problem, m * n < SMALL_MMAD
        core.run("Mmad", timing.cube, fractals * timing.fractal_cycles(problem.dtype, problem.hf32))
        if small:
            core.run("barrier", timing.cube, geometry.chip.barrier_cycles, instructions=0)
        self.l0.release(CUBE)
        core.count(l0a_loads=1, l0a_bytes=dy, l0b_loads=1, l0b_bytes=x)
        core.count(mmad_count=1, mmad_fractals=fractals, mmad_barriers=small)


def _use(side: Side, group: int, opens: bool, closes: bool) -> _Use:
    """A resident operand is loaded by the tile that opens its stay, any other by every tile."""
    streams = not side.resident
    first_slot = side.chunks * group % side.slots
    return _Use(side.blocks_of(group), opens or streams, closes or streams, first_slot)


def _slot_events(
    use: _Use, per_chunk: int, slots: int, first: int, stop: int, steps: int
) -> _SlotEvents:
    slot = (use.first_slot + first // per_chunk) % slots
    starts, ends = first % per_chunk == 0, stop % per_chunk == 0 or stop == steps
    return _SlotEvents(slot, use.loads and starts, use.releases and ends)
