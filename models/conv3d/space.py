"""The forward kernel's variables."""

from tilesat.models.conv3d.geometry import ASC_DEVKIT, BLOCK_BYTES, Geometry
from tilesat.models.conv3d.legality import LAST_M_START, keeps_depth_taps, shares_channels
from tilesat.models.conv3d.split import part_count
from tilesat.models.conv3d.tiling import DIM_FIELDS, Tiling, shares
from tilesat.models.expr import (
    Num,
    all_of,
    any_of,
    cdiv,
    eq,
    implies,
    limits,
    maximum,
    minimum,
    not_,
    round_up,
    where,
)
from tilesat.models.space import Space


def declare(geometry: Geometry, space: Space) -> Tiling[Num]:
    chip, reduction = geometry.chip, geometry.group.reduction
    element, granule = geometry.element_bytes, geometry.step_granule
    split = space.choose_row("split", _splits(geometry, space))
    batch_dim, group_dim, depth_dim, n_dim, m_dim, core_cout, core_depth, core_m = split
    positions = geometry.out_width if geometry.hw_mode else core_m
    whole_m, whole_n = round_up(positions, 16), round_up(core_cout, 16)

    tile_room = chip.l0c_bytes // 4
    widest = min(
        limits(whole_n)[1], tile_room // 16, geometry.weight_l0_bytes // (element * granule)
    )
    tile_n = space.multiples("nL0", 16, widest)
    tallest = min(
        limits(whole_m)[1], tile_room // 16, geometry.input_l0_bytes // (element * granule)
    )
    tile_m = space.multiples("mL0", 16, tallest)
    space.require(tile_n <= whole_n)
    space.require(tile_m <= whole_m)

    devkit = geometry.target == ASC_DEVKIT
    bypass = devkit or (not geometry.pointwise and space.flag("bypass"))
    if geometry.pointwise and space.is_limited("bl1BypassFlag"):
        bypass = space.flag("bypass")
    input_resident = space.flag("input resident")
    weight_resident = not devkit and reduction % granule == 0 and space.flag("weight resident")
    space.require(not_(all_of(bypass, weight_resident)))
    l0a_pingpong = not devkit and space.flag("L0A ping-pong")
    l0b_pingpong = not devkit and _l0b_pingpong(space, bypass, l0a_pingpong)

    room = min(geometry.input_l0_bytes, geometry.weight_l0_bytes) // (element * 16)
    step_k = space.multiples("kL0", granule, min(geometry.padded_reduction, room))

    l0c_double = 2 * tile_m * tile_n <= tile_room
    if not space.may_prune("pBufferFlag"):
        l0c_double = space.flag("two L0C slots")
    input_double = space.flag("two input slots")
    weight_double = not devkit and space.flag("two weight slots")
    if space.may_prune("pBufferFlag"):
        space.require(not_(all_of(bypass, weight_double)))

    slabs = _slabs(geometry, space, input_resident)
    n_first = space.flag("N first")

    n_tiles = space.multiples("tiles per N block", 1, cdiv(limits(whole_n)[1], 16))
    space.require((n_tiles - 1) * tile_n < whole_n)
    space.require(implies(bypass, eq(n_tiles, 1)))
    most_m = limits(whole_m)[1]
    m_tiles = space.multiples(
        "tiles per M block", 1, min(cdiv(most_m, 16), _most_block_tiles(geometry))
    )
    space.require((m_tiles - 1) * tile_m < whole_m)
    bias_resident = (geometry.has_bias or space.is_limited("biasFullLoadFlag")) and space.flag(
        "bias resident"
    )

    weight_chunk = _weight_chunk(geometry, space, step_k, bypass, weight_resident)

    if not space.minds("traffic"):
        space.prefer(input_double)
        space.prefer(any_of(weight_double, weight_resident, bypass))
    space.prefer(bias_resident)
    space.prefer(any_of(input_resident, eq(m_tiles, 1)))
    space.prefer(any_of(weight_resident, eq(n_tiles, 1)))

    if space.minds("traffic"):
        residency = (bypass, input_resident, weight_resident, n_first)
        space.decide_first(*split, *residency, tile_n, n_tiles, tile_m, m_tiles)

    # Any block that covers the slice acts alike, so the smallest stands for them all.
    block_m = minimum(m_tiles * tile_m, whole_m)
    if geometry.hw_mode or space.is_limited("mAL1"):
        covering = maximum(positions, tile_m, space.least("mAL1"))
        block_m = where(m_tiles * tile_m < positions, m_tiles * tile_m, covering)
    block_n = minimum(n_tiles * tile_n, whole_n)
    if space.is_limited("nBL1"):
        covering = maximum(whole_n, round_up(space.least("nBL1"), 16))
        block_n = where(any_of(bypass, block_n < whole_n), block_n, covering)

    return Tiling(
        tile_m=tile_m,
        tile_n=tile_n,
        step_k=step_k,
        block_m=block_m,
        block_n=block_n,
        input_chunk=slabs * geometry.slab_length,
        weight_chunk=weight_chunk,
        l0a_pingpong=l0a_pingpong,
        l0b_pingpong=l0b_pingpong,
        l0c_double=l0c_double,
        input_double=input_double,
        weight_double=weight_double,
        n_first=n_first,
        bypass=bypass,
        bias_resident=bias_resident,
        batch_dim=batch_dim,
        group_dim=group_dim,
        depth_dim=depth_dim,
        n_dim=n_dim,
        m_dim=m_dim,
        core_cout=core_cout,
        core_depth=core_depth,
        core_m=core_m,
    )


def _most_block_tiles(geometry: Geometry) -> int:
    if geometry.pointwise:
        return geometry.chip.l1_bytes // (16 * BLOCK_BYTES)
    return geometry.out_width if geometry.hw_mode else LAST_M_START // 16 + 1


def _l0b_pingpong(space: Space, bypass: Num, l0a_pingpong: Num) -> Num:
    if space.may_prune("pBufferFlag"):
        # Under bypass, one ping-pong alone is costed as none and needs more room.
        return any_of(not_(bypass), l0a_pingpong)
    l0b_pingpong = space.flag("L0B ping-pong")
    if not space.is_limited("pBufferFlag"):
        # CANN 8.1 would run modes 0 and 1 as bypass.
        space.require(any_of(bypass, l0b_pingpong))
    return l0b_pingpong


def _slabs(geometry: Geometry, space: Space, resident: Num) -> Num:
    """Slabs per input chunk."""
    whole = geometry.group.slabs
    most = geometry.padded_reduction // geometry.slab_length
    prune = space.may_prune("kAL1") and not geometry.pointwise
    options = [
        slabs
        for slabs in range(1, min(most, geometry.chip.l1_bytes // 32) + 1)
        if slabs != whole and (not prune or keeps_depth_taps(geometry, slabs))
    ]
    if not options:
        space.require(resident)
        return whole
    slabs = space.choose("slabs per input chunk", options)
    space.require(implies(resident, eq(slabs, options[0])))
    return where(resident, whole, slabs)


def _weight_chunk(geometry: Geometry, space: Space, step_k: Num, bypass: Num, resident: Num) -> Num:
    reduction, granule = geometry.group.reduction, geometry.step_granule
    room = geometry.chip.l1_bytes // (16 * geometry.element_bytes)
    steps = space.multiples(
        "steps per weight chunk", 1, min(geometry.padded_reduction, room) // granule
    )
    unused = any_of(bypass, resident)
    space.require(implies(unused, eq(steps, 1)))
    if reduction < geometry.padded_reduction:
        # The pointwise kernel never keeps such a weight, however long the chunk.
        space.require((steps - 1) * step_k < reduction)
        return minimum(steps * step_k, geometry.padded_reduction)
    space.require(any_of(unused, steps * step_k < reduction))
    streamed = minimum(steps * step_k, max(reduction - granule, granule))
    return where(resident, reduction, where(bypass, step_k, streamed))


def _splits(geometry: Geometry, space: Space) -> list[tuple[int, ...]]:
    """Rows of the five dims and the three `singleCore` fields."""
    if (part := geometry.slice) is not None:
        return [(1, 1, 1, 1, 1, part.cout, part.dout, part.m)]
    cores = geometry.chip.cores
    launched: dict[tuple[int, ...], int] = {(): 1}
    for name, extent in zip(DIM_FIELDS, geometry.split_extents, strict=True):
        dims = list(range(1, cores + 1))
        # Of the dims that give equal shares, the smallest launches the fewest cores.
        if not space.is_limited(name):
            dims = [dim for dim in dims if part_count(extent, dim) == dim]
            if name == "nDim":
                dims = [dim for dim in dims if shares_channels(geometry, dim)]
        launched = {
            (*row, dim): count * dim
            for row, count in launched.items()
            for dim in dims
            if count * dim <= cores
        }
    return [(*row, *shares(geometry, row[3], row[2], row[4])) for row in launched]
