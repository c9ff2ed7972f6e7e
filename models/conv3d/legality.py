"""The forward rules applied to a tiling, on every core's slice."""

from collections.abc import Iterator
from math import gcd

from tilesat.models.conv3d import rules
from tilesat.models.conv3d.buffers import prefetch, short_group_chunking, slots
from tilesat.models.conv3d.geometry import ASC_DEVKIT, Geometry
from tilesat.models.conv3d.split import channel_parts, core_slices, parts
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
    any_of,
    cdiv,
    ceil_div,
    divides,
    eq,
    minimum,
    not_,
    round_up,
    tabulate,
    where,
)
from tilesat.models.kernel import Fields
from tilesat.models.rules import FIELD_RANGE, Check

_UINT16, _UINT12 = 65535, 4095
LAST_M_START = 32767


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
    yield from _load3d_limits(geometry)
    yield from _shapes(geometry, tiling)
    yield from _capacities(geometry, tiling)
    yield from (
        _pointwise(geometry, tiling) if geometry.pointwise else _instructions(geometry, tiling)
    )
    if geometry.slice is None:
        yield from _split(geometry, tiling)
    if geometry.short_group is not None:
        yield from _short_group(geometry, tiling)


def _load3d_limits(geometry: Geometry) -> Iterator[Check]:
    height, width = geometry.height, geometry.width
    pad = max(height.pad_before, height.pad_after, width.pad_before, width.pad_after)
    yield rules.LOAD3D_STRIDE.at_most("the stride", max(height.stride, width.stride), 63)
    yield rules.LOAD3D_PAD.at_most("the pad", pad, 255)
    yield rules.LOAD3D_DILATION.at_most("the dilation", max(height.dilation, width.dilation), 255)
    yield rules.LOAD3D_KERNEL.at_most("a kernel side", max(height.kernel, width.kernel), 511)
    yield rules.LOAD3D_KERNEL_AREA.at_most("a slab's length", geometry.slab_length, _UINT16)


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


def _several_steps(geometry: Geometry, tiling: Tiling[Num]) -> Num:
    several = tiling.step_k < geometry.group.reduction
    if geometry.short_group is None:
        return several
    short_step = short_group_chunking(geometry, tiling).step_k
    return any_of(several, short_step < geometry.short_group.reduction)


def _capacities(geometry: Geometry, tiling: Tiling[Num]) -> Iterator[Check]:
    chip, several_steps = geometry.chip, _several_steps(geometry, tiling)
    for rule, what, side, pingpong, capacity in (
        (rules.L0A_CAPACITY, "mL0", tiling.tile_m, tiling.l0a_pingpong, geometry.input_l0_bytes),
        (rules.L0B_CAPACITY, "nL0", tiling.tile_n, tiling.l0b_pingpong, geometry.weight_l0_bytes),
    ):
        room = where(all_of(pingpong, several_steps), capacity // 2, capacity)
        size = geometry.element_bytes * (side * tiling.step_k)
        yield rule.at_most(f"{what} x kL0 in bytes", size, room)
    allocated = slots(geometry, tiling)
    yield rules.L0C_CAPACITY.at_most("the L0C allocation in bytes", allocated.l0c, chip.l0c_bytes)
    yield rules.L1_CAPACITY.at_most("the L1 allocation in bytes", allocated.l1, chip.l1_bytes)
    yield rules.L0A_ONLY_PINGPONG.check(
        not_(
            all_of(
                tiling.l0a_pingpong, not_(tiling.l0b_pingpong), not_(tiling.bypass), several_steps
            )
        ),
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


def keeps_depth_taps(geometry: Geometry, slabs: Num) -> Num:
    blocks, depth = geometry.group.channel_blocks, geometry.depth
    adjacent = depth.kernel == 1 or (
        depth.dilation == 1
        and depth.pad_before == depth.pad_after == 0
        and geometry.merged_groups == 1
    )
    return any_of(divides(slabs, blocks), divides(blocks, slabs), all_of(slabs < blocks, adjacent))


def _last_channels(geometry: Geometry, tiling: Tiling[Num]) -> Num:
    if geometry.slice is not None:
        return geometry.slice.cout
    return tabulate(lambda dim: len(channel_parts(geometry.group.cout, dim)[-1]), tiling.n_dim)


def _last_part(geometry: Geometry, extent: int, dim: Num, share: Num) -> Num:
    if geometry.slice is not None:
        return share
    return tabulate(lambda cores: (extent - 1) % cdiv(extent, cores) + 1, dim)


def _instructions(geometry: Geometry, tiling: Tiling[Num]) -> Iterator[Check]:
    group, chip = geometry.group, geometry.chip
    slabs = tiling.input_chunk // geometry.slab_length
    yield rules.KAL1_DEPTH.check(
        keeps_depth_taps(geometry, slabs),
        "a chunk of {slabs} slabs straddles depth taps of {blocks} slabs",
        slabs=slabs,
        blocks=group.channel_blocks,
    )
    width, padded = where(tiling.bypass, tiling.tile_n, tiling.block_n), align(group.cout, 16)
    narrowest = round_up(_last_channels(geometry, tiling), 16)
    yield rules.WEIGHT_WIDTH.check(
        any_of(width < group.cout, all_of(eq(width, padded), eq(narrowest, padded))),
        "the weight is fetched {width} wide, but the tensor has {padded} and a core {narrowest}",
        width=width,
        padded=padded,
        narrowest=narrowest,
    )
    yield rules.BIAS_TABLE.at_most(
        "nL0", tiling.tile_n, chip.bias_table_bytes // 4, geometry.has_bias
    )
    l0b_alone = all_of(tiling.bypass, tiling.l0b_pingpong, not_(tiling.l0a_pingpong))
    yield rules.L0B_ONLY_PINGPONG.check(
        _last_part(geometry, geometry.out_depth, tiling.depth_dim, tiling.core_depth) > 1,
        "pBufferFlag has bit 1 without bit 0 under bypass, and a core has 1 output depth",
        all_of(l0b_alone, _several_steps(geometry, tiling)),
    )
    yield rules.BYPASS_BL1_DOUBLE.check(
        not_(all_of(tiling.bypass, prefetch(geometry, tiling)[1])),
        "bit 4 of pBufferFlag turns on weight prefetch under bypass",
    )
    yield _k_start(tiling.input_chunk, tiling.step_k, group.reduction)
    yield rules.CHANNEL_BLOCKS.at_most(
        "a chunk's channels", slabs * geometry.block_channels, _UINT16
    )
    if geometry.hw_mode:
        rows = min(geometry.height.size, geometry.height.window)
        yield rules.CHANNEL_BLOCKS.at_most("a chunk's rows", rows, _UINT12)
    else:
        blocks = minimum(slabs, group.channel_blocks)
        yield rules.CHANNEL_BLOCKS.at_most("a copy's blocks", blocks, _UINT12)
        # The first block of the first core; `walked_checks` covers all the others.
        start = (
            ceil_div(minimum(tiling.block_m, tiling.core_m), tiling.tile_m) - 1
        ) * tiling.tile_m
        yield rules.LOAD3D_M_START.at_most("mStartPt", start, LAST_M_START)
    if padded > _UINT16:
        strided = all_of(
            not_(tiling.bypass),
            tiling.block_n < group.cout,
            tiling.weight_chunk > geometry.block_channels,
        )
        for channels in (tiling.core_cout, _last_channels(geometry, tiling)):
            gap = padded - round_up((channels - 1) % tiling.block_n + 1, 16)
            yield rules.WEIGHT_STRIDE.at_most("srcStride", gap, _UINT16, strided)
    if geometry.target == ASC_DEVKIT:
        last = _last_part(geometry, geometry.m_extent, tiling.m_dim, tiling.core_m)
        for positions in (tiling.core_m, last):
            tail = (positions - 1) % tiling.block_m + 1
            yield rules.M_TAIL.check(
                any_of(eq(tiling.block_m, tiling.tile_m), round_up(tail, 16) >= tiling.tile_m),
                "the last M block has {tail} positions, fewer than mL0 {tile}",
                tail=tail,
                tile=tiling.tile_m,
            )


def _k_start(chunk: Num, step: Num, reduction: int) -> Check:
    start = (ceil_div(chunk, step) - 1) * step if reduction > _UINT16 else 0
    return rules.LOAD3D_K_START.at_most("kStartPt", start, _UINT16)


def _pointwise(geometry: Geometry, tiling: Tiling[Num]) -> Iterator[Check]:
    yield rules.POINTWISE_BYPASS.check(not_(tiling.bypass), "bl1BypassFlag is 1")
    cout = geometry.group.cout

    def furthest(dim: int) -> int:
        return max(part.start + align(len(part), 16) for part in channel_parts(cout, dim))

    per_tile = all_of(geometry.has_bias, not_(tiling.bias_resident))
    reach = tabulate(furthest, tiling.n_dim)
    yield rules.POINTWISE_BIAS.at_most("the end of the bias that is read", reach, cout, per_tile)


def shares_channels(geometry: Geometry, dim: int) -> bool:
    """Whether `dim` cores can split the output channels."""
    cout = geometry.group.cout
    share, last = cdiv(align(cout, 16), dim), channel_parts(cout, dim)[-1]
    if not last:
        return False
    half_blocks = geometry.element_bytes == 4 and geometry.problem.groups == 1 and share % 8 == 0
    stays_inside = last.start + align(len(last), 16) <= align(cout, 16)
    return geometry.pointwise or share % 16 == 0 or (half_blocks and stays_inside)


def _split(geometry: Geometry, tiling: Tiling[Num]) -> Iterator[Check]:
    dims = (tiling.batch_dim, tiling.group_dim, tiling.depth_dim, tiling.n_dim, tiling.m_dim)
    launched = tabulate(lambda a, b, c, d, e: a * b * c * d * e, *dims)
    yield rules.CORE_COUNT.at_most("the product of the dims", launched, geometry.chip.cores)
    yield rules.GROUP_DIM.at_most("groupDim", tiling.group_dim, 1, geometry.problem.groups == 1)
    yield rules.N_SHARE.check(
        tabulate(lambda dim: shares_channels(geometry, dim), tiling.n_dim),
        "nDim {dim} does not cut {padded} padded channels into usable shares",
        dim=tiling.n_dim,
        padded=align(geometry.group.cout, 16),
    )
    sizes = (tiling.core_cout, tiling.core_depth, tiling.core_m)
    cuts = (tiling.n_dim, tiling.depth_dim, tiling.m_dim)
    for axis, (name, size, dim) in enumerate(zip(SLICE_FIELDS, sizes, cuts, strict=True)):
        share = tabulate(lambda cores, axis=axis: shares(geometry, cores, cores, cores)[axis], dim)
        message = name + " is {size}, but the share is {share}"
        yield rules.SINGLE_CORE.check(eq(size, share), message, size=size, share=share)


def _short_group(geometry: Geometry, tiling: Tiling[Num]) -> Iterator[Check]:
    full, short = geometry.group, geometry.short_group
    assert short is not None
    step, input_chunk, weight_chunk = short_group_chunking(geometry, tiling)
    yield _k_start(input_chunk, step, short.reduction)
    yield rules.LAST_GROUP_SLOT.at_most(
        "the short group's kBL1", weight_chunk, tiling.weight_chunk, not_(tiling.bypass)
    )
    chunked = not_(eq(input_chunk, short.reduction))
    yield rules.LAST_GROUP_STEP.multiple("the short group's kAL1", input_chunk, step, chunked)
    if short.channel_blocks < full.channel_blocks:
        nested = any_of(
            divides(tiling.step_k, short.tap_length), divides(short.tap_length, tiling.step_k)
        )
        yield rules.LAST_GROUP_TAPS.check(
            any_of(geometry.depth.kernel == 1, tiling.step_k >= short.reduction, nested),
            "kL0 {step} straddles the short group's depth taps of {tap}",
            tiling.bypass,
            step=tiling.step_k,
            tap=short.tap_length,
        )
        load = where(tiling.bypass, tiling.step_k, tiling.weight_chunk)
        yield rules.LAST_GROUP_TAPS.check(
            any_of(load <= full.tap_length, divides(full.tap_length, load)),
            "a weight load of {load} straddles taps of {tap} on a core that skips the short group",
            tabulate(
                lambda *dims: _busy_core_skips(geometry, *dims), tiling.group_dim, tiling.n_dim
            ),
            load=load,
            tap=full.tap_length,
        )
    split = (tiling.group_dim, tiling.n_dim, tiling.core_cout)
    wrong = tabulate(lambda *sizes: _wrong_short_width(geometry, *sizes), *split)
    yield rules.LAST_GROUP_WIDTH.check(
        eq(wrong, 0), "a core takes the short last group to be {width} channels wide", width=wrong
    )


def _busy_core_skips(geometry: Geometry, group_dim: int, n_dim: int) -> bool:
    assert geometry.short_group is not None
    has_other_groups = len(parts(geometry.merged_groups, group_dim)[-1]) > 1
    last = channel_parts(geometry.group.cout, n_dim)[-1]
    return has_other_groups and last.start >= geometry.short_group.cout


def _wrong_short_width(geometry: Geometry, group_dim: int, n_dim: int, core_cout: int) -> int:
    """The first width that a core derives wrongly for the short group, or 0."""
    assert geometry.short_group is not None
    cout, short_cout = geometry.group.cout, geometry.short_group.cout
    first_group = parts(geometry.merged_groups, group_dim)[-1].start
    reach = first_group * cout + cdiv(geometry.merged_groups, group_dim) * core_cout
    granule = 1 if geometry.problem.bias else geometry.block_channels
    channels = channel_parts(cout, n_dim)
    for part in channels:
        if part.start < short_cout:
            takes_tail = part is channels[-1] or reach + part.start >= geometry.problem.cout
            width = (short_cout % core_cout if takes_tail else 0) or len(part)
            if align(width, granule) != align(min(len(part), short_cout - part.start), granule):
                return width
    return 0


def walked_checks(geometry: Geometry, tiling: Tiling[int]) -> Iterator[Check]:
    row, block, tile = geometry.out_width, tiling.block_m, tiling.tile_m
    if (
        geometry.pointwise
        or geometry.hw_mode
        or row + min(block, tiling.core_m) - tile <= LAST_M_START - tile
    ):
        return
    for part in dict.fromkeys(core.positions for core in core_slices(geometry, tiling)):
        starts = range(part.start, part.stop, block)
        # Columns repeat after this many blocks.
        for start in (*starts[: row // gcd(row, block)], starts[-1]):
            offset = (cdiv(min(block, part.stop - start), tile) - 1) * tile
            if start % row + offset > LAST_M_START:
                yield rules.LOAD3D_M_START.at_most("mStartPt", start % row + offset, LAST_M_START)
                return
