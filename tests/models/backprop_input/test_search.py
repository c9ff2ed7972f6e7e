"""`optimal` means that no legal tiling is better."""

import random
from itertools import product

import pytest
from backprop_input_cases import SIMPLE, small_kernel, small_problem

from support import assert_solvers_agree
from tilesat.models.chip import Chip
from tilesat.models.problem import Conv3dBackpropInput, Conv3dTranspose
from tilesat.models.registry import kernel_for
from tilesat.solver.exhaustive import exhaustive_optimum
from tilesat.solver.formulation import Limit
from tilesat.solver.search import search


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("first", range(0, 100, 25))
def test_solver_equals_exhaustive_search(first, transpose):
    optima = [
        assert_solvers_agree(
            small_kernel(seed, transpose), ("cycles", "traffic")[seed % 2], seed % 25 < 2
        )
        for seed in range(first, first + 25)
    ]
    assert sum(optimum is not None for optimum in optima) >= 20


def legal_tilings(kernel, **domains):
    """Every legal tiling over the raw fields, with no knowledge of the search space."""
    for values in product(*domains.values()):
        fields = SIMPLE | dict(zip(domains, values, strict=True))
        if not kernel.violations(fields):
            yield fields


TINY_CHIP = Chip(cores=2, l1_bytes=4096, l0a_bytes=1024, l0b_bytes=2048, l0c_bytes=2048)


@pytest.mark.parametrize(
    ("problem", "sizes"),
    [
        (
            Conv3dBackpropInput(cin=16, cout=48, input=(1, 3, 8), kernel=1),
            {"singleCoreM": (8, 16, 24, 30), "baseM": (16, 32), "baseK": (16, 32, 48, 64)},
        ),
        (
            Conv3dTranspose(cin=16, cout=32, input=(1, 1, 5), kernel=(2, 1, 3), stride=(1, 1, 2)),
            {"singleCoreCin": (16, 32, 48), "baseN": (16, 32), "baseK": (16, 32, 48, 96)},
        ),
        (
            Conv3dBackpropInput(cin=8, cout=24, input=(1, 1, 9), kernel=1, dtype="float32"),
            {"singleCoreCin": (8, 16), "baseM": (8, 16, 32), "baseN": (8, 16), "baseK": (8, 16)},
        ),
    ],
)
def test_space_loses_no_raw_tiling(problem, sizes):
    kernel = kernel_for(problem, TINY_CHIP)
    flags = dict.fromkeys(
        ("al0Pbuffer", "cl0Pbuffer", "al1Pbuffer", "bl1Pbuffer", "blockDim"), (1, 2)
    )
    tilings = legal_tilings(kernel, **sizes, stepKa=(1, 2, 3), stepKb=(1, 2, 3), **flags)
    measured = [kernel.cost(kernel.read(fields)).measures() for fields in tilings]
    within_l1 = [measures for measures in measured if measures["l1_bytes"] <= TINY_CHIP.l1_bytes]
    for objective in ("cycles", "traffic"):
        assert search(kernel, objective).bound == min(m[objective] for m in within_l1)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("singleCoreM", 40),
        ("singleCoreM", 101),
        ("singleCoreCin", 96),
        ("baseM", 128),
        ("baseN", 96),
        ("baseK", 192),
        ("stepKa", 7),
        ("stepKb", 5),
        ("stepKb", 13),
        ("al0Pbuffer", 1),
        ("cl0Pbuffer", 1),
        ("blockDim", 5),
    ],
)
def test_any_legal_value_can_be_fixed(field, value):
    kernel = kernel_for(Conv3dBackpropInput(cin=48, cout=40, input=(2, 6, 8), kernel=(1, 1, 3)))
    outcome = search(kernel, limits={field: Limit(value, value)})
    assert (outcome.status, outcome.fields[field]) == ("optimal", value)


@pytest.mark.parametrize("field", ["singleCoreM", "baseM", "baseN", "baseK", "stepKa", "stepKb"])
def test_bounded_search_equals_exhaustive_search(field):
    for seed in range(3):
        kernel = small_kernel(seed)
        limits = {field: Limit(search(kernel).fields[field] + 1, None)}
        assert search(kernel, limits=limits).bound == (
            exhaustive_optimum(kernel, limits=limits) or 0
        )


@pytest.mark.parametrize(
    ("parameter", "values"), [("cores", (3, 4, 7, 8)), ("l1_bytes", (20_000, 40_000, 524_032))]
)
def test_more_hardware_is_never_slower(parameter, values):
    for seed in range(4):
        problem = small_problem(random.Random(seed), transpose=False)
        optima = [
            search(kernel_for(problem, Chip(cores=4).replace(**{parameter: n}))).bound
            for n in values
        ]
        assert optima == sorted(optima, reverse=True), problem


def test_optimum_stays_within_the_platforms_l1_though_verify_allows_more():
    problem = Conv3dBackpropInput(cin=16, cout=16, input=(1, 1, 16361), kernel=1)
    kernel = kernel_for(problem)
    fields = SIMPLE | {"singleCoreM": 16361}
    assert kernel.counters(kernel.read(fields))["l1_alloc"] == 524064
    assert kernel.violations(fields) == []
    assert search(kernel).status == "infeasible"
