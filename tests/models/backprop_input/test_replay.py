"""The replay, and the objective and counters held against it."""

import pytest
from backprop_input_cases import SIMPLE, small_kernel

from tilesat.assessment import assess
from tilesat.models.problem import Conv3dBackpropInput, Conv3dTranspose
from tilesat.models.registry import kernel_for
from tilesat.models.replay.outcome import ReplayFault, ReplayMode
from tilesat.solver.search import search


@pytest.mark.parametrize("transpose", [False, True])
def test_solvers_tiling_replays_to_the_right_output(transpose):
    replayed = 0
    for seed in range(200, 240):
        kernel = small_kernel(seed, transpose)
        if (fields := search(kernel).fields) is None:
            continue
        tiling = kernel.read(fields)
        literal, folded = (kernel.replay(tiling, ReplayMode(data=data)) for data in (True, False))
        assert literal.matches, (kernel.problem, fields)
        assert literal.counters == folded.counters == kernel.counters(tiling)
        assert literal.cycles == pytest.approx(folded.cycles, abs=1)
        replayed += 1
    assert replayed >= 35


def test_planes_that_nothing_writes_do_not_match():
    problem = Conv3dTranspose(cin=4, cout=4, input=(2, 8, 8), kernel=1, output_padding=(1, 0, 0))
    kernel = kernel_for(problem)
    assert [violation.rule for violation in kernel.violations(SIMPLE)] == ["output-not-cleared"]
    assert kernel.replay(kernel.read(SIMPLE), ReplayMode(data=True)).matches is False


@pytest.mark.parametrize(
    ("change", "rule", "fault"),
    [
        ({"stepKa": 2000}, "l1-overflow", "L1"),
        ({"baseM": 1024, "baseK": 32, "singleCoreM": 1024}, None, None),
        ({"baseM": 1024, "baseK": 48, "singleCoreM": 1024}, "l0a-overflow", "L0A"),
        ({"baseM": 1024, "baseN": 48}, "l0c-overflow", "L0C"),
        ({"baseM": 24}, "base-alignment", "multiple of 16"),
        ({"singleCoreM": 48}, "task-rows", "multiple of 32"),
    ],
)
def test_overflow_or_misalignment_fails_the_replay(change, rule, fault):
    kernel = kernel_for(Conv3dBackpropInput(cin=16, cout=48, input=(1, 32, 32), kernel=1))
    fields = SIMPLE | {"bl0Pbuffer": 1} | change
    assert [violation.rule for violation in kernel.violations(fields)] == [rule] * bool(rule)
    if fault is None:
        assert kernel.replay(kernel.read(fields), ReplayMode(data=True)).matches
    else:
        with pytest.raises(ReplayFault, match=fault):
            kernel.replay(kernel.read(fields), ReplayMode(data=True))


def test_a_step_across_a_slabs_end_fails_the_replay():
    kernel = kernel_for(Conv3dBackpropInput(cin=16, cout=64, input=(1, 8, 8), kernel=(1, 1, 3)))
    fields = SIMPLE | {"baseK": 32, "stepKa": 3, "stepKb": 3}
    assert [violation.rule for violation in kernel.violations(fields)] == ["base-k-straddles"]
    with pytest.raises(ReplayFault, match="within a slab"):
        kernel.replay(kernel.read(fields), ReplayMode(data=True))


LAYERS = [
    Conv3dBackpropInput(cin=128, cout=128, input=(9, 64, 64), kernel=3, pad=1),
    Conv3dBackpropInput(cin=64, cout=128, input=(16, 56, 56), kernel=3, pad=1, stride=2, batch=8),
    Conv3dBackpropInput(cin=256, cout=64, input=(1, 56, 56), kernel=1, batch=32),
    Conv3dBackpropInput(cin=96, cout=72, input=(4, 30, 45), kernel=3, dtype="float32"),
    Conv3dTranspose(cin=128, cout=64, input=(32, 32, 32), kernel=2, stride=2, batch=2),
]


@pytest.mark.parametrize("problem", LAYERS, ids=lambda problem: problem.shape)
def test_objective_is_close_to_the_replay_at_the_optimum(problem):
    kernel = kernel_for(problem)
    outcome = search(kernel)
    replayed = kernel.replay(kernel.read(outcome.fields), ReplayMode(counters=False))
    assert outcome.bound == pytest.approx(replayed.cycles, rel=0.05)


@pytest.mark.parametrize("problem", LAYERS, ids=lambda problem: problem.shape)
def test_objectives_terms_agree_with_the_counters(problem):
    kernel = kernel_for(problem)
    one_task_a_plane = {"singleCoreM": 2**20, "singleCoreCin": 2**10, "blockDim": 1}
    judged = assess(kernel, search(kernel).fields | one_task_a_plane)
    flows = {(flow.label, flow.target): flow for flow in judged.costing.flows}
    counted = judged.counters
    for edge, size, instructions in [
        (("weight", "L1"), "b_bytes", "b_copies"),
        (("dy", "L0A"), "l0a_bytes", "l0a_loads"),
        (("weight", "L0B"), "l0b_bytes", "l0b_loads"),
        (("dx", "L2"), "fixpipe_bytes", "fixpipes"),
    ]:
        assert (flows[edge].size, flows[edge].instructions) == (
            counted[size],
            counted[instructions],
        )
    assert flows["Mmad", "L0C"].instructions == counted["mmads"]
    # Rows of dy are exact only in a plane's first and last tile.
    assert flows["dy", "L1"].size == pytest.approx(counted["a_bytes"], rel=0.05)
    moved = counted["b_bytes"] + counted["fixpipe_bytes"]
    cleared = kernel.baseline().tiling["initOutputFlag"] * counted["fixpipe_bytes"]
    assert judged.costing.traffic - flows["dy", "L1"].size == moved + cleared
