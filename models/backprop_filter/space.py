"""The weight-gradient kernel's variables.

The space leaves out only tilings that act exactly like one in it and need no less memory: sizes
beyond the first that covers their extent, one doubled L0 buffer, and cores without a call.
"""

from dataclasses import replace

from tilesat.models.backprop_filter.geometry import Geometry
from tilesat.models.backprop_filter.nest import Nest
from tilesat.models.backprop_filter.orders import choose_orders
from tilesat.models.backprop_filter.tiling import CORES_FIELD, Tiling
from tilesat.models.expr import (
    Num,
    align,
    any_of,
    cdiv,
    ceil_div,
    divides,
    eq,
    implied,
    implies,
    maximum,
    minimum,
    round_up,
)
from tilesat.models.space import Space
from tilesat.models.units import ACCUMULATOR_BYTES

# With no more lengths to choose from, the rows that a chunk of x wastes are best known at once.
_FEW_CHUNK_LENGTHS = 32


def declare(geometry: Geometry, space: Space) -> Tiling[Num]:
    longest = _longest_x_chunk(geometry)
    cramped = longest < min(geometry.positions, _FEW_CHUNK_LENGTHS * geometry.block_channels)
    by_length = (cramped or space.minds("traffic")) and not space.is_limited("stepKb")
    tiling = _variables(geometry, space, longest, by_length)
    choose_orders(geometry, space, tiling, cramped)
    if space.may_prune() and not any(space.least(name) for name in ("baseM", "baseN", "baseK")):
        tiling = _with_implied_sizes(geometry, space, tiling)
    tiling = _with_x_chunk(geometry, space, tiling, by_length)
    slot = Nest(geometry, tiling).x_peak
    if space.is_limited("bl1Bound"):
        # The kernel rounds the field up to a channel block.
        slot = maximum(slot - (geometry.block_channels - 1), space.least("bl1Bound"))
    tiling = replace(tiling, x_slot_elements=slot)
    nest = Nest(geometry, tiling)
    _leave_out_oversized(space, nest)
    _tie_residency(space, nest)
    _prefer_the_usual(space, nest)
    return tiling


def _longest_x_chunk(geometry: Geometry) -> int:
    """In positions, as far as they lie within a slice. Padding takes no room in L1."""
    height, rows = geometry.height, geometry.chip.l1_bytes // geometry.row_bytes
    if rows >= height.size:
        return geometry.positions
    out_rows = (rows + height.pad_before - height.window) // height.stride + 1
    return min(max(out_rows, 1) * geometry.out_width, geometry.positions)


def _variables(geometry: Geometry, space: Space, longest: int, by_length: bool) -> Tiling[Num]:
    """In the order that suits most layers. A chunk of x is chosen by its length or by its steps."""
    chip, block, element = geometry.chip, geometry.block_channels, geometry.element_bytes
    columns = geometry.taps * geometry.padded_cin
    widest = chip.l0c_bytes // (16 * ACCUMULATOR_BYTES)
    deepest = min(chip.l0a_bytes, chip.l0b_bytes) // (16 * element)
    held_columns = min(columns, chip.l1_bytes // geometry.row_bytes * geometry.taps * block)
    dy_positions = min(geometry.positions, chip.l1_bytes // (16 * element))

    def size(name: str, granule: int, most: int, is_slice: bool = False) -> Num:
        """A user may also ask for one that is larger than any useful one."""
        options = range(granule, max(align(most, granule), granule) + 1, granule)
        least = align(space.least(name), granule)
        return space.choose(
            name, [least] if least > options[-1] else options, most if is_slice else None
        )

    l0a_slots = l0b_slots = 1 + space.flag("L0 ping-pong")
    if space.is_limited("al0Pbuffer") or space.is_limited("bl0Pbuffer"):
        l0b_slots = 1 + space.flag("L0B ping-pong")
    return Tiling(
        l0a_slots=l0a_slots,
        l0b_slots=l0b_slots,
        l0c_slots=1 + space.flag("two L0C slots"),
        tile_m=size("baseM", 16, min(geometry.padded_cout, widest)),
        tile_n=size("baseN", 16, min(columns, widest)),
        slice_rows=size("singleCoreHo", 1, geometry.out_height, is_slice=True),
        cores=size(CORES_FIELD, 1, chip.cores),
        slice_cout=size("singleCoreCout", block, geometry.padded_cout, is_slice=True),
        slice_cin=size("singleCoreCin", block, geometry.padded_cin, is_slice=True),
        step_k=size("baseK", block, min(geometry.positions, deepest)),
        x_is_outer=space.flag("x is outer"),
        dy_resident=space.flag("dy resident"),
        x_resident=space.flag("x resident"),
        dy_slots=1 + space.flag("two dy slots"),
        x_slots=1 + space.flag("two x slots"),
        x_group=size("stepN", 1, cdiv(held_columns, 16)),
        dy_group=size("stepM", 1, cdiv(geometry.padded_cout, 16)),
        x_steps=0 if by_length else size("stepKb", 1, cdiv(longest, block)),
        x_chunk=space.multiples("x chunk", block, align(longest, block)) if by_length else 0,
        dy_steps=size("stepKa", 1, cdiv(dy_positions, block)),
        x_slot_elements=0,
    )


def _with_implied_sizes(geometry: Geometry, space: Space, tiling: Tiling[Num]) -> Tiling[Num]:
    """What a tile says of the step and the slice, as long as it is not oversized."""
    chip, line = geometry.chip, geometry.element_bytes * 16 * (1 + tiling.pingpong)
    deepest = 16 * minimum(
        chip.l0a_bytes // (line * tiling.tile_m), chip.l0b_bytes // (line * tiling.tile_n)
    )
    space.require(tiling.step_k <= deepest)
    block = geometry.block_channels
    fewest_cin = block * ((tiling.tile_n - 16) // (block * geometry.taps) + 1)
    return replace(
        tiling,
        step_k=implied(tiling.step_k, at_most=deepest),
        slice_cout=implied(tiling.slice_cout, at_least=tiling.tile_m - 16 + block),
        slice_cin=implied(tiling.slice_cin, at_least=fewest_cin),
    )


def _with_x_chunk(
    geometry: Geometry, space: Space, tiling: Tiling[Num], by_length: bool
) -> Tiling[Num]:
    """Work out the chunk's length from its steps, or its steps from its length."""
    positions = minimum(tiling.slice_rows, geometry.out_height) * geometry.out_width
    whole = round_up(positions, geometry.block_channels)
    if not by_length:
        return replace(tiling, x_chunk=minimum(tiling.x_steps * tiling.step_k, whole))
    space.require(tiling.x_chunk <= whole)
    space.require(any_of(divides(tiling.step_k, tiling.x_chunk), tiling.x_chunk >= positions))
    return replace(tiling, x_steps=ceil_div(tiling.x_chunk, tiling.step_k))


def _leave_out_oversized(space: Space, nest: Nest) -> None:
    """No field goes beyond the first value that covers its extent, unless the user asks for it."""
    tiling, block = nest.tiling, nest.geometry.block_channels
    rows, columns = (block * axis.taps * axis.slices.full for axis in (nest.dy, nest.x))
    for name, value, granule, unit, extent in (
        ("baseM", tiling.tile_m, 16, 1, rows),
        ("baseN", tiling.tile_n, 16, 1, columns),
        ("baseK", tiling.step_k, block, 1, nest.positions),
        ("stepM", tiling.dy_group, 1, tiling.tile_m, rows),
        ("stepN", tiling.x_group, 1, tiling.tile_n, columns),
        ("stepKa", tiling.dy_steps, 1, tiling.step_k, nest.positions),
        ("stepKb", tiling.x_steps, 1, tiling.step_k, nest.positions),
        (CORES_FIELD, tiling.cores, 1, 1, maximum(nest.calls, 1)),
    ):
        asked = align(space.least(name), granule)
        space.require(any_of((value - granule) * unit < extent, value <= asked))


def _tie_residency(space: Space, nest: Nest) -> None:
    tiling = nest.tiling
    space.require(eq(tiling.dy_resident, nest.positions <= tiling.dy_slots * nest.dy_chunk))
    space.require(eq(tiling.x_resident, nest.positions <= tiling.x_slots * nest.rows.length))
    if space.may_prune():
        # What the L1 rule comes to, long before the chunks are known.
        space.require(nest.x_rows >= 1)
        held_rows = tiling.x_slots * nest.x_rows
        space.require(implies(tiling.x_resident, nest.rows.slices.full <= held_rows))


def _prefer_the_usual(space: Space, nest: Nest) -> None:
    tiling, geometry = nest.tiling, nest.geometry
    for extent, slices in (
        (geometry.out_height, nest.rows.slices),
        (geometry.cin_blocks, nest.x.slices),
        (geometry.cout_blocks, nest.dy.slices),
    ):
        space.prefer(eq(slices.full, ceil_div(extent, slices.count)))
    if space.minds("traffic"):
        space.prefer(any_of(divides(geometry.taps, nest.x.tile), eq(nest.x.tile, 1)))
    space.prefer(implies(tiling.dy_group > 1, tiling.dy_resident))
    space.prefer(implies(tiling.x_group > 1, tiling.x_resident))
    space.prefer(any_of(tiling.dy_resident, tiling.x_resident, tiling.dy_steps <= tiling.x_steps))
