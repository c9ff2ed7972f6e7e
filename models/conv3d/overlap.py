"""How the pipes of a nest overlap, given its buffers. docs/objective.md explains the terms."""

from typing import NamedTuple

from tilesat.models.conv3d.nest import Nest
from tilesat.models.conv3d.transfers import Busy
from tilesat.models.expr import (
    Num,
    all_of,
    any_of,
    ceil_div,
    excess,
    maximum,
    minimum,
    not_,
    where,
)


class _Core(NamedTuple):
    """The nest's times if no step ever waited for a fetch."""

    feed: Num
    """Loading L0."""
    run: Num
    """Loading L0 and multiplying."""
    work: Num
    """Writing out as well."""
    slack: Num
    """How far loading L0 can fall behind in one step before the cube notices."""
    last_write: Num


def nest_cycles(nest: Nest, busy: Busy, prefetching: Num) -> Num:
    """The longest of three chains: compute leads, MTE1 takes turns with fetches, fetches lead."""
    tiling, inputs, weights = nest.tiling, busy.inputs, busy.weights
    core = _core(nest, busy)
    input_fetch = ceil_div(inputs.cycles, inputs.count)
    weight_fetch = ceil_div(weights.cycles, weights.count)
    input_use, weight_use = ceil_div(core.run, inputs.count), ceil_div(core.run, weights.count)
    input_rarer = inputs.count <= weights.count
    weight_ahead = any_of(tiling.weight_double, tiling.bypass)
    weight_double = all_of(tiling.weight_double, not_(tiling.bypass))

    # The operands share one queue, so the rarer, longer fetch can hold up the other one.
    weight_deficit = (
        where(weight_ahead, (2 - prefetching) * weight_fetch, 0)
        - (where(weight_ahead, 2, 1) - prefetching) * weight_use
    )
    input_wait = where(
        tiling.input_double,
        where(input_rarer, input_fetch + weight_deficit, 0),
        input_fetch + all_of(input_rarer, weight_double) * weight_fetch,
    )
    input_deficit = where(tiling.input_double, 2 * (input_fetch - input_use), 0 - input_use)
    weight_wait = where(
        weight_ahead,
        where(input_rarer, 0, weight_fetch + input_deficit),
        weight_fetch + all_of(prefetching, not_(input_rarer)) * input_fetch,
    )
    stall = (inputs.count - 1) * excess(input_wait, not_(inputs.resident) * core.slack)
    stall += (weights.count - 1) * excess(weight_wait, not_(weights.resident) * core.slack)
    stall += _short_ends(nest, busy, core.run)

    # How often the fetch queue runs dry because a single slot is still in use.
    drains = not_(tiling.input_double) * (inputs.count - 1)
    weight_flows = any_of(weight_ahead, all_of(input_rarer, not_(prefetching)))
    drains += not_(weight_flows) * (weights.count - 1)
    if nest.geometry.has_bias:
        # A bias fetched per tile keeps the queue from starting on that tile early.
        per_tile = not_(tiling.bias_resident)
        first_fetches = where(inputs.resident, inputs.cycles, nest.tiles * input_fetch)
        first_fetches += where(weights.resident, weights.cycles, nest.tiles * weight_fetch)
        stall += busy.bias_fetches + per_tile * first_fetches
        drains += per_tile * minimum(nest.tiles, maximum(inputs.count, weights.count))

    use = minimum(input_use, weight_use)
    compute_leads = core.work + stall + input_fetch + weight_fetch
    turns = core.feed + not_(tiling.input_double) * inputs.cycles
    turns += not_(weight_ahead) * weights.cycles
    fetches_lead = inputs.cycles + weights.cycles + use + core.last_write
    fetches_lead += drains * excess(use, core.slack)
    start = ceil_div(core.feed, nest.steps) + all_of(prefetching, not_(weight_double)) * input_fetch
    return maximum(compute_leads, turns, fetches_lead) + start


def _core(nest: Nest, busy: Busy) -> _Core:
    tiling, cube, tile_steps = nest.tiling, busy.cube, nest.tile_steps
    through_l1 = busy.input_loads + busy.weight_loads
    feed = where(tiling.bypass, maximum(busy.input_loads, busy.weights.cycles), through_l1)
    pingpong = all_of(tiling.l0a_pingpong, tiling.l0b_pingpong, tile_steps > 1)
    # Every tile starts on the same half of L0, so it may have to wait for the one before.
    restarts = any_of(nest.geometry.has_bias, tiling.bypass, tile_steps % 2)
    overlapped = maximum(cube, feed) + restarts * ceil_div(minimum(cube, feed), tile_steps)
    run = where(pingpong, overlapped, cube + feed) + busy.bias_loads
    run = maximum(run, nest.geometry.chip.step_floor_cycles * nest.steps)

    # With one L0C slot the cube idles during each write, and only the first loads go ahead.
    exposed = where(pingpong, excess(feed, cube), feed)
    exposed = exposed * excess(tile_steps, 1 + pingpong) // tile_steps
    around_writes = where(tiling.l0c_double, cube // nest.tiles, cube + exposed)
    last_write = ceil_div(busy.fixpipe, nest.tiles)
    work = maximum(run + last_write, busy.fixpipe + around_writes)
    slack = where(pingpong, 2 * excess(cube, feed), cube) // nest.steps
    return _Core(feed, run, work, slack, last_write)


def _short_ends(nest: Nest, busy: Busy, run: Num) -> Num:
    """A short last piece hides less of the fetch that follows it."""

    def exposed(fetching: Num, piece: Num, whole: Num) -> Num:
        left = whole % maximum(piece, 1)
        return (left > 0) * ceil_div(excess(fetching * piece, run * left), whole)

    inputs, weights, granule = busy.inputs, busy.weights, nest.geometry.block_channels
    block = minimum(ceil_div(nest.tiling.block_m, 16), nest.m_fractals)
    piece = where(inputs.resident, block, nest.chunking.input_chunk // granule)
    whole = where(inputs.resident, nest.m_fractals, nest.k_fractals)
    chunk = nest.chunking.weight_chunk // granule
    streamed = not_(any_of(weights.resident, nest.tiling.bypass))
    return exposed(inputs.cycles, piece, whole) + streamed * exposed(
        weights.cycles, chunk, nest.k_fractals
    )
