"""What to know before tuning a forward layer: which kernel it reaches, and its wasted work."""

from collections.abc import Iterator

from tilesat.models.chip import RESERVED_BYTES
from tilesat.models.conv3d.admission import beyond_load3d
from tilesat.models.conv3d.counters import macs, run_of_positions
from tilesat.models.conv3d.geometry import ASC_DEVKIT, OPS_NN, Geometry
from tilesat.models.notes import (
    HAND_MADE_TILINGS,
    kernel_spans_input,
    matmul_note,
    padded_sizes,
    waste_note,
)
from tilesat.models.problem import Convolution

# A cause of waste is named if it costs at least a tenth.
_NOTABLE_GROWTH = 1.1


def notes(geometry: Geometry) -> list[str]:
    waste = waste_note(macs(geometry), _causes_of_waste(geometry))
    return [*_routing(geometry), *waste, *_caveats(geometry)]


def _routing(geometry: Geometry) -> Iterator[str]:
    problem = geometry.problem
    if problem.op == "conv2d":
        yield (
            "This 2D layer is tiled as a conv3d of depth 1, and its baseline is CANN's Conv3D "
            "heuristic."
        )
    # The others call the kernel themselves, so nothing routes them.
    if geometry.slice is not None or geometry.target != OPS_NN:
        return
    if _is_matrix_product(problem):
        length = problem.macs // (problem.batch * problem.cout)
        yield matmul_note(problem.batch, problem.cout, length, always=True)
    elif problem.op == "conv2d":
        yield _route_of_2d_layer(geometry)


def _is_matrix_product(problem: Convolution) -> bool:
    undilated = set(problem.sizes("dilation")) == {1}
    return problem.groups == 1 and undilated and kernel_spans_input(problem.axes)


def _route_of_2d_layer(geometry: Geometry) -> str:
    problem = geometry.problem
    is_bfloat16 = problem.dtype == "bfloat16"
    within_load3d = not any(beyond_load3d(problem, "stride", "pad", "dilation", "kernel"))
    four_channels = is_bfloat16 and problem.cin <= 4 and problem.groups == 1 and within_load3d
    if not four_channels and _has_rows_too_wide_for_conv2d(geometry):
        return "Its rows are too wide for the older Conv2D operator, so CANN runs it on Conv3DV2."
    route = "CANN runs it on the older Conv2D operator"
    if four_channels:
        route += " with a 4-channel weight layout"
    if is_bfloat16 and problem.sizes("stride") in ((1, 1), (2, 2)):
        route += " (unless it is one of 89 bfloat16 shapes that CANN lists for Conv3DV2)"
    return f"{route}, which is not modelled. Add a depth axis of 1 to use this tiling."


def _has_rows_too_wide_for_conv2d(geometry: Geometry) -> bool:
    problem, height = geometry.problem, geometry.height
    bias, l1_bytes = 16 * geometry.bias_bytes, geometry.chip.l1_bytes
    one_dimensional = height.size == height.kernel == 1 and height.pad_before == 0
    plain_product = all(
        axis.kernel == axis.stride == 1 and not axis.pad_before for axis in problem.axes
    )
    return bool(
        geometry.row_slab_bytes(16) + bias > l1_bytes + RESERVED_BYTES
        and geometry.patch_slab_bytes(1, 16) + bias <= l1_bytes
        and problem.groups == 1
        and problem.dtype != "int8"
        and all(axis.pad_before == axis.pad_after for axis in problem.axes)
        and height.stride < 2 * height.kernel
        and not any(beyond_load3d(problem, "stride", "pad", "dilation", "kernel", "kernel-area"))
        and not one_dimensional
        and not (plain_product and problem.dtype == "bfloat16")
    )


def _causes_of_waste(geometry: Geometry) -> Iterator[str]:
    problem, group, part = geometry.problem, geometry.group, geometry.slice
    merged = group.cin * problem.groups // problem.cin
    if merged > 1:
        yield f"{merged} groups share one block-diagonal weight, whose zeros are multiplied too"
    for what, size, padded in padded_sizes(
        ("input channel", group.cin, geometry.step_granule),
        ("output channel", group.cout if part is None else part.cout, 16),
        ("output position", run_of_positions(geometry), 16),
    ):
        if padded >= _NOTABLE_GROWTH * size:
            counted = f"1 {what} is" if size == 1 else f"{size} {what}s are"
            yield f"{counted} padded to {padded}"
    if geometry.pointwise and geometry.has_bias:
        length = geometry.padded_reduction
        if length + geometry.block_channels >= _NOTABLE_GROWTH * length:
            yield "the bias is added by one more block of products"


def _caveats(geometry: Geometry) -> Iterator[str]:
    problem = geometry.problem
    if geometry.target == ASC_DEVKIT:
        yield HAND_MADE_TILINGS
    if problem.quant_scale:
        yield (
            "Only the cube side of an int8 layer is timed, not the vector cores that scale the "
            "result. A tuning bank cannot hold its tiling."
        )
        if not problem.bias:
            yield "Going by its source, the int8 kernel reads a bias even when there is none."
