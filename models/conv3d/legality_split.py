"""The forward rules on the split over cores, and on the short last group."""

from collections.abc import Iterator

from tilesat.models.conv3d import rules
from tilesat.models.conv3d.buffers import short_group_chunking
from tilesat.models.conv3d.geometry import Geometry
from tilesat.models.conv3d.legality_instructions import k_start
from tilesat.models.conv3d.split import channel_parts, parts
from tilesat.models.conv3d.tiling import (
    SLICE_FIELDS,
    Tiling,
    shares,
)
from tilesat.models.expr import (
    Num,
    align,
    any_of,
    cdiv,
    divides,
    eq,
    not_,
    tabulate,
    where,
)
from tilesat.models.rules import Check


def shares_channels(geometry: Geometry, dim: int) -> bool:
    """Whether `dim` cores can split the output channels."""
    cout = geometry.group.cout
    share, last = cdiv(align(cout, 16), dim), channel_parts(cout, dim)[-1]
    if not last:
        return False
    half_blocks = geometry.element_bytes == 4 and geometry.problem.groups == 1 and share % 8 == 0
    stays_inside = last.start + align(len(last), 16) <= align(cout, 16)
    return geometry.pointwise or share % 16 == 0 or (half_blocks and stays_inside)


def split_checks(geometry: Geometry, tiling: Tiling[Num]) -> Iterator[Check]:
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


def short_group_checks(geometry: Geometry, tiling: Tiling[Num]) -> Iterator[Check]:
    full, short = geometry.group, geometry.short_group
    assert short is not None
    step, input_chunk, weight_chunk = short_group_chunking(geometry, tiling)
    yield k_start(input_chunk, step, short.reduction)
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
