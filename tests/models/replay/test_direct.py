import random
from itertools import product

import numpy as np
import pytest

from tilesat.models.problem import Axis
from tilesat.models.replay import direct
from tilesat.models.replay.tensors import operand


def by_definition(x, weight, dy, axes, groups):
    """The output and both gradients, one multiply-add of channel matrices at a time."""
    y, dx, dw = np.zeros(dy.shape), np.zeros(x.shape), np.zeros(weight.shape)
    cout, cin = len(weight) // groups, weight.shape[1]
    for group, out, tap in product(
        range(groups), np.ndindex(dy.shape[2:]), np.ndindex(weight.shape[2:])
    ):
        at = [
            o * a.stride + t * a.dilation - a.pad_before
            for o, t, a in zip(out, tap, axes, strict=True)
        ]
        if all(0 <= position < axis.size for position, axis in zip(at, axes, strict=True)):
            ins, outs = (slice(group * count, (group + 1) * count) for count in (cin, cout))
            matrix = weight[outs, :, *tap].astype(float)
            y[:, outs, *out] += x[:, ins, *at] @ matrix.T
            dx[:, ins, *at] += dy[:, outs, *out] @ matrix
            dw[outs, :, *tap] += dy[:, outs, *out].T @ x[:, ins, *at].astype(float)
    return y, dx, dw


@pytest.mark.parametrize("seed", range(20))
def test_convolutions_equal_their_definition(seed, monkeypatch):
    draw = random.Random(seed).randint
    monkeypatch.setattr(direct, "_PIECE_ELEMENTS", draw(1, 400))
    axes = [
        Axis(draw(3, 5), draw(1, 2), draw(1, 3), draw(1, 2), draw(0, 3), draw(0, 2)) for _ in "dhw"
    ]
    groups = draw(1, 2)
    x = operand((2, 3 * groups, *(axis.size for axis in axes)), 1)
    weight = operand((2 * groups, 3, *(axis.kernel for axis in axes)), 2)
    dy = operand((2, 2 * groups, *(axis.out for axis in axes)), 3)
    y, dx, dw = by_definition(x, weight, dy, axes, groups)
    assert np.array_equal(direct.convolution(x, weight, axes, groups), y)
    assert np.array_equal(direct.input_gradient(dy, weight, axes, groups), dx)
    if groups == 1:
        assert np.array_equal(direct.weight_gradient(x, dy, axes), dw)


def test_the_matrix_product_is_exact_in_pieces(monkeypatch):
    monkeypatch.setattr(direct, "_PIECE_ELEMENTS", 20)
    a, b = operand((2, 9, 70), 1), operand((2, 70, 5), 2)
    assert np.array_equal(direct.matrix_product(a, b), a.astype(int) @ b.astype(int))
