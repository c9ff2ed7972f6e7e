"""The weight gradient's optimum is the optimum."""

import math
import random
from itertools import product

import pytest
from backprop_filter_cases import random_fields, small_kernel, with_best_bound

import tilesat
from support import assert_solvers_agree
from tilesat.models.backprop_filter import fetches, nest
from tilesat.models.chip import Chip
from tilesat.models.errors import InputError
from tilesat.models.problem import Conv3dBackpropFilter
from tilesat.models.registry import kernel_for
from tilesat.solver.formulation import Limit
from tilesat.solver.search import search

LAYER = Conv3dBackpropFilter(cin=64, cout=64, input=(2, 14, 14), kernel=3, pad=1)


@pytest.mark.parametrize("objective", ["cycles", "traffic"])
def test_the_solvers_agree(objective):
    rng = random.Random(1)
    optima = [
        assert_solvers_agree(small_kernel(rng, 20, 7), objective, cpsat_alone=i % 25 == 0)
        for i in range(100)
    ]
    assert sum(optimum is not None for optimum in optima) > 80


@pytest.mark.parametrize("objective", ["cycles", "traffic"])
def test_no_raw_tiling_beats_the_space(objective):
    problem = Conv3dBackpropFilter(cin=16, cout=20, input=(1, 3, 9), kernel=(1, 2, 1))
    kernel = kernel_for(problem, Chip(cores=2, l1_bytes=2560, l0c_bytes=2048))
    axes = {
        **dict.fromkeys(("baseM", "baseN", "baseK", "singleCoreCout"), (16, 32)),
        **dict.fromkeys(("stepN", "stepKa", "stepKb", "singleCoreHo", "blockDim"), (1, 2)),
        **dict.fromkeys(("al1Pbuffer", "cl0Pbuffer"), (1, 2)),
    }
    fixed = {"stepM": 1, "singleCoreCin": 32, "iterateOrder": 0}
    fixed |= {"al0Pbuffer": 2, "bl0Pbuffer": 1, "bl1Pbuffer": 2}
    values = []
    for choice in product(*axes.values()):
        fields = with_best_bound(kernel, fixed | dict(zip(axes, choice, strict=True)))
        if not kernel.violations(fields):
            values.append(kernel.cost(kernel.read(fields)).measures()[objective])
    limits = {name: Limit(value, value) for name, value in fixed.items()}
    assert search(kernel, objective).bound <= search(kernel, objective, limits).bound == min(values)


def test_every_legal_tiling_can_be_fixed_and_none_beats_the_optimum():
    rng, tried = random.Random(2), 0
    while tried < 25:
        kernel = small_kernel(rng, most_pad=4)
        fields = random_fields(rng, kernel)
        if kernel.violations(fields):
            continue
        tried += 1
        cycles = kernel.cost(kernel.read(fields)).cycles
        limits = {name: Limit(value, value) for name, value in fields.items()}
        assert search(kernel).bound <= search(kernel, limits=limits).bound == cycles


def test_implied_limits_hold_when_l1_is_just_large_enough(monkeypatch):
    def checked(x, at_least=0, at_most=math.inf):
        assert at_least <= x <= at_most, (kernel.problem, fields)
        return x

    rng, legal = random.Random(6), 0
    for _ in range(1500):
        kernel = kernel_for(small_kernel(rng, 70, 40, most_pad=rng.choice([1, 3, 9])).problem)
        fields = random_fields(rng, kernel)
        if not kernel.violations(fields):
            legal += 1
            used = kernel.counters(kernel.read(fields))["l1_bytes"]
            tight = kernel_for(kernel.problem, Chip(l1_bytes=used))
            with monkeypatch.context() as patch:
                patch.setattr(nest, "implied", checked)
                patch.setattr(fetches, "implied", checked)
                tight.cost(tight.read(fields))
    assert legal > 700


def test_more_cores_or_memory_never_hurt():
    problem = Conv3dBackpropFilter(batch=24, cin=16, cout=16, input=(1, 4, 4), kernel=1)
    by_cores = [search(kernel_for(problem, Chip(cores=n))).bound for n in (4, 12, 20, 24)]
    by_l1 = [search(kernel_for(LAYER, Chip(l1_bytes=2**n))).bound for n in (13, 15, 19)]
    assert by_cores == sorted(by_cores, reverse=True)
    assert by_l1 == sorted(by_l1, reverse=True)


def test_the_optimum_has_the_tightest_bound_and_beats_cann():
    solution = tilesat.solve(LAYER)
    assert solution.status == "optimal"
    assert solution.ours.tiling["bl1Bound"] == solution.ours.counters["b_peak"]
    assert solution.costing.cycles <= solution.baseline_costing.cycles


def test_least_traffic_keeps_canns_cores_busy():
    solution = tilesat.solve(LAYER, objective="traffic")
    ours, theirs = solution.costing, solution.baseline_costing
    assert ours.busy_cores >= theirs.busy_cores
    assert ours.traffic <= theirs.traffic


def test_a_kernel_too_wide_for_canns_tiler_is_solved():
    solution = tilesat.solve(LAYER.replace(input=(1, 2, 40), kernel=(1, 1, 33), pad=0, cin=16))
    assert (solution.status, solution.baseline.refusal) == ("optimal", "kernel-width-too-large")


@pytest.mark.parametrize(
    ("changes", "rule"),
    [({"stride": (1, 64, 1)}, "load3d-stride"), ({"input": (1, 3, 20000)}, "l1-overflow")],
)
def test_an_infeasible_layer_names_its_rule(changes, rule):
    solution = tilesat.solve(LAYER.replace(cin=16, cout=16, **changes))
    assert (solution.status, solution.conflict) == ("infeasible", (rule,))


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"groups": 2}, "not-covered"),
        ({"quant_scale": True}, "not-covered"),
        ({"soc": "Ascend310P3"}, "not-covered"),
        ({"dtype": "int8"}, "unsupported-dtype"),
        ({"stride": 0}, "stride-not-positive"),
        ({"batch": 0}, "input-not-positive"),
        ({"kernel": 17}, "output-not-positive"),
    ],
)
def test_refusals(changes, reason):
    with pytest.raises(InputError) as refusal:
        kernel_for(LAYER.replace(**changes))
    assert refusal.value.reason == reason


def test_notes_name_other_routes():
    flat = LAYER.replace(input=(1, 7, 7), kernel=(1, 3, 3), pad=0)
    assert "2D layer" in kernel_for(flat).notes()[0]
    assert (
        "m 64, n 3136 and k 1, and trans_a" in kernel_for(flat.replace(kernel=(1, 7, 7))).notes()[0]
    )


def test_notes_name_thin_evidence_and_waste():
    notes = " ".join(kernel_for(LAYER.replace(dtype="float32", cin=3)).notes())
    for words in ("not officially support", "less evidence", "cin is padded from 3 to 8"):
        assert words in notes
