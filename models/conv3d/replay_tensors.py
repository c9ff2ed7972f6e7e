"""Global memory for the forward replay: the tensors as the kernel addresses them."""

import numpy as np

from tilesat.models.conv3d.geometry import Geometry, Group
from tilesat.models.expr import align, cdiv
from tilesat.models.problem import Axis
from tilesat.models.replay import direct
from tilesat.models.replay.memory import Values
from tilesat.models.replay.outcome import ReplayFault
from tilesat.models.replay.tensors import Operand, operand, require_replayable, unwritten


class Tensors:
    def __init__(self, geometry: Geometry) -> None:
        problem, part = geometry.problem, geometry.slice
        images, cout, axes = geometry.images, problem.cout, problem.axes
        if part is not None:
            # Only as much of the output is kept, and computed directly, as holds the slice.
            rows = cdiv(part.m, geometry.out_width)
            cout = part.cout
            axes = _cut(geometry.depth, part.dout), _cut(geometry.height, rows), geometry.width
        shapes = {
            "input": (images, problem.cin, *(axis.size for axis in axes)),
            "weight": (problem.cout, problem.cin // problem.groups, *(a.kernel for a in axes)),
            "output": (images, cout, *(axis.out for axis in axes)),
        }
        require_replayable(**shapes)
        self._geometry = geometry
        self._axes = axes
        self._input = operand(shapes["input"], seed=1)
        self._channels_last = np.ascontiguousarray(np.moveaxis(self._input, 1, -1))
        self._weight = operand(shapes["weight"], seed=2)
        self.bias = operand([problem.cout], seed=3)
        self._output = unwritten((images, cout, axes[0].out, axes[1].out * axes[2].out))
        self._latest_weight: dict[int, Operand] = {}

    def input_slab(self, image: int, plane: int, block: int) -> Operand:
        """[row, column, channel] of one block of channels, without the zeros that complete it.

        As in NDC1HWC0, the blocks beyond a plane's last are those of the next plane.
        """
        width = self._geometry.block_channels
        planes_on, block = divmod(block, cdiv(self._geometry.problem.cin, width))
        if not 0 <= plane + planes_on < self._geometry.depth.size:
            raise ReplayFault(f"a fetch reads plane {plane + planes_on}, outside the input")
        return self._channels_last[image, plane + planes_on, ..., block * width :][..., :width]

    def fractal_weight(self, index: int, group: Group) -> Operand:
        """One merged group as [fractal of the reduction, output channel, depth within the fractal].

        The reduction runs over depth taps, blocks of channels, and the taps of height and width.
        """
        if index not in self._latest_weight:
            self._latest_weight = {index: self._merged_weight(index, group)}
        return self._latest_weight[index]

    def _merged_weight(self, index: int, group: Group) -> Operand:
        geometry, width = self._geometry, self._geometry.block_channels
        own = self._weight[index * geometry.group.cout :][: group.cout]
        cin, *kernel = own.shape[1:]
        cout = group.cout * cin // group.cin
        merged = np.zeros((align(group.cout, 16), group.channel_blocks * width, *kernel), np.int8)
        for member in range(group.cin // cin):
            outputs = slice(member * cout, (member + 1) * cout)
            merged[outputs, member * cin : (member + 1) * cin] = own[outputs]
        blocked = merged.reshape(len(merged), group.channel_blocks, width, kernel[0], -1)
        return blocked.transpose(3, 1, 4, 0, 2).reshape(-1, len(merged), width)

    def write(self, image: int, channel: int, depth: int, position: int, tile: Values) -> None:
        """`tile` is [position, channel]."""
        place = self._output[image, channel:, depth, position:][: tile.shape[1], : len(tile)]
        if not np.isnan(place).all():
            raise ReplayFault(f"channel {channel:,} at position {position:,} is written twice")
        place[:] = tile.T

    def output_is_right(self) -> bool:
        geometry, cout = self._geometry, self._output.shape[1]
        groups = geometry.problem.groups
        expected = direct.convolution(self._input, self._weight[:cout], self._axes, groups)
        expected = expected.reshape(self._output.shape)
        if geometry.has_bias:
            expected += self.bias[:cout, None, None]
        positions = None if geometry.slice is None else geometry.slice.m
        return np.array_equal(self._output[..., :positions], expected[..., :positions])


def _cut(axis: Axis, outputs: int) -> Axis:
    return axis._replace(pad_after=axis.pad_after - (axis.out - outputs) * axis.stride)
