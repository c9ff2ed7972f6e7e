"""What tilesat 0.1.0 stored, in `released/`, opens whole."""

import csv
import shutil
from pathlib import Path

import pytest

import tilesat
from support import json_lines, run_cli
from tilesat.study import folder, running
from tilesat.study.keys import FORMAT, Version

RELEASED = Path(__file__).parent / "released"


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """A copy of the files, seen by a release whose solver has changed."""
    monkeypatch.setattr(folder, "this_version", lambda: Version("changed", FORMAT, "9.0"))
    return shutil.copytree(RELEASED, tmp_path / "stored")


def lines_of(name):
    return json_lines((RELEASED / name).read_text())


def rows_of(path):
    with (path / "results.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_every_stored_answer_is_found_shown_and_reported(stored, monkeypatch):
    # So that this holds even once the model costs these tilings differently.
    monkeypatch.setattr(running, "still_holds", lambda *_: True)
    (stored / "results.csv").unlink()
    result = tilesat.run_study(stored / "study.toml", stored)
    assert result.solved == 0
    assert [point.to_json() for point in result.points] == lines_of("study.jsonl")
    for old, new in zip(rows_of(RELEASED), rows_of(stored), strict=True):
        assert old.items() <= new.items()
    for text in (str(result), (stored / "report.html").read_text(encoding="utf-8")):
        assert "18 points: 7 proved optimal, 7 with no legal tiling, 4 invalid" in text
        assert "Reused 18 answers" in text


def test_the_study_resumes_with_every_answer_that_costs_the_same(stored):
    file = stored / "study.toml"
    file.write_text(file.read_text().replace("[64, 131072]", "[64, 131072, 65536]"))
    resumed = tilesat.run_study(file, stored)
    fresh = tilesat.run_study(RELEASED / "study.toml", stored / "fresh", replay=False)

    def costs(line):
        sides = (line, line.get("heuristic") or {})
        return [side.get(key) for side in sides for key in ("status", "cycles", "traffic")]

    old = lines_of("study.jsonl")
    unchanged = [n for n, line in enumerate(old) if costs(line) == costs(fresh.points[n].to_json())]
    assert {old[n]["status"] for n in unchanged} == {"optimal", "infeasible", "invalid"}
    assert [resumed.points[n].to_json() for n in unchanged] == [old[n] for n in unchanged]
    assert resumed.solved <= len(resumed.points) - len(unchanged)
    assert rows_of(resumed.earlier) == rows_of(RELEASED)


@pytest.mark.parametrize("name", ["solved.jsonl", "study.jsonl"])
def test_stored_lines_are_verified_reported_and_exported(name, stored, capsys):
    tiled = {n: line["tiling"] for n, line in enumerate(lines_of(name)) if "tiling" in line}
    assert len(tiled) == 7

    def run(command, *flags):
        lines = json_lines(run_cli(capsys, command, stored / name, "--json", *flags)[1])
        assert len(lines) == len(lines_of(name))
        return [lines[n] for n in tiled]

    verdicts = run("verify", "--no-solve", "--report", stored / "audit.html")
    assert [line["tiling"] for line in verdicts if line["legal"]] == list(tiled.values())
    assert "stem (weight gradient)" in (stored / "audit.html").read_text(encoding="utf-8")
    header = run("export", "--format", "cpp", "--out", stored)
    for line, tiling in zip(header, tiled.values(), strict=True):
        assert tiling.items() <= line["tiling"].items()
    bank = run("export", "--all", "--out", stored / "bank")
    assert {line.get("reason") for line in bank} == {None, "no-bank"}
