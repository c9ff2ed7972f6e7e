import random
from pathlib import Path

import pytest

from support import json_lines, shared_lines
from tilesat.models.chip import Chip, chip_named
from tilesat.models.conv3d.geometry import ASC_DEVKIT, Geometry
from tilesat.models.conv3d.heuristic import baseline, heuristic
from tilesat.models.conv3d.heuristic_ladder import Ladder
from tilesat.models.conv3d.tiling import DIM_FIELDS
from tilesat.models.problem import Conv2d, Conv3d, Slice, problem_from_record
from tilesat.models.registry import kernel_for

CHIP = Chip()
POINTWISE = {"kernel": 1, "pad": 0}
LAYER = Conv3d(cin=128, cout=128, input=(9, 64, 64), kernel=3, pad=1, bias=True)


def assert_answers_equal(records):
    assert records
    for record in records:
        problem = problem_from_record(record["problem"])
        answer = heuristic(problem, chip_named(problem.soc))
        assert (answer.tiling, answer.reason) == (record.get("tiling"), record.get("reason")), (
            problem
        )


def test_the_sample_of_canns_answers():
    assert_answers_equal(json_lines(Path(__file__).with_name("heuristic-sample.jsonl").read_text()))


@pytest.mark.parametrize("name", ["conv3d-heuristic", "conv3d-chip-heuristic"])
def test_all_of_canns_answers(name):
    assert_answers_equal(shared_lines(f"reference/{name}.jsonl"))


def test_a_2d_layer_is_one_of_depth_1():
    flat = Conv2d(cin=64, cout=96, input=(56, 40), kernel=(3, 5), stride=2, pad=(1, 2))
    deep = Conv3d(
        cin=64, cout=96, input=(1, 56, 40), kernel=(1, 3, 5), stride=(1, 2, 2), pad=(0, 1, 2)
    )
    assert heuristic(flat, CHIP).accepted
    assert heuristic(flat, CHIP) == heuristic(deep, CHIP)


def test_batch_and_quant_scale_play_no_part_on_one_core():
    problem = LAYER.replace(single_core=Slice(64, 3, 512))
    assert heuristic(problem, CHIP).tiling["biasFullLoadFlag"] == 1
    assert heuristic(problem.replace(batch=0, quant_scale=True), CHIP) == heuristic(problem, CHIP)


def test_the_baseline_is_the_public_answer_for_the_operator():
    assert baseline(Geometry(LAYER, CHIP)) == heuristic(LAYER, CHIP)


def test_the_apis_baseline_borrows_the_operators_split():
    operator = heuristic(LAYER, CHIP).tiling
    part = Slice(operator["singleCoreCo"], operator["singleCoreDo"], operator["singleCoreM"])
    one_core = heuristic(LAYER.replace(single_core=part), CHIP).tiling
    dims = {name: operator[name] for name in DIM_FIELDS}
    assert baseline(Geometry(LAYER, CHIP, ASC_DEVKIT)).tiling == one_core | dims


def test_the_apis_baseline_keeps_its_refusals():
    geometry = Geometry(LAYER.replace(dtype="float32"), CHIP, ASC_DEVKIT)
    assert baseline(geometry).reason == "unsupported-dtype"


@pytest.mark.parametrize(
    "change",
    [
        {"cores": 5},
        {"l1_bytes": 40000},
        {"l0a_bytes": 2048},
        {"l0b_bytes": 2048},
        {"l0c_bytes": 4096},
        {"bias_table_bytes": 128},
    ],
)
def test_the_tiler_keeps_within_a_smaller_chip(change):
    small = CHIP.replace(**change)
    kernel = kernel_for(LAYER, small)
    assert kernel.violations(heuristic(LAYER, CHIP).tiling)
    assert not kernel.violations(heuristic(LAYER, small).tiling)


@pytest.mark.parametrize(
    ("rule", "change"),
    [
        ("last-group-width", {"groups": 33, "cin": 33, "cout": 132, "input": (4, 14, 14)}),
        (
            "last-group-taps",
            {"batch": 12, "groups": 61, "cin": 3233, "cout": 3599, "input": (5, 5, 1)},
        ),
        (
            "pointwise-bias",
            POINTWISE | {"cin": 256, "cout": 1000, "input": (8, 56, 56), "bias": True},
        ),
        ("l1-capacity", POINTWISE | {"cin": 8, "cout": 8192, "input": (1, 255, 255)}),
        ("channel-blocks", POINTWISE | {"cin": 32768, "input": (1, 1, 1), "stride": 2}),
        ("weight-stride", {"cout": 70000, "pad": 0}),
        ("load3d-m-start", {"input": (24, 8, 8), "kernel": (1, 3, 3), "pad": (0, 100, 100)}),
    ],
)
def test_each_kind_of_illegal_tiling_that_cann_gives(rule, change):
    dtype = (
        "float16" if rule in ("pointwise-bias", "weight-stride", "load3d-m-start") else "float32"
    )
    small = Conv3d(dtype=dtype, cin=16, cout=16, input=(4, 8, 8), kernel=3, pad=1)
    kernel = kernel_for(small.replace(**change))
    assert [violation.rule for violation in kernel.violations(kernel.baseline().tiling)] == [rule]


def test_a_ladder_equals_its_written_out_list():
    rng = random.Random(0)
    for _ in range(2000):
        unit, blocks, repeats = rng.choice([8, 16, 144]), rng.randint(1, 400), rng.randint(1, 4)
        cap = rng.choice([None, rng.randint(unit, 400 * unit)])
        counts = [count for count in range(1, blocks + 1) if blocks % count == 0]
        counts += [blocks * repeat for repeat in range(2, repeats + 1)]
        sizes = [unit * count for count in counts if cap is None or unit * count <= cap]
        limit = rng.randint(0, unit * blocks * repeats + 20)
        expected = max((size for size in sizes if size <= limit), default=unit)
        ladder = Ladder(unit, blocks, repeats, cap)
        assert (ladder.last, ladder.largest(limit.__ge__)) == (sizes[-1], expected)


def test_a_slice_of_a_huge_prime_number_of_tiles_is_not_factorised():
    tiles = 2**31 - 1
    problem = Conv3d(cin=16, cout=16, input=(1, 2**40, 16), kernel=1)
    part = Slice(16, 1, 1024 * tiles * (2**19 - 1))
    tiling = heuristic(problem.replace(single_core=part), CHIP).tiling
    assert (tiling["mL0"], tiling["mAL1"]) == (1024, 1024)


def wild_problem(rng):
    def size(usual):
        if rng.random() < 0.06:
            return rng.choice([0, -1, 2**31 - 1, 2**61 - 1, 2**63 - 1, rng.getrandbits(40) + 1])
        return rng.randint(1, usual)

    def sizes(usual, count=3):
        return [size(usual) for _ in range(count)]

    groups = rng.choice([1, 1, 1, size(40)])
    scale = groups if 0 < groups <= 40 and rng.random() < 0.9 else 1
    dtype = rng.choice(["float16", "bfloat16", "float32", "int8"])
    return Conv3d(
        dtype=dtype,
        quant_scale=dtype == "int8",
        bias=rng.random() < 0.5,
        batch=size(60),
        groups=groups,
        cin=min(scale * size(300), 2**63 - 1),
        cout=min(scale * size(300), 2**63 - 1),
        input=sizes(rng.choice([20, 5000])),
        kernel=rng.choice([1, sizes(4)]),
        stride=rng.choice([1, sizes(3)]),
        dilation=rng.choice([1, sizes(3)]),
        pad=rng.choice([0, sizes(3, 6)]),
        single_core=rng.choice([None, Slice(size(16), size(2), size(5000))]),
    )


def test_any_integers_on_any_chip_get_an_answer():
    rng = random.Random(1)
    buffers = ("l1_bytes", "l0a_bytes", "l0b_bytes", "l0c_bytes", "ub_bytes")
    odd_chips = [
        CHIP.replace(cores=rng.randint(1, 255), **{b: 2 ** rng.randint(0, 26) for b in buffers})
        for _ in range(30)
    ]
    accepted = 0
    for _ in range(3000):
        chip = rng.choice([CHIP, rng.choice(odd_chips)])
        answer = heuristic(wild_problem(rng), chip)
        assert (answer.tiling is None) != (answer.reason is None)
        if answer.accepted:
            accepted += 1
            assert all(type(value) is int and value >= 0 for value in answer.tiling.values())
    assert accepted > 500
