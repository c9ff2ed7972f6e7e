"""What the busiest core moves in one nest (one image of one merged group), as a cost graph."""

from math import gcd as integer_gcd
from typing import NamedTuple

from tilesat.models.conv3d.buffers import Chunking
from tilesat.models.conv3d.geometry import BLOCK_BYTES, Geometry, Group
from tilesat.models.conv3d.split import parts
from tilesat.models.conv3d.tiling import Tiling
from tilesat.models.costgraph import CostGraph, Place
from tilesat.models.expr import (
    Num,
    all_of,
    cdiv,
    ceil_div,
    eq,
    excess,
    gcd,
    implied,
    maximum,
    minimum,
    not_,
    round_up,
    tabulate,
    where,
)
from tilesat.models.problem import Axis
from tilesat.models.timing import FRACTAL_BYTES

_LONGEST_GAP = 65535


class Fetches(NamedTuple):
    """One operand's traffic from global memory."""

    cycles: Num
    count: Num
    resident: Num


class Nest:
    """Adds the nest's transfers to `graph`, and keeps the counts that the overlap depends on."""

    def __init__(
        self,
        geometry: Geometry,
        tiling: Tiling[Num],
        group: Group,
        chunking: Chunking,
        graph: CostGraph,
    ) -> None:
        self.geometry, self.tiling, self.group, self.graph = geometry, tiling, group, graph
        self.timing = graph.timing
        self.chunking = chunking
        self.is_short = group is not geometry.group
        self.channels = minimum(tiling.core_cout, group.cout) if self.is_short else tiling.core_cout
        # In HW mode a tile is a piece of one row, so each row is cut on its own.
        self.rows = tiling.core_m if geometry.hw_mode else 1
        self.positions = geometry.out_width if geometry.hw_mode else tiling.core_m
        self.passes = tiling.core_depth * self.rows
        self.reduction = geometry.padded_reduction if geometry.pointwise else group.reduction

        self.m_fractals = ceil_div(self.positions, 16)
        self.n_fractals = ceil_div(self.channels, 16)
        self.k_fractals = self.reduction // geometry.block_channels
        tile_room = geometry.chip.l0c_bytes // 4
        tile_m = implied(tiling.tile_m, at_most=tile_room // tiling.tile_n)
        self.m_tiles = self.passes * ceil_div(self.positions, tile_m)
        self.n_tiles = ceil_div(self.channels, tiling.tile_n)
        self.tiles = self.m_tiles * self.n_tiles
        self.tile_steps = ceil_div(group.reduction, self._step_k())
        self.steps = self.tiles * self.tile_steps
        self.line_blocks = ceil_div(self.positions, tiling.block_m)
        self.m_blocks = self.passes * self.line_blocks
        self.n_blocks = where(tiling.bypass, 1, ceil_div(self.channels, tiling.block_n))

        # How many nests like this one the whole chip runs.
        self.chip_images = (
            geometry.problem.batch * geometry.merged_groups if geometry.slice is None else 1
        )
        self.n_parts = tabulate(_part_count, round_up(geometry.group.cout, 16), tiling.n_dim)
        self.m_parts = tabulate(_part_count, geometry.m_extent, tiling.m_dim)
        self.chip_depths = geometry.out_depth if geometry.slice is None else geometry.slice.dout

        self.input = self._fetch_pointwise_input() if geometry.pointwise else self._fetch_input()
        self.weight = self._fetch_weight()
        self.input_loads, self.weight_loads = self._load_l0()
        self.bias_fetches, self.bias_loads = self._move_bias()
        self.cube = self._multiply()
        self.fixpipe = self._write_output()

    def _step_k(self) -> Num:
        geometry, tiling = self.geometry, self.tiling
        room = minimum(
            geometry.input_l0_bytes // geometry.element_bytes // tiling.tile_m,
            geometry.weight_l0_bytes // geometry.element_bytes // tiling.tile_n,
        )
        halved = all_of(tiling.l0a_pingpong, tiling.l0b_pingpong, room < self.group.reduction)
        granule = geometry.step_granule
        return implied(
            self.chunking.step_k, at_most=room // where(halved, 2 * granule, granule) * granule
        )

    def _input_repeats(self, resident: Num) -> Num:
        """How often each M block is fetched."""
        tiling = self.tiling
        per_tile = self.n_tiles * ceil_div(
            minimum(tiling.block_m, round_up(self.positions, 16)), tiling.tile_m
        )
        return where(resident, where(tiling.n_first, 1, self.n_blocks), per_tile)

    def _fetch_input(self) -> Fetches:
        geometry, tiling, group = self.geometry, self.tiling, self.group
        taps, blocks = geometry.depth.kernel, group.channel_blocks
        resident = self.chunking.input_chunk >= group.reduction
        repeats = self._input_repeats(resident)
        chunks = ceil_div(group.slabs, self.chunking.input_chunk // geometry.slab_length)
        line_blocks = self.rows * self.line_blocks
        if geometry.hw_mode:
            rows = min(geometry.height.size, geometry.height.window)
            columns = geometry.out_width * geometry.width.stride
            columns += self.line_blocks * (geometry.width.window - geometry.width.stride)
            pixels, bursts, copies = self.rows * rows * columns, line_blocks * rows, group.slabs
        else:
            rows = self._input_rows()
            pixels, bursts = geometry.width.size * rows, line_blocks
            # One copy can step over the rest of a plane only if that is short enough.
            most_rows = geometry.height.size - 1 - _LONGEST_GAP // geometry.width.size
            one_by_one = most_rows > 0 and rows <= line_blocks * most_rows
            copies = where(one_by_one, group.slabs, maximum(chunks, taps))
        planes = tabulate(lambda dim: _most_planes(geometry, dim), tiling.depth_dim)
        chip_planes = _real_planes(geometry.depth, range(self.chip_depths))
        plane_bytes = BLOCK_BYTES * blocks * (repeats * pixels)
        block_fetches = repeats * line_blocks
        cycles = self.graph.move(
            "input",
            Place.L2,
            Place.L1,
            self.timing.gm_read,
            planes * plane_bytes,
            ceil_div(planes * block_fetches * copies, taps),
            bursts=blocks * planes * (repeats * bursts),
            chip_bytes=self.chip_images * chip_planes * self.n_parts * self.m_parts * plane_bytes,
        )
        return Fetches(cycles, tiling.core_depth * block_fetches * chunks, resident)

    def _input_rows(self) -> Num:
        """Input rows of all M blocks of one plane, halos included."""
        geometry, tiling, blocks = self.geometry, self.tiling, self.line_blocks
        height, row = geometry.height, geometry.out_width
        # Blocks start at multiples of this within a row.
        pitch = tabulate(
            lambda dim, m: row if dim == 1 else integer_gcd(row, m), tiling.m_dim, tiling.core_m
        )
        offset = tabulate(lambda dim, p: row - p if dim > 2 else 0, tiling.m_dim, pitch)
        clipped = tabulate(lambda dim: _clipped_rows(geometry, dim), tiling.m_dim)
        row_ends = (excess(self.positions, blocks * gcd(tiling.block_m, pitch)) + offset) // row
        rows = blocks * height.window + height.stride * row_ends - clipped
        return maximum(minimum(rows, blocks * height.size), 1)

    def _fetch_pointwise_input(self) -> Fetches:
        geometry, element = self.geometry, self.geometry.element_bytes
        resident = eq(self.chunking.input_chunk, self.group.reduction)
        repeats = self.passes * self._input_repeats(resident)
        chunks = ceil_div(self.group.reduction, self.chunking.input_chunk)
        block_fetches = repeats * self.line_blocks
        size = element * self.group.cin * self.positions
        cycles = self.graph.move(
            "input",
            Place.L2,
            Place.L1,
            self.timing.gm_read,
            repeats * size,
            block_fetches * (self.reduction // 16 if element == 4 else chunks),
            bursts=self.group.cin * block_fetches,
            chip_bytes=self.chip_images
            * element
            * self.group.cin
            * geometry.out_depth
            * geometry.m_extent
            * self.n_parts
            * self._input_repeats(resident),
        )
        cycles += self._zero_chunks(
            "input", repeats, self.m_fractals, self.tiling.block_m, self.chunking.input_chunk
        )
        return Fetches(cycles, block_fetches * chunks, resident)

    def _zero_chunks(self, label: str, repeats: Num, fractals: Num, block: Num, chunk: Num) -> Num:
        """The pointwise kernel zeroes the last chunk of every block, and all of the last block."""
        block_fractals, chunks = ceil_div(block, 16), ceil_div(self.group.reduction, chunk)
        last_block = (fractals - 1) % block_fractals + 1
        last_chunk = where(chunks > 1, (self.reduction - 1) % chunk + 1, self.reduction)
        area = last_block * self.reduction + excess(fractals, last_block) * last_chunk
        area = implied(area, at_least=fractals * last_chunk)
        size = 16 * self.geometry.element_bytes * repeats * area
        fills = repeats * (chunks + ceil_div(fractals, block_fractals) - 1)
        return self.graph.move(
            f"{label} zeros", Place.L1, Place.L1, self.timing.l1_fill, size, fills
        )

    def _fetch_weight(self) -> Fetches:
        geometry, tiling, group = self.geometry, self.tiling, self.group
        chunk, bypass = self.chunking.weight_chunk, tiling.bypass
        whole = eq(chunk, group.reduction) if geometry.pointwise else chunk >= group.reduction
        resident = all_of(not_(bypass), whole)
        block_tiles = ceil_div(minimum(tiling.block_n, 16 * self.n_fractals), tiling.tile_n)
        streamed = self.m_tiles * where(bypass, 1, block_tiles)
        repeats = where(resident, where(tiling.n_first, self.m_blocks, 1), streamed)
        # A streamed block is fetched once for each of its tiles.
        block_fetches = where(resident, repeats * self.n_blocks, self.tiles)
        chunks = ceil_div(group.reduction, chunk)
        count = where(bypass, self.steps, block_fetches * chunks)
        if geometry.pointwise:
            size = geometry.element_bytes * group.cin * self.channels * repeats
            copies, bursts = count, self.channels * repeats * chunks
        else:
            size = FRACTAL_BYTES * self.k_fractals * self.n_fractals * repeats
            one_run = where(bypass, tiling.tile_n, tiling.block_n) >= geometry.group.cout
            fractal_rows = self.k_fractals * block_fetches
            if group.channel_blocks < geometry.group.channel_blocks:
                copies = bursts = fractal_rows
            else:
                bursts = where(all_of(one_run, not self.is_short), count, fractal_rows)
                bursts = implied(bursts, at_least=count)
                copies = where(bypass, bursts, count)
        once = all_of(resident, not_(tiling.n_first))
        depth_parts = tabulate(_part_count, geometry.out_depth, tiling.depth_dim)
        per_core = where(
            once, depth_parts * size, ceil_div(size, tiling.core_depth) * self.chip_depths
        )
        cycles = self.graph.move(
            "weight",
            Place.L2,
            Place.L0B if bypass is True or bypass == 1 else Place.L1,
            self.timing.gm_read,
            size,
            copies,
            bursts=bursts,
            chip_bytes=self.chip_images * self.n_parts * self.m_parts * per_core,
        )
        if geometry.pointwise:
            cycles += self._zero_chunks("weight", repeats, self.n_fractals, tiling.block_n, chunk)
        return Fetches(cycles, count, resident)

    def _load_l0(self) -> tuple[Num, Num]:
        geometry, tiling, move = self.geometry, self.tiling, self.graph.move
        line_fractals = self.passes * self.m_fractals * self.n_tiles
        input_bytes = FRACTAL_BYTES * self.k_fractals * line_fractals
        weight_bytes = FRACTAL_BYTES * self.k_fractals * self.n_fractals * self.m_tiles
        by_fractal_row = self.k_fractals * self.tiles
        if geometry.pointwise:
            wide = geometry.element_bytes == 4
            loads = self.reduction // 16 * self.tiles if wide else line_fractals * self.tile_steps
            return (
                move("input", Place.L1, Place.L0B, self.timing.load_l0b, input_bytes, loads),
                move(
                    "weight",
                    Place.L1,
                    Place.L0A,
                    self.timing.load_l0a,
                    weight_bytes,
                    by_fractal_row,
                ),
            )
        load3d = self.timing.load3d(
            geometry.width.stride, 16 if geometry.hw_mode else geometry.out_width
        )
        loads = where(tiling.block_n <= tiling.tile_n, self.steps, by_fractal_row)
        through_l1 = not_(tiling.bypass)
        return (
            move("input", Place.L1, Place.L0A, load3d, input_bytes, self.steps),
            move(
                "weight",
                Place.L1,
                Place.L0B,
                self.timing.load_l0b,
                through_l1 * weight_bytes,
                through_l1 * loads,
            ),
        )

    def _move_bias(self) -> tuple[Num, Num]:
        geometry, tiling, move = self.geometry, self.tiling, self.graph.move
        if not geometry.has_bias:
            return 0, 0
        repeats = where(tiling.bias_resident, 1, self.m_tiles)
        copies = where(tiling.bias_resident, 1, self.tiles)
        size = geometry.bias_bytes * self.channels * repeats
        nests = (
            self.chip_images
            * self.timing.busy_cores
            // tabulate(_part_count, geometry.problem.batch, tiling.batch_dim)
        )
        nests //= tabulate(_part_count, geometry.merged_groups, tiling.group_dim)
        fetch = move(
            "bias",
            Place.L2,
            Place.L1,
            self.timing.gm_read,
            size,
            copies,
            bursts=copies,
            chip_bytes=nests * size,
        )
        channels = 16 * self.n_fractals * self.m_tiles
        if not geometry.pointwise:
            size = geometry.bias_bytes * channels
            return fetch, move(
                "bias", Place.L1, Place.BIAS_TABLE, self.timing.bias_table, size, self.tiles
            )
        # The pointwise kernel multiplies the bias by a column of ones.
        size = 16 * BLOCK_BYTES * self.n_fractals * repeats
        fetch += move("bias zeros", Place.L1, Place.L1, self.timing.l1_fill, size, copies)
        ones = FRACTAL_BYTES * self.passes * self.m_fractals * self.n_tiles
        load = move(
            "bias", Place.L1, Place.L0A, self.timing.bias_table, BLOCK_BYTES * channels, self.tiles
        )
        return fetch, load + move(
            "ones", Place.L0B, Place.L0B, self.timing.l0_fill, ones, self.tiles
        )

    def _multiply(self) -> Num:
        problem = self.geometry.problem
        bias_steps = int(self.geometry.pointwise and self.geometry.has_bias)
        per_pair = self.timing.fractal_cycles(problem.dtype, problem.hf32) * (
            self.k_fractals + bias_steps
        )
        products = per_pair * (self.passes * self.m_fractals * self.n_fractals)
        mmads = self.steps + bias_steps * self.tiles
        return self.graph.move("products", Place.CUBE, Place.L0C, self.timing.cube, products, mmads)

    def _write_output(self) -> Num:
        geometry = self.geometry
        granule = 1 if geometry.pointwise else min(geometry.block_channels, 16)
        size = geometry.out_bytes * self.passes * self.positions * round_up(self.channels, granule)
        chip_bytes = size if geometry.slice is not None else geometry.output_bytes
        return self.graph.move(
            "output",
            Place.L0C,
            Place.L2,
            self.timing.fixpipe,
            size,
            self.tiles,
            chip_bytes=chip_bytes,
        )


def _part_count(extent: int, dim: int) -> int:
    return cdiv(extent, cdiv(extent, dim))


def _real_planes(depth: Axis, outputs: range) -> int:
    """Pairs of an output depth and a tap that read a plane of the input, not of the padding."""
    total = 0
    for tap in range(depth.kernel):
        shift = depth.pad_before - tap * depth.dilation
        first, stop = cdiv(shift, depth.stride), cdiv(depth.size + shift, depth.stride)
        total += max(min(stop, outputs.stop) - max(first, outputs.start), 0)
    return total


def _most_planes(geometry: Geometry, depth_dim: int) -> int:
    whole = geometry.slice is None
    slices = (
        parts(geometry.out_depth, depth_dim)
        if geometry.slice is None
        else [range(geometry.slice.dout)]
    )
    return max(_real_planes(geometry.depth, outputs) for outputs in slices)


def _clipped_rows(geometry: Geometry, m_dim: int) -> int:
    """Rows of padding that the busiest slice spans and so does not fetch."""
    height = geometry.height
    reach = (geometry.out_height - 1) * height.stride + height.window - height.pad_before
    above, below = height.pad_before, max(reach - height.size, 0)
    if geometry.slice is not None and geometry.slice.m < geometry.m_extent:
        return above
    return {1: above + below, 2: min(above, below)}.get(m_dim, 0)
