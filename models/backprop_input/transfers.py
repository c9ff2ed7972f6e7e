"""The edges of the cost graph: what the busiest core moves, over all its tasks."""

from typing import NamedTuple

from tilesat.models.backprop_input.geometry import BARRIER_ELEMENTS
from tilesat.models.backprop_input.work import AlongM, Work
from tilesat.models.costgraph import CostGraph, Place
from tilesat.models.expr import Num, align, ceil_div, excess, implied, minimum, round_up, where
from tilesat.models.timing import FRACTAL_BYTES
from tilesat.models.units import BLOCK_BYTES, LONGEST_GAP


class Fetches(NamedTuple):
    """One operand's chunks on their way into L1."""

    cycles: Num
    chunks: Num

    @property
    def each(self) -> Num:
        return ceil_div(self.cycles, self.chunks)


class Loads(NamedTuple):
    """One operand's steps on their way into L0."""

    cycles: Num
    streaming: Num
    """Without the cost of the instructions."""


class Transfers:
    """Adds the edges to `graph`, and keeps the cycles of each."""

    def __init__(self, work: Work, graph: CostGraph) -> None:
        self._work, self._graph, self._timing = work, graph, graph.timing
        self._geometry = geometry = work.geometry
        self._k_fractals = geometry.reduction // geometry.block_channels
        self.tiles = work.per_tile(work.m_tiles, work.n.tiles)
        self.tile_passes = work.per_pass(work.m_tiles, work.n.tiles)
        self.steps = self.tile_passes * work.layout.pass_steps

        self.dy = self._fetch_dy()
        self.weights = self._fetch_weights()
        self.dy_loads = self._load_dy()
        self.weight_loads = self._load_weights()
        self.cube = self._multiply()
        self.fixpipe = self._write()
        self.clearing = self._clear() if geometry.clears_output else 0

    def _fetch_dy(self) -> Fetches:
        geometry, work, layout = self._geometry, self._work, self._work.layout
        height, width = geometry.height, geometry.width
        chunks = self.tile_passes * layout.dy_chunks
        rows = work.per_pass(work.dy_rows, work.n.tiles) * geometry.slabs
        slabs = self.tile_passes * geometry.slabs
        far_apart = (height.dy - height.window) * width.dy > LONGEST_GAP
        copies, bursts = geometry.dy_copies(slabs, rows, slabs if far_apart else chunks)
        row_bytes = BLOCK_BYTES * width.dy
        chip_rows = (
            work.dy_rows.plane * work.n.plane_tiles * (geometry.plane_passes * geometry.slabs)
        )
        cycles = self._graph.move(
            "dy",
            Place.L2,
            Place.L1,
            self._timing.gm_read,
            rows * row_bytes,
            copies,
            bursts=bursts,
            chip_bytes=chip_rows * row_bytes,
        )
        if geometry.inserts_zeros:
            fill, size = self._timing.l1_fill, chunks * layout.dy_bytes
            size = implied(size, at_least=slabs * layout.dy_slab_bytes)
            cycles += self._graph.move("zeros", Place.L1, Place.L1, fill, size, chunks)
        return Fetches(cycles, chunks)

    def _fetch_weights(self) -> Fetches:
        geometry, work, layout = self._geometry, self._work, self._work.layout
        resident, chunks = layout.weights_resident, layout.weight_chunks
        loads = where(resident, work.tasks, self.tile_passes) * chunks
        blocks = where(
            resident,
            work.per_tile(AlongM(1, 1), work.n_blocks),
            work.per_pass(work.m_tiles, work.n_blocks),
        )
        bursts = blocks * chunks * geometry.kernel_area
        cout = align(geometry.cout, 16)
        far_apart = cout - ceil_div(geometry.slabs, chunks) * geometry.block_channels > LONGEST_GAP
        block_bytes = self._fetched_cout() * (geometry.kernel_area * BLOCK_BYTES)
        m_tasks = minimum(work.m.tasks, work.plane_m_tiles)
        chip_blocks = where(resident, m_tasks, work.plane_m_tiles) * geometry.channel_blocks
        cycles = self._graph.move(
            "weight",
            Place.L2,
            Place.L1,
            self._timing.gm_read,
            blocks * block_bytes,
            where(far_apart, bursts, loads),
            bursts=bursts,
            chip_bytes=chip_blocks * geometry.plane_passes * block_bytes,
        )
        return Fetches(cycles, loads)

    def _fetched_cout(self) -> Num:
        """Each chunk of the weights is padded to 16 channels of dy, which float32 can feel."""
        geometry, layout = self._geometry, self._work.layout
        if not geometry.is_float32:
            return align(geometry.cout, 16)
        full_chunks = layout.weight_chunks - 1
        last = excess(geometry.slabs, full_chunks * layout.weight_slabs)
        slabs = full_chunks * round_up(layout.weight_slabs, 2) + round_up(last, 2)
        return implied(slabs * geometry.block_channels, at_least=align(geometry.cout, 16))

    def _load_dy(self) -> Loads:
        work = self._work
        size = work.per_pass(work.m_fractals, work.n.tiles) * (self._k_fractals * FRACTAL_BYTES)
        # The window moves over the spread dy by 1, whatever the stride.
        link = self._timing.load3d(1, self._geometry.width.dx)
        cycles = self._graph.move("dy", Place.L1, Place.L0A, link, size, self.steps)
        return Loads(cycles, link.cycles(size, 0))

    def _load_weights(self) -> Loads:
        work, link = self._work, self._timing.load_l0b
        fractals = work.per_pass(work.m_tiles, work.n.fractals)
        size = fractals * (self._k_fractals * self._geometry.l0b_fractal_bytes)
        loads = self.tile_passes * self._k_fractals
        cycles = self._graph.move("weight", Place.L1, Place.L0B, link, size, loads)
        return Loads(cycles, link.cycles(size, 0))

    def _multiply(self) -> Num:
        work, timing, problem = self._work, self._timing, self._geometry.problem
        pass_cycles = self._k_fractals * timing.fractal_cycles(problem.dtype, problem.hf32)
        products = work.per_pass(work.m_fractals, work.n.fractals) * pass_cycles
        small = work.m.tile * work.n.tile <= BARRIER_ELEMENTS
        barriers = self.steps * (small * timing.chip.barrier_cycles)
        return self._graph.move(
            "Mmad", Place.CUBE, Place.L0C, timing.cube, products, self.steps, extra_cycles=barriers
        )

    def _write(self) -> Num:
        geometry, work = self._geometry, self._work
        size = work.per_tile(work.positions, work.n_blocks) * BLOCK_BYTES
        position_bytes = geometry.live_planes * geometry.channel_blocks * BLOCK_BYTES
        return self._graph.move(
            "dx",
            Place.L0C,
            Place.L2,
            self._timing.fixpipe,
            size,
            self.tiles,
            chip_bytes=work.positions.plane * position_bytes,
        )

    def _clear(self) -> Num:
        size, timing = self._geometry.dx_bytes, self._timing
        return self._graph.move(
            "clearing dx",
            Place.L1,
            Place.L2,
            timing.fixpipe,
            0,
            0,
            chip_bytes=size,
            extra_cycles=timing.clearing(size),
        )
