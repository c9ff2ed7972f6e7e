"""The forward rules applied to a tiling, on every core's slice."""

from collections.abc import Iterator

from tilesat.models.conv3d import rules
from tilesat.models.conv3d.buffers import prefetch, several_steps, slots
from tilesat.models.conv3d.geometry import Geometry
from tilesat.models.conv3d.legality_instructions import instruction_checks, load3d_limits
from tilesat.models.conv3d.legality_split import short_group_checks, split_checks
from tilesat.models.conv3d.split import channel_parts
from tilesat.models.conv3d.tiling import (
    DIM_FIELDS,
    FLAG_FIELDS,
    SLICE_FIELDS,
    Tiling,
    completed,
    shares,
)
from tilesat.models.expr import (
    Num,
    align,
    all_of,
    divides,
    not_,
    tabulate,
    where,
)
from tilesat.models.kernel import Fields
from tilesat.models.rules import FIELD_RANGE, Check


def range_checks(geometry: Geometry, fields: Fields) -> Iterator[Check]:
    given = completed(geometry, fields)
    for name in DIM_FIELDS:
        yield rules.CORE_COUNT.check(given[name] >= 1, name + " is {dim}, below 1", dim=given[name])
    # A singleCore field that is too small is the fault of that field, not of the tiles.
    channels, positions = given["singleCoreCo"], given["singleCoreM"]
    if geometry.slice is None:
        channel_share, _, m_share = shares(
            geometry, max(given["nDim"], 1), 1, max(given["mDim"], 1)
        )
        channels, positions = max(channels, channel_share), max(positions, m_share)
    if geometry.hw_mode:
        positions = geometry.out_width
    longest = geometry.padded_reduction
    ranges: dict[str, tuple[int, int | None]] = {
        **dict.fromkeys(SLICE_FIELDS, (1, None)),
        **dict.fromkeys(FLAG_FIELDS, (0, 1)),
        "pBufferFlag": (0, 31),
        "mL0": (1, align(positions, 16)),
        "nL0": (1, align(channels, 16)),
        "kL0": (1, longest),
        "kAL1": (1, longest),
        "mAL1": (given["mL0"], None),
    }
    if given["bl1BypassFlag"] != 1:
        ranges |= {"kBL1": (1, longest), "nBL1": (given["nL0"], None)}
    for name, (low, high) in ranges.items():
        yield FIELD_RANGE.within(name, given[name], low, high)


def checks(geometry: Geometry, tiling: Tiling[Num]) -> Iterator[Check]:
    yield from load3d_limits(geometry.problem)
    yield from _shapes(geometry, tiling)
    yield from _capacities(geometry, tiling)
    yield from (
        _pointwise(geometry, tiling) if geometry.pointwise else instruction_checks(geometry, tiling)
    )
    if geometry.slice is None:
        yield from split_checks(geometry, tiling)
    if geometry.short_group is not None:
        yield from short_group_checks(geometry, tiling)


def _shapes(geometry: Geometry, tiling: Tiling[Num]) -> Iterator[Check]:
    reduction, through_l1 = geometry.group.reduction, not_(tiling.bypass)
    positions = geometry.out_width if geometry.hw_mode else tiling.core_m
    yield rules.L0_GRANULE.multiple("mL0", tiling.tile_m, 16)
    yield rules.L0_GRANULE.multiple("nL0", tiling.tile_n, 16)
    yield rules.L0_GRANULE.multiple("kL0", tiling.step_k, geometry.step_granule)
    yield rules.L1_GRANULE.multiple("kAL1", tiling.input_chunk, geometry.slab_length)
    yield rules.L1_GRANULE.multiple("kBL1", tiling.weight_chunk, geometry.step_granule, through_l1)
    yield rules.L1_GRANULE.multiple("nBL1", tiling.block_n, 16, through_l1)
    chunked = tiling.input_chunk < reduction
    yield rules.KL0_DIVIDES_KAL1.multiple("kAL1", tiling.input_chunk, tiling.step_k, chunked)
    chunked = all_of(through_l1, tiling.weight_chunk < reduction)
    yield rules.KL0_DIVIDES_KBL1.multiple("kBL1", tiling.weight_chunk, tiling.step_k, chunked)
    partial = tiling.block_m < positions
    yield rules.ML0_DIVIDES_MAL1.multiple("mAL1", tiling.block_m, tiling.tile_m, partial)
    partial = all_of(through_l1, tiling.block_n < tiling.core_cout)
    yield rules.NL0_DIVIDES_NBL1.multiple("nBL1", tiling.block_n, tiling.tile_n, partial)


def _capacities(geometry: Geometry, tiling: Tiling[Num]) -> Iterator[Check]:
    chip, several = geometry.chip, several_steps(geometry, tiling)
    for rule, what, side, pingpong, capacity in (
        (rules.L0A_CAPACITY, "mL0", tiling.tile_m, tiling.l0a_pingpong, geometry.input_l0_bytes),
        (rules.L0B_CAPACITY, "nL0", tiling.tile_n, tiling.l0b_pingpong, geometry.weight_l0_bytes),
    ):
        room = where(all_of(pingpong, several), capacity // 2, capacity)
        size = geometry.element_bytes * (side * tiling.step_k)
        yield rule.at_most(f"{what} x kL0 in bytes", size, room)
    allocated = slots(geometry, tiling)
    yield rules.L0C_CAPACITY.at_most("the L0C allocation in bytes", allocated.l0c, chip.l0c_bytes)
    yield rules.L1_CAPACITY.at_most("the L1 allocation in bytes", allocated.l1, chip.l1_bytes)
    yield rules.L0A_ONLY_PINGPONG.check(
        not_(all_of(tiling.l0a_pingpong, not_(tiling.l0b_pingpong), not_(tiling.bypass), several)),
        "pBufferFlag has bit 0 without bit 1, and kL0 {step} makes several steps",
        step=tiling.step_k,
    )
    yield rules.PREFETCH_KBL1.check(
        divides(tiling.weight_chunk, geometry.group.reduction),
        "kBL1 {chunk} does not divide the reduction length {reduction}",
        all_of(prefetch(geometry, tiling)[1], not_(tiling.bypass)),
        chunk=tiling.weight_chunk,
        reduction=geometry.group.reduction,
    )


def _pointwise(geometry: Geometry, tiling: Tiling[Num]) -> Iterator[Check]:
    yield rules.POINTWISE_BYPASS.check(not_(tiling.bypass), "bl1BypassFlag is 1")
    cout = geometry.group.cout

    def furthest(dim: int) -> int:
        return max(part.start + align(len(part), 16) for part in channel_parts(cout, dim))

    per_tile = all_of(geometry.has_bias, not_(tiling.bias_resident))
    reach = tabulate(furthest, tiling.n_dim)
    yield rules.POINTWISE_BIAS.at_most("the end of the bias that is read", reach, cout, per_tile)
