"""The objective: the pipes of the cost graph, combined by how the buffers let them overlap."""

from tilesat.models.backprop_filter.dealing import Share
from tilesat.models.backprop_filter.fetches import fetch_dy, fetch_x
from tilesat.models.backprop_filter.geometry import Geometry
from tilesat.models.backprop_filter.nest import Nest
from tilesat.models.backprop_filter.stalls import stalls
from tilesat.models.backprop_filter.steps import Steps
from tilesat.models.backprop_filter.tiling import Tiling
from tilesat.models.costgraph import Buffer, Cost, CostGraph, Place
from tilesat.models.expr import Num, excess, maximum, not_, total, where
from tilesat.models.timing import Pipe, Timing


def cost(geometry: Geometry, tiling: Tiling[Num]) -> Cost:
    nest, chip = Nest(geometry, tiling), geometry.chip
    share = Share(nest)
    timing = Timing(chip, share.busy_cores)
    graph = CostGraph(timing, 1, timing.spilled(geometry.footprint))
    steps = Steps(nest, share, graph)
    dy, x = fetch_dy(nest, share, graph), fetch_x(nest, share, graph)
    waits = stalls(dy, x, steps)

    # A core's first tile has no tile before it to wait for, and nothing hides its first fetch.
    waiting = share.of_slice(waits.cycles + steps.write_wait)
    waiting = excess(waiting, maximum(waits.per_start, steps.mean_write_wait))
    opening = dy.opening_cycles + x.opening_cycles
    compute_leads = opening + steps.fill + steps.core_run + waiting + steps.mean_write
    fetching_leads = graph.busy(Pipe.MTE2) + steps.last_product + steps.mean_write
    before_writes = where(tiling.l0c_slots > 1, steps.mean_tile, steps.core_cube)
    writing_leads = opening + steps.fill + before_writes + steps.core_writes
    # Nothing runs while a lone slot is refilled.
    taking_turns = steps.core_run + total(not_(f.double) * f.core_cycles for f in (dy, x))
    taking_turns += steps.mean_write
    longest = maximum(compute_leads, fetching_leads, writing_leads, taking_turns)
    calls = longest if geometry.planes else 0

    l0a, l0b = nest.l0_bytes
    buffers = (
        Buffer(Place.L1, nest.l1_bytes, chip.l1_bytes),
        Buffer(Place.L0A, l0a, chip.l0a_bytes),
        Buffer(Place.L0B, l0b, chip.l0b_bytes),
        Buffer(Place.L0C, nest.l0c_bytes, chip.l0c_bytes),
    )
    return Cost(graph, timing.clearing(geometry.result_bytes) + calls, buffers, steps.core_scalar)
