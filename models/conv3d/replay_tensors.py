"""Global memory for the forward replay: the tensors as the kernel addresses them."""

from functools import lru_cache

import numpy as np

from tilesat.models.conv3d.geometry import Geometry, Group
from tilesat.models.expr import align, cdiv
from tilesat.models.replay import direct
from tilesat.models.replay.memory import Values
from tilesat.models.replay.outcome import ReplayFault
from tilesat.models.replay.tensors import Operand, operand, require_replayable, unwritten


class Tensors:
    def __init__(self, geometry: Geometry) -> None:
        problem, axes = geometry.problem, geometry.problem.axes
        images = problem.batch if geometry.slice is None else 1
        shapes = {
            "input": (images, problem.cin, *(axis.size for axis in axes)),
            "weight": (problem.cout, problem.cin // problem.groups, *(a.kernel for a in axes)),
            "output": (images, problem.cout, *(axis.out for axis in axes)),
        }
        require_replayable(**shapes)
        self._geometry = geometry
        self._input = operand(shapes["input"], seed=1)
        self._channels_last = np.ascontiguousarray(np.moveaxis(self._input, 1, -1))
        self._weight = operand(shapes["weight"], seed=2)
        self.bias = operand([problem.cout], seed=3)
        self._output = unwritten((images, problem.cout, geometry.out_depth, self._plane))
        self.fractal_weight = lru_cache(maxsize=2)(self._fractal_weight)

    @property
    def _plane(self) -> int:
        return self._geometry.out_height * self._geometry.out_width

    def input_slab(self, image: int, plane: int, block: int) -> Operand:
        """[row, column, channel] of one block of channels, without the zeros that complete it.

        As in NDC1HWC0, the blocks beyond a plane's last are those of the next plane.
        """
        width = self._geometry.block_channels
        planes_on, block = divmod(block, cdiv(self._geometry.problem.cin, width))
        if not 0 <= plane + planes_on < self._geometry.depth.size:
            raise ReplayFault(f"a fetch reads plane {plane + planes_on}, outside the input")
        return self._channels_last[image, plane + planes_on, ..., block * width :][..., :width]

    def _fractal_weight(self, index: int, group: Group) -> Operand:
        """One merged group as [fractal of the reduction, output channel, depth within the fractal].

        The reduction runs over depth taps, blocks of channels, and the taps of height and width.
        """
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
        geometry, problem = self._geometry, self._geometry.problem
        expected = direct.convolution(self._input, self._weight, problem.axes, problem.groups)
        expected = expected.reshape(self._output.shape)
        if geometry.has_bias:
            expected += self.bias[:, None, None]
        part = geometry.slice
        own = np.s_[:] if part is None else np.s_[:, : part.cout, : part.dout, : part.m]
        return np.array_equal(self._output[own], expected[own])
