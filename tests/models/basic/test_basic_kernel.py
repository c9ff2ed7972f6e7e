import random
from itertools import product

import pytest

import tilesat
from support import assert_solvers_agree
from tilesat import CHIPS, Conv2d, Gemm, InputError
from tilesat.assessment import assess
from tilesat.models.basic.tiling import FREE_FIELDS
from tilesat.models.registry import kernel_for
from tilesat.models.timing import Timing
from tilesat.solver.search import search

SOCS = ("Ascend910A", "Ascend310P3", "Ascend910B2")


def conv(**keys):
    shape = {"cin": 32, "cout": 32, "input": (8, 8), "kernel": 3, "pad": 1}
    return Conv2d(api="basic", **shape | keys)


def gemm(**keys):
    return Gemm(api="basic", **{"m": 64, "n": 64, "k": 256} | keys)


def tiling(*values):
    return dict(zip(FREE_FIELDS, values, strict=True))


def broken(problem, fields=None):
    return [violation.rule for violation in tilesat.verify(problem, fields, solve=False).violations]


def small_kernel(op, seed):
    rng = random.Random(seed)
    common = {"soc": rng.choice(SOCS), "dtype": rng.choice(["float16", "int8"])}
    if op == "gemm":
        problem = gemm(m=rng.randint(1, 90), n=rng.randint(1, 90), k=rng.randint(1, 900), **common)
    else:
        problem = conv(
            cin=32 * rng.randint(1, 3),
            cout=16 * rng.randint(1, 5),
            input=(rng.randint(3, 9), rng.randint(4, 9)),
            kernel=(rng.randint(1, 3), rng.randint(1, 3)),
            stride=rng.randint(1, 3),
            **common,
        )
    chip = CHIPS[problem.soc].replace(
        l0a_bytes=rng.choice([2048, 8192, 65536]),
        l0b_bytes=rng.choice([2048, 8192, 65536]),
        step_floor_cycles=rng.choice([0, 57, 200]),
        l0b_rate=rng.choice([128, 4096]),
        mmad_cycles=rng.choice([25, 300]),
    )
    return kernel_for(problem, chip)


@pytest.mark.parametrize("op", ["conv2d", "gemm"])
def test_solvers_agree_with_the_exhaustive_search(op):
    optima = [assert_solvers_agree(small_kernel(op, seed)) for seed in range(100)]
    assert 0 < optima.count(None) < 50
    for seed in range(20):
        assert_solvers_agree(small_kernel(op, seed), "traffic")


@pytest.mark.parametrize("op", ["conv2d", "gemm"])
def test_the_space_loses_no_legal_tiling(op):
    for seed in range(6):
        kernel = small_kernel(op, seed)
        shape = kernel.geometry
        sizes = (range(1, n + 2) for n in (shape.m_blocks, shape.n_blocks, shape.k_blocks))
        judged = (assess(kernel, tiling(*values)) for values in product(range(3), *sizes))
        best = min((each.cycles for each in judged if each.legal), default=0)
        assert search(kernel).bound == best


def simulated_cycles(kernel, step):
    """The loop over K, one step at a time, under the kernel's waits."""
    shape, timing = kernel.geometry, Timing(kernel.chip, 1)
    rows, columns = shape.m_blocks, shape.n_blocks
    double = kernel.counters(kernel.read(tiling(0, rows, columns, step)))["double_buffer"]
    load_a = timing.load_l0a
    if shape.conv:
        load_a = timing.load3d(shape.conv.axes[2].stride, shape.conv.axes[2].out)
    next_start, mmad_ends = 0, [0, 0]
    for first in range(0, shape.k_blocks, step):
        blocks = min(step, shape.k_blocks - first)
        a_loads = 1 if (shape.on_a2 if shape.conv else blocks == 1) else rows
        start = max(next_start, mmad_ends[-2 if double else -1])
        loaded = start + load_a.cycles(512 * rows * blocks, a_loads)
        loaded += timing.load_l0b.cycles(512 * columns * blocks, 1)
        next_start = max(loaded, start + kernel.chip.step_floor_cycles)
        multiply = timing.cube.cycles(rows * columns * blocks, 1)
        mmad_ends.append(max(loaded, mmad_ends[-1]) + multiply)
    return timing.on_chip(mmad_ends[-1], 0)


@pytest.mark.parametrize("op", ["conv2d", "gemm"])
def test_the_objective_equals_a_step_by_step_timeline(op):
    for seed in range(40):
        kernel = small_kernel(op, seed)
        shape = kernel.geometry
        for step in range(1, shape.k_blocks + 2):
            fields = tiling(0, shape.m_blocks, shape.n_blocks, step)
            assert assess(kernel, fields).cycles == simulated_cycles(kernel, step)


def test_more_l0_never_makes_the_optimum_worse():
    problem = gemm(m=128, n=96, k=1000)
    chips = (CHIPS[problem.soc].replace(l0a_bytes=2**n, l0b_bytes=2**n) for n in range(12, 20))
    cycles = [tilesat.solve(problem, chip).cycles for chip in chips]
    assert cycles == sorted(cycles, reverse=True)
    assert cycles[0] > cycles[-1]


def test_canns_short_last_step_on_910b_is_caught_and_cured():
    solution = tilesat.solve(conv(cin=128))
    assert solution.baseline.to_json()["reason"] == "k-tail-misread"
    assert solution.speedup is None
    assert solution.tiling["kBlockNum"] % solution.tiling["kTileBlock"] == 0
    assert broken(conv(cin=128, soc="Ascend910A")) == []


def test_gemm_gets_the_loop_mode_that_leaks_no_events():
    problem = gemm(k=2048, soc="Ascend910A")
    assert tilesat.verify(problem, solve=False).counters["events_leaked"] == 2
    solution = tilesat.solve(problem)
    assert (solution.tiling["loopMode"], solution.ours.counters["events_leaked"]) == (1, 0)


@pytest.mark.parametrize(
    ("problem", "refusal"),
    [
        (conv(cin=64, cout=16, input=(40, 40)), "l1-overflow"),
        (gemm(m=320, n=320, out_dtype="float16", soc="Ascend910A"), "l0c-overflow"),
        (gemm(m=16, n=16, k=20000, dtype="int8", soc="Ascend310P3"), "k-out-of-range"),
    ],
)
def test_a_shape_that_only_the_debug_check_refuses_is_solved(problem, refusal):
    solution = tilesat.solve(problem)
    assert (solution.status, solution.baseline.refusal) == ("optimal", refusal)
    assert refusal in solution.notes[-1]


@pytest.mark.parametrize(
    ("problem", "rule"),
    [
        (gemm(m=2064, n=16, k=16, soc="Ascend910A"), "l0a-overflow"),
        (gemm(m=16, n=2064, k=16, soc="Ascend910A"), "l0b-overflow"),
        (gemm(m=256, n=256), "l0c-overflow"),
        (gemm(k=2048), "l1-overflow"),
        (gemm(out_dtype="float16"), "mmad-dtype-unsupported"),
        (conv(bias=True), "bias-lost"),
        (conv(cin=24), "cin-not-aligned"),
        (conv(cout=24), "cout-not-aligned"),
        (conv(input=(8, 3)), "width-equals-kernel"),
        (conv(stride=64), "stride-out-of-range"),
        (conv(cin=16, cout=64, input=(200, 200), kernel=1, stride=16, pad=0), "fmap-l1-overflow"),
    ],
)
def test_infeasible_names_the_rule(problem, rule):
    solution = tilesat.solve(problem)
    assert (solution.status, solution.conflict) == ("infeasible", (rule,))


def test_l1_is_the_apis_own_limit():
    # 1 MiB exactly, which is more than the platform layer reports.
    assert broken(gemm(m=16, n=16, k=16384, soc="Ascend910A")) == []
    assert broken(gemm(m=16, n=16, k=16385, soc="Ascend910A"), tiling(1, 1, 1, 8)) == [
        "l1-overflow"
    ]


@pytest.mark.parametrize(
    ("problem", "fields", "rules"),
    [
        (gemm(), tiling(1, 4, 4, 0), ["field-range"]),
        (gemm(), tiling(2, 4, 4, 4), ["loop-mode-unsupported"]),
        (gemm(), tiling(1, 2, 5, 4), ["m-tile-not-whole", "n-tile-not-whole"]),
        (gemm(), tiling(1, 4, 4, 999), []),
        (gemm(n=16, k=1024), tiling(1, 4, 1, 32), []),
        (gemm(n=16, k=1024), tiling(1, 4, 1, 33), ["l0a-overflow"]),
        (gemm(m=16, n=16, k=4095, dtype="int8"), tiling(1, 1, 1, 128), []),
        (gemm(m=16, n=16, k=4096, dtype="int8"), tiling(1, 1, 1, 128), ["mmad-k-too-large"]),
        (gemm(), tiling(1, 4, 4, 4) | {"kIterNum": 3}, ["derived-field"]),
        (conv(), tiling(0, 4, 2, 32), []),
        (conv(), tiling(0, 4, 2, 33), ["l0a-overflow"]),
    ],
)
def test_rules_at_their_boundaries(problem, fields, rules):
    assert broken(problem, fields) == rules


def test_any_free_field_can_be_fixed():
    assert tilesat.solve(gemm(), fix={"loopMode": 0}).tiling["loopMode"] == 0
    assert tilesat.solve(gemm(), fix={"kTileBlock": 500}).tiling["kTileBlock"] == 500
    assert tilesat.solve(gemm(), bounds={"kTileBlock": (None, 2)}).tiling["kTileBlock"] == 2
    assert "loop-mode-unsupported" in tilesat.solve(gemm(), fix={"loopMode": 2}).conflict
    assert "k-tail-misread" in tilesat.solve(conv(), fix={"kTileBlock": 4}).conflict
    assert tilesat.solve(gemm(), fix={"mTileBlock": 2}).status == "infeasible"


@pytest.mark.parametrize(
    ("problem", "canns_reason", "our_reason"),
    [
        (conv(soc="Ascend310B1"), "unsupported-soc", "not-covered"),
        (conv(batch=2), "unsupported-feature", "not-covered"),
        (gemm(bias=True), "unsupported-feature", "not-covered"),
        (gemm(dtype="float32"), "unsupported-dtype", "unsupported-dtype"),
        (gemm(k=0), "k-out-of-range", "k-out-of-range"),
        (conv(stride=0), "stride-out-of-range", "stride-out-of-range"),
        (conv(pad=-1), "pad-out-of-range", "pad-out-of-range"),
        (conv(kernel=11), "empty-output", "empty-output"),
        (gemm(m=2**62), "m-out-of-range", "too-large"),
    ],
)
def test_problems_without_meaning_are_refused(problem, canns_reason, our_reason):
    assert tilesat.heuristic(problem).reason == canns_reason
    with pytest.raises(InputError) as refusal:
        tilesat.solve(problem)
    assert refusal.value.reason == our_reason
