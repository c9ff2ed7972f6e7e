"""A mistake in a call to the API works, or is an `InputError` that names it."""

from functools import partial

import pytest

import tilesat

LAYER = tilesat.Conv3d(cin=32, cout=32, input=(2, 8, 8), kernel=3, pad=1)
SEARCHES = [tilesat.solve, tilesat.verify, tilesat.pareto_front, tilesat.cpsat_model]
ON_A_CHIP = [*SEARCHES, tilesat.replay, tilesat.heuristic, partial(tilesat.estimate, tiling={})]


def test_a_chip_can_be_given_by_name_or_as_a_file(tmp_path):
    name, chip = "ascend910b3", tilesat.CHIPS["Ascend910B3"]
    assert tilesat.solve(LAYER, name).chip == tilesat.verify(LAYER, chip=name).chip == chip
    assert tilesat.replay(LAYER, chip=name).chip == chip
    assert tilesat.pareto_front(LAYER, chip=name).fastest.chip == chip
    large = LAYER.replace(input=(24, 32, 32))
    assert tilesat.heuristic(large, name) == tilesat.heuristic(large, chip)
    assert tilesat.heuristic(large, name) != tilesat.heuristic(large)
    (file := tmp_path / "two.ini").write_text("[tilesat]\ncores = 2\n")
    assert tilesat.solve(LAYER, file).chip.cores == 2


def test_a_cache_can_be_given_by_name(tmp_path):
    tilesat.solve(LAYER, cache=str(tmp_path))
    assert (tmp_path / "answers.sqlite").exists()


@pytest.mark.parametrize("call", [*ON_A_CHIP, tilesat.gradients, partial(tilesat.export, out="x")])
@pytest.mark.parametrize("wrong", [LAYER.to_record(), None, tilesat.Conv3d, tilesat.Problem()])
def test_what_is_no_problem_is_refused(call, wrong):
    with pytest.raises(tilesat.InputError, match="problem: expected"):
        call(wrong)


@pytest.mark.parametrize("call", ON_A_CHIP)
@pytest.mark.parametrize("wrong", [{"cores": 2}, 0, "Ascend911"])
def test_what_is_no_chip_is_refused(call, wrong):
    with pytest.raises(tilesat.InputError, match="chip"):
        call(LAYER, chip=wrong)


@pytest.mark.parametrize("call", [tilesat.verify, tilesat.replay])
def test_a_chip_in_the_place_of_the_tiling_is_pointed_out(call):
    with pytest.raises(tilesat.InputError, match="give a chip as chip="):
        call(LAYER, "Ascend910B3")


@pytest.mark.parametrize(
    "call", [*SEARCHES, partial(tilesat.verify, solve=False), partial(tilesat.export, out="x")]
)
def test_an_unknown_option_names_the_nearest(call):
    with pytest.raises(tilesat.InputError, match="nearest known one is 'time_limit'") as caught:
        call(LAYER, timelimit=1)
    assert caught.value.reason == "unknown-option"


@pytest.mark.parametrize(
    ("call", "option"),
    [
        *((tilesat.solve, option) for option in ("screen", "replay", "sensitivity")),
        (tilesat.verify, "solve"),
        (tilesat.replay, "data"),
        (partial(tilesat.export, out="x"), "include_all"),
    ],
)
def test_a_switch_takes_only_a_truth_value(call, option):
    with pytest.raises(tilesat.InputError, match=f"{option}: Expected `bool`"):
        call(LAYER, **{option: "no"})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"cache": True}, "cache: expected a folder"),
        ({"cpsat_parameters": ["num_workers"]}, "expected a mapping"),
        ({"cpsat_parameters": {"num_worker": 1}}, "nearest known one is 'num_workers'"),
        ({"cpsat_parameters": {"num_workers": "two"}}, "cannot set num_workers to 'two'"),
    ],
)
def test_a_bad_option_is_named(options, words):
    with pytest.raises(tilesat.InputError, match=words):
        tilesat.solve(LAYER, **options)


def test_sound_cpsat_parameters_are_kept():
    parameters = {"num_workers": 1, "random_seed": 7, "cp_model_presolve": False}
    assert tilesat.Options(cpsat_parameters=parameters).cpsat_parameters == parameters
