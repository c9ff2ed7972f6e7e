"""The forward kernel's variables."""

from tilesat.models.conv3d.geometry import ASC_DEVKIT, Geometry
from tilesat.models.conv3d.legality_instructions import keeps_depth_taps
from tilesat.models.conv3d.legality_split import shares_channels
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
from tilesat.models.load3d import LAST_POSITION
from tilesat.models.space import Space
from tilesat.models.units import BLOCK_BYTES


def declare(geometry: Geometry, space: Space) -> Tiling[Num]:
    """In the order in which the screen decides them: the cores, L0, then L1."""
    split = space.choose_row("split", _splits(geometry, space))
    batch_dim, group_dim, depth_dim, n_dim, m_dim, core_cout, core_depth, core_m = split
    positions = geometry.out_width if geometry.hw_mode else core_m
    tile_n = _tile_side(geometry, space, "nL0", core_cout, geometry.weight_l0_bytes)
    tile_m = _tile_side(geometry, space, "mL0", positions, geometry.input_l0_bytes)

    # The asc-devkit kernel always bypasses L1 for the weight, and never ping-pongs L0.
    full_kernel = geometry.target != ASC_DEVKIT
    may_bypass = not geometry.pointwise or space.is_limited("bl1BypassFlag")
    bypass = not full_kernel or (may_bypass and space.flag("bypass"))
    input_resident = space.flag("input resident")
    may_stay = full_kernel and geometry.group.reduction == geometry.padded_reduction
    weight_resident = may_stay and space.flag("weight resident")
    space.require(not_(all_of(bypass, weight_resident)))
    l0a_pingpong = full_kernel and space.flag("L0A ping-pong")
    l0b_pingpong = full_kernel and _l0b_pingpong(space, bypass, l0a_pingpong)
    room = min(geometry.input_l0_bytes, geometry.weight_l0_bytes) // (16 * geometry.element_bytes)
    step_k = space.multiples("kL0", geometry.step_granule, min(geometry.padded_reduction, room))

    prune_flags = space.may_prune("pBufferFlag")
    two_tiles_fit = 8 * (tile_m * tile_n) <= geometry.chip.l0c_bytes
    l0c_double = two_tiles_fit if prune_flags else space.flag("two L0C slots")
    input_double = space.flag("two input slots")
    weight_double = full_kernel and space.flag("two weight slots")
    space.require(not_(all_of(prune_flags, bypass, weight_double)))
    slabs = _slabs(geometry, space, input_resident)
    n_first = space.flag("N first")
    block_n = _block_n(space, tile_n, core_cout, bypass)
    block_m = _block_m(geometry, space, tile_m, positions)
    may_load_bias = geometry.has_bias or space.is_limited("biasFullLoadFlag")
    bias_resident = may_load_bias and space.flag("bias resident")
    weight_chunk = _weight_chunk(geometry, space, step_k, bypass, weight_resident)

    space.prefer(bias_resident)
    space.prefer(any_of(input_resident, block_m <= tile_m))
    space.prefer(any_of(weight_resident, block_n <= tile_n))
    # Sizes that are named twice are narrowed to a run first, and chosen later.
    cores, tile = dict.fromkeys(split), (tile_n, tile_m)
    holding = bypass, input_resident, weight_resident
    if space.minds("traffic"):
        space.decide_first(*cores, *holding, n_first, *tile, block_m, tile_n, block_n)
        space.decide_first(block_m, tile_m)
        space.also_try(tile_m, *cores, input_resident, block_m, tile_m, bypass, weight_resident)
        space.also_try(
            *(input_resident, tile_m, *cores, tile_n, bypass, weight_resident, *tile, l0a_pingpong),
            *(step_k, weight_chunk, block_m, n_first, input_double, weight_double, slabs),
            *(block_n, block_m),
        )
    else:
        space.prefer(input_double)
        space.prefer(any_of(weight_double, weight_resident, bypass))
        # One order for layers whose fetches set the time, and one for those whose steps do.
        space.also_try(*holding, *cores, *tile, *tile, block_m, block_m)
        space.also_try(
            *(*cores, tile_n, l0a_pingpong, bypass, input_resident, tile_m, weight_resident),
            *(step_k, tile_m, slabs, step_k),
        )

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


def _tile_side(geometry: Geometry, space: Space, name: str, extent: Num, l0_bytes: int) -> Num:
    padded = round_up(extent, 16)
    in_l0 = l0_bytes // (geometry.element_bytes * geometry.step_granule)
    in_l0c = geometry.chip.l0c_bytes // (4 * 16)
    side = space.multiples(name, 16, min(limits(padded)[1], in_l0, in_l0c))
    space.require(side <= padded)
    return side


def _whole_tiles(space: Space, name: str, tile: Num, extent: Num, most: int | None = None) -> Num:
    """A block of whole tiles, none of which lies beyond `extent`."""
    enough = cdiv(limits(extent)[1], 16)
    tiles = space.multiples(name, 1, min(enough, most or enough))
    space.require((tiles - 1) * tile < extent)
    return tiles * tile


def _block_n(space: Space, tile: Num, channels: Num, bypass: Num) -> Num:
    """Blocks that cover the slice act alike, so the smallest that is allowed stands for all."""
    block = _whole_tiles(space, "tiles per N block", tile, channels)
    space.require(implies(bypass, block <= tile))
    covering = round_up(channels, 16)
    if not space.is_limited("nBL1"):
        return minimum(block, covering)
    asked_for = maximum(covering, round_up(space.least("nBL1"), 16))
    return where(any_of(bypass, block < covering), block, asked_for)


def _block_m(geometry: Geometry, space: Space, tile: Num, positions: Num) -> Num:
    if geometry.pointwise:
        most: int | None = max(geometry.chip.l1_bytes // (16 * BLOCK_BYTES), 1)
    else:
        most = None if geometry.hw_mode else LAST_POSITION // 16 + 1
    block = _whole_tiles(space, "tiles per M block", tile, positions, most)
    if geometry.hw_mode or space.is_limited("mAL1"):
        return where(block < positions, block, maximum(positions, tile, space.least("mAL1")))
    return minimum(block, round_up(positions, 16))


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
        if space.may_prune(name):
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
