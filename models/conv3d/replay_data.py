"""Real values through buffers of the real size, addressed as the forward kernel's tiling says."""

from itertools import cycle
from typing import cast

import numpy as np
from numpy.typing import NDArray

from tilesat.models.conv3d.buffers import slots
from tilesat.models.conv3d.geometry import Geometry
from tilesat.models.conv3d.replay_shapes import Cursor, InputBlock, InputChunk, Tile, reach
from tilesat.models.conv3d.replay_tensors import Tensors
from tilesat.models.conv3d.tiling import Tiling
from tilesat.models.expr import align, cdiv
from tilesat.models.load3d import LAST_POSITION
from tilesat.models.problem import Axis
from tilesat.models.replay.memory import Buffer, Memory, Values, require_at_most, require_multiple
from tilesat.models.replay.outcome import ReplayFault
from tilesat.models.units import ACCUMULATOR_BYTES, BLOCK_BYTES, MOST_BURSTS, UINT16

# Stays negative whatever offset is added to it.
_PADDING = -(2**40)


class _L0:
    """L0A or L0B: whole, or as two halves that the steps of a tile take in turn."""

    def __init__(self, name: str, capacity: int, element_bytes: int, pingpong: int) -> None:
        (self._whole,) = Memory(name, capacity).allocate("operand", capacity, element_bytes)
        half = capacity // 2 // BLOCK_BYTES * BLOCK_BYTES
        halves = Memory(name, capacity).allocate("ping-pong half", half, element_bytes, 2)
        self._in_turn = halves if pingpong else [self._whole] * 2

    def for_step(self, index: int, steps: int) -> Buffer:
        return self._in_turn[index % 2] if steps > 1 else self._whole


class DataMover:
    """Follows the walk. Each method does to the values what its instructions do."""

    def __init__(self, geometry: Geometry, tiling: Tiling[int]) -> None:
        self.cursor = Cursor()
        self.tensors = Tensors(geometry)
        self._geometry = geometry
        self._tiling = tiling
        _require_whole_fractals(geometry, tiling)
        self._allocate()
        # The slot that each chunk was last fetched into.
        self._input_in: dict[int, Buffer] = {}
        self._weight_in: dict[int, Buffer] = {}

    def _allocate(self) -> None:
        geometry, tiling, chip = self._geometry, self._tiling, self._geometry.chip
        element = geometry.element_bytes
        input_slot, weight_slot, bias_slot = cast("tuple[int, ...]", slots(geometry, tiling))[:3]
        l1 = Memory("L1", chip.l1_bytes)
        inputs = l1.allocate("input slot", input_slot, element, 1 + tiling.input_double)
        weights = l1.allocate("weight slot", weight_slot, element, 1 + tiling.weight_double)
        self._input_slots, self._weight_slots = cycle(inputs), cycle(weights)
        # The pointwise kernel gives each channel's bias a whole block.
        per_channel = BLOCK_BYTES if geometry.pointwise else geometry.bias_element_bytes
        (self._bias_slot,) = l1.allocate("bias slot", bias_slot, per_channel)
        names = ("L0B", "L0A") if geometry.pointwise else ("L0A", "L0B")
        self._input_l0 = _L0(names[0], geometry.input_l0_bytes, element, tiling.l0a_pingpong)
        self._weight_l0 = _L0(names[1], geometry.weight_l0_bytes, element, tiling.l0b_pingpong)
        size, l0c = ACCUMULATOR_BYTES * tiling.tile_m * tiling.tile_n, chip.l0c_bytes
        self._l0c_slots = cycle(
            Memory("L0C", l0c).allocate("tile", size, ACCUMULATOR_BYTES, 1 + tiling.l0c_double)
        )
        if geometry.has_bias and not geometry.pointwise:
            table = Memory("the bias table", chip.bias_table_bytes)
            table.allocate("bias", ACCUMULATOR_BYTES * tiling.tile_n, ACCUMULATOR_BYTES)

    def begin_tile(self, tile: Tile, block: InputBlock) -> None:
        geometry, cursor = self._geometry, self.cursor
        self._tile, self._block = tile, block
        self._position = cursor.block_position + cursor.tile_position
        self._channel = cursor.block_channel + cursor.tile_channel
        self._require_full_unless_last()
        self._width = align(tile.channels, 16)
        self._sums = next(self._l0c_slots).write(align(tile.positions, 16), self._width)
        self._sums[:] = 0
        first, last = cursor.block_position, cursor.block_position + block.positions - 1
        row = geometry.out_width
        self._rows = reach(geometry.height, first // row, last // row)
        self._columns = range(geometry.width.size)
        if geometry.hw_mode:
            self._columns = reach(geometry.width, first % row, last % row)
        self._pixels = self._pixels_of_tile()

    def _require_full_unless_last(self) -> None:
        """The kernel shortens a tile where its slice or HW row ends, never where a block does."""
        tile, tiling, cursor = self._tile, self._tiling, self.cursor
        end, row = self._position + tile.positions, self._geometry.out_width
        is_last = end % row == 0 if self._geometry.hw_mode else end == cursor.positions.stop
        if tile.positions < tiling.tile_m and not is_last:
            raise ReplayFault(f"the tile at position {self._position:,} runs past its M block")
        if tile.channels < tiling.tile_n and self._channel + tile.channels < cursor.channels.stop:
            raise ReplayFault(f"the tile at channel {self._channel:,} runs past its N block")

    def _pixels_of_tile(self) -> NDArray[np.intp]:
        """[position, tap of height and width]: the input's place in a slab; below 0 in a pad."""
        geometry, cursor = self._geometry, self.cursor
        positions = np.arange(self._tile.positions)[:, None]
        if geometry.pointwise:
            return positions + cursor.tile_position
        if not geometry.hw_mode:
            start = cursor.block_position % geometry.out_width + cursor.tile_position
            require_at_most("mStartPt", start, LAST_POSITION)
        rows, columns = np.divmod(positions + self._position, geometry.out_width)
        rows = _within(geometry.height, rows, self._rows, len(self._columns))
        columns = _within(geometry.width, columns, self._columns, 1)
        return (rows[:, :, None] + columns[:, None, :]).reshape(len(rows), -1)

    def fetch_bias(self, channels: int) -> None:
        start = self.cursor.channels.start if self._tiling.bias_resident else self._channel
        start += self.cursor.group * self._geometry.group.cout
        self._bias_slot.poison()
        slot = self._bias_slot.write(align(channels, 16))
        slot[:channels], slot[channels:] = self.tensors.bias[start : start + channels], 0

    def load_bias(self) -> None:
        offset = self._channel - self.cursor.channels.start if self._tiling.bias_resident else 0
        self._sums += self._bias_slot.read(self._width, offset=offset)

    def fetch_input(self, index: int, chunk: InputChunk | None) -> None:
        slot = self._input_in[index] = next(self._input_slots)
        slot.poison()
        if chunk is None:
            return
        geometry, plan, block = self._geometry, self._tile.plan, self._block
        width, blocks = geometry.block_channels, plan.group.channel_blocks
        count = chunk.zeros_before + chunk.slabs + chunk.zeros_after
        if chunk.last:
            count = (plan.length - index * plan.input.chunk) // width
        if not geometry.pointwise:
            if count > blocks:
                require_multiple("the number of slabs in a chunk of several taps", count, blocks)
            require_at_most("channelSize", count * width, UINT16)
            bursts = block.rows if geometry.hw_mode else min(chunk.slabs, blocks)
            require_at_most("blockCount", bursts, MOST_BURSTS)
        slabs = slot.write(count, block.rows, block.columns, width)
        slabs[:] = 0
        first_tap, first_block = divmod(index * plan.input.chunk // geometry.slab_length, blocks)
        first_block += self.cursor.group * geometry.group.channel_blocks
        for slab in range(chunk.zeros_before, chunk.zeros_before + chunk.slabs):
            values = self._slab(first_tap + slab // blocks, first_block + slab % blocks)
            slabs[slab, ..., : values.shape[-1]] = values

    def _slab(self, tap: int, channel_block: int) -> NDArray[np.int8]:
        depth, cursor = self._geometry.depth, self.cursor
        plane = cursor.depth * depth.stride + tap * depth.dilation - depth.pad_before
        slab = self.tensors.input_slab(cursor.image, plane, channel_block)
        if self._geometry.pointwise:
            first = cursor.block_position
            return slab.reshape(-1, slab.shape[-1])[first : first + self._block.positions]
        return slab[self._rows.start : self._rows.stop, self._columns.start : self._columns.stop]

    def fetch_weight(self, index: int) -> None:
        plan, width = self._tile.plan, align(self._tile.weight.channels, 16)
        assert plan.weight is not None
        slot = self._weight_in[index] = next(self._weight_slots)
        slot.poison()
        depth = self._geometry.block_channels
        fractals = slot.write(cdiv(plan.weight_length(index), depth), width, depth)
        if len(fractals) > 1 and not self._geometry.pointwise:
            require_at_most("srcStride", align(plan.group.cout, 16) - width, UINT16)
        start = index * plan.weight.chunk // depth
        self._read_weight(fractals, start, self.cursor.block_channel, self._tiling.block_n)

    def _read_weight(self, into: Values, start: int, channel: int, declared_width: int) -> None:
        geometry = self._geometry
        weight = self.tensors.fractal_weight(self.cursor.group, self._tile.plan.group)
        part = weight[start : start + len(into), channel : channel + into.shape[1]]
        if geometry.pointwise:
            into[:] = 0
        else:
            self._require_readable(channel, into.shape[1], declared_width)
        into[: len(part), : part.shape[1]] = part

    def _require_readable(self, channel: int, width: int, declared_width: int) -> None:
        """From FRACTAL_Z_3D, a read that is declared as wide as the weight is one plain run."""
        cout, granule = self._geometry.group.cout, min(self._geometry.block_channels, 16)
        padded = align(self._tile.plan.group.cout, 16)
        require_multiple("a weight read's first channel", channel, granule)
        if channel + width > padded:
            raise ReplayFault(f"a read ends at channel {channel + width:,} of {padded:,}")
        if declared_width >= cout and (declared_width, width) != (align(cout, 16), padded):
            raise ReplayFault(
                f"{width:,} of the weight's {padded:,} channels are read as one run "
                f"of width {declared_width:,}"
            )

    def step(self, index: int, live: bool) -> None:
        plan, depth = self._tile.plan, self._geometry.block_channels
        fractals, positions = cdiv(plan.step_length(index), depth), self._tile.positions
        left = self._input_l0.for_step(index, plan.steps)
        inputs = left.write(align(positions, 16), fractals, depth)[:positions]
        weights = self._weight_l0.for_step(index, plan.steps).write(fractals, self._width, depth)
        if live:
            self._load_input(inputs, index)
        else:
            inputs[:] = 0
        self._load_weight(weights, index)
        right = weights.transpose(1, 0, 2).reshape(self._width, -1)
        self._sums[:positions] += inputs.reshape(positions, -1) @ right.T

    def _load_input(self, into: Values, step: int) -> None:
        plan, depth = self._tile.plan, self._geometry.block_channels
        chunk, step_in_chunk = divmod(step, plan.input.steps)
        if not self._geometry.pointwise:
            require_at_most("kStartPt", step_in_chunk * plan.step, UINT16)
        start = step_in_chunk * plan.step // depth
        slab_pixels = self._block.rows * self._block.columns
        slabs, taps = np.divmod(np.arange(start, start + into.shape[1]), self._pixels.shape[1])
        pixels = self._pixels[:, taps] + slabs * slab_pixels
        held = self._input_in[chunk].read((int(slabs[-1]) + 1) * slab_pixels, depth)
        held.take(pixels, axis=0, out=into, mode="clip")
        into[pixels < 0] = 0

    def _load_weight(self, into: Values, step: int) -> None:
        plan, (fractals, width, depth) = self._tile.plan, into.shape
        if plan.weight is None:
            self._read_weight(into, step * plan.step // depth, self._channel, self._tiling.tile_n)
            return
        chunk, step_in_chunk = divmod(step, plan.weight.steps)
        block_width = align(self._tile.weight.channels, 16)
        offset = step_in_chunk * plan.step * block_width
        held = self._weight_in[chunk].read(fractals, block_width, depth, offset=offset)
        into[:] = held[:, self.cursor.tile_channel :][:, :width]

    def write(self) -> None:
        cursor, tile = self.cursor, self._tile
        channel = cursor.group * self._geometry.group.cout + self._channel
        sums = self._sums[: tile.positions, : tile.channels]
        self.tensors.write(cursor.image, channel, cursor.depth, self._position, sums)


def _within(axis: Axis, outputs: NDArray[np.intp], held: range, pitch: int) -> NDArray[np.intp]:
    """[output, tap]: the offset of its input in a slab that holds `held` of the axis."""
    inputs = outputs * axis.stride + np.arange(axis.kernel) * axis.dilation - axis.pad_before
    return np.where((inputs >= 0) & (inputs < axis.size), (inputs - held.start) * pitch, _PADDING)


def _require_whole_fractals(geometry: Geometry, tiling: Tiling[int]) -> None:
    require_multiple("mL0", tiling.tile_m, 16)
    require_multiple("nL0", tiling.tile_n, 16)
    require_multiple("kL0", tiling.step_k, geometry.step_granule)
    require_multiple("nBL1", tiling.block_n, 16)
    require_multiple("kBL1", tiling.weight_chunk, geometry.step_granule)
