"""How much longer a layer takes to solve when it is ten times as large. One core, no cache.

python benchmarks/growth.py
"""

from contextlib import suppress
from statistics import median

from layers import by_operator
from measure import HEADLINE, header, row, use_one_core

import tilesat

SHAPE = {"cin": 128, "cout": 128, "input": (9, 64, 64), "kernel": 3, "pad": 1}
KINDS = (tilesat.Conv3d, tilesat.Conv3dBackpropInput, tilesat.Conv3dBackpropFilter)
EVERY = 5


def ratios(base: tilesat.Problem, runs: int) -> list[float]:
    """For ten times the positions, the input channels and the output channels."""

    def seconds(problem: tilesat.Problem) -> float:
        return median(tilesat.solve(problem).seconds for _ in range(runs))

    if isinstance(base, tilesat.Gemm):
        larger = [base.replace(**{key: 10 * getattr(base, key)}) for key in "mkn"]
    else:
        *outer, height, width = base.input
        larger = [base.replace(input=(*outer, 5 * height, 2 * width))]
        larger += [base.replace(**{key: 10 * getattr(base, key)}) for key in ("cin", "cout")]
    before, found = seconds(base), []
    for problem in larger:
        with suppress(tilesat.InputError):  # No kernel takes the larger one.
            found.append(seconds(problem) / before)
    return found


def main() -> None:
    use_one_core()
    header("layer", "10x the positions", "10x cin", "10x cout")
    gemm = tilesat.Gemm(m=4096, n=1024, k=1024)
    for base in (HEADLINE, *(kind(**SHAPE) for kind in KINDS), gemm):
        row(f"{base.op} {base.shape}", *(f"{ratio:.1f}x" for ratio in ratios(base, runs=5)))
    print()
    header("operator", "larger layers", "median", "worst", "above 3x")
    for operator, layers in by_operator([]).items():
        found = [ratio for base in layers[::EVERY] for ratio in ratios(base, runs=1)]
        above = sum(ratio > 3 for ratio in found)
        row(operator, len(found), f"{median(found):.1f}x", f"{max(found):.1f}x", above)


if __name__ == "__main__":
    main()
