"""The weight gradient's least traffic against CANN's tiling, on the bundled 16-bit layers.

Bytes are the exact counters': dy and x read, and the atomic adds written.

    python benchmarks/weight_gradient_traffic.py [--every N]
"""

import argparse
from typing import NamedTuple

import numpy as np
from layers import by_operator
from measure import header, row

import tilesat
from tilesat.assessment import Costing
from tilesat.models.problem import Problem
from tilesat.models.space import Limits

# Any limit of the user's replaces the default one, which keeps CANN's cores busy.
_SETTINGS = {"as many as CANN (default)": {}, "any number": {"busy_cores": (1, None)}}


def moved(costing: Costing) -> int:
    counters = costing.kernel.counters(costing.tiling)
    return sum(counters[name] for name in ("a_bytes", "b_bytes", "atomic_bytes"))


class Comparison(NamedTuple):
    proved: bool
    saving: float | None
    """None where CANN's tiling is illegal."""
    fewer_cores: bool


def compare(problem: Problem, bounds: Limits) -> Comparison:
    solution = tilesat.solve(problem, objective="traffic", bounds=bounds, replay=False)
    ours, theirs, proved = solution.costing, solution.baseline_costing, solution.status == "optimal"
    if ours is None or theirs is None:
        return Comparison(proved, None, False)
    return Comparison(proved, moved(theirs) / moved(ours), ours.busy_cores < theirs.busy_cores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=1, help="take every Nth layer")
    every = parser.parse_args().every
    bundled = by_operator(["weight gradient"])["weight gradient"]
    layers = [problem for problem in bundled if problem.dtype != "float32"][::every]
    header("busy cores", "layers", "proved", "fewer bytes, median", "least", "most", "fewer cores")
    for title, bounds in _SETTINGS.items():
        proved, savings, fewer_cores = zip(*(compare(p, bounds) for p in layers), strict=True)
        ratios = np.percentile([saving for saving in savings if saving is not None], (50, 0, 100))
        row(title, len(layers), sum(proved), *(f"{x:.2f}x" for x in ratios), sum(fewer_cores))


if __name__ == "__main__":
    main()
