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

# Blocks differ in their number of rows, so even fetches that hide on average show now and then:
# one cycle in this many. It also makes the search prefer the less busy queue among near ties.
_UNEVEN_FETCHES = 200


class _Core(NamedTuple):
    """The nest's times if no step ever waited for a fetch."""

    feed: Num
    """Loading L0."""
    pace: Num
    """All steps at their steady rate."""
    run: Num
    """With the start of each tile as well."""
    work: Num
    """With writing out as well."""
    pingpong: Num
    slack: Num
    """How far loading L0 can fall behind in one step before the cube notices."""
    drain: Num
    """The same between tiles."""
    first_load: Num
    last_write: Num


class _Operand(NamedTuple):
    """One fetch of an operand, and how long the core works on what it brings."""

    fetch: Num
    use: Num


def nest_cycles(nest: Nest, busy: Busy, prefetching: Num) -> Num:
    """The longest of three chains: compute leads, MTE1 takes turns with fetches, fetches lead."""
    tiling, inputs, weights = nest.tiling, busy.inputs, busy.weights
    core = _core(nest, busy)
    an_input, a_weight = (
        _Operand(ceil_div(operand.cycles, operand.chunks), ceil_div(core.run, operand.chunks))
        for operand in (inputs, weights)
    )
    stall = where(
        tiling.bypass,
        _bypass_stall(nest, busy, core, an_input, a_weight),
        _queue_stall(nest, busy, core, an_input, a_weight, prefetching)
        + _short_ends(nest, busy, core.run),
    )

    # How often the fetch queue runs dry because a single slot is still in use.
    weight_single = not_(any_of(tiling.weight_double, tiling.bypass))
    behind_input = any_of(inputs.chunks > weights.chunks, prefetching)
    drains = not_(tiling.input_double) * (inputs.chunks - 1)
    drains += all_of(weight_single, behind_input) * (weights.chunks - 1)
    if nest.geometry.has_bias:
        # A bias fetched per tile keeps the queue from starting on that tile early.
        per_tile = not_(tiling.bias_resident)
        first_fetches = where(inputs.resident, inputs.cycles, nest.tiles * an_input.fetch)
        first_fetches += where(weights.resident, weights.cycles, nest.tiles * a_weight.fetch)
        stall += busy.bias_fetches + per_tile * first_fetches
        drains += per_tile * minimum(nest.tiles, maximum(inputs.chunks, weights.chunks))
    use = minimum(an_input.use, a_weight.use)
    dry = drains * excess(use, core.slack) + tiling.bypass * (busy.cube // nest.tile_steps)
    fetching = inputs.cycles + weights.cycles
    fetches_lead = fetching + dry + use + core.last_write

    # Beside a single weight slot, an input fetch hides behind the loads of one chunk at most.
    hidden = not_(prefetching) * (core.feed // weights.chunks)
    in_the_way = minimum(inputs.chunks, weights.chunks) * excess(an_input.fetch, hidden)
    unhidden = where(tiling.input_double, weight_single * in_the_way, inputs.cycles)
    turns = core.feed + unhidden + weight_single * weights.cycles + core.last_write

    compute_leads = core.work + stall + an_input.fetch + a_weight.fetch
    compute_leads += fetching // _UNEVEN_FETCHES
    start = core.first_load + all_of(prefetching, weight_single) * an_input.fetch
    return maximum(compute_leads, turns, fetches_lead) + start


def _core(nest: Nest, busy: Busy) -> _Core:
    geometry, tiling, cube, tile_steps = nest.geometry, nest.tiling, busy.cube, nest.tile_steps
    through_l1 = busy.input_loads + busy.weight_loads
    feed = where(tiling.bypass, maximum(busy.input_loads, busy.weights.cycles), through_l1)
    pingpong = all_of(tiling.l0a_pingpong, tiling.l0b_pingpong, tile_steps > 1)
    pace = where(pingpong, maximum(cube, feed), cube + feed)
    pace = maximum(pace, geometry.chip.step_floor_cycles * nest.steps)
    # Every tile starts on the same half of L0, so its first step may overlap nothing.
    restarts = any_of(geometry.has_bias, tiling.bypass, tile_steps % 2)
    restart = excess((cube + feed) // tile_steps + busy.bias_loads, pace // tile_steps)
    run = pace + restarts * restart

    # With one L0C slot the cube idles during each write, and only the first loads go ahead.
    if geometry.pointwise and geometry.has_bias:
        multiplying = pace + excess(restart, busy.bias_loads)
    else:
        multiplying = cube + excess(pace, cube) * excess(tile_steps, 1 + pingpong) // tile_steps
    around_writes = where(tiling.l0c_double, cube // nest.tiles, multiplying)
    last_write = ceil_div(busy.fixpipe, nest.tiles)
    work = maximum(run + last_write, busy.fixpipe + around_writes)
    slack = where(pingpong, 2 * excess(cube, feed), cube) // nest.steps
    drain = any_of(restarts, not_(pingpong)) * (cube // nest.steps)
    first_load = all_of(pingpong, not_(restarts)) * (feed // nest.steps)
    return _Core(feed, pace, run, work, pingpong, slack, drain, first_load, last_write)


def _queue_stall(
    nest: Nest, busy: Busy, core: _Core, an_input: _Operand, a_weight: _Operand, prefetching: Num
) -> Num:
    """The operands share one queue, so the rarer, longer fetch can hold up the other one."""
    tiling, inputs, weights = nest.tiling, busy.inputs, busy.weights
    input_rarer = inputs.chunks <= weights.chunks
    weight_lag = where(
        tiling.weight_double,
        where(prefetching, 1, 2) * (a_weight.fetch - a_weight.use),
        where(prefetching, 0, 0 - a_weight.use),
    )
    input_wait = where(
        tiling.input_double,
        where(input_rarer, an_input.fetch + weight_lag, 0),
        an_input.fetch + all_of(input_rarer, tiling.weight_double) * a_weight.fetch,
    )
    input_lag = where(tiling.input_double, 2 * (an_input.fetch - an_input.use), 0 - an_input.use)
    weight_wait = where(
        tiling.weight_double,
        where(input_rarer, 0, a_weight.fetch + input_lag),
        a_weight.fetch + all_of(prefetching, not_(input_rarer)) * an_input.fetch,
    )
    stall = (inputs.chunks - 1) * excess(input_wait, where(inputs.resident, core.drain, core.slack))
    return stall + (weights.chunks - 1) * excess(
        weight_wait, where(weights.resident, core.drain, core.slack)
    )


def _bypass_stall(
    nest: Nest, busy: Busy, core: _Core, an_input: _Operand, a_weight: _Operand
) -> Num:
    """Weight loads keep the queue in step with the cube, so nothing is fetched ahead."""
    fetches = busy.inputs.chunks
    at_tile_starts = minimum(fetches, nest.tiles)
    behind = excess((2 + core.pingpong) * core.pace, core.feed + busy.cube) // nest.steps
    before = where(nest.tiling.input_double, a_weight.fetch, core.feed // nest.steps)
    within_tiles = excess(fetches, nest.tiles) * excess(before + an_input.fetch, behind)
    return (at_tile_starts - 1) * an_input.fetch + within_tiles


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
    streamed = not_(weights.resident)
    return exposed(inputs.cycles, piece, whole) + streamed * exposed(
        weights.cycles, chunk, nest.k_fractals
    )
