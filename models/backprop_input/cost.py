"""The objective: the pipes of the cost graph, combined by how the buffers let them overlap."""

from tilesat.models.backprop_input.geometry import Geometry
from tilesat.models.backprop_input.overlap import Overlap
from tilesat.models.backprop_input.tiling import Tiling
from tilesat.models.backprop_input.transfers import Transfers
from tilesat.models.backprop_input.work import Work
from tilesat.models.costgraph import Buffer, Cost, CostGraph, Place
from tilesat.models.expr import Num
from tilesat.models.timing import Timing


def cost(geometry: Geometry, tiling: Tiling[Num]) -> Cost:
    chip = geometry.chip
    work, timing = Work(geometry, tiling), Timing(chip, tiling.cores)
    graph = CostGraph(timing, spilled_bytes=timing.spilled(geometry.footprint))
    moved, layout = Transfers(work, graph), work.layout
    scalar = chip.step_floor_cycles * moved.steps
    buffers = (
        Buffer(Place.L1, layout.l1_bytes, chip.l1_bytes),
        Buffer(Place.L0A, layout.l0a_bytes, chip.l0a_bytes),
        Buffer(Place.L0B, layout.l0b_bytes, chip.l0b_bytes),
        Buffer(Place.L0C, layout.l0c_bytes, chip.l0c_bytes),
    )
    # With dilation, every depth tap can fall into the pad.
    working = Overlap(work, moved, scalar).cycles() if geometry.plane_passes else 0
    return Cost(graph, moved.clearing + working, buffers, scalar)
