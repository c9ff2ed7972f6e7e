"""What a tiling implies for one kind of merged group: chunks, prefetch and buffer sizes."""

from typing import NamedTuple

from tilesat.models.conv3d.geometry import ASC_DEVKIT, Geometry
from tilesat.models.conv3d.tiling import Tiling
from tilesat.models.expr import (
    Num,
    all_of,
    any_of,
    ceil_div,
    divides,
    minimum,
    not_,
    round_up,
    where,
)
from tilesat.models.units import BLOCK_BYTES


class Slots(NamedTuple):
    """Bytes of one L1 slot of each kind, and of all that is allocated."""

    input: Num
    weight: Num
    bias: Num
    l1: Num
    l0c: Num


class Chunking(NamedTuple):
    step_k: Num
    input_chunk: Num
    weight_chunk: Num


def slab_bytes(geometry: Geometry, tiling: Tiling[Num]) -> Num:
    """One slab of an M block, on the paths that use the image-to-column load."""
    if geometry.hw_mode:
        return geometry.patch_slab_bytes(1, tiling.block_m)
    return geometry.row_slab_bytes(minimum(tiling.block_m, tiling.core_m))


def slots(geometry: Geometry, tiling: Tiling[Num]) -> Slots:
    element = geometry.element_bytes
    if geometry.pointwise:
        positions = round_up(minimum(tiling.block_m, tiling.core_m), 16)
        input_slot = element * positions * round_up(tiling.input_chunk, 16)
        bias_bytes = BLOCK_BYTES * geometry.has_bias
    else:
        input_slot = tiling.input_chunk // geometry.slab_length * slab_bytes(geometry, tiling)
        bias_bytes = geometry.bias_bytes
    weight = where(tiling.bypass, 0, round_up(element * tiling.weight_chunk * tiling.block_n, 32))
    bias_channels = where(tiling.bias_resident, round_up(tiling.core_cout, 16), tiling.tile_n)
    bias = round_up(bias_bytes * bias_channels, 32)
    l1 = (1 + tiling.input_double) * input_slot + (1 + tiling.weight_double) * weight + bias
    l0c = 4 * (1 + tiling.l0c_double) * (tiling.tile_m * tiling.tile_n)
    return Slots(input_slot, weight, bias, l1, l0c)


def prefetch(geometry: Geometry, tiling: Tiling[Num]) -> tuple[Num, Num]:
    """Whether a full group prefetches its input only (mode 1), and both operands (mode 2)."""
    depth, height = geometry.depth, geometry.height
    reduction = geometry.group.reduction
    possible = all_of(
        geometry.target != ASC_DEVKIT,
        depth.pad_before == depth.pad_after == 0,
        max(height.pad_before, height.pad_after) < height.kernel,
        tiling.input_double,
        tiling.input_chunk < reduction,
        divides(tiling.input_chunk, geometry.group.cin if geometry.pointwise else reduction),
    )
    streamed = any_of(tiling.weight_chunk < reduction, tiling.bypass)
    return all_of(possible, not_(tiling.weight_double)), all_of(
        possible, tiling.weight_double, streamed
    )


def short_group_chunking(geometry: Geometry, tiling: Tiling[Num]) -> Chunking:
    """The kernel retiles the short last group by itself."""
    assert geometry.short_group is not None
    full, short = geometry.group.tap_length, geometry.short_group.tap_length

    def retiled(chunk: Num) -> Num:
        within_tap = where(divides(chunk, short), chunk, geometry.slab_length)
        return where(chunk >= short, ceil_div(chunk, full) * short, within_tap)

    input_chunk, weight_chunk = retiled(tiling.input_chunk), retiled(tiling.weight_chunk)
    fits = all_of(divides(tiling.step_k, input_chunk), divides(tiling.step_k, weight_chunk))
    step_k = where(any_of(tiling.bypass, fits), tiling.step_k, geometry.block_channels)
    return Chunking(step_k, input_chunk, weight_chunk)


def several_steps(geometry: Geometry, tiling: Tiling[Num]) -> Num:
    """Whether a tile of either kind of group takes more than one step, and so uses ping-pong."""
    several = tiling.step_k < geometry.group.reduction
    if geometry.short_group is None:
        return several
    short_step = short_group_chunking(geometry, tiling).step_k
    return any_of(several, short_step < geometry.short_group.reduction)
