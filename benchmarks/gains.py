"""The modelled gain over CANN on the bundled networks, by operator.

python benchmarks/gains.py
"""

from collections import defaultdict
from statistics import median

from layers import bundled_layers
from measure import geometric_mean, header, row

import tilesat


def network_gain(solutions: list[tilesat.Solution]) -> str:
    """Weighted by count, keeping CANN's tiling where tilesat advises that."""
    compared = [solution for solution in solutions if solution.speedup]
    before = sum(s.baseline_costing.time_us * s.problem.count for s in compared)
    return f"{before / (before - sum(s.saved_us for s in compared)):.2f}" if compared else "-"


def main() -> None:
    operators, networks = defaultdict(list), defaultdict(lambda: defaultdict(list))
    for network, operator, problem in bundled_layers(["forward", "gradient", "transpose"]):
        solution = tilesat.solve(problem)
        operators[operator].append(solution)
        networks[network][operator.partition(",")[0]].append(solution)
    titles = (
        "geometric mean",
        "median",
        "best",
        "gain of 10% or more",
        "keep CANN's",
        "CANN's unusable",
    )
    header("operator", "layers", *titles)
    for operator, solutions in sorted(operators.items()):
        gains = [solution.speedup for solution in solutions if solution.speedup]
        figures = (f"{x:.2f}" for x in (geometric_mean(gains), median(gains), max(gains)))
        trusted = sum(bool(s.speedup) and s.worth_deploying for s in solutions)
        kept = sum(solution.keep_baseline for solution in solutions)
        row(operator, len(solutions), *figures, trusted, kept, len(solutions) - len(gains))
    print()
    columns = ("forward", "input gradient", "weight gradient", "transpose")
    header("network", *columns)
    for network, by_operator in networks.items():
        row(f"`{network}`", *(network_gain(by_operator[column]) for column in columns))


if __name__ == "__main__":
    main()
