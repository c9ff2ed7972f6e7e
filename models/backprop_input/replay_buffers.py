"""The replay's buffers, allocated as the kernel does it."""

from typing import NamedTuple, cast

from tilesat.models.backprop_input.geometry import L1_MARGIN, Geometry
from tilesat.models.backprop_input.tiling import Tiling
from tilesat.models.expr import align
from tilesat.models.load3d import MOST_PAD
from tilesat.models.replay.memory import (
    Buffer,
    Memory,
    require_at_most,
    require_multiple,
)
from tilesat.models.units import ACCUMULATOR_BYTES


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


def allocate(geometry: Geometry, tiling: Tiling[int]) -> Buffers:
    """Raises `ReplayFault` if a buffer does not fit or no instruction can take a size."""
    _require_expressible(geometry, tiling)
    chip, element, slab = geometry.chip, geometry.element_bytes, geometry.slab_length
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
    l0c_bytes = tiling.tile_m * tiling.tile_n * ACCUMULATOR_BYTES
    padded_tile = m * n * ACCUMULATOR_BYTES
    # A lone L0C buffer may run on into the free space behind it.
    l0c_room = l0c_bytes if tiling.l0c_buffers > 1 else max(l0c_bytes, padded_tile)
    require_at_most("a tile's size in L0C", padded_tile, l0c_room)
    if tiling.l0c_buffers > 1:
        require_multiple("the offset of the second L0C buffer", l0c_bytes, 1024)
    return Buffers(
        l1.allocate("dy chunk", dy_bytes, element, tiling.dy_buffers),
        l1.allocate("weight chunk", weight_bytes, element, tiling.weight_buffers),
        Memory("L0A", chip.l0a_bytes).allocate("dy step", m * k * element, element, halves),
        Memory("L0B", chip.l0b_bytes).allocate("weight step", l0b_bytes, element, halves),
        Memory("L0C", chip.l0c_bytes).allocate(
            "tile", l0c_room, ACCUMULATOR_BYTES, tiling.l0c_buffers
        ),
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
