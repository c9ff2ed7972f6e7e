"""The forward objective: the first core's nests, from their cost graph."""

from math import prod

from tilesat.models.conv3d.buffers import (
    Chunking,
    prefetch,
    several_steps,
    short_group_chunking,
    slots,
)
from tilesat.models.conv3d.geometry import Geometry
from tilesat.models.conv3d.nest import Nest
from tilesat.models.conv3d.overlap import nest_cycles
from tilesat.models.conv3d.split import part_count
from tilesat.models.conv3d.tiling import Tiling
from tilesat.models.conv3d.transfers import add_transfers
from tilesat.models.costgraph import Buffer, Cost, CostGraph, Place
from tilesat.models.expr import Num, all_of, any_of, ceil_div, maximum, tabulate
from tilesat.models.timing import Timing


def cost(geometry: Geometry, tiling: Tiling[Num]) -> Cost:
    dims = (tiling.batch_dim, tiling.group_dim, tiling.depth_dim, tiling.n_dim, tiling.m_dim)
    extents = geometry.split_extents
    busy_cores = tabulate(lambda *split: prod(map(part_count, extents, split)), *dims)
    timing = Timing(geometry.chip, busy_cores)
    images = ceil_div(geometry.images, tiling.batch_dim)
    groups = ceil_div(geometry.merged_groups, tiling.group_dim)
    spilled = timing.spilled(geometry.footprint) if geometry.slice is None else 0
    graph = CostGraph(timing, images * groups, spilled)

    chunking = Chunking(tiling.step_k, tiling.input_chunk, tiling.weight_chunk)
    nest = Nest(geometry, tiling, geometry.group, chunking)
    full = nest_cycles(nest, add_transfers(nest, graph), any_of(*prefetch(geometry, tiling)))
    image_cycles = groups * full
    if geometry.short_group is not None:
        short = Nest(geometry, tiling, geometry.short_group, short_group_chunking(geometry, tiling))
        last_core = (geometry.merged_groups - 1) % groups * full
        last_core += nest_cycles(short, add_transfers(short, CostGraph(timing)), False)
        image_cycles = maximum(last_core, (groups < geometry.merged_groups) * image_cycles)

    scalar = geometry.chip.step_floor_cycles * nest.steps * graph.rounds
    return Cost(graph, images * image_cycles, _buffers(geometry, tiling), scalar)


def _buffers(geometry: Geometry, tiling: Tiling[Num]) -> tuple[Buffer, ...]:
    chip, allocated = geometry.chip, slots(geometry, tiling)
    several = several_steps(geometry, tiling)

    def in_l0(side: Num, pingpong: Num) -> Num:
        return geometry.element_bytes * (side * tiling.step_k) * (1 + all_of(pingpong, several))

    operands = (
        in_l0(tiling.tile_m, tiling.l0a_pingpong),
        in_l0(tiling.tile_n, tiling.l0b_pingpong),
    )
    l0a, l0b = operands[::-1] if geometry.pointwise else operands
    return (
        Buffer(Place.L1, allocated.l1, chip.l1_bytes),
        Buffer(Place.L0A, l0a, chip.l0a_bytes),
        Buffer(Place.L0B, l0b, chip.l0b_bytes),
        Buffer(Place.L0C, allocated.l0c, chip.l0c_bytes),
    )
