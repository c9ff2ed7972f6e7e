"""Solves freshly generated problems of every operator, under the default time limit.

python benchmarks/fresh.py [--count 2000] [--seed N] [--kind WORD]
"""

import argparse
import json
import time
from collections import defaultdict
from itertools import islice

import generate
from measure import header, peak_megabytes, row, spread, use_one_core

import tilesat

_SLOW_SECONDS = 2


def outcome(problem: tilesat.Problem, time_limit: float) -> str:
    try:
        solution = tilesat.solve(problem, time_limit=time_limit)
        solution.to_json()
        if solution.tiling and not tilesat.verify(problem, solution.tiling, solve=False).legal:
            return "illegal"
    except Exception as error:
        return f"crashed: {error!r}"
    return solution.status


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=int(time.time()))
    parser.add_argument("--kind", default="")
    parser.add_argument("--time-limit", type=float, default=tilesat.Options.time_limit)
    arguments = parser.parse_args()
    use_one_core()
    results = defaultdict(list)
    chosen = generate.problems(arguments.seed, arguments.kind)
    for kind, size, problem in islice(chosen, arguments.count):
        started = time.perf_counter()
        status = outcome(problem, arguments.time_limit)
        seconds = time.perf_counter() - started
        for group in (kind, f"all {size}", "all"):
            results[group].append((status, seconds))
        if status not in ("optimal", "infeasible") or seconds > _SLOW_SECONDS:
            print(f"{seconds:.1f} s, {status}: {json.dumps(problem.to_record())}", flush=True)
    header("problems", "count", "proved", "infeasible", "other", "median ms", "p90 ms", "worst ms")
    for group in sorted(results, key=lambda name: (name.startswith("all"), name == "all")):
        statuses, seconds = zip(*results[group], strict=True)
        settled = [statuses.count(status) for status in ("optimal", "infeasible")]
        row(group, len(statuses), *settled, len(statuses) - sum(settled), *spread(list(seconds)))
    print(f"\nSeed {arguments.seed}. Peak memory: {peak_megabytes():.0f} MB.")


if __name__ == "__main__":
    main()
