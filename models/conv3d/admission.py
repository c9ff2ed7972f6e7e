"""Which problems CANN's two tilers accept, and which the kernel can be set up for.

The tilers apply much the same tests in different orders.
"""

from collections.abc import Iterator, Mapping

from tilesat.models.admission import Refusal, Refusals, below, raise_first, reasons, uncovered
from tilesat.models.chip import Chip
from tilesat.models.conv3d.geometry import ASC_DEVKIT, OPS_NN, Geometry, is_pointwise
from tilesat.models.conv3d.legality_instructions import load3d_limits
from tilesat.models.expr import align
from tilesat.models.problem import Convolution, Slice
from tilesat.models.units import BLOCK_BYTES

# The bias type that goes with each operand type.
_API_TYPES = {"float16": "float16", "bfloat16": "float32"}
_OPERATOR_TYPES = _API_TYPES | {"float32": "float32", "int8": "int32"}
_LEAST_SIZES = {
    "pad": ("negative-pad", 0),
    "stride": ("non-positive-stride", 1),
    "dilation": ("non-positive-dilation", 1),
}


def core_tiler_refusal(problem: Convolution, chip: Chip, part: Slice) -> str | None:
    """The reason why the single-core tiler refuses `part` of a problem without `quant_scale`."""
    return next(_core_tiler_reasons(problem, chip, part), None)


def chip_tiler_refusal(problem: Convolution, chip: Chip) -> str | None:
    """The reason why the operator's tiler refuses a problem."""
    return next(_chip_tiler_reasons(problem, chip), None)


def require_runnable(problem: Convolution, chip: Chip, target: str | None = None) -> None:
    """Raise unless a `Geometry` makes sense. Load3D's limits and capacities are rules instead."""
    raise_first(_kernel_refusals(problem, chip, target or OPS_NN))


def _core_tiler_reasons(problem: Convolution, chip: Chip, part: Slice) -> Iterator[str]:
    if not chip.runs_a2_kernels:
        yield "unsupported-soc"
    if problem.groups != 1:
        yield "groups-unsupported"
    yield from reasons(
        _too_small(problem, "pad", "stride", "dilation", "cin", "cout", "input", "kernel"),
        _bad_slice(problem, part),
        _bad_types(problem, _API_TYPES, pointwise=False),
        _empty_output(problem),
    )
    yield from beyond_load3d(problem, "stride", "dilation", "pad", "kernel", "kernel-area")
    geometry = Geometry(problem, chip, ASC_DEVKIT)
    if not geometry.rows_fit_l1:
        yield "l1-too-small"
    if problem.hf32:
        yield "hf32-needs-float32"
    if part.dout > geometry.out_depth:
        yield "slice-dout-too-large"
    if _overflows(geometry, images=1):
        yield "size-overflow"


def _chip_tiler_reasons(problem: Convolution, chip: Chip) -> Iterator[str]:
    if not chip.runs_a2_kernels:
        yield "unsupported-soc"
    yield from reasons(_malformed(problem, is_pointwise(problem)))
    yield from beyond_load3d(problem, "stride", "pad", "dilation", "kernel", "kernel-area")
    yield from reasons(_bad_groups(problem))
    geometry = Geometry(problem, chip)
    if _overflows(geometry, problem.batch):
        yield "size-overflow"
    if not geometry.rows_fit_l1:
        if problem.groups != 1:
            yield "groups-need-m-mode"
        if geometry.pointwise or not _patch_fits_l1(geometry):
            yield "l1-too-small"
    # A second check of the types takes an absent bias for a float16 one.
    if problem.quant_scale and not problem.bias and problem.out_dtype == "bfloat16":
        yield "unsupported-dtype"


def _kernel_refusals(problem: Convolution, chip: Chip, target: str) -> Refusals:
    if not chip.runs_a2_kernels:
        yield uncovered(f"the Conv3D kernel is for the 910B and 910_93 families, not {chip.name}")
    part: Slice | None = getattr(problem, "single_core", None)
    yield from _malformed(problem, part is None and target == OPS_NN and is_pointwise(problem))
    yield from _bad_groups(problem)
    if part is not None:
        if problem.groups != 1:
            message = f"groups is {problem.groups}, but a single_core slice has no groups"
            yield Refusal("groups-unsupported", message)
        yield from _bad_slice(problem, part)
        depth, height, width = problem.axes
        yield from _slice_above("dout", part.dout, depth.out, "depths")
        yield from _slice_above("m", part.m, height.out * width.out, "positions in a plane")
    if target == ASC_DEVKIT and (problem.groups != 1 or problem.dtype == "int8"):
        feature = "int8" if problem.groups == 1 else "groups"
        yield uncovered(f"the {ASC_DEVKIT} kernel does not run {feature}; use target {OPS_NN}")
    if problem.dtype == "int8" and not problem.quant_scale:
        yield uncovered("Conv3DV2 has no int8 kernel without quant_scale on this chip")
    if problem.quant_scale and problem.groups != 1:
        yield uncovered("with groups, the quant_scale kernel never sets up its workspace")


def _malformed(problem: Convolution, pointwise: bool) -> Refusals:
    yield from _too_small(problem, "stride", "dilation", "pad")
    yield from _too_small(problem, "batch", "cin", "cout", "input", "kernel")
    yield from _bad_types(problem, _OPERATOR_TYPES, pointwise)
    yield from _empty_output(problem)


def _too_small(problem: Convolution, *keys: str) -> Refusals:
    for key in keys:
        reason, least = _LEAST_SIZES.get(key, ("non-positive-shape", 1))
        sizes = getattr(problem, key)
        lowest, verb = (sizes, "is") if isinstance(sizes, int) else (min(sizes), "has a size of")
        if lowest < least:
            yield Refusal(reason, f"{key} {verb} {lowest}; it must be at least {least}")


def _bad_slice(problem: Convolution, part: Slice) -> Refusals:
    yield from below("non-positive-slice", "single_core.cout", part.cout)
    yield from _slice_above("cout", part.cout, problem.cout, "channels")
    yield from below("non-positive-slice", "single_core.dout", part.dout)
    yield from below("non-positive-slice", "single_core.m", part.m)


def _slice_above(key: str, size: int, extent: int, unit: str) -> Refusals:
    if size > extent:
        message = f"single_core.{key} is {size}, but the output has {extent} {unit}"
        yield Refusal(f"slice-{key}-too-large", message)


def _bad_groups(problem: Convolution) -> Refusals:
    groups, cin, cout = problem.groups, problem.cin, problem.cout
    if groups < 1 or cin % groups or cout % groups:
        message = f"groups is {groups}; it must be positive and divide cin {cin} and cout {cout}"
        yield Refusal("bad-groups", message)


def _bad_types(problem: Convolution, bias_types: Mapping[str, str], pointwise: bool) -> Refusals:
    dtype = problem.dtype
    if problem.quant_scale:
        yield from _not_among("dtype", dtype, ["int8"], " with quant_scale")
        outputs, biases = ["float16", "bfloat16"], ["float32", problem.out_dtype or "float16"]
    else:
        yield from _not_among("dtype", dtype, list(bias_types))
        outputs, biases = ["float16" if dtype == "int8" else dtype], [bias_types[dtype]]
    yield from _not_among("out_dtype", problem.out_dtype, outputs, f" with {dtype}")
    # The pointwise path converts any bias to float32.
    if problem.bias and not pointwise:
        yield from _not_among("bias_dtype", problem.bias_dtype, biases, f" with {dtype}")


def _not_among(key: str, dtype: str | None, allowed: list[str], context: str = "") -> Refusals:
    if dtype is not None and dtype not in allowed:
        message = f"{key} is {dtype}, but{context} the kernel takes {' or '.join(allowed)}"
        yield Refusal("unsupported-dtype", message)


def _empty_output(problem: Convolution) -> Refusals:
    for name, axis in zip(("depth", "height", "width"), problem.axes, strict=True):
        padded = axis.size + axis.pad_before + axis.pad_after
        if axis.window > padded:
            message = (
                f"the kernel spans {axis.window} in {name}, but the padded input only {padded}"
            )
            yield Refusal("kernel-exceeds-input", message)


def beyond_load3d(problem: Convolution, *order: str) -> Iterator[str]:
    """The reasons for those of Load3D's limits in `order` that the problem passes."""
    broken = {check.rule.name for check in load3d_limits(problem) if not check.holds}
    return (f"load3d-{limit}" for limit in order if f"load3d-{limit}" in broken)


def _patch_fits_l1(geometry: Geometry) -> bool:
    """The host's test for HW mode: the input of 16 positions of one row, and 16 bias values."""
    needed = geometry.patch_slab_bytes(1, 16) + 16 * geometry.given_bias_bytes
    return bool(needed <= geometry.chip.l1_bytes)


def _overflows(geometry: Geometry, images: int) -> bool:
    """Whether the bytes of a padded tensor pass 64 bits."""
    group, problem = geometry.group, geometry.problem
    pixels = images * geometry.depth.size * geometry.height.size * geometry.width.size
    positions = images * geometry.out_depth * geometry.out_height * geometry.out_width
    out_bytes = 2 if problem.dtype == "int8" else geometry.element_bytes
    largest = max(
        BLOCK_BYTES * pixels * group.channel_blocks,
        geometry.element_bytes * group.reduction * align(group.cout, 16),
        out_bytes * positions * align(group.cout, geometry.block_channels),
    )
    return geometry.merged_groups * largest >= 2**64
