"""The values that the replay moves through its buffers."""

from typing import NamedTuple, cast

import numpy as np

from tilesat.models.backprop_input.geometry import Geometry
from tilesat.models.backprop_input.replay_buffers import Buffers
from tilesat.models.backprop_input.tiling import Tiling
from tilesat.models.expr import align
from tilesat.models.replay.direct import input_gradient
from tilesat.models.replay.layout import in_channel_blocks
from tilesat.models.replay.memory import Values, require_at_most
from tilesat.models.replay.tensors import operand, padded, require_replayable, unwritten


class TilePlace(NamedTuple):
    image: int
    plane: int
    position: int
    channel: int
    dy_rows: range


class Data:
    """Follows the instructions of one tile after another, on buffers of the real size."""

    def __init__(self, geometry: Geometry, tiling: Tiling[int], buffers: Buffers) -> None:
        self._geometry, self._buffers = geometry, buffers
        self._buffer_rows = cast("int", geometry.buffer_rows(tiling.tile_m))
        batch = geometry.problem.batch
        dy_sizes, dx_sizes = [a.dy for a in geometry.axes], [a.dx for a in geometry.axes]
        dy_shape, dx_shape = (batch, geometry.cout, *dy_sizes), (batch, geometry.cin, *dx_sizes)
        weight_shape = (geometry.cout, geometry.cin, *geometry.problem.sizes("kernel"))
        require_replayable(dy=dy_shape, weight=weight_shape, dx=dx_shape)
        self._dy, self._weight = operand(dy_shape, seed=1), operand(weight_shape, seed=2)
        self._dx = unwritten((batch, geometry.cin, geometry.depth.dx, geometry.positions))
        if geometry.clears_output:
            self._dx.fill(0)
        self._steps = self._tiles = 0

    def matches(self) -> bool:
        axes = [axis.forward for axis in self._geometry.axes]
        expected = input_gradient(self._dy, self._weight, axes)
        return np.array_equal(self._dx.reshape(expected.shape), expected)

    def begin_tile(self, place: TilePlace, positions: int, channels: int) -> None:
        geometry, depth = self._geometry, self._geometry.depth
        self._place, self._positions, self._channels = place, positions, channels
        self._y, self._x = np.divmod(place.position + np.arange(positions), geometry.width.dx)
        self._top = max(int(self._y[0]) - geometry.height.lead, 0)
        first = place.plane + depth.pad_before
        spread = range(first, first - depth.window, -depth.dilation)
        self._taps = [
            (tap, plane // depth.stride)
            for tap, plane in enumerate(spread)
            if 0 <= plane < depth.spread_dy and plane % depth.stride == 0
        ]
        self._tiles += 1
        l0c = self._buffers.l0c[self._tiles % len(self._buffers.l0c)]
        self._sums = l0c.write(align(positions, 16), align(channels, 16))[:positions, :channels]
        self._sums.fill(0)

    def begin_pass(self, number: int) -> None:
        self._tap, self._dy_plane = self._taps[number]

    def _cout_range(self, start: int, length: int) -> slice:
        area = self._geometry.kernel_area
        return slice(start // area, (start + length) // area)

    def fetch_dy(self, start: int, length: int, slot: int) -> None:
        geometry, place, block = self._geometry, self._place, self._geometry.block_channels
        height, width, rows = geometry.height, geometry.width, place.dy_rows
        slabs, buffer = length // geometry.slab_length, self._buffers.dy[slot]
        source = self._dy[place.image, self._cout_range(start, length), self._dy_plane]
        buffer.poison()
        chunk = buffer.write(slabs, self._buffer_rows, width.dy * width.stride, block)
        if geometry.inserts_zeros:
            chunk.fill(0)
        target = chunk[:, rows.start * height.stride - self._top :: height.stride, :: width.stride]
        target[:, : len(rows)] = in_channel_blocks(source[:, rows.start : rows.stop], slabs, block)
        self._dy_chunk, self._dy_start = chunk, start

    def fetch_weights(self, start: int, length: int, slot: int) -> None:
        """The chunk is flipped, and ordered by slab, kernel position and channel of dy."""
        geometry, first, block = self._geometry, self._place.channel, self._geometry.block_channels
        slabs, buffer = length // geometry.slab_length, self._buffers.weights[slot]
        source = self._weight[self._cout_range(start, length), first : first + self._channels]
        flipped = source[:, :, self._tap, ::-1, ::-1]
        blocks = padded(flipped, (slabs * block, self._channels, *flipped.shape[2:]))
        buffer.poison()
        chunk = buffer.write(slabs, geometry.kernel_area, block, self._channels)
        chunk[:] = np.moveaxis(blocks.reshape(slabs, block, self._channels, -1), -1, 1)
        self._weight_chunk, self._weight_start = chunk.reshape(length, -1), start

    def step(self, start: int, length: int) -> None:
        if offset := start % self._geometry.slab_length:
            what = "the end of a step that starts within a slab"
            require_at_most(what, offset + length, self._geometry.slab_length)
        self._steps += 1
        half = self._steps % len(self._buffers.l0a)
        left = self._buffers.l0a[half].write(align(self._positions, 16), length)[: self._positions]
        left[:] = self._load3d(start - self._dy_start, length)
        right = self._buffers.l0b[half].write(length, align(self._channels, 16))
        right[:, : self._channels] = self._weight_chunk[start - self._weight_start :][:length]
        self._sums += left @ right[:, : self._channels]

    def _load3d(self, start: int, length: int) -> Values:
        """Image to column, with zeros wherever the window leaves the spread dy."""
        geometry, block = self._geometry, self._geometry.block_channels
        height, width = geometry.height, geometry.width
        fractals = np.arange(start // block, (start + length) // block)
        slab, kernel_y, kernel_x = np.unravel_index(
            fractals, (len(self._dy_chunk), height.kernel, width.kernel)
        )
        y = self._y[:, None] - height.lead + kernel_y * height.dilation
        x = self._x[:, None] - width.lead + kernel_x * width.dilation
        inside = (y >= 0) & (y < height.spread_dy) & (x >= 0) & (x < width.spread_dy)
        values = self._dy_chunk[slab, (y - self._top) * inside, x * inside]
        return np.where(inside[..., None], values, 0).reshape(self._positions, length)

    def write_tile(self) -> None:
        image, plane, position, channel, _ = self._place
        target = self._dx[image, channel : channel + self._channels, plane, position:]
        target[:, : self._positions] = self._sums.T[: len(target)]
