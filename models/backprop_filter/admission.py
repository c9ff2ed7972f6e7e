"""Which problems CANN's tiler accepts, and which the kernel can be set up for."""

from collections.abc import Iterator

from tilesat.models.admission import (
    FLOAT_TYPES,
    Refusal,
    Refusals,
    below,
    raise_first,
    reasons,
    uncovered,
)
from tilesat.models.chip import Chip
from tilesat.models.load3d import MOST_DILATION, MOST_KERNEL, MOST_PAD, MOST_STRIDE
from tilesat.models.problem import Convolution

WIDEST_TILED_KERNEL = 32
"""A limit of CANN's tiler, not of Load3D."""


def tiler_refusal(problem: Convolution) -> str | None:
    return next(_tiler_reasons(problem), None)


def require_runnable(problem: Convolution, chip: Chip) -> None:
    """Raise unless a `Geometry` makes sense. Load3D's limits and capacities are rules instead."""
    raise_first(_kernel_refusals(problem, chip))


def _tiler_reasons(problem: Convolution) -> Iterator[str]:
    _, height, width = problem.axes
    if problem.groups != 1:
        yield "groups-unsupported"
    yield from reasons(_bad_window(problem))
    if width.kernel > WIDEST_TILED_KERNEL:
        yield "kernel-width-too-large"
    yield from reasons(_empty_tensors(problem))
    if max(height.stride, width.stride) > MOST_STRIDE:
        yield "stride-too-large"
    if max(height.dilation, width.dilation) > MOST_DILATION:
        yield "dilation-too-large"
    if max(problem.sizes("pad")[2:]) > MOST_PAD:
        yield "pad-too-large"
    if height.kernel > MOST_KERNEL:
        yield "kernel-height-too-large"
    # CANN checks no type, but its kernel runs no other.
    if problem.dtype not in FLOAT_TYPES:
        yield "unsupported-dtype"


def _kernel_refusals(problem: Convolution, chip: Chip) -> Refusals:
    if not chip.runs_a2_kernels:
        yield uncovered(
            f"the weight-gradient kernel is for the 910B and 910_93 families, not {chip.name}"
        )
    yield from _bad_window(problem)
    yield from below("input-not-positive", "batch", problem.batch)
    yield from _empty_tensors(problem)
    yield from below("bad-groups", "groups", problem.groups)
    if problem.groups > 1:
        yield uncovered(
            f"no kernel that tilesat models runs the weight gradient of a grouped convolution "
            f"(groups is {problem.groups})"
        )
    if problem.dtype not in FLOAT_TYPES:
        message = f"dtype is {problem.dtype}, but {problem.op} takes {', '.join(FLOAT_TYPES)}"
        yield Refusal("unsupported-dtype", message)
    if problem.out_dtype not in (None, "float32"):
        message = f"out_dtype is {problem.out_dtype}, but {problem.op} always gives float32"
        yield Refusal("unsupported-dtype", message)
    if problem.quant_scale:
        yield uncovered(f"{problem.op} has no kernel with quant_scale")


def _bad_window(problem: Convolution) -> Refusals:
    yield from below("pad-negative", "a pad", min(problem.sizes("pad")), 0)
    for key in ("stride", "dilation", "kernel"):
        yield from below(f"{key}-not-positive", f"an axis of {key}", min(problem.sizes(key)))


def _empty_tensors(problem: Convolution) -> Refusals:
    yield from below("input-not-positive", "cin", problem.cin)
    yield from below("input-not-positive", "an axis of input", min(problem.sizes("input")))
    yield from below("output-not-positive", "cout", problem.cout)
    shortest = min(axis.out for axis in problem.axes)
    yield from below("output-not-positive", "an axis of the forward output", shortest)
