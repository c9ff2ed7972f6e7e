"""Exactly what the forward kernel moves and computes with a legal tiling, over all cores."""

from collections import Counter
from typing import cast

from tilesat.models.conv3d.buffers import prefetch, slots
from tilesat.models.conv3d.counted_nests import Channels, Load3dNest, Plane, PointwiseNest
from tilesat.models.conv3d.geometry import Geometry, Group
from tilesat.models.conv3d.split import channel_parts, parts
from tilesat.models.conv3d.tiling import Tiling
from tilesat.models.expr import align
from tilesat.models.notes import Macs

_SUMMED = (
    *("gm_a_bytes", "gm_a_copies", "gm_a_bursts", "gm_b_bytes", "gm_b_copies", "gm_b_bursts"),
    *("bypass_bytes", "bypass_loads", "bias_bytes", "bias_copies", "bias_fill_bytes", "bt_bytes"),
    *("l1_fill_bytes", "l1_fills", "l0a_bytes", "l0a_loads", "l0a_fill_bytes", "l0a_fills"),
    *("l0b_bytes", "l0b_loads", "mmads", "fractals", "out_bytes", "fixpipes"),
)
_SLOT_NAMES = ("al1_slot", "bl1_slot", "bias_slot", "l1_bytes", "l0c_bytes")


def counters(geometry: Geometry, tiling: Tiling[int]) -> dict[str, int]:
    plane, images = Plane(geometry, tiling), geometry.images
    kinds, busy_per_part = _channel_kinds(geometry, tiling)
    counts = dict.fromkeys(_SUMMED, 0)
    for channels, nests in kinds.items():
        nest = (PointwiseNest if geometry.pointwise else Load3dNest)(plane, channels)
        for name, count in nest.counts():
            counts[name] += images * nests * count
    counts.update(zip(_SLOT_NAMES, cast("tuple[int, ...]", slots(geometry, tiling)), strict=True))
    input_only, both = prefetch(geometry, tiling)
    counts["prefetch"] = 2 if both else 1 if input_only else 0
    if geometry.slice is None:
        counts["busy_cores"] = len(parts(images, tiling.batch_dim)) * plane.cores * busy_per_part
    return counts


def _channel_kinds(geometry: Geometry, tiling: Tiling[int]) -> tuple[Counter[Channels], int]:
    """The nests of one image, depth part and M part, and the number of cores that run any."""
    full, short = geometry.group, geometry.short_group
    if geometry.slice is not None:
        return Counter([Channels(full, geometry.slice.cout)]), 1
    group_parts = parts(geometry.merged_groups, tiling.group_dim)
    slow = short is not None and short.channel_blocks < full.channel_blocks
    kinds: Counter[Channels] = Counter()
    busy = 0
    for part in channel_parts(full.cout, tiling.n_dim):
        busy += len(group_parts)
        plain = Channels(full, len(part))
        kinds[plain] += geometry.merged_groups - (short is not None)
        if short is None:
            continue
        if part.start < short.cout:
            kinds[Channels(short, min(len(part), short.cout - part.start), slow)] += 1
        elif len(group_parts[-1]) == 1:
            busy -= 1
        else:
            kinds[plain] -= 1
            kinds[plain._replace(slow=slow)] += 1
    return kinds, busy


def macs(geometry: Geometry) -> Macs:
    """Of the slice, if there is one. A split of the positions or channels only adds padding."""

    def per_position(group: Group, cout: int) -> int:
        # The pointwise kernel adds its bias by one more block of products.
        bias = geometry.block_channels * (geometry.pointwise and geometry.has_bias)
        return (align(group.reduction, geometry.step_granule) + bias) * align(cout, 16)

    problem, full, part = geometry.problem, geometry.group, geometry.slice
    run = align(run_of_positions(geometry), 16)
    if part is not None:
        window = geometry.depth.kernel * geometry.height.kernel * geometry.width.kernel
        useful = part.dout * part.m * part.cout * problem.cin * window
        return Macs(useful, part.dout * run * per_position(full, part.cout))
    last = geometry.short_group or full
    before_last = (geometry.merged_groups - 1) * per_position(full, full.cout)
    runs = problem.batch * geometry.out_depth * (geometry.out_height if geometry.hw_mode else 1)
    return Macs(problem.macs, runs * run * (before_last + per_position(last, last.cout)))


def run_of_positions(geometry: Geometry) -> int:
    """The longest run of output positions that tiles can cover without a break."""
    if geometry.slice is not None:
        return geometry.slice.m
    return geometry.out_width if geometry.hw_mode else geometry.m_extent
