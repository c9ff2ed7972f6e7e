"""The forward rules that come from Load3D and the copies: their ranges, and how they address."""

from collections.abc import Iterator
from math import gcd

from tilesat.models.conv3d import rules
from tilesat.models.conv3d.buffers import prefetch, several_steps
from tilesat.models.conv3d.geometry import ASC_DEVKIT, Geometry
from tilesat.models.conv3d.split import channel_parts, core_slices
from tilesat.models.conv3d.tiling import (
    Tiling,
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
from tilesat.models.load3d import LAST_POSITION, window_checks
from tilesat.models.problem import Convolution
from tilesat.models.rules import Check
from tilesat.models.units import LONGEST_GAP, MOST_BURSTS, UINT16, block_channels


def load3d_limits(problem: Convolution) -> Iterator[Check]:
    _, height, width = problem.axes
    slab_length = height.kernel * width.kernel * block_channels(problem.dtype)
    yield from window_checks(problem)
    yield rules.LOAD3D_KERNEL_AREA.at_most("a slab's length", slab_length, UINT16)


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


def instruction_checks(geometry: Geometry, tiling: Tiling[Num]) -> Iterator[Check]:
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
        all_of(l0b_alone, several_steps(geometry, tiling)),
    )
    yield rules.BYPASS_BL1_DOUBLE.check(
        not_(all_of(tiling.bypass, prefetch(geometry, tiling)[1])),
        "bit 4 of pBufferFlag turns on weight prefetch under bypass",
    )
    yield k_start(tiling.input_chunk, tiling.step_k, group.reduction)
    yield rules.CHANNEL_BLOCKS.at_most(
        "a chunk's channels", slabs * geometry.block_channels, UINT16
    )
    if geometry.hw_mode:
        rows = min(geometry.height.size, geometry.height.window)
        yield rules.CHANNEL_BLOCKS.at_most("a chunk's rows", rows, MOST_BURSTS)
    else:
        blocks = minimum(slabs, group.channel_blocks)
        yield rules.CHANNEL_BLOCKS.at_most("a copy's blocks", blocks, MOST_BURSTS)
        # The first block of the first core; `walked_checks` covers all the others.
        start = (
            ceil_div(minimum(tiling.block_m, tiling.core_m), tiling.tile_m) - 1
        ) * tiling.tile_m
        yield rules.LOAD3D_M_START.at_most("mStartPt", start, LAST_POSITION)
    if padded > UINT16:
        yield from _weight_strides(geometry, tiling)
    if geometry.target == ASC_DEVKIT:
        yield from _m_tails(geometry, tiling)


def _weight_strides(geometry: Geometry, tiling: Tiling[Num]) -> Iterator[Check]:
    cout = geometry.group.cout
    several_rows = tiling.weight_chunk > geometry.block_channels
    strided = all_of(not_(tiling.bypass), tiling.block_n < cout, several_rows)
    for channels in (tiling.core_cout, _last_channels(geometry, tiling)):
        gap = align(cout, 16) - round_up((channels - 1) % tiling.block_n + 1, 16)
        yield rules.WEIGHT_STRIDE.at_most("srcStride", gap, LONGEST_GAP, strided)


def _m_tails(geometry: Geometry, tiling: Tiling[Num]) -> Iterator[Check]:
    last = _last_part(geometry, geometry.m_extent, tiling.m_dim, tiling.core_m)
    for positions in (tiling.core_m, last):
        tail = (positions - 1) % tiling.block_m + 1
        yield rules.M_TAIL.check(
            any_of(eq(tiling.block_m, tiling.tile_m), round_up(tail, 16) >= tiling.tile_m),
            "the last M block has {tail} positions, fewer than mL0 {tile}",
            tail=tail,
            tile=tiling.tile_m,
        )


def k_start(chunk: Num, step: Num, reduction: int) -> Check:
    start = (ceil_div(chunk, step) - 1) * step if reduction > UINT16 else 0
    return rules.LOAD3D_K_START.at_most("kStartPt", start, UINT16)


def walked_checks(geometry: Geometry, tiling: Tiling[int]) -> Iterator[Check]:
    row, block, tile = geometry.out_width, tiling.block_m, tiling.tile_m
    if (
        geometry.pointwise
        or geometry.hw_mode
        or row + min(block, tiling.core_m) - tile <= LAST_POSITION - tile
    ):
        return
    for part in dict.fromkeys(core.positions for core in core_slices(geometry, tiling)):
        starts = range(part.start, part.stop, block)
        # Columns repeat after this many blocks.
        for start in (*starts[: row // gcd(row, block)], starts[-1]):
            offset = (cdiv(min(block, part.stop - start), tile) - 1) * tile
            if start % row + offset > LAST_POSITION:
                yield rules.LOAD3D_M_START.at_most("mStartPt", start % row + offset, LAST_POSITION)
                return
