"""The edges of a nest's cost graph that leave global memory: input, weight and bias."""

import math
from typing import NamedTuple

from tilesat.models.conv3d.geometry import Geometry
from tilesat.models.conv3d.nest import Nest
from tilesat.models.conv3d.split import parts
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
    tabulate,
    where,
)
from tilesat.models.problem import Axis
from tilesat.models.timing import FRACTAL_BYTES
from tilesat.models.units import BLOCK_BYTES, LONGEST_GAP


class Fetches(NamedTuple):
    """How long an operand's fetches take in all, and how many chunks they bring."""

    cycles: Num
    chunks: Num
    resident: Num


def fetch_input(nest: Nest, graph: CostGraph) -> Fetches:
    geometry, tiling, group = nest.geometry, nest.tiling, nest.group
    # A pointwise chunk may be longer than the reduction, and is then fetched again and again.
    resident = nest.chunking.input_chunk >= group.reduction
    if nest.reduction > group.reduction:
        resident = eq(nest.chunking.input_chunk, group.reduction)
    chunks = ceil_div(group.reduction, nest.chunking.input_chunk)
    block_m = implied(tiling.block_m, at_most=_longest_resident_block(nest, resident))
    blocks = ceil_div(nest.line_length, block_m)
    rounds = where(resident, where(tiling.n_first, 1, nest.n_blocks), nest.n_tiles)
    # A streamed block is fetched for each of its tiles, and never costs less than the tile would.
    line_fetches = where(resident, blocks, nest.line_tiles)
    block_pixels = _line_pixels(nest, block_m, blocks)
    tile_pixels = _line_pixels(nest, nest.tile_m, nest.line_tiles)
    streamed_pixels = maximum(tile_pixels, block_pixels * nest.line_tiles // blocks)
    pixels = where(resident, block_pixels, streamed_pixels)

    plane_fetches = rounds * nest.plane_lines * line_fetches
    plane_pixels = rounds * nest.plane_lines * pixels
    planes = tabulate(lambda dim: _most_planes(geometry, dim), tiling.depth_dim)
    if geometry.pointwise:
        pixel_bytes, bursts = geometry.element_bytes * group.cin, group.cin
        copies = nest.reduction // 16 if geometry.element_bytes == 4 else chunks
    else:
        pixel_bytes, bursts = BLOCK_BYTES * group.channel_blocks, group.channel_blocks
        copies = _copies_per_fetch(nest, chunks, pixels, line_fetches)
        bursts *= min(geometry.height.size, geometry.height.window) if geometry.hw_mode else 1
    chip_planes = nest.chip_nests * _real_planes(geometry.depth, range(nest.chip_depths))
    cycles = graph.move(
        "input",
        Place.L2,
        Place.L1,
        graph.timing.gm_read,
        pixel_bytes * planes * plane_pixels,
        ceil_div(planes * plane_fetches * copies, geometry.depth.kernel),
        bursts=bursts * planes * plane_fetches,
        chip_bytes=pixel_bytes * chip_planes * nest.plane_parts * plane_pixels,
    )
    if geometry.pointwise:
        repeats = nest.lines * rounds * where(resident, 1, ceil_div(nest.line_tiles, blocks))
        zeroed = (nest.m_fractals, tiling.block_m, nest.chunking.input_chunk)
        cycles += _zero_chunks(nest, graph, "input", repeats, *zeroed)
    return Fetches(cycles, tiling.core_depth * plane_fetches * chunks, resident)


def _longest_resident_block(nest: Nest, resident: Num) -> Num | None:
    """What L1 allows an M block that holds the whole reduction."""
    geometry, height = nest.geometry, nest.geometry.height
    if geometry.hw_mode or nest.is_short:
        return None
    unlimited = geometry.m_extent + 16

    def longest(slots: int) -> int:
        pixels = geometry.chip.l1_bytes // (slots * BLOCK_BYTES * nest.group.slabs)
        rows = pixels // geometry.width.size
        if geometry.pointwise or rows >= height.size:
            return pixels if geometry.pointwise else unlimited
        return max((rows - height.window) // height.stride * geometry.out_width + 16, 0)

    return where(resident, where(nest.tiling.input_double, longest(2), longest(1)), unlimited)


def _line_pixels(nest: Nest, block: Num, blocks: Num) -> Num:
    """Input positions that the blocks of one line fetch, halos included."""
    geometry, tiling = nest.geometry, nest.tiling
    height, width, row = geometry.height, geometry.width, geometry.out_width
    if geometry.pointwise:
        return nest.line_length
    if geometry.hw_mode:
        columns = row * width.stride + blocks * (width.window - width.stride)
        return min(height.size, height.window) * maximum(columns, 1)
    # Slices start at multiples of this within a row.
    pitch = tabulate(lambda q, m: row if q == 1 else math.gcd(row, m), nest.m_parts, tiling.core_m)
    offset = tabulate(lambda q, step: row - step if q > 2 else 0, nest.m_parts, pitch)
    aligned = blocks * gcd(minimum(block, nest.line_length), pitch)
    row_ends = (excess(nest.line_length, aligned) + offset) // row
    clipped = tabulate(lambda q: _clipped_rows(geometry, q), nest.m_parts)
    rows = blocks * height.window + height.stride * row_ends - clipped
    return width.size * maximum(minimum(rows, blocks * height.size), 1)


def _copies_per_fetch(nest: Nest, chunks: Num, pixels: Num, fetches: Num) -> Num:
    """One copy takes several slabs only if it can step over the rest of a plane."""
    geometry, slabs = nest.geometry, nest.group.slabs
    if geometry.hw_mode:
        return slabs
    width = geometry.width.size
    most_pixels = width * (geometry.height.size - 1 - LONGEST_GAP // width)
    one_by_one = most_pixels > 0 and pixels <= fetches * most_pixels
    return where(one_by_one, slabs, maximum(chunks, geometry.depth.kernel))


def _zero_chunks(
    nest: Nest, graph: CostGraph, label: str, repeats: Num, fractals: Num, block: Num, chunk: Num
) -> Num:
    """The pointwise kernel zeroes the last chunk of every block, and all of the last block."""
    block_fractals, chunks = ceil_div(block, 16), ceil_div(nest.group.reduction, chunk)
    last_block = (fractals - 1) % block_fractals + 1
    last_chunk = where(chunks > 1, (nest.reduction - 1) % chunk + 1, nest.reduction)
    area = fractals * last_chunk + last_block * excess(nest.reduction, last_chunk)
    size = 16 * nest.geometry.element_bytes * repeats * area
    fills = repeats * (chunks + ceil_div(fractals, block_fractals) - 1)
    return graph.move(f"{label} zeros", Place.L1, Place.L1, graph.timing.l1_fill, size, fills)


def fetch_weight(nest: Nest, graph: CostGraph) -> Fetches:
    geometry, tiling, group = nest.geometry, nest.tiling, nest.group
    chunk, bypass = nest.chunking.weight_chunk, tiling.bypass
    resident = all_of(not_(bypass), nest.reduction == group.reduction, chunk >= group.reduction)
    rounds = where(tiling.n_first, nest.lines * nest.line_blocks, 1)
    repeats = where(resident, rounds, nest.m_tiles * nest.block_tiles)
    block_fetches = where(resident, rounds * nest.n_blocks, nest.tiles)
    chunks = where(bypass, nest.tile_steps, ceil_div(group.reduction, chunk))
    count = block_fetches * chunks
    if geometry.pointwise:
        size = geometry.element_bytes * group.cin * nest.channels * repeats
        copies, bursts = count, nest.channels * repeats * chunks
    else:
        size = FRACTAL_BYTES * nest.k_fractals * nest.n_fractals * repeats
        one_run = not nest.is_short and tiling.block_n >= group.cout
        bursts = block_fetches * where(one_run, chunks, nest.k_fractals)
        row_by_row = group.channel_blocks < geometry.group.channel_blocks
        copies = bursts if row_by_row else where(bypass, bursts, count)
    per_depth = ceil_div(size, tiling.core_depth) * nest.chip_depths
    all_depths = where(all_of(resident, not_(tiling.n_first)), nest.depth_parts * size, per_depth)
    cycles = graph.move(
        "weight",
        Place.L2,
        Place.L0B if bypass == 1 else Place.L1,
        graph.timing.gm_read,
        size,
        copies,
        bursts=bursts,
        chip_bytes=nest.chip_nests * nest.plane_parts * all_depths,
    )
    if geometry.pointwise:
        cycles += _zero_chunks(
            nest, graph, "weight", repeats, nest.n_fractals, tiling.block_n, chunk
        )
    return Fetches(cycles, count, resident)


def fetch_bias(nest: Nest, graph: CostGraph) -> Num:
    geometry, resident = nest.geometry, nest.tiling.bias_resident
    repeats, copies = where(resident, 1, nest.m_tiles), where(resident, 1, nest.tiles)
    size = geometry.bias_bytes * nest.channels * repeats
    chip_bytes = nest.chip_nests * nest.plane_parts * nest.depth_parts * size
    link = graph.timing.gm_read
    cycles = graph.move(
        "bias", Place.L2, Place.L1, link, size, copies, bursts=copies, chip_bytes=chip_bytes
    )
    if geometry.pointwise:
        size = 16 * BLOCK_BYTES * nest.n_fractals * repeats
        cycles += graph.move("bias zeros", Place.L1, Place.L1, graph.timing.l1_fill, size, copies)
    return cycles


def _real_planes(depth: Axis, outputs: range) -> int:
    """Pairs of an output depth and a tap that read a plane of the input, not of the padding."""
    if depth.pad_before == depth.pad_after == 0:
        return len(outputs) * depth.kernel
    total = 0
    for tap in range(depth.kernel):
        shift = depth.pad_before - tap * depth.dilation
        first, stop = cdiv(shift, depth.stride), cdiv(depth.size + shift, depth.stride)
        total += max(min(stop, outputs.stop) - max(first, outputs.start), 0)
    return total


def _most_planes(geometry: Geometry, depth_dim: int) -> int:
    if geometry.slice is not None:
        return _real_planes(geometry.depth, range(geometry.slice.dout))
    return max(_real_planes(geometry.depth, part) for part in parts(geometry.out_depth, depth_dim))


def _clipped_rows(geometry: Geometry, m_parts: int) -> int:
    """Rows of padding that the busiest slice spans and so does not fetch."""
    height = geometry.height
    reach = (geometry.out_height - 1) * height.stride + height.window - height.pad_before
    above, below = height.pad_before, max(reach - height.size, 0)
    if geometry.slice is not None and geometry.slice.m < geometry.m_extent:
        return above
    return {1: above + below, 2: min(above, below)}.get(m_parts, 0)
