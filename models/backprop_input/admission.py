"""The problems that the kernel is written for, with the reasons of CANN's tiler for the others."""

from collections.abc import Sequence

from tilesat.models.admission import FLOAT_TYPES, Refusal, Refusals, below, raise_first, uncovered
from tilesat.models.backprop_input.geometry import GradientAxis, gradient_axes
from tilesat.models.chip import Chip
from tilesat.models.load3d import MOST_PAD, MOST_STRIDE
from tilesat.models.problem import Conv3dTranspose, Convolution
from tilesat.models.units import UINT32

_MOST_DEPTH_STRIDE = 255


def refusal(problem: Convolution) -> Refusal | None:
    """The first reason to refuse, in the order of CANN's tiler."""
    return next(_tiler_refusals(problem), None)


def require_runnable(problem: Convolution, chip: Chip) -> None:
    raise_first(_kernel_refusals(problem, chip))


def _kernel_refusals(problem: Convolution, chip: Chip) -> Refusals:
    yield from _tiler_refusals(problem)
    if not chip.runs_a2_kernels:
        yield uncovered(f"{problem.op} is modelled on 910B and 910_93 chips, not on {chip.name}")
    if problem.quant_scale:
        yield uncovered(f"{problem.op} has no kernel with quant_scale")


def _tiler_refusals(problem: Convolution) -> Refusals:
    if problem.groups != 1:
        message = f"groups is {problem.groups}; no kernel that tilesat models runs a grouped "
        message += "input gradient or transpose"
        yield Refusal("groups-unsupported", message, malformed=problem.groups < 1)
    yield from below("negative-pad", "pad", min(problem.sizes("pad")), 0)
    for key in ("stride", "dilation", "kernel"):
        yield from below(f"{key}-not-positive", key, min(problem.sizes(key)))
    axes = tuple(gradient_axes(problem))
    yield from _empty_tensors(problem, axes)
    yield from _out_of_range(axes)
    if problem.dtype not in FLOAT_TYPES or problem.out_dtype not in (None, problem.dtype):
        given, types = (
            f"{problem.dtype} to {problem.out_dtype or problem.dtype}",
            ", ".join(FLOAT_TYPES),
        )
        message = f"{problem.op} keeps one of the types {types}; it cannot take {given}"
        yield Refusal("unsupported-dtype", message)


def _empty_tensors(problem: Convolution, axes: Sequence[GradientAxis]) -> Refusals:
    is_transpose = isinstance(problem, Conv3dTranspose)
    dy_channels, dx_channels = ("cin", "cout") if is_transpose else ("cout", "cin")
    dy, dx = ("input", "the output") if is_transpose else ("the forward output", "input")
    yield from below("empty-grad-output", "batch", problem.batch)
    yield from below("empty-grad-output", dy_channels, getattr(problem, dy_channels))
    yield from below("empty-grad-output", f"an axis of {dy}", min(axis.dy for axis in axes))
    # Of the rest CANN's tiler checks only a transpose's extents.
    reason = "empty-transpose-output" if is_transpose else "empty-input"
    yield from below(reason, f"an axis of {dx}", min(axis.dx for axis in axes))
    yield from below(reason, dx_channels, getattr(problem, dx_channels))
    if is_transpose:
        least = min(problem.sizes("output_padding"))
        yield from below("negative-output-padding", "output_padding", least, 0)


def _out_of_range(axes: Sequence[GradientAxis]) -> Refusals:
    depth, height, width = axes
    if depth.stride > depth.kernel:
        message = (
            f"the depth stride ({depth.stride}) is above the kernel depth ({depth.kernel}); no "
            "kernel that tilesat models runs such an input gradient or transpose"
        )
        yield uncovered(message, "stride-d-exceeds-kernel")
    stride = max(height.stride, width.stride)
    yield from _above("stride-too-large", "a height or width stride", stride, MOST_STRIDE)
    yield from _above("stride-too-large", "the depth stride", depth.stride, _MOST_DEPTH_STRIDE)
    yield from _above("plane-too-large", "a plane of dx", height.dx * width.dx, UINT32)
    for axis in axes:
        pad, most = max(axis.pad_before, axis.pad_after), min(axis.kernel - 1, MOST_PAD)
        yield from _above("pad-too-large", f"the pad of a kernel side of {axis.kernel}", pad, most)

    after = [abs(axis.trail - axis.stride + 1) for axis in axes]
    before = max(height.lead, width.lead)
    yield from _above("backprop-pad-after-range", "the pad after dy's depth", after[0], MOST_PAD)
    yield from _above("backprop-pad-before-range", "a pad before dy", before, MOST_PAD)
    yield from _above("backprop-pad-after-range", "a pad after dy", max(after[1:]), MOST_PAD)


def _above(reason: str, what: str, value: int, most: int) -> Refusals:
    if value > most:
        message = f"{what} is {value}; Conv3DBackpropInput takes at most {most} ({reason})"
        yield uncovered(message, reason)
