"""Which problems MatMulV3 runs."""

from tilesat.models.admission import FLOAT_TYPES, Refusal, Refusals, below, raise_first, uncovered
from tilesat.models.chip import Chip
from tilesat.models.problem import Gemm


def require_runnable(problem: Gemm, chip: Chip) -> None:
    raise_first(_kernel_refusals(problem, chip))


def require_positive_sizes(problem: Gemm) -> None:
    for key in ("m", "n", "k", "batch"):
        raise_first(below("non-positive-size", key, getattr(problem, key)))


def _kernel_refusals(problem: Gemm, chip: Chip) -> Refusals:
    if problem.groups != 1:
        yield Refusal("bad-groups", f"groups is {problem.groups}; a gemm has none")
    if not chip.runs_a2_kernels:
        yield uncovered(f"MatMulV3 is modelled for the 910B and 910_93 chips, not {chip.name}")
    if problem.dtype == "int8" or problem.quant_scale:
        yield uncovered("MatMulV3 runs no int8 or quantised product; another operator does")
    for key, allowed in (
        ("dtype", FLOAT_TYPES),
        ("out_dtype", (problem.dtype, "float32")),
        ("bias_dtype", (problem.dtype, "float32")),
    ):
        if (given := getattr(problem, key)) not in (None, *allowed):
            names = " or ".join(dict.fromkeys(allowed))
            yield Refusal("unsupported-dtype", f"{key} is {given}; MatMulV3 takes {names}")
