"""The instructions of one tile: its passes, their chunks and steps, and the Fixpipe."""

from bisect import bisect_left
from collections.abc import Hashable, Sequence
from functools import cache
from itertools import pairwise
from math import lcm
from typing import NamedTuple

from tilesat.models.backprop_input.geometry import BARRIER_ELEMENTS, Geometry
from tilesat.models.backprop_input.replay_buffers import allocate
from tilesat.models.backprop_input.replay_data import Data, TilePlace
from tilesat.models.backprop_input.tiling import Tiling
from tilesat.models.expr import align, cdiv
from tilesat.models.replay.core import CUBE, FIX, MTE1, MTE2, Core, Ring
from tilesat.models.timing import FRACTAL_BYTES, Timing
from tilesat.models.units import BLOCK_BYTES, LONGEST_GAP

COUNTERS = (
    *("tasks", "tiles", "tiles_skipped"),
    *("a_loads", "a_same_buffer", "a_copies", "a_bursts", "a_bytes", "fills", "fill_bytes"),
    *("b_loads", "b_same_buffer", "b_copies", "b_bursts", "b_bytes"),
    *("l0a_loads", "l0a_bytes", "l0b_loads", "l0b_bytes"),
    *("mmads", "mmad_fractals", "mmad_barriers", "fixpipes", "fixpipe_bytes"),
)

Slots = tuple[int, int]
"""An L1 buffer of dy and one of the weights."""


def breaks_of(kinds: Sequence[Hashable], period: int) -> list[int]:
    """Where `kinds` stops repeating, as `Core.loop` wants to be told."""
    return [i for i in range(period, len(kinds)) if kinds[i] != kinds[i - period]]


class Product(NamedTuple):
    """What decides a tile's steps."""

    positions: int
    channels: int
    barrier: bool


class TileShape(NamedTuple):
    """All that decides a tile's instructions."""

    product: Product
    dy_rows: int
    passes: int
    first_slots: Slots
    previous_slots: Slots | None
    """Where the tile before it in the task put its last chunks."""


class _Stretch(NamedTuple):
    """Steps between two fetches. The lengths are those of the chunks fetched first, or 0."""

    dy_length: int
    weight_length: int
    dy_turn: int
    weight_turn: int
    length: int


class TileProgram:
    def __init__(
        self, geometry: Geometry, tiling: Tiling[int], timing: Timing, core: Core, data: bool
    ) -> None:
        self._geometry, self._tiling, self._timing, self._core = geometry, tiling, timing, core
        self._buffers = buffers = allocate(geometry, tiling)
        self.allocations = {"l1_alloc": buffers.l1_bytes, "l0c_alloc": buffers.l0c_bytes}
        self.data = Data(geometry, tiling, buffers) if data else None
        self._dy_free = [core.mark() for _ in buffers.dy]
        self._weights_free = [core.mark() for _ in buffers.weights]
        self._l0 = Ring(core, len(buffers.l0a))
        self._l0c = Ring(core, len(buffers.l0c))
        self._load3d = timing.load3d(1, geometry.width.dx)

        dy_chunk, weight_chunk = (n * tiling.step_k for n in (tiling.dy_steps, tiling.weight_steps))
        reduction = geometry.reduction
        self._chunks = cdiv(reduction, dy_chunk), cdiv(reduction, weight_chunk)
        self._starts = sorted({*range(0, reduction, dy_chunk), *range(0, reduction, weight_chunk)})
        self._stretches = [
            _Stretch(
                0 if start % dy_chunk else min(dy_chunk, reduction - start),
                0 if start % weight_chunk else min(weight_chunk, reduction - start),
                start // dy_chunk % tiling.dy_buffers,
                start // weight_chunk % tiling.weight_buffers,
                stop - start,
            )
            for start, stop in pairwise([*self._starts, reduction])
        ]
        self._period = bisect_left(self._starts, 2 * lcm(dy_chunk, weight_chunk))
        self._breaks = breaks_of(self._stretches, self._period)
        self._weights_stay = (
            geometry.depth.kernel == tiling.weight_buffers == self._chunks[1] == 1
            and tiling.tile_n >= tiling.task_n
        )
        self.shape = cache(self._shape)

    def _slots(self, dy_chunk: int, weight_chunk: int) -> Slots:
        return dy_chunk % self._tiling.dy_buffers, weight_chunk % self._tiling.weight_buffers

    def _last_slots(self, first: Slots) -> Slots:
        return self._slots(first[0] + self._chunks[0] - 1, first[1] + self._chunks[1] - 1)

    def _shape(
        self,
        positions: int,
        channels: int,
        dy_rows: int,
        is_last: bool,
        passes: int,
        parities: tuple[int, int],
        follows: tuple[int, int] | None,
    ) -> TileShape:
        """`parities` are those of the tile's M and N numbers, and `follows` of the tile before."""

        def first_slots(m_number: int, n_number: int) -> Slots:
            return self._slots(m_number * self._chunks[0], n_number * self._chunks[1])

        barrier = (align(positions, 16) if is_last else positions) * channels <= BARRIER_ELEMENTS
        previous = None if follows is None else self._last_slots(first_slots(*follows))
        product = Product(positions, channels, barrier)
        return TileShape(product, dy_rows, passes, first_slots(*parities), previous)

    def run(self, tile: TileShape, place: TilePlace) -> None:
        core, (positions, channels, _) = self._core, tile.product
        fetches_weights = not self._weights_stay or tile.previous_slots is None
        if self.data and core.moves_data:
            self.data.begin_tile(place, positions, channels)
        self._l0c.acquire(CUBE)
        core.loop(
            tile.passes,
            lambda number: self._pass(tile, number, fetches_weights),
            lambda _: ("pass", tile.product, tile.dy_rows, tile.first_slots, fetches_weights),
        )
        self._count_same_buffers(tile, fetches_weights)

        size = positions * channels * self._geometry.element_bytes
        core.wait(FIX, CUBE)
        core.run("Fixpipe", self._timing.fixpipe, size)
        self._l0c.release(FIX)
        core.count(tiles=1, fixpipes=1, fixpipe_bytes=size)
        if self.data and core.moves_data:
            self.data.write_tile()

    def _count_same_buffers(self, tile: TileShape, fetches_weights: bool) -> None:
        def repeats(operand: int, buffers: int) -> int:
            first, last = tile.first_slots[operand], self._last_slots(tile.first_slots)[operand]
            after_tile = tile.previous_slots is not None and tile.previous_slots[operand] == first
            within_pass = (self._chunks[operand] - 1) * (buffers == 1)
            return after_tile + (tile.passes - 1) * (first == last) + tile.passes * within_pass

        self._core.count(
            a_same_buffer=repeats(0, self._tiling.dy_buffers),
            b_same_buffer=repeats(1, self._tiling.weight_buffers) * fetches_weights,
        )

    def _pass(self, tile: TileShape, number: int, fetches_weights: bool) -> None:
        core = self._core
        if self.data and core.moves_data:
            self.data.begin_pass(number)

        def kind(index: int) -> tuple[Product, int, int, int, Slots, int]:
            dy_length, weight_length, dy_turn, weight_turn, length = self._stretches[index]
            slots = self._slots(tile.first_slots[0] + dy_turn, tile.first_slots[1] + weight_turn)
            dy_rows = tile.dy_rows if dy_length else 0
            return tile.product, dy_rows, dy_length, weight_length * fetches_weights, slots, length

        def stretch(index: int) -> None:
            product, dy_rows, dy_length, weight_length, slots, length = kind(index)
            start = self._starts[index]
            if dy_length:
                self._fetch_dy(dy_rows, start, dy_length, slots[0])
            if weight_length:
                self._fetch_weights(product.channels, start, weight_length, slots[1])
            core.wait(MTE1, MTE2)
            core.once(("steps", product, length), lambda: self._steps(product, start, length))
            # The release after a chunk's last stretch is the one that counts.
            core.signal(self._dy_free[slots[0]], MTE1)
            core.signal(self._weights_free[slots[1]], MTE1)

        core.loop(len(self._stretches), stretch, kind, period=self._period, breaks=self._breaks)

    def _fetch_dy(self, rows: int, start: int, length: int, slot: int) -> None:
        geometry, core = self._geometry, self._core
        slabs, row = length // geometry.slab_length, geometry.width.dy
        core.wait(MTE2, self._dy_free[slot])
        if geometry.inserts_zeros:
            core.run("clear dy's buffer", self._timing.l1_fill, self._buffers.dy_bytes)
            core.count(fills=1, fill_bytes=self._buffers.dy_bytes)
        if geometry.width.stride > 1:
            copies, bursts = slabs * rows, slabs * rows * row
        elif geometry.height.stride > 1:
            copies, bursts = slabs, slabs * rows
        else:
            copies, bursts = slabs if (geometry.height.dy - rows) * row > LONGEST_GAP else 1, slabs
        size = slabs * rows * row * BLOCK_BYTES
        core.run("dy -> L1", self._timing.gm_read, size, copies, bursts)
        core.count(a_loads=1, a_copies=copies, a_bursts=bursts, a_bytes=size)
        if self.data and core.moves_data:
            self.data.fetch_dy(start, length, slot)

    def _fetch_weights(self, channels: int, start: int, length: int, slot: int) -> None:
        geometry, core = self._geometry, self._core
        cout = align(length // geometry.kernel_area, 16)
        bursts = geometry.kernel_area * channels // geometry.block_channels
        copies = bursts if align(geometry.cout, 16) - cout > LONGEST_GAP else 1
        size = bursts * cout * BLOCK_BYTES
        core.wait(MTE2, self._weights_free[slot])
        core.run("weight -> L1", self._timing.gm_read, size, copies, bursts)
        core.count(b_loads=1, b_copies=copies, b_bursts=bursts, b_bytes=size)
        if self.data and core.moves_data:
            self.data.fetch_weights(start, length, slot)

    def _steps(self, product: Product, start: int, length: int) -> None:
        step_k = self._tiling.step_k
        steps = cdiv(length, step_k)

        def length_of(step: int) -> int:
            return min(step_k, length - step * step_k)

        self._core.loop(
            steps,
            lambda step: self._step(product, start + step * step_k, length_of(step)),
            lambda step: ("step", product, length_of(step)),
            breaks=[steps - 1] if length % step_k else [],
        )

    def _step(self, product: Product, start: int, length: int) -> None:
        geometry, timing, core = self._geometry, self._timing, self._core
        m, n = cdiv(product.positions, 16), cdiv(product.channels, 16)
        k = length // geometry.block_channels
        dy_bytes, weight_bytes = m * k * FRACTAL_BYTES, n * k * geometry.l0b_fractal_bytes
        self._l0.acquire(MTE1)
        core.begin_step()
        core.run("dy -> L0A", self._load3d, dy_bytes)
        core.run("weight -> L0B", timing.load_l0b, weight_bytes, k)
        core.count(l0a_loads=1, l0a_bytes=dy_bytes, l0b_loads=k, l0b_bytes=weight_bytes)

        core.wait(CUBE, MTE1)
        if product.barrier:
            core.run("barrier", timing.cube, timing.chip.barrier_cycles, instructions=0)
        fractal_cycles = timing.fractal_cycles(geometry.problem.dtype, geometry.problem.hf32)
        core.run("Mmad", timing.cube, m * n * k * fractal_cycles)
        self._l0.release(CUBE)
        core.count(mmads=1, mmad_fractals=m * n * k, mmad_barriers=int(product.barrier))
        if self.data and core.moves_data:
            self.data.step(start, length)
