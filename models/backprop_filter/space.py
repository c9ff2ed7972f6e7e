"""The weight-gradient kernel's variables.

The space leaves out only tilings that act exactly like one in it and need no less memory: sizes
beyond the first that covers their extent, one doubled L0 buffer, and cores without a call.
"""

from dataclasses import replace

from tilesat.models.backprop_filter.geometry import RESULT_BYTES, Geometry
from tilesat.models.backprop_filter.nest import Nest
from tilesat.models.backprop_filter.tiling import CORES_FIELD, Tiling, slice_positions
from tilesat.models.expr import Num, align, any_of, cdiv, eq, implied, implies, maximum, minimum
from tilesat.models.space import Space


def declare(geometry: Geometry, space: Space) -> Tiling[Num]:
    chip, block, element = geometry.chip, geometry.block_channels, geometry.element_bytes
    columns = geometry.taps * geometry.padded_cin
    widest = chip.l0c_bytes // (16 * RESULT_BYTES)
    deepest = min(chip.l0a_bytes, chip.l0b_bytes) // (16 * element)
    # A chunk of x may be mostly padding, which takes no room.
    x_rows = chip.l1_bytes // geometry.row_bytes + geometry.height.pad_before + 1
    x_positions = geometry.positions
    if x_rows < geometry.height.size:
        x_positions = min(x_positions, x_rows * geometry.out_width)
    x_columns = min(columns, chip.l1_bytes // geometry.row_bytes * geometry.taps * block)
    dy_elements = chip.l1_bytes // element

    def size(name: str, granule: int, most: int) -> Num:
        """A user may also ask for one that is larger than any useful one."""
        options = range(granule, max(align(most, granule), granule) + 1, granule)
        least = align(space.least(name), granule)
        return space.choose(name, [least] if least > options[-1] else options)

    def within(name: str, value: Num, granule: int, unit: Num, extent: Num) -> None:
        """`value` times `unit` is at most the first that covers `extent`."""
        asked = align(space.least(name), granule)
        space.require(any_of((value - granule) * unit < extent, value <= asked))

    l0a_slots = l0b_slots = 1 + space.flag("L0 ping-pong")
    if space.is_limited("al0Pbuffer") or space.is_limited("bl0Pbuffer"):
        l0b_slots = 1 + space.flag("L0B ping-pong")
    tiling = Tiling(
        l0a_slots=l0a_slots,
        l0b_slots=l0b_slots,
        l0c_slots=1 + space.flag("two L0C slots"),
        tile_m=size("baseM", 16, min(geometry.padded_cout, widest)),
        tile_n=size("baseN", 16, min(columns, widest)),
        slice_rows=size("singleCoreHo", 1, geometry.out_height),
        cores=size(CORES_FIELD, 1, chip.cores),
        slice_cin=size("singleCoreCin", block, geometry.padded_cin),
        slice_cout=size("singleCoreCout", block, geometry.padded_cout),
        x_is_outer=space.flag("x is outer"),
        dy_resident=space.flag("dy resident"),
        x_resident=space.flag("x resident"),
        dy_slots=1 + space.flag("two dy slots"),
        x_slots=1 + space.flag("two x slots"),
        step_k=size("baseK", block, min(geometry.positions, deepest)),
        x_steps=size("stepKb", 1, cdiv(x_positions, block)),
        dy_steps=size("stepKa", 1, cdiv(min(geometry.positions, dy_elements // 16), block)),
        x_group=size("stepN", 1, cdiv(x_columns, 16)),
        dy_group=size("stepM", 1, cdiv(geometry.padded_cout, 16)),
        x_slot_elements=0,
    )
    tiling = replace(tiling, step_k=_step_within_l0(geometry, space, tiling))
    nest, positions = Nest(geometry, tiling), slice_positions(geometry, tiling.slice_rows)
    slice_m, slice_n = block * nest.dy.slices.full, block * geometry.taps * nest.x.slices.full
    within("baseM", tiling.tile_m, 16, 1, slice_m)
    within("baseN", tiling.tile_n, 16, 1, slice_n)
    within("baseK", tiling.step_k, block, 1, positions)
    within("stepM", tiling.dy_group, 1, tiling.tile_m, slice_m)
    within("stepN", tiling.x_group, 1, tiling.tile_n, slice_n)
    within("stepKa", tiling.dy_steps, 1, tiling.step_k, positions)
    within("stepKb", tiling.x_steps, 1, tiling.step_k, positions)
    within(CORES_FIELD, tiling.cores, 1, 1, maximum(nest.calls, 1))
    space.require(eq(tiling.dy_resident, positions <= tiling.dy_slots * nest.dy_chunk))
    space.require(eq(tiling.x_resident, positions <= tiling.x_slots * nest.rows.length))
    if space.may_prune():
        # What the L1 rule comes to, long before the chunks are known.
        space.require(nest.x_rows >= 1)
        held_rows = tiling.x_slots * nest.x_rows
        space.require(implies(tiling.x_resident, nest.rows.slices.full <= held_rows))
    _steer(space, tiling)

    slot = nest.x_peak
    if space.is_limited("bl1Bound"):
        slot = maximum(slot - (block - 1), space.least("bl1Bound"))
    return replace(tiling, x_slot_elements=slot)


def _step_within_l0(geometry: Geometry, space: Space, tiling: Tiling[Num]) -> Num:
    """baseK, with what L0 allows known before the slice is. Oversized fields need no room."""
    if not space.may_prune() or any(space.least(name) for name in ("baseM", "baseN", "baseK")):
        return tiling.step_k
    chip, line = geometry.chip, geometry.element_bytes * 16 * (1 + tiling.pingpong)
    fractals = minimum(
        chip.l0a_bytes // (line * tiling.tile_m), chip.l0b_bytes // (line * tiling.tile_n)
    )
    space.require(tiling.step_k <= 16 * fractals)
    return implied(tiling.step_k, at_most=16 * fractals)


def _steer(space: Space, tiling: Tiling[Num]) -> None:
    space.prefer(implies(tiling.dy_group > 1, tiling.dy_resident))
    space.prefer(implies(tiling.x_group > 1, tiling.x_resident))
    space.prefer(any_of(tiling.dy_resident, tiling.x_resident, tiling.dy_steps <= tiling.x_steps))
    if space.minds("traffic"):
        space.decide_first(
            *(tiling.x_is_outer, tiling.dy_resident, tiling.x_resident),
            *(tiling.dy_slots, tiling.x_slots, tiling.tile_m, tiling.tile_n),
            *(tiling.slice_cin, tiling.slice_rows, tiling.x_group, tiling.slice_cout),
            *(tiling.l0a_slots, tiling.l0c_slots, tiling.step_k),
            *(tiling.x_steps, tiling.dy_group, tiling.dy_steps),
        )
