"""The values that the replay's instructions move, through buffers of the real size."""

import numpy as np

from tilesat.models.backprop_filter.replay_work import Call, Tile, Work, XChunk
from tilesat.models.expr import align
from tilesat.models.load3d import LAST_POSITION
from tilesat.models.replay import direct
from tilesat.models.replay.layout import in_channel_blocks
from tilesat.models.replay.memory import Memory, Values, require_at_most, require_multiple
from tilesat.models.replay.outcome import ReplayFault
from tilesat.models.replay.tensors import Operand, operand, padded, require_replayable
from tilesat.models.units import ACCUMULATOR_BYTES, MOST_BURSTS, UINT16


class Data:
    def __init__(self, work: Work) -> None:
        self._work = work
        self._geometry = geometry = work.geometry
        self._block, problem = geometry.block_channels, geometry.problem
        x = (problem.batch, problem.cin, *problem.sizes("input"))
        dy = (problem.batch, problem.cout, *(axis.out for axis in problem.axes))
        gradient = (problem.cout, problem.cin, *problem.sizes("kernel"))
        require_replayable(input=x, output=dy, gradient=gradient)
        self._allocate()
        self._x, self._dy = operand(x, seed=1), operand(dy, seed=2)
        taps = range(geometry.depth.kernel)
        self._depths = [(depth, tap) for tap in taps for depth in geometry.depths_of(tap)]
        columns = geometry.taps * geometry.padded_cin
        self._result = np.zeros((len(taps), geometry.padded_cout, columns), np.float32)

    def _allocate(self) -> None:
        work, tiling, chip = self._work, self._work.tiling, self._geometry.chip
        for what, size in (("baseM", tiling.tile_m), ("baseN", tiling.tile_n)):
            require_multiple(what, size, 16)
        for what, size in (
            ("baseK", tiling.step_k),
            ("singleCoreCout", tiling.slice_cout),
            ("singleCoreCin", tiling.slice_cin),
        ):
            require_multiple(what, size, self._block)
        element, l1 = self._geometry.element_bytes, Memory("L1", chip.l1_bytes)
        self._dy_slots = l1.allocate("slot of dy", work.dy_slot_bytes, element, tiling.dy_slots)
        self._x_slots = l1.allocate("slot of x", work.x_slot_bytes, element, tiling.x_slots)
        self._l0a, self._l0b = (
            Memory(name, size).allocate("step", size // work.l0_slots // 32 * 32, element)[0]
            for name, size in (("L0A", chip.l0a_bytes), ("L0B", chip.l0b_bytes))
        )
        l0c = Memory("L0C", chip.l0c_bytes)
        self._l0c = l0c.allocate("tile", work.tile_bytes, ACCUMULATOR_BYTES, tiling.l0c_slots)[0]

    def _plane(self, call: Call) -> tuple[int, int, int]:
        """The image, the output depth and the depth tap."""
        image, index = divmod(call.plane, len(self._depths))
        return image, *self._depths[index]

    def _blocked(self, part: Operand, first: int, blocks: int) -> Values:
        """Channel blocks of [channel, position] as [block, position, channel]."""
        block = self._block
        return in_channel_blocks(part[first * block : (first + blocks) * block], blocks, block)

    def load_dy(self, call: Call, m: Tile, start: int, length: int, slot: int) -> None:
        image, depth, _ = self._plane(call)
        start += call.first_row * self._geometry.out_width
        plane = self._dy[image, :, depth].reshape(-1, self._geometry.positions)
        first, buffer = call.dy.first_block + m.group_block, self._dy_slots[slot]
        buffer.poison()
        chunk = buffer.write(align(m.group_blocks, 16 // self._block), length, self._block)
        chunk[: m.group_blocks] = self._blocked(
            plane[:, start : start + length], first, m.group_blocks
        )
        chunk[m.group_blocks :] = 0

    def load_x(self, call: Call, n: Tile, chunk: XChunk, slot: int, row_wise: bool) -> None:
        geometry = self._geometry
        if chunk.is_empty:
            raise ReplayFault("a chunk of x holds only padding, so its load is empty")
        if row_wise:
            require_at_most("the height of a row-by-row copy", chunk.rows, MOST_BURSTS)
        image, depth, tap = self._plane(call)
        depth = depth * geometry.depth.stride + tap * geometry.depth.dilation
        plane = self._x[image, :, depth - geometry.depth.pad_before]
        row = max(geometry.input_row(call.first_row), 0) + max(chunk.start, 0)
        rows = plane[:, row : row + chunk.rows].reshape(len(plane), -1)
        first, buffer = call.x.first_block + n.group_block, self._x_slots[slot]
        buffer.poison()
        values = self._blocked(rows, first, n.group_blocks)
        buffer.write(*values.shape)[:] = values

    def multiply(
        self, call: Call, m: Tile, n: Tile, start: int, length: int, dy_slot: int, x_slot: int
    ) -> None:
        depth = align(length, 16)
        left = self._l0a.write(align(m.size, 16), depth)[: m.size, :length]
        right = self._l0b.write(depth, align(n.size, 16))[:length, : n.size]
        left[:] = self._transposed(call, m, start, length, dy_slot)
        right[:] = self._unrolled(call, n, start, length, x_slot)
        tile = self._l0c.write(m.size, n.size)
        tile[:] = left @ right + (tile if start else 0)

    def _transposed(self, call: Call, m: Tile, start: int, length: int, slot: int) -> Values:
        work, block = self._work, self._block
        offset = start % work.dy_length
        pitch = tile_pitch = work.dy_chunk(call.rows, start - offset)
        if call.dy.resident and m.column > m.group_block:
            # The kernel finds later tiles by the length of the chunk that it loaded last.
            tile_pitch = work.dy_chunk(call.rows, (call.dy.chunks - 1) * work.dy_length)
        skipped = (m.column - m.group_block) * tile_pitch * block
        chunk = self._dy_slots[slot].read(m.size // block, pitch, block, offset=skipped)
        return chunk[:, offset : offset + length].swapaxes(1, 2).reshape(m.size, length)

    def _unrolled(self, call: Call, n: Tile, start: int, length: int, slot: int) -> Values:
        """Load3D: [position, column], with zeros where a window leaves the rows that L1 holds."""
        geometry, block = self._geometry, self._block
        height, width = geometry.height, geometry.width
        chunk_start = start - start % self._work.x_length
        chunk = self._work.x_chunk(call.rows, chunk_start)
        position = start - chunk_start + chunk_start % geometry.out_width
        column = n.column - n.group_block * geometry.taps
        require_at_most("Load3D's first position", position, LAST_POSITION)
        require_at_most("Load3D's first column", column * block, UINT16)
        blocks, taps = np.divmod(column + np.arange(n.size // block), geometry.taps)
        require_at_most("Load3D's channel count", int(blocks[-1] + 1) * block, UINT16)
        rows, across = np.divmod(position + np.arange(length)[:, None], geometry.out_width)
        rows = rows * height.stride + taps // width.kernel * height.dilation + min(chunk.start, 0)
        across = across * width.stride + taps % width.kernel * width.dilation - width.pad_before
        inside = (rows >= 0) & (rows < chunk.rows) & (across >= 0) & (across < width.size)
        held = self._x_slots[slot].read(n.group_blocks, chunk.rows, width.size, block)
        values = held[blocks, rows * inside, across * inside]
        return np.where(inside[..., None], values, np.float32(0)).reshape(length, n.size)

    def add_to_result(self, call: Call, m: Tile, n: Tile) -> None:
        row = (call.dy.first_block + m.column) * self._block
        column = (call.x.first_block * self._geometry.taps + n.column) * self._block
        target = self._result[self._plane(call)[2], row : row + m.size, column : column + n.size]
        target += self._l0c.read(m.size, n.size)
        self._l0c.poison()

    def matches(self) -> bool:
        geometry, problem = self._geometry, self._geometry.problem
        depth, *window = problem.sizes("kernel")
        blocked = self._result.reshape(depth, -1, geometry.cin_blocks, *window, self._block)
        result = blocked.transpose(1, 2, 5, 0, 3, 4).reshape(
            -1, geometry.padded_cin, depth, *window
        )
        expected = direct.weight_gradient(self._x, self._dy, problem.axes)
        return np.array_equal(result, padded(expected, result.shape))
