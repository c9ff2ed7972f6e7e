import random
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest

import tilesat
from support import json_lines, shared_lines
from tilesat.assessment import assess
from tilesat.models.conv3d import replay_data
from tilesat.models.expr import align, cdiv
from tilesat.models.registry import kernel_for
from tilesat.models.replay.outcome import ReplayFault, ReplayMode
from tilesat.records import record_from_json
from tilesat.solver.search import search

TIMING, COUNTING, DATA = ReplayMode(counters=False), ReplayMode(), ReplayMode(data=True)
KINDS = ("ordinary", "slice", "devkit", "groups", "short group", "pointwise", "hw", "int8")


def run(kernel, fields, mode):
    return kernel.replay(kernel.read(fields), mode)


def assert_counters_equal(lines):
    legal = [line for line in lines if line["legal"]]
    assert legal
    for line in legal:
        record = record_from_json(line)
        kernel = kernel_for(record.problem, None, record.target)
        assert run(kernel, record.tiling, COUNTING).counters == line["trace"], line


def test_the_sample_of_traces():
    assert_counters_equal(json_lines(Path(__file__).with_name("trace-sample.jsonl").read_text()))


@pytest.mark.parametrize("name", ["conv3d-trace", "conv3d-chip-trace"])
def test_all_traces_with_their_timelines(name):
    assert_counters_equal(shared_lines(f"reference/{name}.jsonl"))


def test_the_yardstick():
    chip = tilesat.Chip().replace(**tilesat.YARDSTICK)
    for line in shared_lines("reference/conv3d-best-known.jsonl"):
        kernel = kernel_for(tilesat.problem_from_record(line["problem"]), chip)
        cycles = [run(kernel, t, TIMING).cycles for t in (line["tiling"], kernel.baseline().tiling)]
        recorded = [line["yardstick_cycles"], line["heuristic_yardstick_cycles"]]
        assert cycles == pytest.approx(recorded, rel=0.0005), line["problem"]


def small_keys(kind, rng):
    keys = {
        "dtype": rng.choice(["float16", "bfloat16", "float32"]),
        "bias": rng.random() < 0.5,
        "batch": rng.randint(1, 2),
        "cin": rng.randint(1, 50),
        "cout": rng.randint(1, 70),
        "input": (rng.randint(1, 4), rng.randint(1, 9), rng.randint(1, 11)),
        "kernel": tuple(rng.randint(1, 3) for _ in range(3)),
        "stride": tuple(rng.choice([1, 1, 2]) for _ in range(3)),
        "dilation": tuple(rng.choice([1, 1, 2]) for _ in range(3)),
        "pad": tuple(rng.choice([0, 0, 1, 3]) for _ in range(6)) if rng.random() < 0.6 else 0,
    }
    if kind in ("groups", "short group"):
        groups = rng.choice([2, 3, 5, 9, 18, 32])
        keys |= {"groups": groups, "cin": groups * rng.randint(1, 3)}
        keys["cout"] = groups * rng.randint(1, 4)
    elif kind == "pointwise":
        keys |= {"kernel": 1, "stride": 1, "dilation": 1, "pad": 0, "cin": rng.randint(1, 130)}
    elif kind == "hw":
        keys["input"] = (rng.randint(1, 2), rng.randint(2, 3), rng.randint(130, 170))
        keys |= {"cin": rng.randint(1, 20), "cout": rng.randint(1, 20), "batch": 1}
    elif kind == "int8":
        keys |= {"dtype": "int8", "quant_scale": True, "cin": rng.randint(1, 100)}
    elif kind == "slice":
        sizes = min(keys["cout"], rng.choice([16, 32, 70])), rng.randint(1, 2), rng.randint(1, 70)
        keys["single_core"] = tilesat.Slice(*sizes)
    return keys


def small_kernel(kind, rng):
    while True:
        chip = tilesat.Chip().replace(
            cores=rng.randint(1, 6),
            l1_bytes=8000 if kind == "hw" else rng.choice([30000, 200000]),
            l0a_bytes=rng.choice([4096, 32768]),
            l0b_bytes=rng.choice([4096, 32768]),
            l0c_bytes=rng.choice([4096, 32768]),
            step_floor_cycles=rng.choice([0, 200]),
        )
        try:
            problem = tilesat.Conv3d(**small_keys(kind, rng))
            kernel = kernel_for(problem, chip, "asc-devkit" if kind == "devkit" else None)
        except tilesat.InputError:
            continue
        geometry = kernel.geometry
        path = {"short group": "groups", "groups": "groups", "pointwise": kind, "hw": kind}
        is_short = geometry.short_group is not None
        if geometry.path == path.get(kind, "ordinary") and is_short == (kind == "short group"):
            return kernel


@pytest.mark.parametrize("kind", KINDS)
def test_the_solvers_tiling_gives_the_right_output(kind):
    rng, solved = random.Random(kind), 0
    while solved < 20:
        kernel = small_kernel(kind, rng)
        if (fields := search(kernel).fields) is not None:
            assert run(kernel, fields, DATA).matches, (kernel.problem, kernel.chip, fields)
            solved += 1


def random_fields(kernel, rng):
    """In range, aligned, and legal now and then."""
    geometry, granule = kernel.geometry, kernel.geometry.step_granule
    slabs, slab = geometry.group.slabs, geometry.slab_length
    input_chunk = slab * rng.choice([slabs, 1, rng.randint(1, slabs)])
    steps = [step for step in range(granule, input_chunk + 1, granule) if input_chunk % step == 0]
    step, length = rng.choice(steps or [granule]), geometry.padded_reduction
    tile_m, tile_n = 16 * rng.randint(1, 3), 16 * rng.randint(1, 2)
    dims = {name: rng.choice([1, 1, 1, 2, 3]) for name in ("batchDim", "doDim", "nDim", "mDim")}
    return dims | {
        "groupDim": rng.randint(1, min(geometry.merged_groups, 2)),
        "mL0": tile_m,
        "nL0": tile_n,
        "kL0": step,
        "mAL1": tile_m * rng.randint(1, 3),
        "nBL1": min(tile_n * rng.randint(1, 3), align(geometry.group.cout, 16)),
        "kAL1": input_chunk,
        "kBL1": min(step * rng.choice([1, 2, 3, rng.randint(1, cdiv(length, step))]), length),
        "pBufferFlag": rng.randrange(32) | rng.choice([0, 24]),
        "iterateMNOrder": rng.randint(0, 1),
        "bl1BypassFlag": int(rng.random() < 0.25),
        "biasFullLoadFlag": rng.randint(0, 1),
    }


def random_cases(kind, count, wanted, spoil=lambda fields, rng: fields):
    rng = random.Random(f"random {kind}")
    while count:
        kernel = small_kernel(kind, rng)
        for _ in range(30):
            fields = spoil(random_fields(kernel, rng), rng)
            if wanted(assess(kernel, fields)):
                yield kernel, fields
                count -= 1
                break


@pytest.mark.parametrize("kind", KINDS)
def test_folded_loops_equal_a_literal_walk_and_the_closed_forms(kind):
    for kernel, fields in random_cases(kind, 25, lambda judged: judged.legal):
        literal, folded = run(kernel, fields, DATA), run(kernel, fields, COUNTING)
        case = kernel.problem, kernel.chip, fields
        assert literal.matches, case
        assert (folded.cycles, folded.counters) == (literal.cycles, literal.counters), case
        assert run(kernel, fields, TIMING).cycles == literal.cycles, case
        del folded.counters["timeline"]
        assert folded.counters == kernel.counters(kernel.read(fields)), case


@pytest.mark.parametrize("kind", KINDS)
def test_an_illegal_tiling_ends_in_nothing_worse_than_a_fault(kind):
    def spoil(fields, rng):
        name = rng.choice([*fields, "singleCoreCo", "singleCoreM"])
        return fields | {name: rng.choice([1, 8, 24, 48, 10**9, fields.get(name, 0) + 1])}

    outcomes = Counter()
    for kernel, fields in random_cases(kind, 30, lambda j: j.costing and not j.legal, spoil):
        try:
            outcomes[run(kernel, fields, DATA).matches] += 1
        except ReplayFault:
            outcomes["fault"] += 1
    assert outcomes["fault"] > 15


LAYER = tilesat.Conv3d(cin=64, cout=64, input=(3, 12, 12), kernel=3, pad=1, bias=True)
FIELDS = {"mL0": 64, "kL0": 48, "nL0": 32, "mAL1": 64, "nBL1": 32, "kAL1": 288, "kBL1": 96}
FIELDS |= {"pBufferFlag": 31, "iterateMNOrder": 0, "bl1BypassFlag": 0, "biasFullLoadFlag": 1}
FIELDS |= {"batchDim": 1, "doDim": 3, "nDim": 1, "mDim": 1}


@pytest.mark.parametrize(
    ("parameter", "needed", "words"),
    [
        ("l0a_bytes", 2 * 2 * 64 * 48, "L0A"),
        ("l0b_bytes", 2 * 2 * 32 * 48, "L0B"),
        ("l0c_bytes", 2 * 4 * 64 * 32, "L0C"),
        ("l1_bytes", 2 * 2 * 32 * 12 * 9 + 2 * 2 * 96 * 32 + 2 * 64, "L1"),
        ("bias_table_bytes", 4 * 32, "bias table"),
    ],
)
def test_one_byte_too_few_faults(parameter, needed, words):
    def on_chip(size):
        return run(kernel_for(LAYER, tilesat.Chip().replace(**{parameter: size})), FIELDS, DATA)

    assert on_chip(needed).matches
    with pytest.raises(ReplayFault, match=words):
        on_chip(needed - 1)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"mL0": 56}, "mL0 is 56"),
        ({"kL0": 24}, "kL0 is 24"),
        ({"kAL1": 192}, "kAL1 is 192"),
        ({"kL0": 64, "kBL1": 128}, "input slot in L1: an instruction reaches"),
        ({"kBL1": 64}, "weight slot in L1: an instruction reaches"),
        ({"mAL1": 96}, "runs past its M block"),
        ({"nBL1": 48}, "runs past its N block"),
        ({"nBL1": 64, "nDim": 2}, "read as one run"),
        ({"nDim": 3}, "first channel is 22"),
        ({"mDim": 9}, "27 cores"),
    ],
)
def test_a_misaligned_tiling_faults(changes, words):
    with pytest.raises(ReplayFault, match=words):
        run(kernel_for(LAYER), FIELDS | changes, DATA)


def test_a_chunk_across_dilated_depth_taps_gives_a_wrong_output():
    layer = LAYER.replace(input=(7, 6, 6), dilation=(2, 1, 1), pad=(0, 1, 1))
    fields = FIELDS | {"kAL1": 3 * 144, "mL0": 48}
    assert run(kernel_for(layer), fields, DATA).matches is False
    assert run(kernel_for(layer.replace(dilation=1)), fields, DATA).matches


def test_a_fetch_that_is_left_out_is_noticed(monkeypatch):
    fetch = replay_data.DataMover.fetch_weight
    monkeypatch.setattr(
        replay_data.DataMover,
        "fetch_weight",
        lambda mover, index: None if mover.cursor.block_channel else fetch(mover, index),
    )
    assert run(kernel_for(LAYER), FIELDS, DATA).matches is False


def test_the_scalar_floor_spaces_the_steps():
    kernel = kernel_for(LAYER, tilesat.Chip().replace(step_floor_cycles=5000))
    events = run(kernel, FIELDS, ReplayMode(trace=True)).events
    starts = [event.start for event in events if event.name in ("input to L0A", "zero L0A")]
    assert len(starts) == 3 * 2 * 36
    assert [b - a for a, b in pairwise(starts)] == pytest.approx([5000] * 215)


@pytest.mark.parametrize(
    "problem",
    [
        tilesat.Conv3d(cin=128, cout=128, input=(129, 2160, 3840), kernel=3, pad=1, bias=True),
        tilesat.Conv3d(cin=64, cout=64, input=(9, 4320, 7681), kernel=3, pad=1),
        tilesat.Conv3d(cin=64, cout=64, input=(8, 57, 57), kernel=3, pad=1, batch=65536),
    ],
)
def test_a_huge_layer_is_counted_exactly_and_refused_with_data(problem):
    kernel = kernel_for(problem)
    tiling = kernel.read(kernel.baseline().tiling)
    assert kernel.replay(tiling, COUNTING).counters.items() > kernel.counters(tiling).items()
    with pytest.raises(tilesat.InputError, match="67,108,864"):
        kernel.replay(tiling, DATA)
