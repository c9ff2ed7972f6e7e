"""What to know before acting on a weight gradient's tiling."""

from collections.abc import Iterator

from tilesat.models.backprop_filter.admission import WIDEST_TILED_KERNEL
from tilesat.models.backprop_filter.counters import macs
from tilesat.models.backprop_filter.geometry import Geometry
from tilesat.models.notes import (
    FLOAT32_GRADIENTS,
    HAND_MADE_TILINGS,
    kernel_spans_input,
    matmul_note,
    padded_sizes,
    waste_note,
)


def notes(geometry: Geometry) -> list[str]:
    return [*_routing(geometry), *_caveats(geometry), *_waste(geometry)]


def _routing(geometry: Geometry) -> Iterator[str]:
    problem = geometry.problem
    if kernel_spans_input(problem.axes):
        columns = problem.cin * geometry.depth.kernel * geometry.taps
        yield matmul_note(problem.cout, columns, problem.batch, trans_a=True)
    elif geometry.depth.size == geometry.depth.kernel == 1:
        yield (
            "A 2D layer's gradient is tiled as a 3D one of depth 1. CANN runs most 2D layers on "
            "older operators, which do not take this tiling."
        )


def _caveats(geometry: Geometry) -> Iterator[str]:
    yield HAND_MADE_TILINGS
    if geometry.problem.dtype == "float32":
        yield FLOAT32_GRADIENTS
    if geometry.width.kernel > WIDEST_TILED_KERNEL:
        yield f"No kernel wider than {WIDEST_TILED_KERNEL} was checked against CANN's code."


def _waste(geometry: Geometry) -> Iterator[str]:
    if not geometry.planes:
        yield "Every depth tap meets only padding, so the gradient is zero and no call is made."
    else:
        yield from waste_note(macs(geometry), _causes_of_waste(geometry))


def _causes_of_waste(geometry: Geometry) -> Iterator[str]:
    block = geometry.block_channels
    for what, size, padded in padded_sizes(
        ("cin", geometry.problem.cin, block if geometry.taps > 1 else 16),
        ("cout", geometry.problem.cout, 16),
        ("the plane", geometry.positions, block),
    ):
        yield f"{what} is padded from {size} to {padded}"
