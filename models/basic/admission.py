"""Which problems pass the checks of CANN's CPU debug build, and which have a meaning at all."""

from collections.abc import Iterator

from tilesat.models.admission import Refusal, Refusals, raise_first, reasons, uncovered
from tilesat.models.basic.geometry import (
    BLOCK_SIDE,
    EXTRA_L1_BYTES,
    RESULT_TYPES,
    BasicProblem,
    Geometry,
)
from tilesat.models.chip import Chip
from tilesat.models.load3d import MOST_DILATION, MOST_PAD, MOST_STRIDE
from tilesat.models.problem import Conv2d, Gemm
from tilesat.models.units import ACCUMULATOR_BYTES, block_channels

WINDOW_RANGES = {
    "kernel": (1, 255),
    "stride": (1, MOST_STRIDE),
    "pad": (0, MOST_PAD),
    "dilation": (1, MOST_DILATION),
}
"""The least and the greatest value that the image load takes."""
_MOST_SIZE = 4096
_MOST_GEMM_K = {"float16": 32768, "int8": 16384}


def tiler_refusal(problem: BasicProblem, chip: Chip) -> str | None:
    return next(_failed_checks(problem, chip), None)


def require_runnable(problem: BasicProblem, chip: Chip) -> None:
    """Raise unless a `Geometry` makes sense. What only does not fit is left to the rules."""
    raise_first(_kernel_refusals(problem, chip))


def _kernel_refusals(problem: BasicProblem, chip: Chip) -> Refusals:
    yield from _unsupported(problem, chip)
    if isinstance(problem, Conv2d):
        smallest = {"cin": problem.cin, "cout": problem.cout}
        smallest |= {key: min(problem.sizes(key)) for key in ("input", *WINDOW_RANGES)}
    else:
        smallest = {"m": problem.m, "n": problem.n, "k": problem.k}
    for key, size in smallest.items():
        if size < (least := 0 if key == "pad" else 1):
            yield Refusal(f"{key}-out-of-range", f"{key}: {size} is below {least}")
    if isinstance(problem, Conv2d):
        yield from _empty_output(problem)


def _unsupported(problem: BasicProblem, chip: Chip) -> Refusals:
    """Why the API has no form for this chip, these features or these types."""
    if chip.family not in EXTRA_L1_BYTES:
        message = f"the basic API is modelled on 910A, 310P and 910B, not {chip.name}"
        yield uncovered(message, "unsupported-soc")
    absent = ["hf32", "quant_scale"]
    if isinstance(problem, Gemm):
        absent += ["bias", "trans_a", "trans_b"]
    asked = [key for key in ("batch", "groups") if getattr(problem, key) != 1]
    for key in asked + [key for key in absent if getattr(problem, key)]:
        yield uncovered(f"the basic API's {problem.op} takes no {key}", "unsupported-feature")
    results = RESULT_TYPES.get(problem.dtype)
    if results is None or problem.out_dtype not in (None, *results):
        yield Refusal(
            "unsupported-dtype",
            "dtype: the basic API turns float16 into float32 or float16, and int8 into int32",
        )


def _empty_output(problem: Conv2d) -> Refusals:
    if any(axis.out < 1 for axis in problem.axes):
        yield Refusal("empty-output", "kernel: it spans more than the padded input")


def _failed_checks(problem: BasicProblem, chip: Chip) -> Iterator[str]:
    yield from reasons(_unsupported(problem, chip))
    if isinstance(problem, Conv2d):
        yield from _failed_conv_sizes(problem)
    else:
        for key, most in (("m", _MOST_SIZE), ("n", _MOST_SIZE), ("k", _MOST_GEMM_K[problem.dtype])):
            if not 1 <= getattr(problem, key) <= most:
                yield f"{key}-out-of-range"
    geometry = Geometry(problem, chip)
    as_32_bit = ACCUMULATOR_BYTES * BLOCK_SIDE**2 * geometry.m_blocks * geometry.n_blocks
    if (geometry.result_bytes if geometry.conv else as_32_bit) > chip.l0c_bytes:
        yield "l0c-overflow"
    if geometry.matrix_bytes > geometry.l1_bytes:
        yield "l1-overflow"
    if geometry.conv and geometry.m_blocks > geometry.l0a_blocks:
        yield "l0a-overflow"
    if geometry.conv and geometry.n_blocks > geometry.l0b_blocks:
        yield "l0b-overflow"


def _failed_conv_sizes(problem: Conv2d) -> Iterator[str]:
    if problem.cout % BLOCK_SIDE:
        yield "cout-not-aligned"
    if not block_channels(problem.dtype) <= problem.cin <= _MOST_SIZE:
        yield "cin-out-of-range"
    if not BLOCK_SIDE <= problem.cout <= _MOST_SIZE:
        yield "cout-out-of-range"
    for key, (least, most) in {"input": (1, _MOST_SIZE), **WINDOW_RANGES}.items():
        if not all(least <= size <= most for size in problem.sizes(key)):
            yield f"{key}-out-of-range"
    yield from reasons(_empty_output(problem))
