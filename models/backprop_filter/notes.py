"""What to know before acting on a weight gradient's tiling."""

from collections.abc import Iterator

from tilesat.models.backprop_filter.admission import WIDEST_TILED_KERNEL
from tilesat.models.backprop_filter.counters import macs
from tilesat.models.backprop_filter.geometry import Geometry
from tilesat.models.notes import HAND_MADE_TILINGS, kernel_spans_input, padded_sizes


def notes(geometry: Geometry) -> list[str]:
    return [*_routing(geometry), *_caveats(geometry), *_waste(geometry)]


def _routing(geometry: Geometry) -> Iterator[str]:
    problem = geometry.problem
    if kernel_spans_input(problem.axes):
        columns = problem.cin * geometry.depth.kernel * geometry.taps
        yield (
            "The kernel is as large as the input, so this is a matrix product, which CANN may "
            f"route to a matmul: try a gemm with m {problem.cout}, n {columns}, k {problem.batch} "
            "and trans_a."
        )
    elif geometry.depth.size == geometry.depth.kernel == 1:
        yield (
            "A 2D layer's gradient is tiled as a 3D one of depth 1. CANN runs most 2D layers on "
            "older operators, which do not take this tiling."
        )


def _caveats(geometry: Geometry) -> Iterator[str]:
    yield HAND_MADE_TILINGS
    if geometry.problem.dtype == "float32":
        yield "float32 gradients rest on less evidence: CANN's manual does not list the type."
    if geometry.width.kernel > WIDEST_TILED_KERNEL:
        yield f"No kernel wider than {WIDEST_TILED_KERNEL} was checked against CANN's code."


def _waste(geometry: Geometry) -> Iterator[str]:
    if not geometry.planes:
        yield "Every depth tap meets only padding, so the gradient is zero and no call is made."
    elif (work := macs(geometry)).wastes_much:
        percent, causes = f"{100 * work.useful_share:.2g}%", ", ".join(_causes_of_waste(geometry))
        yield f"Whatever the tiling, only {percent} of the cube's work is useful: {causes}."


def _causes_of_waste(geometry: Geometry) -> Iterator[str]:
    block = geometry.block_channels
    for what, size, padded in padded_sizes(
        ("cin", geometry.problem.cin, block if geometry.taps > 1 else 16),
        ("cout", geometry.problem.cout, 16),
        ("the plane", geometry.positions, block),
    ):
        yield f"{what} is padded from {size} to {padded}"
