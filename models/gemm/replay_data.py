"""The values of a GEMM replay, on their way through buffers of the real size."""

from itertools import cycle
from typing import NamedTuple

import numpy as np

from tilesat.models.chip import RESERVED_BYTES
from tilesat.models.expr import align
from tilesat.models.gemm.geometry import Geometry
from tilesat.models.gemm.tiling import Side, Tiling
from tilesat.models.replay import direct, tensors
from tilesat.models.replay.memory import Buffer, Memory, Values, require_multiple
from tilesat.models.units import ACCUMULATOR_BYTES


class Tile(NamedTuple):
    """Where a tile lies in C."""

    entry: int
    top: int
    left: int
    m: int
    n: int


class _Operand:
    """A or B. On the chip both are [width, K], zero-padded to whole fractals."""

    def __init__(
        self,
        name: str,
        geometry: Geometry,
        tiling: Tiling[int],
        side: Side[int],
        l1: Memory,
        l0: Memory,
    ) -> None:
        self._granule, element = geometry.k_granule, geometry.element_bytes
        require_multiple(f"the base block of {name}", side.base, 16)
        slots = 2 if side.l1_double else 1
        chunk_bytes = side.depth // slots * side.base * align(tiling.step_k, 16) * element
        self._l1_slots = cycle(l1.allocate(f"chunk of {name}", chunk_bytes, element, slots))
        step_bytes = side.base * tiling.step_k * element
        halves = 2 if tiling.l0_double else 1
        self._l0_slots = cycle(l0.allocate(f"step of {name}", step_bytes, element, halves))

    def fetch(self, part: tensors.Operand) -> None:
        width, length = part.shape
        self._chunk = _filled(next(self._l1_slots), part, self._padded(width, length))

    def load(self, start: int, length: int) -> Values:
        """A step, from `start` within the chunk."""
        shape = self._padded(len(self._chunk), length)
        return _filled(next(self._l0_slots), self._chunk[:, start : start + shape[1]], shape)

    def _padded(self, width: int, length: int) -> tuple[int, int]:
        return align(width, 16), align(length, self._granule)


def _filled(slot: Buffer, part: tensors.Operand | Values, shape: tuple[int, ...]) -> Values:
    slot.poison()
    held = slot.write(*shape)
    held[:] = tensors.padded(part, shape)
    return held


class Data:
    """Global memory and one core's buffers, which every core uses in turn."""

    def __init__(self, geometry: Geometry, tiling: Tiling[int]) -> None:
        problem, chip = geometry.problem, geometry.chip
        batch, m, n, k = problem.batch, problem.m, problem.n, problem.k
        tensors.require_replayable(A=(batch, m, k), B=(batch, k, n), C=(batch, m, n))
        require_multiple("baseK", tiling.step_k, geometry.k_granule)
        l1 = Memory("L1", chip.l1_bytes + RESERVED_BYTES)
        self._a = _Operand("A", geometry, tiling, tiling.a, l1, Memory("L0A", chip.l0a_bytes))
        self._b = _Operand("B", geometry, tiling, tiling.b, l1, Memory("L0B", chip.l0b_bytes))
        tile_bytes = tiling.a.base * tiling.b.base * ACCUMULATOR_BYTES
        l0c = Memory("L0C", chip.l0c_bytes)
        self._l0c_slots = cycle(
            l0c.allocate("tile", tile_bytes, ACCUMULATOR_BYTES, tiling.l0c_slots)
        )
        self._bias = tensors.operand((n,), seed=3) if problem.bias else None
        if problem.bias:
            size, table = geometry.bias_bytes, Memory("the bias table", chip.bias_table_bytes)
            (self._l1_bias,) = l1.allocate("bias", tiling.b.base * size, size)
            (self._table,) = table.allocate(
                "bias", tiling.b.base * ACCUMULATOR_BYTES, ACCUMULATOR_BYTES
            )

        a = tensors.operand((batch, k, m) if problem.trans_a else (batch, m, k), seed=1)
        b = tensors.operand((batch, n, k) if problem.trans_b else (batch, k, n), seed=2)
        self._a_values = a.mT if problem.trans_a else a
        self._b_values = b if problem.trans_b else b.mT
        self._c = tensors.unwritten((batch, m, n))

    def begin_tile(self, tile: Tile) -> None:
        """The first Mmad starts from the bias table, or from 0."""
        self._tile = tile
        slot = next(self._l0c_slots)
        slot.poison()
        self._sums = slot.write(align(tile.m, 16), align(tile.n, 16))
        if self._bias is None:
            self._sums[:] = 0
            return
        shape = self._sums.shape[1:]
        in_l1 = _filled(self._l1_bias, self._bias[tile.left : tile.left + tile.n], shape)
        self._sums[:] = _filled(self._table, in_l1, shape)

    def fetch(self, operand: str, start: int, length: int) -> None:
        entry, top, left, m, n = self._tile
        if operand == "A":
            self._a.fetch(self._a_values[entry, top : top + m, start : start + length])
        else:
            self._b.fetch(self._b_values[entry, left : left + n, start : start + length])

    def multiply(self, a_start: int, b_start: int, length: int) -> None:
        self._sums += self._a.load(a_start, length) @ self._b.load(b_start, length).T

    def write_tile(self) -> None:
        entry, top, left, m, n = self._tile
        self._c[entry, top : top + m, left : left + n] = self._sums[:m, :n]

    def matches(self) -> bool:
        expected = direct.matrix_product(self._a_values, self._b_values.mT)
        if self._bias is not None:
            expected += self._bias
        return np.array_equal(self._c, expected)
