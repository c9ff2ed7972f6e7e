"""What holds for every operator."""

import random

import generate
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tilesat
from tilesat.models.chip import chip_named
from tilesat.models.space import Space

each_kind = pytest.mark.parametrize("kind", generate.KINDS)
sizes = st.sampled_from(["small", "odd", "prime", "ordinary"])
seeds = st.integers(0, 10**6)


def in_search_space(solution):
    """The solver leaves out two L0 modes of the forward kernel, and the last bytes of L1."""
    theirs = solution.baseline.assessment
    low_mode = theirs.tiling.get("pBufferFlag", 2) & 2 == 0 and not theirs.tiling["bl1BypassFlag"]
    return not low_mode and theirs.costing.measures["l1_bytes"] <= solution.chip.l1_bytes


@each_kind
@settings(max_examples=8)
@given(size=sizes, seed=seeds)
def test_the_optimum_is_legal_repeatable_and_no_worse_than_canns(kind, size, seed):
    problem = generate.problem(kind, size, seed)
    solution = tilesat.solve(problem)
    assert solution.tiling == tilesat.solve(problem, replay=False).tiling
    theirs = solution.baseline.assessment if solution.baseline else None
    if theirs and theirs.legal and in_search_space(solution):
        assert solution.cycles <= theirs.cycles
    if solution.status != "infeasible":
        assert solution.status == "optimal"
        verdict = tilesat.verify(problem, solution.tiling, solve=False)
        assert (verdict.legal, verdict.cycles) == (True, solution.cycles)


@each_kind
@settings(max_examples=6)
@given(size=sizes, seed=seeds, growth=st.sampled_from([1.1, 1.5, 2]), data=st.data())
def test_a_larger_chip_is_never_slower(kind, size, seed, growth, data):
    problem = generate.problem(kind, size, seed)
    chip = chip_named(problem.soc)
    name = data.draw(st.sampled_from(["cores", "l1_bytes", "l0a_bytes", "l0c_bytes", "l2_bytes"]))
    larger = chip.replace(**{name: int(getattr(chip, name) * growth)})
    before, after = (tilesat.solve(problem, each, replay=False) for each in (chip, larger))
    # The host, not the tiling, switches from HW mode to whole rows once L1 holds them.
    if before.tiling and before.kernel == after.kernel:
        assert after.cycles <= before.cycles


@each_kind
def test_fixing_every_field_of_canns_tiling_gives_it_back(kind):
    checked = 0
    for seed in range(6):
        problem = generate.problem(kind, "odd", seed)
        solution = tilesat.solve(problem, replay=False)
        judged = (solution.baseline and solution.baseline.assessment) or solution.ours
        if judged and judged.legal:
            fields = judged.costing.kernel.free_fields(judged.costing.tiling)
            pinned = tilesat.solve(problem, fix={name: int(x) for name, x in fields.items()})
            assert pinned.cycles == judged.cycles, (problem, pinned.message)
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
