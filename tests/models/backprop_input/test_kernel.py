"""What users see: refusals, notes, the baseline and the bundled networks."""

import json

import pytest
from backprop_input_cases import SIMPLE

import tilesat
from tilesat.models.chip import Chip, chip_named
from tilesat.models.errors import InputError
from tilesat.models.problem import Conv3dBackpropInput, Conv3dTranspose, problem_from_record
from tilesat.models.registry import kernel_for
from tilesat.scenarios import networks
from tilesat.solver.search import search
from tilesat.training import gradients

LAYER = Conv3dBackpropInput(cin=32, cout=32, input=(4, 16, 16), kernel=3, pad=1)


@pytest.mark.parametrize(
    ("change", "reason", "words"),
    [
        ({"groups": 2}, "not-covered", "grouped"),
        ({"kernel": 1, "pad": 0, "stride": 2}, "not-covered", "depth stride"),
        ({"pad": 3}, "not-covered", "pad-too-large"),
        ({"soc": "Ascend310P3"}, "not-covered", "Ascend310P3"),
        ({"quant_scale": True}, "not-covered", "quant_scale"),
        ({"stride": 0}, "stride-not-positive", "stride is 0"),
        ({"kernel": 9}, "empty-grad-output", "forward output"),
        ({"cin": 0}, "empty-input", "cin is 0"),
        ({"dtype": "int8"}, "unsupported-dtype", "int8"),
    ],
)
def test_refusals_name_their_cause(change, reason, words):
    with pytest.raises(InputError, match=words) as refused:
        kernel_for(LAYER.replace(**change))
    assert refused.value.reason == reason


def test_there_are_no_targets():
    with pytest.raises(InputError, match="target"):
        kernel_for(LAYER, target="ops-nn")


def test_a_rule_on_the_problem_alone_is_named():
    wide = Conv3dBackpropInput(cin=8, cout=8, input=(1, 1, 8191), kernel=1, stride=(1, 1, 2))
    solution = tilesat.solve(wide)
    assert (solution.status, solution.conflict) == ("infeasible", ("burst-count-range",))


def test_a_shape_that_canns_tiler_refuses_is_solved():
    wide = Conv3dBackpropInput(
        cin=256, cout=16, input=(1, 7, 5280), kernel=(1, 3, 3), stride=(1, 2, 2)
    )
    solution = tilesat.solve(wide)
    assert (solution.status, solution.baseline.refusal) == ("optimal", "l1-overflow")


def test_baseline_cuts_planes_for_the_chips_cores_but_the_public_tiler_does_not():
    problem = LAYER.replace(input=(4, 64, 64))
    assert tilesat.heuristic(problem).tiling["singleCoreM"] == 64 * 64
    assert kernel_for(problem).baseline().tiling["singleCoreM"] == 5 * 64
    assert kernel_for(problem.replace(batch=6)).baseline().tiling["singleCoreM"] == 64 * 64


def test_all_fields_are_the_struct_and_then_the_cores():
    kernel, canns = kernel_for(LAYER), tilesat.heuristic(LAYER).tiling
    assert list(kernel.all_fields(kernel.read(canns)).items()) == [*canns.items(), ("blockDim", 4)]


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        ({"blockDim": 5}, "core-count"),
        ({"baseK": 0}, "field-range"),
        ({"al1Pbuffer": 3}, "field-range"),
        ({"initOutputFlag": 1}, "derived-field"),
        ({"singleCoreCin1": 1}, "derived-field"),
    ],
)
def test_fields_beside_the_pages_rules_are_checked(change, rule):
    fields = tilesat.heuristic(LAYER).tiling | change
    assert [violation.rule for violation in kernel_for(LAYER).violations(fields)] == [rule]


def test_busiest_core_is_the_one_with_the_most_depth_taps():
    """Planes have 1, 2, 3, 3, 2 and 1 taps, so the second of three cores makes six passes."""
    kernel = kernel_for(Conv3dBackpropInput(cin=16, cout=16, input=(6, 4, 4), kernel=(3, 1, 1)))
    cost = kernel.cost(kernel.read(SIMPLE | {"blockDim": 3}))
    assert cost.scalar_cycles == 6 * Chip().step_floor_cycles


def test_a_layer_whose_taps_all_fall_into_the_pad_only_clears_dx():
    problem = LAYER.replace(input=(1, 4, 4), kernel=2, dilation=(2, 1, 1), pad=(1, 0, 0))
    solution = tilesat.solve(problem)
    assert solution.status == "optimal"
    assert solution.ours.counters["mmads"] == 0
    assert solution.costing.traffic == 2 * 32 * 16


def test_clearing_dx_is_costed():
    problem = Conv3dBackpropInput(cin=16, cout=16, input=(1, 8, 8), kernel=1, stride=(1, 2, 2))
    kernel = kernel_for(problem, chip_named("Ascend910B2"))
    edges = {edge.label: edge for edge in kernel.cost(kernel.read(SIMPLE)).graph.transfers()}
    assert edges["clearing dx"].chip_bytes == 2 * 16 * 64
    assert edges["clearing dx"].cycles > 0


@pytest.mark.parametrize(
    ("problem", "words"),
    [
        (LAYER, "does not officially support"),
        (LAYER.replace(dtype="float32"), "less evidence"),
        (LAYER.replace(stride=(1, 2, 2)), "25% of the cube's work is useful"),
        (LAYER.replace(kernel=(4, 16, 16), pad=0), "gemm with m 1, n 32768 and k 32"),
        (LAYER.replace(input=(1, 8, 8), kernel=1, pad=0), "2D layer"),
        (LAYER.replace(cin=3), "19% of the cube's work is useful"),
        (Conv3dTranspose(cin=16, cout=16, input=(2, 2, 2), kernel=2, bias=True), "bias is added"),
    ],
)
def test_notes(problem, words):
    assert any(words in note for note in kernel_for(problem).notes())


def test_a_plain_layer_has_only_the_note_on_support():
    assert len(kernel_for(LAYER).notes()) == 1


@pytest.mark.parametrize("network", ["r3d18", "unet3d"])
def test_bundled_layers_are_proved_and_never_worse_than_canns(network):
    layers = [
        problem_from_record(json.loads(x)) for x in networks()[network].read_text().splitlines()
    ]
    problems = [problem for layer in layers for problem in (layer, *gradients(layer))]
    for problem in problems:
        depth = problem.axes[0]
        if (
            isinstance(problem, Conv3dBackpropInput | Conv3dTranspose)
            and depth.stride <= depth.kernel
        ):
            kernel = kernel_for(problem)
            outcome = search(kernel)
            assert outcome.status == "optimal"
            assert outcome.bound <= kernel.cost(kernel.read(kernel.baseline().tiling)).cycles
