"""The problems that the kernel is written for, with the reasons of CANN's tiler for the others."""

from collections.abc import Iterator
from typing import NamedTuple

from tilesat.models.backprop_input.geometry import Geometry
from tilesat.models.chip import Chip
from tilesat.models.errors import InputError, not_covered
from tilesat.models.problem import Convolution

DTYPES = ("float16", "bfloat16", "float32")
MOST_PAD = 255


class Refusal(NamedTuple):
    reason: str
    message: str
    malformed: bool
    """The problem describes no convolution; otherwise it is only beyond this kernel."""


def refusal(problem: Convolution) -> Refusal | None:
    """The first reason to refuse, in the order of CANN's tiler."""
    return next(_refusals(problem), None)


def require_runnable(problem: Convolution, chip: Chip, target: str | None) -> None:
    if target is not None:
        raise InputError("unknown-target", f"target {target!r:.100}: {problem.op} has no targets")
    if (refused := refusal(problem)) is not None:
        reason, message, malformed = refused
        raise InputError(reason, message) if malformed else not_covered(message)
    if not chip.runs_a2_kernels:
        raise not_covered(f"{problem.op} is modelled on 910B and 910_93 chips, not on {chip.name}")
    if problem.quant_scale:
        raise not_covered(f"{problem.op} has no kernel with quant_scale")


def _refusals(problem: Convolution) -> Iterator[Refusal]:
    """Each stage relies on the ones before it, so only the first refusal may be taken."""
    if problem.groups != 1:
        message = f"groups is {problem.groups}; no kernel that tilesat models runs a grouped "
        message += "input gradient or transpose"
        yield Refusal("groups-unsupported", message, problem.groups < 1)
    yield from _below("negative-pad", "pad", min(problem.sizes("pad")), 0)
    for key in ("stride", "dilation", "kernel"):
        yield from _below(f"{key}-not-positive", key, min(problem.sizes(key)), 1)
    geometry = Geometry(problem)
    yield from _empty_tensors(geometry)
    yield from _ranges(geometry)
    if problem.dtype not in DTYPES or problem.out_dtype not in (None, problem.dtype):
        given = f"{problem.dtype} to {problem.out_dtype or problem.dtype}"
        message = f"{problem.op} keeps one of the types {', '.join(DTYPES)}; it cannot take {given}"
        yield Refusal("unsupported-dtype", message, True)


def _empty_tensors(geometry: Geometry) -> Iterator[Refusal]:
    problem, axes = geometry.problem, geometry.axes
    dy_channels, dx_channels = ("cin", "cout") if geometry.is_transpose else ("cout", "cin")
    dy, dx = ("input", "the output") if geometry.is_transpose else ("the forward output", "input")
    yield from _below("empty-grad-output", "batch", problem.batch, 1)
    yield from _below("empty-grad-output", dy_channels, geometry.cout, 1)
    yield from _below("empty-grad-output", f"an axis of {dy}", min(a.dy for a in axes), 1)
    # Of the rest CANN's tiler checks only a transpose's extents.
    reason = "empty-transpose-output" if geometry.is_transpose else "empty-input"
    yield from _below(reason, f"an axis of {dx}", min(a.dx for a in axes), 1)
    yield from _below(reason, dx_channels, geometry.cin, 1)
    if geometry.is_transpose:
        least = min(problem.sizes("output_padding"))
        yield from _below("negative-output-padding", "output_padding", least, 0)


def _ranges(geometry: Geometry) -> Iterator[Refusal]:
    depth, *plane = geometry.axes
    if depth.stride > depth.kernel:
        message = (
            f"the depth stride ({depth.stride}) is above the kernel depth ({depth.kernel}); no "
            "kernel that tilesat models runs such an input gradient or transpose"
        )
        yield Refusal("stride-d-exceeds-kernel", message, False)
    stride = max(axis.stride for axis in plane)
    yield from _above("stride-too-large", "a height or width stride", stride, 63)
    yield from _above("stride-too-large", "the depth stride", depth.stride, 255)
    yield from _above("plane-too-large", "a plane of dx", geometry.positions, 2**32 - 1)
    for axis in geometry.axes:
        pad, most = max(axis.pad_before, axis.pad_after), min(axis.kernel - 1, MOST_PAD)
        yield from _above("pad-too-large", f"the pad of a kernel side of {axis.kernel}", pad, most)

    after = [abs(axis.trail - axis.stride + 1) for axis in geometry.axes]
    before = max(axis.lead for axis in plane)
    yield from _above("backprop-pad-after-range", "the pad after dy's depth", after[0], MOST_PAD)
    yield from _above("backprop-pad-before-range", "a pad before dy", before, MOST_PAD)
    yield from _above("backprop-pad-after-range", "a pad after dy", max(after[1:]), MOST_PAD)


def _below(reason: str, what: str, value: int, least: int) -> Iterator[Refusal]:
    if value < least:
        yield Refusal(reason, f"{what} is {value}; it must be at least {least}", True)


def _above(reason: str, what: str, value: int, most: int) -> Iterator[Refusal]:
    if value > most:
        message = f"{what} is {value}; Conv3DBackpropInput takes at most {most} ({reason})"
        yield Refusal(reason, message, False)
