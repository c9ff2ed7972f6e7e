"""The weight gradient's least traffic against CANN's tiling, on the bundled 16-bit layers.

Bytes are the exact counters': dy and x read, and the atomic adds written.

    python benchmarks/weight_gradient_traffic.py [--every N]
"""

import argparse

import numpy as np
from layers import by_operator
from measure import header, row

import tilesat
from tilesat.assessment import Assessment

# Any limit of the user's replaces the default one, which keeps CANN's cores busy.
_SETTINGS = {"as many as CANN (default)": {}, "any number": {"busy_cores": (1, None)}}


def moved(assessment: Assessment) -> int:
    assert assessment.counters is not None
    return sum(assessment.counters[name] for name in ("a_bytes", "b_bytes", "atomic_bytes"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=1, help="take every Nth layer")
    every = parser.parse_args().every
    bundled = by_operator(["weight gradient"])["weight gradient"]
    layers = list(dict.fromkeys(p.anonymous() for p in bundled if p.dtype != "float32"))[::every]
    header("busy cores", "layers", "proved", "fewer bytes, median", "least", "most", "fewer cores")
    for title, bounds in _SETTINGS.items():
        ratios, proved, fewer_cores = [], 0, 0
        for problem in layers:
            solution = tilesat.solve(problem, objective="traffic", bounds=bounds, replay=False)
            proved += solution.status == "optimal"
            ours, theirs = solution.costing, solution.baseline_costing
            if ours is not None and theirs is not None:
                ratios.append(moved(solution.baseline.assessment) / moved(solution.ours))
                fewer_cores += ours.busy_cores < theirs.busy_cores
        savings = (f"{ratio:.2f}x" for ratio in np.percentile(ratios, (50, 0, 100)))
        row(title, len(layers), proved, *savings, fewer_cores)


if __name__ == "__main__":
    main()
