"""tilesat, CP-SAT alone and ZigZag on one layer, in one run on one core, all without imports.

python3 -m venv /tmp/zigzag && /tmp/zigzag/bin/pip install zigzag-dse
python benchmarks/versus_zigzag.py /tmp/zigzag/bin/python
"""

import subprocess
import sys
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
    zigzag = median(zigzag_seconds(sys.argv[1]) for _ in range(3))
    one_core = tilesat.Chip().replace(cores=1)
    bundled = [proved_seconds(problem) for *_, problem in bundled_layers()]
    times = {
        "ZigZag, one core, unproved": zigzag,
        "tilesat, whole chip, proved": median(proved_seconds(HEADLINE) for _ in range(11)),
        "tilesat, one core, proved": median(
            proved_seconds(HEADLINE, chip=one_core) for _ in range(11)
        ),
        "tilesat, whole chip, without the replay": median(
            proved_seconds(HEADLINE, replay=False) for _ in range(11)
        ),
        "CP-SAT alone, whole chip, proved": proved_seconds(HEADLINE, screen=False, time_limit=600),
        f"tilesat, median of {len(bundled)} bundled layers": median(bundled),
        "tilesat, worst bundled layer": max(bundled),
    }
    header("search", "seconds", "sooner than ZigZag")
    for name, seconds in times.items():
        row(name, f"{seconds:.3f}", f"{zigzag / seconds:.1f}x")


if __name__ == "__main__":
    main()
