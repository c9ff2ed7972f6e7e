"""Time to a proved optimum on the bundled networks, forward and backward: one core, no cache.

python benchmarks/speed.py [OPERATOR WORD ...] [--objective traffic] [--no-screen] [--every N]
"""

import argparse

from layers import by_operator
from measure import header, peak_megabytes, row, spread, use_one_core

import tilesat


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="*")
    parser.add_argument("--objective", default="cycles")
    parser.add_argument("--no-screen", action="store_true")
    parser.add_argument("--time-limit", type=float, default=30)
    parser.add_argument("--every", type=int, default=1, help="take every Nth layer")
    arguments = parser.parse_args()
    options = {
        "objective": arguments.objective,
        "screen": not arguments.no_screen,
        "time_limit": arguments.time_limit,
    }
    use_one_core()
    groups = {
        operator: [_timed(problem, options) for problem in layers[:: arguments.every]]
        for operator, layers in by_operator(arguments.operators).items()
    }
    groups["all"] = [result for results in groups.values() for result in results]
    header("operator", "layers", "proved", "median ms", "p90 ms", "worst ms")
    for operator, results in groups.items():
        seconds, proved, _ = zip(*results, strict=True)
        row(operator, len(results), sum(proved), *spread(list(seconds)))
    print(f"\nPeak memory: {peak_megabytes():.0f} MB. Slowest: {max(groups['all'])[2]}")


def _timed(problem: tilesat.Problem, options: dict) -> tuple[float, bool, str]:
    solution = tilesat.solve(problem, **options)
    return solution.seconds, solution.status == "optimal", f"{problem.op} {problem.shape}"


if __name__ == "__main__":
    main()
