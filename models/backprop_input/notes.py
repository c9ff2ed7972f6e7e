"""What to know before acting on an input gradient's or a transpose's tiling."""

from collections.abc import Iterator

from tilesat.models.backprop_input.counters import macs
from tilesat.models.backprop_input.geometry import Geometry
from tilesat.models.notes import HAND_MADE_TILINGS, kernel_spans_input, padded_sizes


def notes(geometry: Geometry) -> list[str]:
    return [*_waste(geometry), *_bias(geometry), *_routing(geometry), *_caveats(geometry)]


def _waste(geometry: Geometry) -> Iterator[str]:
    if causes := "; ".join(_causes_of_waste(geometry)):
        percent = 100 * macs(geometry).useful_share
        figure = f"{percent:.0f}" if percent >= 10 else f"{percent:.2g}"
        yield f"{figure}% of the cube's work is useful, whatever the tiling: {causes}."


def _causes_of_waste(geometry: Geometry) -> Iterator[str]:
    if geometry.inserts_zeros:
        stride = f"{geometry.height.stride}x{geometry.width.stride}"
        yield f"the zeros that a stride of {stride} puts into dy are multiplied too"
    for tensor, channels, padded in padded_sizes(
        ("dx", geometry.cin, 16), ("dy", geometry.cout, geometry.block_channels)
    ):
        yield f"the channels of {tensor} are padded from {channels} to {padded}"


def _bias(geometry: Geometry) -> Iterator[str]:
    if geometry.problem.bias and geometry.is_transpose:
        yield "The bias is added outside this kernel: the tiling and its time are without it."
    elif geometry.problem.bias:
        yield "The bias plays no part in an input gradient."


def _routing(geometry: Geometry) -> Iterator[str]:
    if kernel_spans_input(axis.forward for axis in geometry.axes):
        rows, columns = (
            geometry.problem.batch,
            geometry.cin * geometry.depth.dx * geometry.positions,
        )
        yield (
            "The kernel covers all of dx, so this is a matrix product, which CANN may route to a "
            f"matmul: try --op gemm --m {rows} --n {columns} --k {geometry.cout}."
        )
    elif geometry.depth.dx == geometry.depth.kernel == 1:
        yield (
            "If this is a 2D layer, CANN usually runs it on the older Conv2DBackpropInput "
            "operator, which does not take this tiling."
        )


def _caveats(geometry: Geometry) -> Iterator[str]:
    yield HAND_MADE_TILINGS
    if geometry.is_float32:
        yield "float32 rests on less evidence: CANN's manual lists only float16 and bfloat16 here."
