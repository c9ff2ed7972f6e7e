"""The time of one call: the loader and the cube take turns, or overlap with two buffers."""

from tilesat.models.basic.geometry import Geometry
from tilesat.models.basic.steps import Steps, Work
from tilesat.models.basic.tiling import Tiling
from tilesat.models.costgraph import Buffer, Cost, CostGraph, Place
from tilesat.models.expr import Num, excess, maximum, where
from tilesat.models.timing import Pipe, Timing


def cost(geometry: Geometry, tiling: Tiling[Num]) -> Cost:
    chip, steps = geometry.chip, Steps(geometry, tiling)
    halves = 1 + steps.double_buffered * (steps.count > 1)
    buffers = (
        Buffer(Place.L1, geometry.operand_bytes, geometry.l1_bytes),
        Buffer(Place.L0A, halves * steps.l0a_bytes, chip.l0a_bytes),
        Buffer(Place.L0B, halves * steps.l0b_bytes, chip.l0b_bytes),
        Buffer(Place.L0C, geometry.result_bytes, chip.l0c_bytes),
    )
    scalar = chip.step_floor_cycles * (steps.count - 1)
    return Cost(_graph(geometry, steps.total), _call_cycles(geometry, steps), buffers, scalar)


def _graph(geometry: Geometry, work: Work) -> CostGraph:
    timing = Timing(geometry.chip, busy_cores=1)
    load_a = timing.load_l0a
    if geometry.conv:
        width = geometry.conv.axes[-1]
        load_a = timing.load3d(width.stride, width.out)
    graph = CostGraph(timing)
    graph.move("A", Place.L1, Place.L0A, load_a, work.a_bytes, work.a_loads)
    graph.move("B", Place.L1, Place.L0B, timing.load_l0b, work.b_bytes, work.b_loads)
    graph.move("Mmad", Place.CUBE, Place.L0C, timing.cube, work.block_products, work.mmads)
    return graph


def _call_cycles(geometry: Geometry, steps: Steps) -> Num:
    """When the last Mmad ends. The steps are alike, so the timeline has an exact closed form."""
    full, last = _graph(geometry, steps.full), _graph(geometry, steps.last)
    load, multiply = full.busy(Pipe.MTE1), full.busy(Pipe.CUBE)
    held = where(steps.double_buffered, load, load + multiply)
    pace = maximum(held, geometry.chip.step_floor_cycles)
    last_loaded = (steps.count - 1) * pace + last.busy(Pipe.MTE1)
    cube_free = load + multiply + excess(steps.count, 2) * maximum(pace, multiply)
    return maximum(last_loaded, (steps.count > 1) * cube_free) + last.busy(Pipe.CUBE)
