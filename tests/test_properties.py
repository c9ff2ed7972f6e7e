"""What holds for every operator and path."""

import json
import os
import random
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from itertools import cycle, islice
from typing import NamedTuple

import generate
import pytest

import tilesat
from support import json_lines
from tilesat.models.registry import FOLDERS, kernel_for
from tilesat.models.space import Space

SIZES = ("small", "odd", "prime", "ordinary")
RESOURCES = ("cores", "l1_bytes", "l0a_bytes", "l0b_bytes", "l0c_bytes", "l2_bytes")
RESOURCES += ("bias_table_bytes", "ub_bytes")


def flattened(problem):
    planar = {key: getattr(problem, key)[1:] for key in ("input", "kernel", "stride", "dilation")}
    record = problem.to_record() | planar | {"op": "conv2d", "pad": problem.pad[2:]}
    return tilesat.problem_from_record(record)


def changed(**keys):
    return lambda problem: problem.replace(**keys)


class Route(NamedTuple):
    """Generated problems of a `kind` that, once adapted, run on the kernel of that name."""

    kind: str
    kernel: str
    adapt: Callable = changed()
    target: str | None = None


ROUTES = {
    "forward": Route("forward", "Conv3DV2"),
    "grouped": Route("grouped", "Conv3DV2, grouped"),
    "pointwise": Route("pointwise", "Conv3DV2, pointwise"),
    "HW mode": Route("wide", "Conv3DV2, HW mode"),
    "int8": Route("int8", "Conv3DV2"),
    "hf32": Route("forward", "Conv3DV2", changed(dtype="float32", hf32=True)),
    "slice": Route("slice", "Conv3DV2"),
    "conv2d": Route("forward", "Conv3DV2, conv2d as conv3d of depth 1", flattened),
    "asc-devkit": Route("forward", "Conv3D API", target="asc-devkit"),
    "asc-devkit slice": Route("slice", "Conv3D API", target="asc-devkit"),
    "input gradient": Route("input gradient", "Conv3DBackpropInput"),
    "transpose": Route("transpose", "Conv3DBackpropInput"),
    "weight gradient": Route("weight gradient", "Conv3DBackpropFilter"),
    "gemm": Route("gemm", "MatMulV3"),
    "batched gemm": Route("gemm", "MatMulV3", changed(batch=3)),
    "basic conv2d": Route("basic", "basic API Conv2D"),
    "basic gemm": Route("basic", "basic API Gemm"),
}
each_route = pytest.mark.parametrize("name", ROUTES)


@cache
def sample(name, number):
    """The sizes take turns."""
    route = ROUTES[name]
    for seed in range(1000 * number, 1000 * number + 1000):
        problem = route.adapt(generate.problem(route.kind, SIZES[number % len(SIZES)], seed))
        try:
            if kernel_for(problem, target=route.target).name == route.kernel:
                return problem
        except tilesat.InputError:
            continue
    raise AssertionError(f"no generated problem runs on {route.kernel}")


def solve(name, number, chip=None, **options):
    """With no time limit to speak of, so that a busy machine changes nothing."""
    options |= {"target": ROUTES[name].target, "replay": False, "time_limit": 3600}
    return tilesat.solve(sample(name, number), chip, **options)


solved = cache(solve)


def rival_of(solution):
    """CANN's costs, if its tiling is legal and within the search space of docs/solver.md."""
    theirs = solution.baseline and solution.baseline.assessment
    if not theirs or not theirs.legal:
        return None
    low_mode = theirs.tiling.get("pBufferFlag", 2) & 2 == 0 and not theirs.tiling["bl1BypassFlag"]
    fits = theirs.costing.measures["l1_bytes"] <= solution.chip.l1_bytes
    return theirs.costing if fits and not low_mode else None


def assert_legal_and_no_worse_than_canns(solution):
    problem, objective = solution.problem, solution.objective
    if rival := rival_of(solution):
        assert solution.costing, problem
        assert solution.costing.measures[objective] <= rival.measures[objective], problem
    if solution.status != "infeasible":
        assert solution.status == "optimal", problem
        verdict = tilesat.verify(
            problem, solution.tiling, solution.chip, target=solution.target, solve=False
        )
        assert (verdict.violations, verdict.cycles) == ([], solution.cycles), problem


def test_the_routes_cover_every_operator():
    assert {(sample(name, 0).op, sample(name, 0).api) for name in ROUTES} == set(FOLDERS)
    assert {route.kind for route in ROUTES.values()} == set(generate.KINDS)


@each_route
def test_the_optimum_is_legal_and_no_worse_than_canns(name):
    solutions = [solved(name, number) for number in range(8)]
    for solution in [*solutions, solve(name, 0, objective="traffic")]:
        assert_legal_and_no_worse_than_canns(solution)
    assert sum(solution.status == "optimal" for solution in solutions) >= 4
    assert solutions[0].baseline is None or any(map(rival_of, solutions))


@each_route
def test_a_larger_chip_is_never_slower(name):
    rng, compared = random.Random(name), set()
    feasible = (number for number in cycle(range(8)) if solved(name, number).tiling)
    for resource in RESOURCES:
        for number in islice(feasible, 8):
            before = solved(name, number)
            grown = int(getattr(before.chip, resource) * rng.choice([1.1, 1.5, 2]))
            after = solve(name, number, before.chip.replace(**{resource: grown}))
            assert_legal_and_no_worse_than_canns(after)
            # The host, not the tiling, switches from HW mode to whole rows once L1 holds them.
            if (name, resource) != ("HW mode", "l1_bytes") or after.kernel == before.kernel:
                assert after.cycles <= before.cycles, (before.problem, resource, grown)
                compared.add(resource)
                break
    assert compared == set(RESOURCES)


def test_an_l1_that_takes_hw_mode_away_is_the_exception_that_the_docs_name():
    layer = tilesat.Conv3d(cin=64, cout=64, input=(1, 8, 9000), kernel=(1, 3, 3))
    small, large = (tilesat.solve(layer, tilesat.Chip(l1_bytes=n)) for n in (2**20, 2**21))
    assert (small.kernel, large.kernel) == ("Conv3DV2, HW mode", "Conv3DV2")
    assert large.cycles > 2 * small.cycles


def test_the_answer_is_the_same_on_every_run_and_in_every_process(tmp_path):
    def answer(line):
        return {key: line.get(key) for key in ("status", "tiling", "cycles", "conflict", "message")}

    cases = [(name, number) for name in ROUTES for number in (0, 1)]
    records = [tilesat.Record(sample(*case), target=ROUTES[case[0]].target) for case in cases]
    (tmp_path / "layers.json").write_text(json.dumps([record.to_json() for record in records]))
    expected = [answer(solved(*case).to_json()) for case in cases]
    assert [answer(solve(*case).to_json()) for case in reversed(cases)] == expected[::-1]
    command = [sys.executable, "-m", "tilesat", "solve", tmp_path / "layers.json", "--json"]
    command += ["--no-cache", "--no-replay", "--time-limit", "3600"]
    for seed in ("1", "2"):
        environment = os.environ | {"PYTHONHASHSEED": seed}
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert list(map(answer, json_lines(done.stdout))) == expected, done.stderr


@each_route
def test_fixing_every_field_of_canns_tiling_gives_it_back(name):
    checked = 0
    for number in range(4):
        solution = solved(name, number)
        judged = (solution.baseline and solution.baseline.assessment) or solution.ours
        if judged and judged.legal:
            fields = judged.costing.kernel.free_fields(judged.costing.tiling)
            pinned = solve(name, number, fix={field: int(x) for field, x in fields.items()})
            assert pinned.cycles == judged.cycles, (solution.problem, pinned.message)
            checked += 1
    assert checked


@pytest.mark.parametrize("kind", ["forward", "input gradient", "weight gradient", "gemm"])
def test_the_optimum_does_not_depend_on_the_order_of_the_variables(kind, monkeypatch):
    """With long variables named twice, so that they are cut coarsely first."""
    rng = random.Random(kind)
    layers = [generate.problem(kind, "small", seed) for seed in range(5)]
    expected = [tilesat.solve(layer, replay=False).cycles for layer in layers]

    def shuffled(space):
        order = space.variables + [v for v in space.variables if v.ordered and v.size > 8]
        return rng.sample(order, len(order))

    monkeypatch.setattr(Space, "decision_order", property(shuffled))
    assert [tilesat.solve(layer, replay=False).cycles for layer in layers] == expected
