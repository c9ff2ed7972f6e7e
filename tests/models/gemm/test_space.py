import random
from itertools import product

import pytest
from gemm_samples import PLAIN, legal_case, raw_fields, small_kernel

from support import assert_solvers_agree
from tilesat.models.chip import Chip
from tilesat.models.gemm import buffers
from tilesat.models.problem import Gemm
from tilesat.models.registry import kernel_for
from tilesat.solver.search import search
from tilesat.solving import solve


@pytest.mark.parametrize("seed", range(100))
def test_the_solvers_agree(seed):
    kernel = small_kernel(seed)
    assert_solvers_agree(kernel, "cycles", cpsat_alone=seed % 10 == 0)
    assert_solvers_agree(kernel, "traffic", cpsat_alone=seed % 25 == 0)


def measures_if_searched(kernel, fields):
    """None for an illegal tiling, and for one in the 256 bytes of L1 that `solve` leaves free."""
    tiling = kernel.read(fields)
    if buffers.l1_bytes(kernel.geometry, tiling) > kernel.chip.l1_bytes:
        return None
    return None if kernel.violations(fields) else kernel.cost(tiling).measures()


@pytest.mark.parametrize(
    "problem", [Gemm(m=40, n=20, k=48, bias=True), Gemm(m=17, n=64, k=70, trans_a=True)]
)
def test_a_brute_force_over_the_raw_fields_finds_nothing_better(problem):
    chip = Chip(cores=2, l1_bytes=6144, l0a_bytes=2048, l0b_bytes=2048, l0c_bytes=2048)
    kernel = kernel_for(problem, chip)
    names = ("usedCoreNum", "baseM", "baseN", "baseK", "stepKa", "stepKb", "dbL0A", "dbL0C")
    found = []
    for *values, a_slots, b_slots in product(
        (1, 2), *[(16, 32)] * 3, *[range(1, 7)] * 2, *[(1, 2)] * 4
    ):
        fields = dict(zip(names, values, strict=True))
        fields["dbL0B"] = fields["dbL0A"]
        fields |= {"depthA1": a_slots * fields["stepKa"], "depthB1": b_slots * fields["stepKb"]}
        found += filter(None, [measures_if_searched(kernel, fields)])
    for objective in ("cycles", "traffic"):
        assert search(kernel, objective).bound == min(each[objective] for each in found)


@pytest.mark.parametrize("seed", range(12))
def test_no_legal_tiling_outside_the_space_is_better(seed):
    """Small tiles, wide chunks, uneven groups and unequal L0 flags are all tried."""
    rng, kernel = random.Random(seed), small_kernel(seed)
    best = search(kernel)
    legal = 0
    for _ in range(600):
        changes = rng.sample(sorted(raw_fields(rng, kernel).items()), 3)
        if measures := measures_if_searched(kernel, best.fields | dict(changes)):
            legal += 1
            assert measures["cycles"] >= best.bound
    assert legal > 20


@pytest.mark.parametrize("seed", range(15))
def test_any_legal_value_of_any_field_can_be_fixed(seed):
    kernel, tiling = legal_case(seed)
    fields, cycles = kernel.free_fields(tiling), kernel.cost(tiling).cycles
    whole = solve(kernel.problem, fix=fields)
    assert whole.cycles == cycles
    fixed = dict(random.Random(seed).sample(sorted(fields.items()), 2))
    assert fixed.items() <= solve(kernel.problem, fix=fixed).tiling.items()


def test_more_cores_or_memory_never_hurt():
    problem = Gemm(m=700, n=3000, k=900, trans_b=True)
    for name, values in {
        "cores": (7, 20, 24, 48),
        "l1_bytes": (2**15, 2**17, 2**20),
        "l0c_bytes": (2**12, 2**17, 2**18),
        "l2_bytes": (2**21, 2**23, 2**27),
    }.items():
        cycles = [solve(problem, Chip().replace(**{name: value})).cycles for value in values]
        assert cycles == sorted(cycles, reverse=True)
        assert cycles[0] > cycles[-1]


def test_tiles_are_grouped_only_when_l2_is_overrun():
    def groups(size):
        tiling = solve(Gemm(m=size, n=size, k=size)).tiling
        return tiling["l2MTileCnt"] * tiling["l2NTileCnt"]

    assert groups(4096) == 1
    assert groups(8192) > 1


def test_the_optimum_leaves_the_reserved_bytes_of_l1_free():
    full = PLAIN | {"stepKa": 8, "depthA1": 16}
    assert solve(Gemm(m=1024, n=1024, k=1024), fix=full).conflict[0] == "l1-capacity"


@pytest.mark.parametrize("memory", ["l1", "l0a", "l0b", "l0c"])
def test_a_chip_too_small_names_its_rule(memory):
    solution = solve(Gemm(m=64, n=64, k=64), Chip(**{f"{memory}_bytes": 500}))
    assert (solution.status, solution.conflict) == ("infeasible", (f"{memory}-capacity",))
