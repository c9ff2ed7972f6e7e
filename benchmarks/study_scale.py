"""A large study: killed and resumed, its memory, its report, and two cores against one.

python benchmarks/study_scale.py [POINTS] [--scaling-points POINTS]
"""

import argparse
import csv
import json
import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psutil
from browser import CHROMIUM, seen

_CHANNELS = list(range(16, 161, 16))
_POINTS_PER_INPUT = len(_CHANNELS) ** 2


class Run(NamedTuple):
    lines: int
    seconds: float
    peak_bytes: int
    """Of the command and its workers together."""


def write_study(path: Path, points: int) -> int:
    """A sweep of distinct problems; returns their number, `points` rounded up to a hundred."""
    count = -(-points // _POINTS_PER_INPUT)
    inputs = [[4, 16 + 4 * (number % 10), 16 + 4 * (number // 10)] for number in range(count)]
    axes = f"input = {inputs}\ncin = {_CHANNELS}\ncout = {_CHANNELS}\n"
    path.write_text(f"[problem]\nkernel = 3\npad = 1\n[sweep]\n{axes}")
    return count * _POINTS_PER_INPUT


def run(study: Path, out: Path, jobs: int, kill_after: int | None = None) -> Run:
    """Run the command, and send it SIGKILL once it has printed `kill_after` lines."""
    printed = out.with_suffix(".jsonl")
    words = ["study", study, "--out", out, "--jobs", str(jobs), "--json", "--no-cache"]
    started, peak, lines = time.perf_counter(), 0, 0
    with printed.open("wb") as sink, printed.open("rb") as tail:
        process = psutil.Popen([sys.executable, "-m", "tilesat", *words], stdout=sink)
        while process.poll() is None:
            peak = max(peak, resident_bytes(process))
            lines += tail.read().count(b"\n")
            if kill_after is not None and lines >= kill_after:
                process.kill()
            time.sleep(0.1)
        lines += tail.read().count(b"\n")
    if (process.returncode == 0) != (kill_after is None):
        raise SystemExit(f"the study ended with status {process.returncode}")
    return Run(lines, time.perf_counter() - started, peak)


def resident_bytes(process: psutil.Process) -> int:
    try:
        return sum(one.memory_info().rss for one in [process, *process.children(recursive=True)])
    except psutil.NoSuchProcess:
        return 0


def kill_and_resume(folder: Path, points: int) -> None:
    study, out = folder / "large.toml", folder / "large"
    points = write_study(study, points)
    killed = run(study, out, 2, kill_after=points // 2)
    before = out.with_suffix(".jsonl").read_text().splitlines()[: killed.lines]
    resumed = run(study, out, 2)
    after = out.with_suffix(".jsonl").read_text().splitlines()
    with (out / "results.csv").open(newline="") as file:
        rows = [(row["input"], row["cin"], row["cout"]) for row in csv.DictReader(file)]
    # A line holds the seconds that its point took, so a point solved again would differ.
    kept = sum(old == new for old, new in zip(before, after, strict=False))
    proved = sum(json.loads(line)["status"] == "optimal" for line in after)
    print(f"killed after {killed.lines:,} of {points:,} points; {kept:,} of them were kept")
    print(f"resumed: {len(rows):,} rows, {len(set(rows)):,} distinct, {proved:,} proved optimal")
    print(f"time: {killed.seconds:.0f} s + {resumed.seconds:.0f} s")
    print(f"peak memory, all processes: {max(killed.peak_bytes, resumed.peak_bytes) / 1e6:.0f} MB")
    if not (len(rows) == len(set(rows)) == points and kept == killed.lines):
        raise SystemExit("rows were lost or doubled")
    open_report(out / "report.html")


def open_report(report: Path) -> None:
    print(f"report: {report.stat().st_size / 1e6:.1f} MB")
    if CHROMIUM is None:
        print("no Chromium on PATH, so its opening time is not measured")
        return
    milliseconds = seen(report, "return performance.now()")
    print(f"it opens, with every chart drawn, in {milliseconds / 1000:.1f} s")


def scaling(folder: Path, points: int) -> None:
    study = folder / "scaling.toml"
    points = write_study(study, points)
    one, two = (run(study, folder / f"jobs{jobs}", jobs).seconds for jobs in (1, 2))
    print(f"{points:,} points: {one:.1f} s on one core, {two:.1f} s on two: {one / two:.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("points", nargs="?", type=int, default=10_000)
    parser.add_argument("--scaling-points", type=int, default=1000, help="0 skips that part")
    arguments = parser.parse_args()
    print(f"{os.cpu_count()} cores")
    with TemporaryDirectory() as folder:
        kill_and_resume(Path(folder), arguments.points)
        if arguments.scaling_points:
            scaling(Path(folder), arguments.scaling_points)


if __name__ == "__main__":
    main()
