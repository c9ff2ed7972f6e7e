"""A nest's cost graph: every transfer of the first core."""

from typing import NamedTuple

from tilesat.models.conv3d.fetches import Fetches, fetch_bias, fetch_input, fetch_weight
from tilesat.models.conv3d.nest import Nest
from tilesat.models.costgraph import CostGraph, Place
from tilesat.models.expr import Num, not_, round_up, where
from tilesat.models.timing import FRACTAL_BYTES
from tilesat.models.units import BLOCK_BYTES


class Busy(NamedTuple):
    """The cycles of the graph's edges, by the part that each plays in the overlap."""

    inputs: Fetches
    weights: Fetches
    bias_fetches: Num
    input_loads: Num
    weight_loads: Num
    bias_loads: Num
    cube: Num
    fixpipe: Num


def add_transfers(nest: Nest, graph: CostGraph) -> Busy:
    has_bias = nest.geometry.has_bias
    return Busy(
        fetch_input(nest, graph),
        fetch_weight(nest, graph),
        fetch_bias(nest, graph) if has_bias else 0,
        *_load_l0(nest, graph),
        _load_bias(nest, graph) if has_bias else 0,
        _multiply(nest, graph),
        _write_output(nest, graph),
    )


def _load_l0(nest: Nest, graph: CostGraph) -> tuple[Num, Num]:
    geometry, tiling, timing = nest.geometry, nest.tiling, graph.timing
    m_fractals = nest.lines * nest.m_fractals * nest.n_tiles
    input_bytes = FRACTAL_BYTES * nest.k_fractals * m_fractals
    weight_bytes = FRACTAL_BYTES * nest.k_fractals * nest.n_fractals * nest.m_tiles
    fractal_rows = nest.k_fractals * nest.tiles
    if geometry.pointwise:
        is_float32 = geometry.element_bytes == 4
        loads = nest.reduction // 16 * nest.tiles if is_float32 else m_fractals * nest.tile_steps
        return (
            graph.move("input", Place.L1, Place.L0B, timing.load_l0b, input_bytes, loads),
            graph.move("weight", Place.L1, Place.L0A, timing.load_l0a, weight_bytes, fractal_rows),
        )
    load3d = timing.load3d(geometry.width.stride, 16 if geometry.hw_mode else geometry.out_width)
    through_l1 = not_(tiling.bypass)
    loads = through_l1 * where(nest.block_tiles <= 1, nest.steps, fractal_rows)
    return (
        graph.move("input", Place.L1, Place.L0A, load3d, input_bytes, nest.steps),
        graph.move(
            "weight", Place.L1, Place.L0B, timing.load_l0b, through_l1 * weight_bytes, loads
        ),
    )


def _load_bias(nest: Nest, graph: CostGraph) -> Num:
    timing, channels = graph.timing, 16 * nest.n_fractals * nest.m_tiles
    if not nest.geometry.pointwise:
        size = nest.geometry.bias_bytes * channels
        return graph.move("bias", Place.L1, Place.BIAS_TABLE, timing.bias_table, size, nest.tiles)
    # The pointwise kernel multiplies the bias by a column of ones.
    size, ones = BLOCK_BYTES * channels, FRACTAL_BYTES * nest.lines * nest.m_fractals * nest.n_tiles
    loading = graph.move("bias", Place.L1, Place.L0A, timing.load_l0b, size, nest.tiles)
    return loading + graph.move("ones", Place.L0B, Place.L0B, timing.l0_fill, ones, nest.tiles)


def _multiply(nest: Nest, graph: CostGraph) -> Num:
    geometry, timing = nest.geometry, graph.timing
    bias_steps = int(geometry.pointwise and geometry.has_bias)
    each = timing.fractal_cycles(geometry.problem.dtype, geometry.problem.hf32)
    products = (
        each * (nest.k_fractals + bias_steps) * (nest.lines * nest.m_fractals * nest.n_fractals)
    )
    mmads = nest.steps + bias_steps * nest.tiles
    return graph.move("products", Place.CUBE, Place.L0C, timing.cube, products, mmads)


def _write_output(nest: Nest, graph: CostGraph) -> Num:
    geometry = nest.geometry
    channels = round_up(nest.channels, geometry.out_granule)
    size = geometry.out_bytes * nest.lines * nest.line_length * channels
    chip_bytes = geometry.output_bytes if geometry.slice is None else size
    link = graph.timing.fixpipe
    return graph.move("output", Place.L0C, Place.L2, link, size, nest.tiles, chip_bytes=chip_bytes)
