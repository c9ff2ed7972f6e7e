"""The operators computed directly, tap by tap, with no tiling. Results are float32.

Layouts are PyTorch's: x and y are [image, channel, depth, height, width], and the weight is
[output channel, input channel within the group, depth, height, width]. `axes` are those of the
forward convolution.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod

import numpy as np
from numpy.typing import NDArray

from tilesat.models.expr import cdiv
from tilesat.models.problem import Axis
from tilesat.models.replay.memory import Values
from tilesat.models.replay.tensors import Operand

# Temporary arrays hold about this many elements.
_PIECE_ELEMENTS = 2**20

_Index = tuple[slice, ...]


def convolution(x: Operand, weight: Operand, axes: Sequence[Axis], groups: int = 1) -> Values:
    y = np.zeros((len(x), len(weight), *(axis.out for axis in axes)), np.float32)
    for tap, in_x, in_y in _meetings(x.shape, y.shape, axes):
        products = _matrices(weight, tap, groups) @ _columns(x[in_x], groups)
        y[in_y] += products.reshape(y[in_y].shape)
    return y


def input_gradient(dy: Operand, weight: Operand, axes: Sequence[Axis], groups: int = 1) -> Values:
    """Also the transposed convolution of `dy`, whose output has the sizes of `axes`."""
    dx = np.zeros((len(dy), weight.shape[1] * groups, *(axis.size for axis in axes)), np.float32)
    for tap, in_x, in_y in _meetings(dx.shape, dy.shape, axes):
        products = _matrices(weight, tap, groups).mT @ _columns(dy[in_y], groups)
        dx[in_x] += products.reshape(dx[in_x].shape)
    return dx


def weight_gradient(x: Operand, dy: Operand, axes: Sequence[Axis]) -> Values:
    dw = np.zeros((dy.shape[1], x.shape[1], *(axis.kernel for axis in axes)), np.float32)
    summed = (0, 2, 3, 4)
    for (depth, row, column), in_x, in_y in _meetings(x.shape, dy.shape, axes):
        factors = dy[in_y].astype(np.float32), x[in_x].astype(np.float32)
        dw[..., depth, row, column] += np.tensordot(*factors, (summed, summed))
    return dw


def matrix_product(a: Operand, b: Operand) -> Values:
    """[..., m, k] by [..., k, n], with the same leading axes."""
    c = np.empty((*a.shape[:-1], b.shape[-1]), np.float32)
    right = b.astype(np.float32)
    rows = max(16 * _PIECE_ELEMENTS * a.shape[-2] // a.size, 1)
    for start in range(0, a.shape[-2], rows):
        part = np.s_[..., start : start + rows, :]
        np.matmul(a[part].astype(np.float32), right, out=c[part])
    return c


def _matrices(weight: Operand, tap: tuple[int, ...], groups: int) -> Values:
    """One tap as [group, output channel, input channel]."""
    depth, row, column = tap
    return weight[..., depth, row, column].astype(np.float32).reshape(groups, -1, weight.shape[1])


def _columns(part: NDArray[np.int8], groups: int) -> Values:
    """As [image, group, channel, position]."""
    images, channels = part.shape[:2]
    return part.astype(np.float32, order="C").reshape(images, groups, channels // groups, -1)


def _meetings(
    x_shape: Sequence[int], y_shape: Sequence[int], axes: Sequence[Axis]
) -> Iterator[tuple[tuple[int, ...], _Index, _Index]]:
    """Each tap with the parts of x and y that it joins, for one piece of y after another."""
    channels = max(x_shape[1], y_shape[1])
    for images, *ranges in _pieces([y_shape[0], *y_shape[2:]], _PIECE_ELEMENTS // channels):
        leading = slice(images.start, images.stop), slice(None)
        for meeting in product(*map(_axis_meetings, axes, ranges)):
            tap, in_x, in_y = zip(*meeting, strict=True)
            yield tap, (*leading, *in_x), (*leading, *in_y)


def _pieces(sizes: Sequence[int], most_positions: int) -> Iterator[tuple[range, ...]]:
    cuts = []
    for axis, size in enumerate(sizes):
        step = max(most_positions // prod(sizes[axis + 1 :]), 1)
        cuts.append([range(start, min(start + step, size)) for start in range(0, size, step)])
    return product(*cuts)


def _axis_meetings(axis: Axis, outputs: range) -> Iterator[tuple[int, slice, slice]]:
    for tap in range(axis.kernel):
        shift = tap * axis.dilation - axis.pad_before
        first = max(outputs.start, cdiv(-shift, axis.stride))
        stop = min(outputs.stop, cdiv(axis.size - shift, axis.stride))
        if first < stop:
            inputs = slice(first * axis.stride + shift, (stop - 1) * axis.stride + shift + 1)
            yield tap, slice(inputs.start, inputs.stop, axis.stride), slice(first, stop)
