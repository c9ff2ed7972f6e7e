"""The forward objective: the pipes of the cost graph, combined by how the buffers let them overlap."""

from math import prod

from tilesat.models.conv3d.buffers import Chunking, prefetch, short_group_chunking, slots
from tilesat.models.conv3d.geometry import Geometry
from tilesat.models.conv3d.tiling import Tiling
from tilesat.models.conv3d.transfers import Nest, _part_count
from tilesat.models.costgraph import Buffer, Cost, CostGraph, Place
from tilesat.models.expr import (
    Num,
    align,
    all_of,
    any_of,
    ceil_div,
    excess,
    maximum,
    minimum,
    not_,
    tabulate,
    where,
)
from tilesat.models.timing import Timing


def cost(geometry: Geometry, tiling: Tiling[Num]) -> Cost:
    problem, chip = geometry.problem, geometry.chip
    batch = problem.batch if geometry.slice is None else 1
    extents = (
        batch,
        geometry.merged_groups,
        geometry.out_depth,
        align(geometry.group.cout, 16),
        geometry.m_extent,
    )
    dims = (tiling.batch_dim, tiling.group_dim, tiling.depth_dim, tiling.n_dim, tiling.m_dim)
    timing = Timing(chip, tabulate(lambda *split: prod(map(_part_count, extents, split)), *dims))
    images, groups = (
        ceil_div(batch, tiling.batch_dim),
        ceil_div(geometry.merged_groups, tiling.group_dim),
    )
    spilled = timing.spilled(geometry.footprint) if geometry.slice is None else 0
    graph = CostGraph(timing, images * groups, spilled)

    chunking = Chunking(tiling.step_k, tiling.input_chunk, tiling.weight_chunk)
    nest = Nest(geometry, tiling, geometry.group, chunking, graph)
    nest_cycles = _overlapped(nest, any_of(*prefetch(geometry, tiling)))
    image_cycles = groups * nest_cycles
    if geometry.short_group is not None:
        chunking = short_group_chunking(geometry, tiling)
        short = Nest(geometry, tiling, geometry.short_group, chunking, CostGraph(timing))
        before_short = (geometry.merged_groups - 1) % groups
        last_core = before_short * nest_cycles + _overlapped(short, False)
        image_cycles = maximum(last_core, (groups < geometry.merged_groups) * image_cycles)

    allocated = slots(geometry, tiling)
    step_bytes = geometry.element_bytes * tiling.step_k
    several = tiling.step_k < geometry.group.reduction
    input_l0 = step_bytes * tiling.tile_m * (1 + all_of(tiling.l0a_pingpong, several))
    weight_l0 = step_bytes * tiling.tile_n * (1 + all_of(tiling.l0b_pingpong, several))
    l0a, l0b = (weight_l0, input_l0) if geometry.pointwise else (input_l0, weight_l0)
    buffers = (
        Buffer(Place.L1, allocated.l1, chip.l1_bytes),
        Buffer(Place.L0A, l0a, chip.l0a_bytes),
        Buffer(Place.L0B, l0b, chip.l0b_bytes),
        Buffer(Place.L0C, allocated.l0c, chip.l0c_bytes),
    )
    scalar = chip.step_floor_cycles * nest.steps * graph.rounds
    return Cost(graph, images * image_cycles, buffers, scalar)


def _overlapped(nest: Nest, prefetching: Num) -> Num:
    """The nest's time. docs/objective.md explains each term."""
    geometry, tiling = nest.geometry, nest.tiling
    inputs, weights, bypass = nest.input, nest.weight, tiling.bypass
    cube, fixpipe, tiles, steps = nest.cube, nest.fixpipe, nest.tiles, nest.steps

    # Within the core: loading L0, multiplying and writing out.
    feed = where(
        bypass, maximum(nest.input_loads, weights.cycles), nest.input_loads + nest.weight_loads
    )
    pingpong = all_of(tiling.l0a_pingpong, tiling.l0b_pingpong, nest.tile_steps > 1)
    restarts = any_of(geometry.has_bias, bypass, nest.tile_steps % 2)
    shorter = minimum(cube, feed)
    run = where(
        pingpong, maximum(cube, feed) + restarts * ceil_div(shorter, nest.tile_steps), cube + feed
    )
    run = maximum(run + nest.bias_loads, geometry.chip.step_floor_cycles * steps)
    unhidden_feed = where(pingpong, excess(feed, cube), feed)
    unhidden_feed = unhidden_feed * excess(nest.tile_steps, 1 + pingpong) // nest.tile_steps
    last_write = ceil_div(fixpipe, tiles)
    work = maximum(
        run + last_write, fixpipe + where(tiling.l0c_double, cube // tiles, cube + unhidden_feed)
    )

    # Waiting for fetches, which share one queue.
    input_fetch, weight_fetch = (
        ceil_div(inputs.cycles, inputs.count),
        ceil_div(weights.cycles, weights.count),
    )
    input_use, weight_use = ceil_div(run, inputs.count), ceil_div(run, weights.count)
    input_is_rarer = inputs.count <= weights.count
    weight_double = all_of(tiling.weight_double, not_(bypass))
    weight_ahead = any_of(tiling.weight_double, bypass)
    slack = where(pingpong, 2 * excess(cube, feed), cube) // steps

    behind_weights = where(
        weight_ahead,
        (2 - prefetching) * (weight_fetch - weight_use),
        not_(prefetching) * (0 - weight_use),
    )
    input_wait = where(
        tiling.input_double,
        where(input_is_rarer, input_fetch + behind_weights, 0),
        input_fetch + all_of(input_is_rarer, weight_double) * weight_fetch,
    )
    behind_inputs = where(tiling.input_double, 2 * (input_fetch - input_use), 0 - input_use)
    weight_wait = where(
        weight_ahead,
        where(input_is_rarer, 0, weight_fetch + behind_inputs),
        weight_fetch + all_of(prefetching, not_(input_is_rarer)) * input_fetch,
    )
    stall = (inputs.count - 1) * excess(input_wait, not_(inputs.resident) * slack)
    stall += (weights.count - 1) * excess(weight_wait, not_(weights.resident) * slack)

    def short_end(fetching: Num, piece: Num, whole: Num) -> Num:
        """A short last piece hides less of the fetch that follows it."""
        left = whole % piece
        return (left > 0) * ceil_div(excess(fetching * piece, run * left), whole)

    chunking, block = nest.chunking, geometry.block_channels
    piece = where(
        inputs.resident,
        minimum(ceil_div(tiling.block_m, 16), nest.m_fractals),
        chunking.input_chunk // geometry.slab_length,
    )
    stall += short_end(
        inputs.cycles,
        piece,
        where(inputs.resident, nest.m_fractals, nest.reduction // geometry.slab_length),
    )
    stall += not_(any_of(weights.resident, bypass)) * short_end(
        weights.cycles, chunking.weight_chunk // block, nest.k_fractals
    )

    drains = not_(tiling.input_double) * (inputs.count - 1)
    drains += not_(any_of(weight_ahead, all_of(input_is_rarer, not_(prefetching)))) * (
        weights.count - 1
    )
    if geometry.has_bias:
        first_fetches = where(inputs.resident, inputs.cycles, tiles * input_fetch)
        first_fetches += where(weights.resident, weights.cycles, tiles * weight_fetch)
        per_tile = not_(tiling.bias_resident)
        stall += nest.bias_fetches + per_tile * first_fetches
        drains += per_tile * minimum(tiles, maximum(inputs.count, weights.count))

    use = minimum(input_use, weight_use)
    compute_leads = work + stall + input_fetch + weight_fetch
    turns = feed + not_(tiling.input_double) * inputs.cycles + not_(weight_ahead) * weights.cycles
    fetching_leads = inputs.cycles + weights.cycles + use + drains * excess(use, slack) + last_write
    start = ceil_div(feed, steps) + all_of(prefetching, not_(weight_double)) * input_fetch
    return maximum(compute_leads, turns, fetching_leads) + start
