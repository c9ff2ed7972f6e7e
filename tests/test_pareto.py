from itertools import count, pairwise
from types import SimpleNamespace

import pytest

import tilesat
from support import json_lines, run_cli
from tilesat import pareto
from tilesat.display.front import front_sentences
from tilesat.models.registry import kernel_for
from tilesat.pareto import pareto_front
from tilesat.solver.exhaustive import exhaustive_optimum
from tilesat.solver.formulation import Limit

CHIP = tilesat.Chip(cores=3, l0c_bytes=4096, l1_bytes=16384, launch_core_us=0)
LAYER = tilesat.Conv3d(cin=48, cout=32, input=(2, 5, 7), kernel=1, bias=True)
FLAGS = ["--cin", 48, "--cout", 32, "--input", "2x5x7", "--kernel", 1, "--chip", "cores=3"]
SMALL = [
    LAYER,
    tilesat.Conv3d(cin=32, cout=32, input=(1, 8, 8), kernel=(1, 2, 2)),
    tilesat.Conv3dBackpropInput(cin=32, cout=32, input=(1, 6, 6), kernel=(1, 2, 1)),
    tilesat.Conv3dBackpropFilter(cin=32, cout=32, input=(1, 6, 6), kernel=1),
    tilesat.Gemm(m=48, n=32, k=64),
]


def exhaustive_front(problem, against):
    """From the other end, and by trying every tiling at each step."""
    kernel, front, most_cycles = kernel_for(problem, CHIP), [], None
    while least := exhaustive_optimum(kernel, against, {"cycles": Limit(None, most_cycles)}):
        cycles = exhaustive_optimum(kernel, "cycles", {against: Limit(None, least)})
        front.insert(0, (cycles, least))
        most_cycles = cycles - 1
    return front


@pytest.mark.parametrize("against", ["traffic", "l1_bytes"])
@pytest.mark.parametrize("problem", SMALL, ids=lambda problem: f"{problem.op} {problem.shape}")
def test_the_front_equals_an_exhaustive_search(problem, against):
    front = pareto_front(problem, against, CHIP, time_limit=600)
    assert front.pairs == exhaustive_front(problem, against)
    assert (front.status, len(front.points) > 1) == ("optimal", True)
    assert all(tilesat.verify(problem, p.tiling, CHIP, solve=False).legal for p in front.points)


def test_bounds_and_fixed_fields_hold_on_the_whole_front():
    whole = pareto_front(LAYER, "l1_bytes", CHIP).pairs
    assert len(whole) > 2
    bounds = {"CYCLES": (None, whole[-2][0]), "l1_bytes": (None, whole[1][1])}
    assert pareto_front(LAYER, "l1_bytes", CHIP, bounds=bounds).pairs == whole[1:-1]
    fixed = pareto_front(LAYER, "l1_bytes", CHIP, fix={"nL0": 32})
    assert {point.tiling["nL0"] for point in fixed.points} == {32}


def test_a_time_limit_cuts_the_front_short_and_says_so(monkeypatch):
    whole = pareto_front(LAYER, "l1_bytes", CHIP)
    monkeypatch.setattr(pareto, "time", SimpleNamespace(monotonic=count(0, 100).__next__))
    cut = pareto_front(LAYER, "l1_bytes", CHIP, time_limit=150)
    assert (cut.status, cut.to_json()["complete"]) == ("feasible", False)
    assert len(cut.points) < len(whole.points)
    assert "cut short" in front_sentences(cut)[-1]


def test_a_step_that_finds_no_tiling_in_time_keeps_the_points_before_it(monkeypatch):
    def out_of_time(*_):
        raise tilesat.InputError("time-limit", "no tiling yet")

    monkeypatch.setattr(pareto, "search", out_of_time)
    front = pareto_front(LAYER, "l1_bytes", CHIP)
    assert (front.status, front.points) == ("feasible", [front.fastest])


def test_no_point_takes_over_the_sensitivity_of_the_fastest():
    front = pareto_front(LAYER, "l1_bytes", CHIP, sensitivity=True)
    assert front.fastest.sensitivity
    assert {point.sensitivity for point in front.points[1:]} == {None}


def test_the_command_prints_the_front_as_json_and_as_a_table(capsys):
    status, printed, _ = run_cli(capsys, "pareto", *FLAGS, "--against", "L1_BYTES", "--json")
    (line,) = json_lines(printed)
    assert (status, line["against"], len(line["front"]) > 1) == (0, "l1_bytes", True)
    for faster, slower in pairwise(line["front"]):
        assert faster["cycles"] < slower["cycles"]
        assert faster["l1_bytes"] > slower["l1_bytes"]
    _, table, _ = run_cli(capsys, "pareto", *FLAGS, "--against", "l1_bytes")
    assert all(f"{point['cycles']:,}" in table for point in line["front"])


def test_an_infeasible_problem_has_an_empty_front_and_a_reason(capsys, tmp_path):
    words = [*FLAGS, "--chip", "l0c_bytes=64", "--json", "--report", tmp_path / "front.html"]
    status, printed, _ = run_cli(capsys, "pareto", *words)
    (line,) = json_lines(printed)
    assert (status, line["status"], line["front"]) == (1, "infeasible", [])
    assert line["reason"] in (tmp_path / "front.html").read_text(encoding="utf-8")


def test_a_front_prints_as_the_command_shows_it(capsys):
    layer = LAYER.replace(bias=False)
    printed = str(pareto_front(layer, chip=tilesat.Chip(cores=3)))
    assert "The fastest tiling takes" in printed
    assert printed.split() == run_cli(capsys, "pareto", *FLAGS)[1].split()
