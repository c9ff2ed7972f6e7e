"""The replay's buffers, and the values that it moves through them."""

from typing import NamedTuple, cast

import numpy as np

from tilesat.models.backprop_input.admission import MOST_PAD
from tilesat.models.backprop_input.geometry import L1_MARGIN, Geometry
from tilesat.models.backprop_input.tiling import Tiling
from tilesat.models.chip import Chip
from tilesat.models.expr import align
from tilesat.models.problem import Axis
from tilesat.models.replay.direct import input_gradient
from tilesat.models.replay.memory import (
    Buffer,
    Memory,
    Values,
    require_at_most,
    require_multiple,
)
from tilesat.models.replay.tensors import operand, padded, require_replayable, unwritten


class TilePlace(NamedTuple):
    image: int
    plane: int
    position: int
    channel: int
    dy_rows: range


class Buffers(NamedTuple):
    dy: list[Buffer]
    weights: list[Buffer]
    l0a: list[Buffer]
    l0b: list[Buffer]
    l0c: list[Buffer]
    dy_bytes: int
    """Of one buffer."""
    l1_bytes: int
    l0c_bytes: int


def allocate(geometry: Geometry, chip: Chip, tiling: Tiling[int]) -> Buffers:
    """Raises `ReplayFault` if a buffer does not fit or no instruction can take a size."""
    _require_expressible(geometry, tiling)
    element, slab = geometry.element_bytes, geometry.slab_length
    dy_slabs = tiling.dy_steps * tiling.step_k // slab
    dy_bytes = dy_slabs * cast("int", geometry.dy_slab_bytes(tiling.tile_m))
    weight_length = tiling.weight_steps * tiling.step_k
    if geometry.is_float32:
        weight_length = align(weight_length // slab, 2) * slab
    weight_bytes = weight_length * tiling.tile_n * element
    l1 = Memory("L1", chip.l1_bytes + L1_MARGIN)

    halves = min(tiling.l0a_buffers, tiling.l0b_buffers)
    m = align(min(tiling.tile_m, tiling.task_m, geometry.positions), 16)
    n = align(min(tiling.tile_n, tiling.task_n, geometry.channels), 16)
    k = min(tiling.step_k, geometry.reduction)
    l0b_bytes = n * (k + 16 - geometry.block_channels) * element
    l0c_bytes = tiling.tile_m * tiling.tile_n * 4
    # A lone L0C buffer may run on into the free space behind it.
    l0c_room = l0c_bytes if tiling.l0c_buffers > 1 else max(l0c_bytes, m * n * 4)
    require_at_most("a tile's size in L0C", m * n * 4, l0c_room)
    if tiling.l0c_buffers > 1:
        require_multiple("the offset of the second L0C buffer", l0c_bytes, 1024)
    return Buffers(
        l1.allocate("dy chunk", dy_bytes, element, tiling.dy_buffers),
        l1.allocate("weight chunk", weight_bytes, element, tiling.weight_buffers),
        Memory("L0A", chip.l0a_bytes).allocate("dy step", m * k * element, element, halves),
        Memory("L0B", chip.l0b_bytes).allocate("weight step", l0b_bytes, element, halves),
        Memory("L0C", chip.l0c_bytes).allocate("tile", l0c_room, 4, tiling.l0c_buffers),
        dy_bytes,
        dy_bytes * tiling.dy_buffers + weight_bytes * tiling.weight_buffers,
        l0c_bytes * tiling.l0c_buffers,
    )


def _require_expressible(geometry: Geometry, tiling: Tiling[int]) -> None:
    block, slab = geometry.block_channels, geometry.slab_length
    tiles_in_l1 = tiling.block_tiles_m * tiling.block_tiles_n
    require_at_most("the number of tiles whose operands L1 holds", tiles_in_l1, 1)
    if tiling.m_tasks > 1:
        require_multiple("the first position of a task", tiling.task_m, geometry.width.dx)
    require_multiple("the channel count of a task", tiling.task_n, block)
    for side in (tiling.tile_m, tiling.tile_n, tiling.step_k):
        require_multiple("a side of an Mmad", side, block)
    require_multiple("the length of a dy chunk", tiling.dy_steps * tiling.step_k, slab)
    weight_length = min(tiling.weight_steps * tiling.step_k, geometry.reduction)
    require_multiple("the length of a weight chunk", weight_length, slab)
    for axis in (geometry.height, geometry.width):
        require_at_most("Load3D's pad", axis.trail, MOST_PAD)


class DataPath:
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
        axes = [Axis(axis.dx, *axis[2:-1]) for axis in self._geometry.axes]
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
        blocks = padded(source[:, rows.start : rows.stop], (slabs * block, len(rows), width.dy))
        buffer.poison()
        chunk = buffer.write(slabs, self._buffer_rows, width.dy * width.stride, block)
        if geometry.inserts_zeros:
            chunk.fill(0)
        target = chunk[:, rows.start * height.stride - self._top :: height.stride, :: width.stride]
        target[:, : len(rows)] = np.moveaxis(blocks.reshape(slabs, block, len(rows), -1), 1, -1)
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
