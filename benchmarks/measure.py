"""What the timing benchmarks share."""

import os
import resource
import subprocess
import sys
import time

import numpy as np

import tilesat

HEADLINE = tilesat.Conv2d(cin=256, cout=256, input=(56, 56), kernel=3, pad=1)


def use_one_core() -> None:
    """Pin this process and its children, and get the imports out of the way."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    tilesat.solve(tilesat.Conv3d(cin=16, cout=16, input=(2, 8, 8), kernel=3, pad=1))


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def command_seconds(*words: object, runs: int = 3) -> float:
    """The median wall time of a tilesat command in a new process."""
    seconds = []
    for _ in range(runs):
        started = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-m", "tilesat", *map(str, words)], capture_output=True
        )
        seconds.append(time.perf_counter() - started)
        if b"Traceback" in done.stderr or not done.stdout:
            raise RuntimeError(done.stderr.decode())
    return float(np.median(seconds))


def header(*titles: str) -> None:
    row(*titles)
    row("---", *["--:"] * (len(titles) - 1))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def spread(seconds: list[float]) -> list[str]:
    """Median, 90th percentile and worst, in milliseconds."""
    return [f"{1000 * x:,.0f}" for x in np.percentile(seconds, (50, 90, 100))]


def geometric_mean(ratios: list[float]) -> float:
    return float(np.exp(np.mean(np.log(ratios))))
