import math
import random
import statistics
from itertools import product

import pytest

import tilesat
from support import assert_solvers_agree, shared_lines
from tilesat.assessment import assess
from tilesat.models.conv3d.geometry import Path
from tilesat.models.registry import kernel_for
from tilesat.records import record_from_json
from tilesat.solver.search import search

YARDSTICK_CHIP = tilesat.Chip().replace(**tilesat.YARDSTICK)


def small_chip(rng):
    return tilesat.Chip().replace(
        cores=rng.randint(1, 4),
        l1_bytes=rng.choice([6000, 12000, 40000]),
        l0a_bytes=rng.choice([1024, 2048, 8192]),
        l0b_bytes=rng.choice([1024, 2048, 8192]),
        l0c_bytes=rng.choice([2048, 4096, 16384]),
        step_floor_cycles=rng.choice([0, 200]),
    )


def small_kernel(kind, seed):
    rng = random.Random(f"{kind}{seed}")
    while True:
        chip, target = small_chip(rng), None
        keys = {
            "dtype": rng.choice(["float16", "bfloat16", "float32"]),
            "hf32": rng.random() < 0.3,
            "bias": rng.random() < 0.5,
            "batch": rng.randint(1, 2),
            "cin": rng.randint(1, 24),
            "cout": rng.randint(1, 48),
            "input": (rng.randint(1, 3), rng.randint(1, 8), rng.randint(2, 9)),
            "kernel": tuple(rng.randint(1, 2) for _ in range(3)),
            "stride": tuple(rng.choice([1, 1, 2]) for _ in range(3)),
            "dilation": tuple(rng.choice([1, 1, 2]) for _ in range(3)),
            "pad": tuple(rng.choice([0, 0, 1]) for _ in range(6)),
        }
        if kind == "groups":
            groups = rng.choice([2, 3, 5, 9, 18])
            keys |= {
                "groups": groups,
                "cin": groups * rng.randint(1, 3),
                "cout": groups * rng.randint(1, 6),
            }
        elif kind == "pointwise":
            keys |= {"kernel": 1, "stride": 1, "dilation": 1, "pad": 0, "cin": rng.randint(1, 70)}
        elif kind == "hw":
            keys["input"] = (1, rng.randint(2, 3), rng.randint(40, 70))
            chip = chip.replace(l1_bytes=rng.choice([2500, 3500]))
        elif kind == "int8":
            keys |= {"dtype": "int8", "quant_scale": True, "cin": rng.randint(1, 70)}
        else:
            target = rng.choice([None, None, "asc-devkit"])
            if rng.random() < 0.3:
                keys["single_core"] = {"cout": keys["cout"], "dout": 1, "m": rng.randint(1, 40)}
        try:
            kernel = kernel_for(tilesat.Conv3d(**keys), chip, target)
        except tilesat.InputError:
            continue
        if kernel.geometry.path == (Path.ORDINARY if kind == "int8" else kind):
            return kernel


@pytest.mark.parametrize("batch", range(10))
def test_screen_cpsat_and_exhaustive_search_agree(batch):
    optima = [assert_solvers_agree(small_kernel("ordinary", 21 * batch + i)) for i in range(21)]
    assert sum(optimum is not None for optimum in optima) > 15


@pytest.mark.parametrize("kind", ["groups", "pointwise", "hw", "int8"])
def test_the_other_paths_agree(kind):
    optima = [assert_solvers_agree(small_kernel(kind, i), cpsat_alone=i < 10) for i in range(100)]
    assert sum(optimum is not None for optimum in optima) > 60


@pytest.mark.parametrize("kind", ["ordinary", "groups", "pointwise", "hw"])
def test_the_traffic_objective_agrees(kind):
    for seed in range(12):
        assert_solvers_agree(small_kernel(kind, seed), "traffic", cpsat_alone=seed < 3)


@pytest.mark.parametrize("kind", ["ordinary", "groups", "pointwise", "hw", "int8"])
def test_no_legal_setting_of_the_raw_fields_beats_the_optimum(kind):
    """Samples CANN's fields directly, so it does not share the solver's idea of the space."""
    rng, legal = random.Random(kind), 0
    for seed in range(8):
        kernel = small_kernel(kind, seed)
        geometry, best = kernel.geometry, search(kernel)
        lengths = range(8, geometry.padded_reduction + 1, 8)
        ranges = {
            **dict.fromkeys(["mL0", "nL0", "nBL1"], range(16, 81, 16)),
            **dict.fromkeys(["kL0", "kAL1", "kBL1"], lengths),
            **dict.fromkeys(["iterateMNOrder", "bl1BypassFlag", "biasFullLoadFlag"], (0, 1)),
            **dict.fromkeys(["batchDim", "groupDim", "doDim", "nDim", "mDim"], range(1, 5)),
            "mAL1": range(16, 90),
            "pBufferFlag": range(32),
        }
        current = {name: best.fields.get(name, 1) for name in ranges} if best.fields else None
        for _ in range(400 if current else 0):
            changed = rng.sample(sorted(ranges), rng.randint(1, 3))
            fields = current | {name: rng.choice(ranges[name]) for name in changed}
            judged = assess(kernel, fields | ({"kAL1Tail": 0} if geometry.pointwise else {}))
            in_space = (
                fields["bl1BypassFlag"] or fields["pBufferFlag"] & 2 or geometry.target != "ops-nn"
            )
            if in_space and {v.rule for v in judged.violations} <= {"derived-field"}:
                assert judged.cycles >= best.bound, (kernel.problem, fields)
                legal += 1
                current = fields if judged.cycles < 1.1 * best.bound else current
    assert legal > 300


def test_the_graph_agrees_with_the_exact_counters():
    errors = []
    for seed, kind in product(range(25), ["ordinary", "pointwise", "hw"]):
        kernel = small_kernel(kind, seed)
        problem = kernel.problem.replace(pad=0, dilation=1, batch=1)
        try:
            solution = tilesat.solve(problem, kernel.chip.replace(cores=1), replay=False)
        except tilesat.InputError:
            continue
        if solution.ours is None:
            continue
        counters, flows = solution.ours.counters, solution.costing.flows
        edges = {(flow.label, flow.source): flow for flow in flows}
        assert edges["products", "cube"].instructions == counters["mmads"]
        assert edges["output", "L0C"][4:6] == (counters["out_bytes"], counters["fixpipes"])
        assert edges["weight", "L2"].size == counters["gm_b_bytes"] + counters["bypass_bytes"]
        loaded = sum(
            flow.size for flow in flows if flow.source == "L1" and flow.label in ("input", "weight")
        )
        assert loaded == counters["l0a_bytes"] + counters["l0b_bytes"]
        errors.append(abs(edges["input", "L2"].size / counters["gm_a_bytes"] - 1))
    assert len(errors) > 50
    assert statistics.quantiles(errors, n=10)[-1] < 0.1


def test_the_best_known_layers():
    ours, canns, speedups = [], [], []
    for line in shared_lines("reference/conv3d-best-known.jsonl"):
        problem = record_from_json(line).problem
        solution = tilesat.solve(problem, YARDSTICK_CHIP, replay=False)
        assert solution.status == "optimal"
        recorded = tilesat.verify(problem, line["tiling"], YARDSTICK_CHIP, solve=False)
        ours.append(abs(recorded.cycles / line["yardstick_cycles"] - 1))
        canns.append(abs(solution.baseline_costing.cycles / line["heuristic_yardstick_cycles"] - 1))
        speedups.append(solution.speedup)
    assert statistics.median(ours) < 0.01
    assert statistics.median(canns) < 0.01
    assert math.prod(speedups) ** (1 / len(speedups)) >= 1.28
