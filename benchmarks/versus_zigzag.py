"""tilesat, CP-SAT alone and ZigZag on one layer, in one run on one core, all without imports.

python3 -m venv /tmp/zigzag && /tmp/zigzag/bin/pip install zigzag-dse
python benchmarks/versus_zigzag.py /tmp/zigzag/bin/python
"""

import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

from layers import bundled_layers
from measure import HEADLINE, header, row, use_one_core

import tilesat


def zigzag_seconds(python: str) -> float:
    command = [python, Path(__file__).with_name("zigzag_layer.py"), "256", "56", "3"]
    return float(subprocess.run(command, capture_output=True, check=True).stdout.split()[-1])


def proved_seconds(problem: tilesat.Problem, **options: object) -> float:
    solution = tilesat.solve(problem, **options)
    assert solution.status == "optimal", problem
    return solution.seconds


def main() -> None:
    use_one_core()
    variants = {
        "tilesat, whole chip": {},
        "tilesat, whole chip, without the replay": {"replay": False},
        "tilesat, one core": {"chip": tilesat.Chip().replace(cores=1)},
    }
    samples = defaultdict(list)
    # In turns, so that a slow spell of the machine falls on all alike.
    for _ in range(5):
        samples["ZigZag, one core, unproved"].append(zigzag_seconds(sys.argv[1]))
        for name, options in list(variants.items()) * 5:
            samples[name].append(proved_seconds(HEADLINE, **options))
    times = {name: median(seconds) for name, seconds in samples.items()}
    zigzag = times["ZigZag, one core, unproved"]
    times["CP-SAT alone, whole chip"] = proved_seconds(HEADLINE, screen=False, time_limit=600)
    bundled = [proved_seconds(problem) for *_, problem in bundled_layers()]
    times[f"tilesat, median of {len(bundled)} bundled layers"] = median(bundled)
    times["tilesat, worst bundled layer"] = max(bundled)
    header("search", "seconds", "sooner than ZigZag")
    for name, seconds in times.items():
        row(name, f"{seconds:.3f}", f"{zigzag / seconds:.1f}x")


if __name__ == "__main__":
    main()
