"""What to know before acting on an input gradient's or a transpose's tiling."""

from collections.abc import Iterator

from tilesat.models.backprop_input.counters import macs
from tilesat.models.backprop_input.geometry import Geometry
from tilesat.models.notes import (
    FLOAT32_GRADIENTS,
    HAND_MADE_TILINGS,
    kernel_spans_input,
    matmul_note,
    padded_sizes,
    waste_note,
)


def notes(geometry: Geometry) -> list[str]:
    waste = waste_note(macs(geometry), _causes_of_waste(geometry))
    return [*waste, *_bias(geometry), *_routing(geometry), *_caveats(geometry)]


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
        columns = geometry.cin * geometry.depth.dx * geometry.positions
        yield matmul_note(geometry.problem.batch, columns, geometry.cout)
    elif geometry.depth.dx == geometry.depth.kernel == 1:
        yield (
            "If this is a 2D layer, CANN usually runs it on the older Conv2DBackpropInput "
            "operator, which does not take this tiling."
        )


def _caveats(geometry: Geometry) -> Iterator[str]:
    yield HAND_MADE_TILINGS
    if geometry.is_float32:
        yield FLOAT32_GRADIENTS
