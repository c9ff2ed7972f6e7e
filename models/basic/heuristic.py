"""CANN's `GetConv2dTiling` and `GetGemmTiling`, behind the checks of its CPU debug build."""

from collections.abc import Iterator
from typing import NamedTuple

from tilesat.models.basic.geometry import (
    BLOCK_SIDE,
    EXTRA_L1_BYTES,
    RESULT_TYPES,
    BasicProblem,
    Geometry,
    block_channels,
)
from tilesat.models.basic.tiling import MODE_NM, Tiling, all_fields
from tilesat.models.chip import Chip
from tilesat.models.kernel import HeuristicAnswer
from tilesat.models.problem import Conv2d, Gemm

_MOST_SIZE = 4096
_MOST_GEMM_K = {"float16": 32768, "int8": 16384}
# The least and the greatest value that the image load takes.
WINDOW_RANGES = {"kernel": (1, 255), "stride": (1, 63), "pad": (0, 255), "dilation": (1, 255)}


class Refusal(NamedTuple):
    reason: str
    message: str


def heuristic(problem: BasicProblem, chip: Chip) -> HeuristicAnswer:
    if refusal := unsupported(problem, chip):
        return HeuristicAnswer(reason=refusal.reason)
    if reason := next(_failed_checks(problem, chip), None):
        return HeuristicAnswer(reason=reason)
    geometry = Geometry(problem, chip)
    step = max(min(geometry.longest_step // 2, geometry.k // geometry.block_channels), 1)
    tiling = Tiling(MODE_NM, geometry.m_blocks, geometry.n_blocks, step)
    return HeuristicAnswer(all_fields(geometry, tiling))


def unsupported(problem: BasicProblem, chip: Chip) -> Refusal | None:
    """Why the API has no form for this chip, these features or these types."""
    if chip.family not in EXTRA_L1_BYTES:
        return Refusal(
            "unsupported-soc", f"the basic API is modelled on 910A, 310P and 910B, not {chip.name}"
        )
    absent = ["hf32", "quant_scale"]
    if isinstance(problem, Gemm):
        absent += ["bias", "trans_a", "trans_b"]
    asked = [key for key in ("batch", "groups") if getattr(problem, key) != 1]
    if asked := asked + [key for key in absent if getattr(problem, key)]:
        return Refusal("unsupported-feature", f"the basic API's {problem.op} takes no {asked[0]}")
    results = RESULT_TYPES.get(problem.dtype)
    if results is None or problem.out_dtype not in (None, *results):
        return Refusal(
            "unsupported-dtype",
            "dtype: the basic API turns float16 into float32 or float16, and int8 into int32",
        )
    return None


def _failed_checks(problem: BasicProblem, chip: Chip) -> Iterator[str]:
    """In CANN's order. Each check may assume that those before it passed."""
    if isinstance(problem, Conv2d):
        yield from _failed_conv_sizes(problem)
    else:
        for key, most in (("m", _MOST_SIZE), ("n", _MOST_SIZE), ("k", _MOST_GEMM_K[problem.dtype])):
            if not 1 <= getattr(problem, key) <= most:
                yield f"{key}-out-of-range"
    geometry = Geometry(problem, chip)
    as_32_bit = 4 * BLOCK_SIDE**2 * geometry.m_blocks * geometry.n_blocks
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
    if any(axis.out < 1 for axis in problem.axes):
        yield "empty-output"
