"""The replay, the closed forms and the rules check each other."""

import random

import pytest
from backprop_filter_cases import random_fields, small_kernel, with_best_bound

from tilesat.models.chip import Chip
from tilesat.models.problem import Conv3dBackpropFilter
from tilesat.models.registry import kernel_for
from tilesat.models.replay.outcome import ReplayFault, ReplayMode
from tilesat.solver.search import search

WITH_DATA = ReplayMode(data=True)


def test_the_solvers_tilings_compute_the_gradient():
    rng, replayed = random.Random(3), 0
    while replayed < 60:
        kernel = small_kernel(rng)
        if (fields := search(kernel).fields) is not None:
            assert kernel.replay(kernel.read(fields), WITH_DATA).matches, (kernel.problem, fields)
            replayed += 1


def test_any_legal_tiling_replays_as_the_closed_forms_say():
    rng, legal = random.Random(4), 0
    for _ in range(200):
        kernel = kernel_for(small_kernel(rng, side=16, most_pad=5).problem, Chip(cores=3))
        fields = random_fields(rng, kernel)
        tiling, broken = kernel.read(fields), dict(kernel.violations(fields))
        if "padding-only-chunk" in broken and kernel.geometry.planes:
            with pytest.raises(ReplayFault):
                kernel.replay(tiling, WITH_DATA)
        if broken or not kernel.geometry.planes:
            continue
        legal += 1
        literal, folded = kernel.replay(tiling, WITH_DATA), kernel.replay(tiling, ReplayMode())
        assert literal.matches, (kernel.problem, fields)
        assert literal.counters == folded.counters == kernel.counters(tiling)
        assert literal.cycles == folded.cycles
    assert legal > 80


def test_traffic_equals_the_counters():
    rng = random.Random(5)
    for _ in range(400):
        kernel = kernel_for(small_kernel(rng, 80, 30, most_pad=1).problem)
        fields = random_fields(rng, kernel)
        if not kernel.violations(fields):
            tiling = kernel.read(fields)
            moved = sum(kernel.counters(tiling)[f"{x}_bytes"] for x in ("a", "b", "atomic"))
            assert kernel.cost(tiling).graph.traffic == moved, (kernel.problem, fields)


KERNEL = kernel_for(Conv3dBackpropFilter(cin=32, cout=64, input=(1, 10, 10), kernel=(1, 3, 3)))
LEGAL = {
    "baseM": 32,
    "baseN": 48,
    "baseK": 16,
    "stepM": 2,
    "stepN": 1,
    "stepKa": 2,
    "stepKb": 2,
    **{f"{name}Pbuffer": 2 for name in ("al0", "bl0", "cl0", "al1", "bl1")},
    "iterateOrder": 0,
    "singleCoreCout": 64,
    "singleCoreCin": 32,
    "singleCoreHo": 8,
}


def test_the_cost_graph_of_one_call_agrees_with_the_counters():
    tiling = KERNEL.read(with_best_bound(KERNEL, LEGAL))
    counted = KERNEL.counters(tiling)
    edges = {(e.label, e.target.value): e for e in KERNEL.cost(tiling).graph.transfers()}
    for edge, size, instructions in (
        (("dy", "L1"), "a_bytes", "a_copies"),
        (("x", "L1"), "b_bytes", "b_copies"),
        (("dy", "L0A"), "l0a_bytes", "l0a_loads"),
        (("x", "L0B"), "l0b_bytes", "l0b_loads"),
        (("products", "L0C"), "mmad_fractals", "mmad_count"),
        (("atomic adds", "L2"), "atomic_bytes", "fixpipe_count"),
    ):
        assert (edges[edge].size, edges[edge].instructions) == (
            counted[size],
            counted[instructions],
        )


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"bl1Bound": 160}, "bl1-bound-too-small"),
        ({"stepKa": 4000}, "l1-overflow"),
        ({"baseM": 512, "stepM": 1}, "l0c-overflow"),
        ({"baseM": 24}, "base-alignment"),
        ({"singleCoreCin": 20}, "slice-alignment"),
    ],
)
def test_an_overflowing_or_misaligned_tiling_fails(changes, rule):
    fields = with_best_bound(KERNEL, LEGAL) | changes
    assert [violation.rule for violation in KERNEL.violations(fields)] == [rule]
    with pytest.raises(ReplayFault):
        KERNEL.replay(KERNEL.read(fields), WITH_DATA)


def test_uneven_resident_chunks_give_a_wrong_result():
    fields = with_best_bound(KERNEL, LEGAL | {"stepKa": 3})
    assert [violation.rule for violation in KERNEL.violations(fields)] == ["resident-a-uneven"]
    assert KERNEL.replay(KERNEL.read(fields), WITH_DATA).matches is False
