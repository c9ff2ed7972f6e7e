"""Which problems CANN's tiler accepts, and which the kernel can be set up for."""

from collections.abc import Iterator

from tilesat.models.chip import Chip
from tilesat.models.errors import InputError, not_covered
from tilesat.models.problem import Convolution

DTYPES = ("float16", "bfloat16", "float32")
WIDEST_TILED_KERNEL = 32
"""A limit of CANN's tiler, not of Load3D."""


def tiler_refusal(problem: Convolution) -> str | None:
    return next(_tiler_reasons(problem), None)


def require_runnable(problem: Convolution, chip: Chip, target: str | None) -> None:
    """Raise unless a `Geometry` makes sense. Load3D's limits and capacities are rules instead."""
    for fault in _kernel_faults(problem, chip, target):
        raise fault


def _tiler_reasons(problem: Convolution) -> Iterator[str]:
    """Only the first is taken, so each test may rely on those before it."""
    _, height, width = problem.axes
    if problem.groups != 1:
        yield "groups-unsupported"
    yield from (fault.reason for fault in _bad_window(problem))
    if width.kernel > WIDEST_TILED_KERNEL:
        yield "kernel-width-too-large"
    yield from (fault.reason for fault in _empty_tensors(problem))
    if max(height.stride, width.stride) > 63:
        yield "stride-too-large"
    if max(height.dilation, width.dilation) > 255:
        yield "dilation-too-large"
    if max(problem.sizes("pad")[2:]) > 255:
        yield "pad-too-large"
    if height.kernel > 511:
        yield "kernel-height-too-large"
    # CANN checks no type, but its kernel runs no other.
    if problem.dtype not in DTYPES:
        yield "unsupported-dtype"


def _kernel_faults(problem: Convolution, chip: Chip, target: str | None) -> Iterator[InputError]:
    if target is not None:
        yield InputError("bad-value", f"target: {problem.op} has one kernel, so leave it out")
    if not chip.runs_a2_kernels:
        yield not_covered(
            f"the weight-gradient kernel is for the 910B and 910_93 families, not {chip.name}"
        )
    yield from _bad_window(problem)
    yield from _below("input-not-positive", "batch", problem.batch)
    yield from _empty_tensors(problem)
    yield from _below("bad-groups", "groups", problem.groups)
    if problem.groups > 1:
        yield not_covered(
            f"no kernel that tilesat models runs the weight gradient of a grouped convolution "
            f"(groups is {problem.groups})"
        )
    if problem.dtype not in DTYPES:
        message = f"dtype is {problem.dtype}, but {problem.op} takes {', '.join(DTYPES)}"
        yield InputError("unsupported-dtype", message)
    if problem.out_dtype not in (None, "float32"):
        message = f"out_dtype is {problem.out_dtype}, but {problem.op} always gives float32"
        yield InputError("unsupported-dtype", message)


def _bad_window(problem: Convolution) -> Iterator[InputError]:
    yield from _below("pad-negative", "a pad", min(problem.sizes("pad")), 0)
    for key in ("stride", "dilation", "kernel"):
        yield from _below(f"{key}-not-positive", f"an axis of {key}", min(problem.sizes(key)))


def _empty_tensors(problem: Convolution) -> Iterator[InputError]:
    yield from _below("input-not-positive", "cin", problem.cin)
    yield from _below("input-not-positive", "an axis of input", min(problem.sizes("input")))
    yield from _below("output-not-positive", "cout", problem.cout)
    shortest = min(axis.out for axis in problem.axes)
    yield from _below("output-not-positive", "an axis of the forward output", shortest)


def _below(reason: str, what: str, value: int, least: int = 1) -> Iterator[InputError]:
    if value < least:
        yield InputError(reason, f"{what} is {value}; it must be at least {least}")
