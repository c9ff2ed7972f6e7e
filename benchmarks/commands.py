"""Each command from a cold start. One core, no cache.

python benchmarks/commands.py
"""

import json
import tempfile
from pathlib import Path

import generate
from layers import SHARED
from measure import command_seconds, header, row, use_one_core

import tilesat

LAYER = ("--cin", 128, "--cout", 128, "--input", "9x64x64", "--kernel", 3, "--pad", 1)


def write(path: Path, records: list[dict]) -> Path:
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def commands(folder: Path) -> None:
    layers = [generate.problem("forward", "ordinary", seed) for seed in range(1000)]
    tiled = [{"problem": p.to_record(), "tiling": tilesat.heuristic(p).tiling} for p in layers]
    thousand = write(folder / "thousand.jsonl", tiled)
    twenty, two_hundred = (write(folder / f"{n}.jsonl", tiled[:20] * (n // 20)) for n in (20, 200))
    wan = ("wan21-vae-decoder", "--no-cache")
    timed = {
        "`--help`": ["--help"],
        "`solve`, one layer": ["solve", *LAYER, "--no-cache"],
        "`solve`, 20 layers": ["solve", twenty, "--no-cache", "--json"],
        "`solve`, those ten times over": ["solve", two_hundred, "--no-cache", "--json"],
        "`solve --report`, the Wan decoder": ["solve", *wan, "--report", folder / "r.html"],
        "`export`, the Wan decoder": ["export", *wan, "--format", "bank", "--out", folder],
        "`heuristic`, 1,000 records": ["heuristic", thousand, "--json"],
        "`verify --no-solve`, 1,000 records": ["verify", thousand, "--no-solve", "--json"],
        "`import`, 1,000 records": ["import", thousand],
        "`replay`, one layer": ["replay", *LAYER],
        "`replay --data`, that layer": ["replay", *LAYER, "--data"],
        "`pareto`, that layer": ["pareto", *LAYER, "--no-cache"],
    }
    if (measured := SHARED / "hardware/gemm-measured.jsonl").exists():
        timed["`estimate`, 2,666 rows"] = ["estimate", measured, "--json"]
        timed["`calibrate`, those rows"] = ["calibrate", measured, "--out", folder / "chip.ini"]
    header("command", "seconds")
    for name, words in timed.items():
        row(name, f"{command_seconds(*words):.2f}")


if __name__ == "__main__":
    use_one_core()
    with tempfile.TemporaryDirectory() as scratch:
        commands(Path(scratch))
