import logging
import sqlite3

import numpy as np
import pytest
from ortools.sat.python import cp_model

import tilesat
from support import shared_lines
from tilesat.display.network import solutions_view
from tilesat.display.text import as_text
from tilesat.formats.chipfile import chip_file_text
from tilesat.results import SecondOpinion
from tilesat.solver import search

LAYER = tilesat.Conv3d(cin=128, cout=128, input=(9, 64, 64), kernel=3, pad=1)
SMALL = tilesat.Conv3d(cin=32, cout=32, input=(2, 8, 8), kernel=3, pad=1)


def test_every_public_name_loads():
    assert all(getattr(tilesat, name) is not None for name in tilesat.__all__)


def test_sizes_are_taken_as_in_pytorch():
    spelled_out = LAYER.replace(kernel=[3, 3, 3], pad=[1] * 6, cin=np.int64(128), dtype="FP16")
    assert spelled_out == LAYER == LAYER.replace(pad=(1, 1, 1))
    assert tilesat.problem_from_record(LAYER.to_record()) == LAYER


@pytest.mark.parametrize(
    "changes",
    [{"cin": 1.5}, {"cin": True}, {"bias": 1}, {"pad": (1, 1)}, {"input": 8}, {"count": 0}],
)
def test_a_wrong_type_names_its_field(changes):
    with pytest.raises(tilesat.InputError, match=next(iter(changes))):
        LAYER.replace(**changes)


def test_heuristic_answers_beyond_the_limits_of_solve():
    huge = LAYER.replace(batch=2**24)
    assert tilesat.heuristic(huge).accepted
    with pytest.raises(tilesat.InputError, match="limit"):
        tilesat.solve(huge)


def test_the_cpsat_model_can_be_extended():
    cpsat = tilesat.cpsat_model(SMALL)
    cpsat.model.add(cpsat.fields["mL0"] == 32)
    assert cpsat.solver.solve(cpsat.model) == cp_model.OPTIMAL
    assert cpsat.solver.objective_value == tilesat.solve(SMALL, fix={"mL0": 32}).cycles


def test_cpsat_takes_over_when_the_screen_has_spent_its_budget(monkeypatch):
    layer = LAYER.replace(input=(3, 20, 20))
    expected = tilesat.solve(layer).cycles
    monkeypatch.setattr(search, "SCREEN_BUDGET", 1)
    monkeypatch.setattr("tilesat.solver.screen._FIRST_WIDTH", 20)
    solution = tilesat.solve(layer)
    assert (solution.status, solution.cycles) == ("optimal", expected)


def test_an_answer_that_fails_the_integer_check_is_never_returned(monkeypatch):
    monkeypatch.setattr(search.Formulation, "constraints", property(lambda m: m.space.conditions))
    with pytest.raises(search.SolverError, match="breaks"):
        tilesat.solve(LAYER)


def test_the_replay_can_overrule_the_model(monkeypatch):
    assert tilesat.solve(LAYER).worth_deploying
    monkeypatch.setattr("tilesat.solving._second_opinion", lambda *_: SecondOpinion(100, 100))
    solution = tilesat.solve(LAYER)
    assert solution.speedup > 1.5
    assert (solution.keep_baseline, solution.worth_deploying, solution.saved_us) == (True, False, 0)
    assert solution.advice.startswith("Keep CANN's tiling: the replay")


def test_no_speedup_is_claimed_over_an_illegal_tiling():
    layer = tilesat.Conv3d(
        dtype="float32", groups=33, cin=33, cout=132, input=(4, 14, 14), kernel=3, pad=1
    )
    solution = tilesat.solve(layer)
    assert (solution.status, solution.speedup) == ("optimal", None)
    assert "last-group-width" in solution.advice


def test_more_traffic_is_not_called_a_saving():
    theirs = tilesat.verify(SMALL, solve=False).assessment.costing.traffic
    solution = tilesat.solve(SMALL, objective="traffic", bounds={"traffic": (theirs + 1, None)})
    assert solution.costing.traffic > theirs
    assert "fewer bytes" not in solution.advice


@pytest.mark.parametrize("fault", [{"baseM": 4096}, {"baseM": 0}])
def test_an_illegal_tiling_of_a_record_is_never_recommended(fault, tmp_path):
    product = tilesat.Gemm(m=4096, n=256, k=256)
    record = tilesat.Record(product, tilesat.solve(product).tiling | fault)
    (layer,) = tilesat.export(record, tmp_path)
    assert not layer.solution.worth_deploying
    assert "Do not use this tiling" in str(layer.solution)
    assert "with no search" in str(layer.solution)


@pytest.mark.parametrize("command", [tilesat.solve, tilesat.verify, tilesat.replay])
def test_a_result_prints_with_its_name_as_typed(command):
    result = command(SMALL.replace(name="[red]:smile:\x1b[2J"))
    assert str(result).startswith(r"[red]:smile:\x1b[2J: conv3d 32->32")


def test_a_given_baseline_is_not_titled_as_canns():
    product = tilesat.Gemm(m=64, n=64, k=64)
    solution = tilesat.solve(product, baseline=tilesat.solve(product).tiling)
    table = as_text(solutions_view([(tilesat.Record(product), solution)] * 2))
    assert table.split()[:5] == ["layer", "shape", "count", "given", "tilesat"]


def test_sensitivity_brackets_the_gain():
    solution = tilesat.solve(LAYER, sensitivity=True)
    assert solution.sensitivity.low < solution.speedup <= solution.sensitivity.high


def test_the_cache_is_used_and_keyed_on_the_chip(tmp_path, monkeypatch):
    first = tilesat.solve(SMALL, cache=tmp_path)
    monkeypatch.setattr("tilesat.solving.search", None)
    assert tilesat.solve(SMALL.replace(name="other"), cache=tmp_path).tiling == first.tiling
    with pytest.raises(TypeError, match="not callable"):
        tilesat.solve(SMALL, tilesat.Chip().replace(cores=2), cache=tmp_path)


def test_a_damaged_cache_costs_only_time(tmp_path, caplog):
    expected = tilesat.solve(SMALL, cache=tmp_path).tiling
    database = sqlite3.connect(tmp_path / "answers.sqlite", isolation_level=None)
    database.execute("""UPDATE answers SET entry = replace(entry, '"kL0":', '"kL0":1')""")
    database.close()
    assert tilesat.solve(SMALL, cache=tmp_path).tiling == expected
    (tmp_path / "answers.sqlite").write_bytes(b"not a database" * 100)
    with caplog.at_level(logging.WARNING):
        assert tilesat.solve(SMALL, cache=tmp_path).tiling == expected
    assert ["answers.sqlite" in message for message in caplog.messages] == [True]


def test_a_chip_file_reads_back(tmp_path):
    chip = tilesat.CHIPS["Ascend910B4"].replace(name="mine", cores=7, launch_us=1.25)
    (tmp_path / "chip.ini").write_text(chip_file_text(chip))
    assert tilesat.load_chip(tmp_path / "chip.ini") == chip


def test_gradients_do_the_work_of_their_layer():
    transpose = tilesat.Conv3dTranspose(cin=64, cout=32, input=(4, 8, 8), kernel=2, stride=2)
    flat = tilesat.Conv2d(cin=3, cout=8, input=(9, 9), kernel=3, pad=(1, 0, 2, 2), bias=True)
    for layer in (LAYER, transpose, flat, tilesat.Gemm(m=3, n=5, k=7, trans_b=True)):
        assert [gradient.macs for gradient in tilesat.gradients(layer)] == [layer.macs] * 2
    assert tilesat.gradients(flat)[0].pad == (0, 0, 1, 0, 2, 2)


@pytest.mark.parametrize("scaled", [True, False])
def test_a_quantised_layer_has_no_gradients(scaled):
    assert tilesat.gradients(SMALL.replace(dtype="int8", quant_scale=scaled)) == []


def test_the_field_cases_are_proved():
    for line in shared_lines("inputs/field-cases.jsonl"):
        layer = tilesat.problem_from_record(line)
        for problem in (layer, *(tilesat.gradients(layer) if layer.groups == 1 else [])):
            assert tilesat.solve(problem).status == "optimal", problem


def test_cpsat_alone_holds_a_model_with_huge_loose_ranges():
    layer = tilesat.Conv3dBackpropFilter(cin=128, cout=128, input=(11, 480, 720), kernel=3, pad=1)
    alone = tilesat.solve(layer, screen=False, time_limit=0.5, replay=False)
    assert alone.bound <= tilesat.solve(layer, replay=False).cycles <= alone.cycles
