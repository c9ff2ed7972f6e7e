"""What all operators say alike."""

import pytest

from tilesat import Conv2d, Conv3d, Conv3dBackpropFilter, Conv3dBackpropInput, Gemm, InputError
from tilesat.models.notes import Macs, waste_note
from tilesat.models.registry import kernel_for, operator_for

SHAPE = {"cin": 32, "cout": 32, "input": (4, 16, 16), "kernel": 3, "pad": 1}
CONVOLUTIONS = [Conv3d, Conv3dBackpropInput, Conv3dBackpropFilter]


def waste(problem):
    return [note for note in kernel_for(problem).notes() if "cube's work" in note]


@pytest.mark.parametrize("kind", CONVOLUTIONS)
def test_only_much_waste_is_noted(kind):
    assert waste(kind(**SHAPE | {"cin": 28})) == []
    [note] = waste(kind(**SHAPE | {"cin": 4}))
    assert note.startswith("Whatever the tiling, only 25% of the cube's work is useful: ")


def test_a_gemm_words_its_waste_as_the_others_do():
    [note] = waste(Gemm(m=1, n=128, k=128))
    assert note.startswith("Whatever the tiling, only 6.2% of the cube's work is useful: ")


def test_a_tiny_share_is_not_shown_as_zero():
    [note] = waste_note(Macs(1, 4096), ["one", "two"])
    assert note.endswith("under 0.1% of the cube's work is useful: one; two.")


@pytest.mark.parametrize(
    "problem",
    [
        Conv3dBackpropInput(**SHAPE),
        Conv3dBackpropFilter(**SHAPE),
        Gemm(m=16, n=16, k=16),
        Conv2d(**SHAPE | {"input": (8, 8)}, api="basic"),
    ],
    ids=lambda problem: problem.op,
)
def test_a_stray_target_has_one_reason(problem):
    with pytest.raises(InputError, match="only one kernel, so leave out 'ops-nn'") as caught:
        kernel_for(problem, target="ops-nn")
    assert caught.value.reason == "bad-value"


def test_canns_tiler_does_not_see_a_weight_gradients_quant_scale():
    plain = Conv3dBackpropFilter(**SHAPE)
    heuristic, chip = operator_for(plain).heuristic, kernel_for(plain).chip
    assert heuristic(plain, chip).accepted
    assert heuristic(plain.replace(quant_scale=True), chip) == heuristic(plain, chip)
