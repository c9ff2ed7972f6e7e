"""The rules of the weight-gradient kernel, applied to a tiling."""

from collections.abc import Iterator
from typing import cast

from tilesat.models.backprop_filter import rules
from tilesat.models.backprop_filter.cuts import cut
from tilesat.models.backprop_filter.geometry import Geometry
from tilesat.models.backprop_filter.nest import Nest
from tilesat.models.backprop_filter.rows import loads_by_slice
from tilesat.models.backprop_filter.tiling import (
    CORES_FIELD,
    REQUIRED_FIELDS,
    SIZE_FIELDS,
    SLOT_FIELDS,
    Tiling,
)
from tilesat.models.expr import Num, all_of, any_of, cdiv, eq, minimum, not_, round_up
from tilesat.models.kernel import Fields, require_fields
from tilesat.models.load3d import LAST_POSITION, window_checks
from tilesat.models.rules import FIELD_RANGE, Check
from tilesat.models.units import LONGEST_GAP, MOST_BURSTS, UINT16


def range_checks(geometry: Geometry, fields: Fields) -> Iterator[Check]:
    require_fields(fields, REQUIRED_FIELDS)
    for name in SLOT_FIELDS:
        yield FIELD_RANGE.within(name, fields[name], 1, 2)
    yield FIELD_RANGE.within("iterateOrder", fields["iterateOrder"], 0, 1)
    for name in (*SIZE_FIELDS, CORES_FIELD):
        yield FIELD_RANGE.within(name, fields.get(name, 1), 1, 2**32 - 1)
    block = geometry.block_channels
    for name, granule in (("baseM", 16), ("baseN", 16), ("baseK", block)):
        yield rules.BASE_ALIGNMENT.multiple(name, fields[name], granule)
    for name in ("singleCoreCout", "singleCoreCin"):
        yield rules.SLICE_ALIGNMENT.multiple(name, fields[name], block)


def checks(geometry: Geometry, tiling: Tiling[Num]) -> Iterator[Check]:
    nest, chip = Nest(geometry, tiling), geometry.chip
    l0a, l0b = nest.l0_bytes
    yield from window_checks(geometry.problem)
    yield rules.L0A_OVERFLOW.at_most("the use of L0A", l0a, chip.l0a_bytes)
    yield rules.L0B_OVERFLOW.at_most("the use of L0B", l0b, chip.l0b_bytes)
    yield rules.L0C_OVERFLOW.at_most("the use of L0C", nest.l0c_bytes, chip.l0c_bytes)
    yield rules.L1_OVERFLOW.at_most("the use of L1", nest.l1_bytes, chip.l1_bytes)
    yield from _chunk_checks(nest)
    yield from _instruction_checks(nest)
    yield rules.CORE_COUNT.at_most(CORES_FIELD, tiling.cores, chip.cores)


def _chunk_checks(nest: Nest) -> Iterator[Check]:
    geometry, tiling, rows = nest.geometry, nest.tiling, nest.rows
    for is_empty, where in (
        (rows.starts_below_image, "starts below the image, with a bottom pad of {below}"),
        (rows.ends_above_image, "ends where the image starts, with a top pad of {above}"),
    ):
        yield rules.PADDING_ONLY_CHUNK.check(
            not_(is_empty),
            f"a chunk of x {where} for a window of {geometry.height.window} rows",
            above=geometry.height.pad_before,
            below=geometry.height.pad_after,
        )
    # The solver sets bl1Bound to the peak itself.
    if tiling.x_slot_elements is not nest.x_peak:
        slot = round_up(tiling.x_slot_elements, geometry.block_channels)
        yield rules.BL1_BOUND_TOO_SMALL.at_most("the largest chunk of x", nest.x_peak, slot)
    chunk = tiling.dy_steps * tiling.step_k
    uneven = (
        all_of(chunk < positions, positions < 2 * chunk)
        for positions in (nest.positions, rows.slices.last * geometry.out_width)
    )
    several = all_of(tiling.dy_group > 1, nest.dy.tile < nest.dy.slices.full)
    yield rules.RESIDENT_A_UNEVEN.check(
        not_(all_of(eq(tiling.dy_slots, 2), several, any_of(*uneven))),
        "with stepM {group}, a slice's dy is a chunk of {chunk} positions and a shorter one",
        group=tiling.dy_group,
        chunk=chunk,
    )


def is_row_wise(geometry: Geometry, rows: Num) -> Num:
    """Whether the gap between channel blocks is too long for one copy of so many rows of x."""
    return (geometry.height.size - rows) * geometry.width.size > LONGEST_GAP


def _instruction_checks(nest: Nest) -> Iterator[Check]:
    """For the chunks and tiles that are likeliest to fail. `walked_checks` has the others."""
    geometry, axis = nest.geometry, nest.x
    if geometry.height.size > MOST_BURSTS:
        yield _row_count(geometry, nest.rows.peak)
    if geometry.positions > LAST_POSITION:
        first_chunk = minimum(nest.tiling.x_steps, nest.steps.count)
        yield _position((first_chunk - 1) * nest.tiling.step_k)
    if geometry.taps * geometry.padded_cin > UINT16:
        columns = axis.slices.full * axis.taps
        yield from _columns(geometry, 0, minimum(axis.group * axis.tile, columns), axis.tile)
        yield from _columns(geometry, 0, axis.taps, axis.tile)


def _row_count(geometry: Geometry, rows: Num) -> Check:
    what = "the height of a row-by-row copy"
    return rules.COPY_ROW_COUNT.at_most(what, rows, MOST_BURSTS, is_row_wise(geometry, rows))


def _position(position: Num) -> Check:
    return rules.LOAD3D_POSITION.at_most("a step's position in its chunk", position, LAST_POSITION)


def _columns(geometry: Geometry, tap: int, length: Num, tile: Num) -> Iterator[Check]:
    """For the last tile of a group of `length` columns, which starts at `tap`."""
    block, end = geometry.block_channels, tap + length
    start = end - cut(length, tile).last
    yield rules.LOAD3D_COLUMN.at_most("a tile's first column", block * start, UINT16)
    channels = block * round_up(end, geometry.taps) // geometry.taps
    yield rules.LOAD3D_COLUMN.at_most("the channel count of a group", channels, UINT16)


def walked_checks(geometry: Geometry, tiling: Tiling[int]) -> Iterator[Check]:
    """Only extreme shapes get as far as a walk."""
    nest, width = Nest(geometry, tiling), geometry.out_width
    chunk = tiling.x_steps * tiling.step_k
    if nest.rows.peak > MOST_BURSTS:
        for _, rows in loads_by_slice(geometry, tiling.slice_rows, chunk):
            yield _row_count(geometry, rows)
    if chunk + width > LAST_POSITION:
        # A short slice's chunks are among a full one's, or cut shorter. Offsets recur each row.
        positions = cast("int", nest.positions)
        for start in range(0, positions, chunk)[:width]:
            steps = cdiv(min(chunk, positions - start), tiling.step_k)
            yield _position(start % width + (steps - 1) * tiling.step_k)
    tile = tiling.tile_n // geometry.block_channels
    group = tiling.x_group * tile
    if geometry.block_channels * (group + geometry.taps) > UINT16:
        columns = cast("int", nest.x.slices.full) * geometry.taps
        for start in range(0, columns, group)[: geometry.taps]:
            yield from _columns(geometry, start % geometry.taps, min(group, columns - start), tile)
