"""What dy and x cost to bring into L1."""

from typing import NamedTuple

from tilesat.models.backprop_filter.channels import Channels, Passes
from tilesat.models.backprop_filter.dealing import Share
from tilesat.models.backprop_filter.legality import is_row_wise
from tilesat.models.backprop_filter.nest import Nest
from tilesat.models.costgraph import CostGraph, Place
from tilesat.models.expr import (
    Num,
    ceil_div,
    excess,
    implied,
    maximum,
    minimum,
    not_,
    where,
)
from tilesat.models.units import BLOCK_BYTES, LONGEST_GAP


class Fetch(NamedTuple):
    """One operand in a full row slice, over all channel slices."""

    core_cycles: Num
    """Unlike the others, over all the work of the busiest core."""
    passes: Num
    chunks: Num
    """In a pass."""
    steps: Num
    """In a full chunk."""
    cycles: Num
    first_cycles: Num
    """The first chunk of a mean pass."""
    opening_cycles: Num
    """The first chunk of a call."""
    double: Num
    clashes: Num
    """Passes that begin in the slot where the one before ended."""


def fetch_dy(nest: Nest, share: Share, graph: CostGraph) -> Fetch:
    geometry, tiling, link = nest.geometry, nest.tiling, graph.timing.gm_read
    passes = nest.full_passes[0]
    chunks, length = ceil_div(nest.positions, nest.dy_chunk), minimum(nest.dy_chunk, nest.positions)
    split = geometry.positions - length > LONGEST_GAP
    copies = where(split, passes.blocks, passes.count)
    plane_chunks = maximum(nest.row_slices * chunks, ceil_div(geometry.positions, nest.dy_chunk))
    core_cycles = graph.move(
        "dy",
        Place.L2,
        Place.L1,
        link,
        share.of_plane(BLOCK_BYTES * passes.blocks * nest.plane_positions),
        share.of_plane(copies * plane_chunks),
        bursts=share.of_plane(passes.blocks * plane_chunks),
        chip_bytes=BLOCK_BYTES * geometry.planes * _dy_traffic(nest),
    )
    cycles = link.cycles(
        BLOCK_BYTES * passes.blocks * nest.positions, copies * chunks, passes.blocks * chunks
    )
    first = link.cycles(BLOCK_BYTES * passes.blocks * length, copies, passes.blocks)
    held = nest.dy.held
    opening = link.cycles(BLOCK_BYTES * held * length, where(split, held, 1), held)
    if geometry.block_channels < 16:
        # A float32 slice with an odd number of channel blocks has its last group filled up.
        odd = nest.dy.slices.total(lambda blocks: blocks % 2)
        fills = odd * passes.count // nest.dy.groups
        size, fill = BLOCK_BYTES * fills * nest.positions, graph.timing.l1_fill
        amounts = share.of_slice(size), share.of_slice(fills * chunks)
        graph.move("zeros after dy", Place.L1, Place.L1, fill, *amounts)
        cycles += fill.cycles(size, fills * chunks)
        first += fill.cycles(BLOCK_BYTES * fills * length, fills)
    double, is_outer = tiling.dy_slots > 1, not_(tiling.x_is_outer)
    clashes = _clashes(nest.dy, nest.x, passes, chunks, is_outer)
    mean_first = first // passes.count
    return Fetch(
        core_cycles,
        passes.count,
        chunks,
        tiling.dy_steps,
        cycles,
        mean_first,
        opening,
        double,
        clashes,
    )


def fetch_x(nest: Nest, share: Share, graph: CostGraph) -> Fetch:
    geometry, tiling, link, rows = nest.geometry, nest.tiling, graph.timing.gm_read, nest.rows
    passes, height, chunks = nest.full_passes[1], geometry.height, rows.full.count
    # Only with one or two row slices is there no core that misses the padding.
    padding = excess(geometry.span(geometry.out_height), height.size)
    unloaded = (rows.slices.count <= 2) * padding
    slice_rows = excess(rows.unpadded(rows.full.total, chunks), unloaded // rows.slices.count)
    plane_chunks = implied(nest.row_slices * chunks, at_least=nest.fewest_x_chunks)
    plane_chunks = maximum(plane_chunks, geometry.positions // rows.length)
    covered = maximum(nest.row_slices * rows.full.total, nest.plane_rows)
    plane_rows = excess(rows.unpadded(maximum(covered, plane_chunks), plane_chunks), unloaded)
    plane_rows = implied(plane_rows, at_least=excess(rows.of_full_chunks, unloaded))
    first_rows = minimum(geometry.span(minimum(rows.full.each, rows.slices.full)), height.size)
    row_wise = is_row_wise(geometry, first_rows)
    copies = where(row_wise, passes.blocks, passes.count)

    def cycles(blocks: Num, copies: Num, loaded: Num, loads: Num) -> Num:
        bursts = blocks * where(row_wise, loaded, loads)
        return link.cycles(geometry.row_bytes * blocks * loaded, copies * loads, bursts)

    core_cycles = graph.move(
        "x",
        Place.L2,
        Place.L1,
        link,
        share.of_plane(geometry.row_bytes * passes.blocks * plane_rows),
        share.of_plane(copies * plane_chunks),
        bursts=share.of_plane(passes.blocks * where(row_wise, plane_rows, plane_chunks)),
        chip_bytes=geometry.row_bytes * geometry.planes * _x_traffic(nest),
    )
    first_rows = excess(first_rows, (rows.slices.count <= 1) * height.pad_before)
    first_rows = where(chunks > 1, first_rows, slice_rows)
    return Fetch(
        core_cycles,
        passes.count,
        chunks,
        tiling.x_steps,
        cycles(passes.blocks, copies, slice_rows, chunks),
        cycles(passes.blocks, copies, first_rows, 1) // passes.count,
        cycles(nest.x.held, where(row_wise, nest.x.held, 1), first_rows, 1),
        tiling.x_slots > 1,
        _clashes(nest.x, nest.dy, passes, chunks, tiling.x_is_outer),
    )


def _dy_traffic(nest: Nest) -> Num:
    """Positions of single channel blocks that one plane loads."""
    geometry, full, last = nest.geometry, nest.full_passes[0], nest.last_passes[0]
    in_last = nest.rows.slices.last * geometry.out_width
    room = nest.tiling.dy_slots * nest.dy_chunk
    return _over_row_slices(full, last, geometry.positions, in_last, room)


def _x_traffic(nest: Nest) -> Num:
    """Rows of single channel blocks that one plane loads."""
    geometry, full, last, rows = nest.geometry, nest.full_passes[1], nest.last_passes[1], nest.rows
    loaded = implied(rows.total, at_least=rows.fewest(nest.fewest_x_chunks))
    padding = geometry.height.pad_before + geometry.height.pad_after
    room = geometry.chip.l1_bytes // geometry.row_bytes // nest.x.held + 2 * padding
    return _over_row_slices(full, last, loaded, rows.of_last_slice, room)


def _over_row_slices(full: Passes, last: Passes, amount: Num, in_last: Num, room: Num) -> Num:
    """The last slice has fewer passes than the others only if its part fits `room`."""
    moved = last.blocks * amount + excess(full.blocks, last.blocks) * excess(amount, in_last)
    return implied(moved, at_least=full.blocks * excess(amount, room))


def _clashes(own: Channels, other: Channels, passes: Passes, chunks: Num, is_outer: Num) -> Num:
    """Slots alternate from group to group, but start afresh whenever a group is loaded again."""
    odd_slices = own.slices.total(lambda blocks: own.groups_in(blocks) % 2)
    sweeps = where(is_outer, other.slices.count, other.tiles)
    again = excess(passes.count, sweeps * own.groups)
    return chunks % 2 * (again + sweeps * odd_slices)
