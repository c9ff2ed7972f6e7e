"""The weight-gradient kernel's free fields, and their translation to and from CANN's names."""

from dataclasses import dataclass
from typing import Generic

from tilesat.models.backprop_filter.geometry import Geometry
from tilesat.models.expr import Num, align, all_of
from tilesat.models.fields import N, fields_from, gradient_shape_fields, members_from
from tilesat.models.kernel import Fields, require_fields


@dataclass(frozen=True, kw_only=True)
class Tiling(Generic[N]):
    """A `Tiling[int]` is one tiling; a `Tiling[Num]` may stand for all of them.

    A *slice* is the work of one call, a *tile* what L0C holds, and a *step* one Mmad's positions.
    L1 holds a *chunk* of steps for a *group* of tiles.
    """

    tile_m: N
    tile_n: N
    step_k: N
    dy_group: N
    x_group: N
    dy_steps: N
    x_steps: N
    l0a_slots: N
    l0b_slots: N
    l0c_slots: N
    dy_slots: N
    x_slots: N
    x_is_outer: N
    x_slot_elements: N
    slice_cout: N
    slice_cin: N
    slice_rows: N
    cores: N
    # These follow from the others, but the solver may decide them long before.
    x_chunk: N
    """In positions, and no longer than it takes to cover a slice."""
    dy_resident: N
    """Whether all chunks of a full slice fit the operand's slots."""
    x_resident: N

    @property
    def pingpong(self) -> Num:
        """One doubled L0 buffer alone acts as none."""
        return all_of(self.l0a_slots > 1, self.l0b_slots > 1)


SIZE_FIELDS = {
    "baseM": "tile_m",
    "baseN": "tile_n",
    "baseK": "step_k",
    "stepM": "dy_group",
    "stepN": "x_group",
    "stepKa": "dy_steps",
    "stepKb": "x_steps",
    "bl1Bound": "x_slot_elements",
    "singleCoreCout": "slice_cout",
    "singleCoreCin": "slice_cin",
    "singleCoreHo": "slice_rows",
}
SLOT_FIELDS = {
    "al0Pbuffer": "l0a_slots",
    "bl0Pbuffer": "l0b_slots",
    "cl0Pbuffer": "l0c_slots",
    "al1Pbuffer": "dy_slots",
    "bl1Pbuffer": "x_slots",
}
REQUIRED_FIELDS = SIZE_FIELDS | SLOT_FIELDS | {"iterateOrder": "x_is_outer"}
CORES_FIELD = "blockDim"
"""The launch's block count. It is no member of CANN's struct, and a tiling may leave it out."""
UNREAD_FIELDS = (
    "totalL1Size",
    *(f"singleCore{what}" for what in ("M", "N", "K", "Batch", "Group", "Dk")),
)


def free_fields(tiling: Tiling[N]) -> dict[str, N]:
    return fields_from(tiling, REQUIRED_FIELDS | {CORES_FIELD: "cores"})


def read(geometry: Geometry, fields: Fields) -> Tiling[int]:
    """Without `blockDim`, on all the chip's cores."""
    require_fields(fields, REQUIRED_FIELDS)
    members = members_from(fields, REQUIRED_FIELDS)
    positions = min(members["slice_rows"], geometry.out_height) * geometry.out_width
    for operand in ("dy", "x"):
        room = members[f"{operand}_slots"] * members[f"{operand}_steps"] * members["step_k"]
        members[f"{operand}_resident"] = int(positions <= room)
    whole = align(positions, geometry.block_channels)
    members["x_chunk"] = min(members["x_steps"] * members["step_k"], whole)
    return Tiling(**members, cores=int(fields.get(CORES_FIELD, geometry.chip.cores)))


def problem_fields(geometry: Geometry) -> dict[str, int]:
    """The members of CANN's struct that follow from the problem."""
    problem, block = geometry.problem, geometry.block_channels
    y_sizes = [axis.out for axis in problem.axes]
    return {
        "totalL1Size": geometry.chip.l1_bytes,
        "batch": problem.batch,
        "cin": problem.cin,
        "cout": problem.cout,
        "cin1G": geometry.cin_blocks,
        "cout1G": align(problem.cout, 16) // block,
        **gradient_shape_fields(problem, problem.sizes("input"), y_sizes),
        **dict.fromkeys(("group", "singleCoreBatch", "singleCoreGroup", "singleCoreDk"), 1),
        "channelSize": block,
        "m0": 16,
        "k0": block,
        "n0": 16,
        "hf32Flag": int(problem.hf32),
    }


def all_fields(geometry: Geometry, tiling: Tiling[int]) -> dict[str, int]:
    product = {
        "singleCoreM": tiling.slice_cout,
        "singleCoreN": tiling.slice_cin * geometry.taps,
        "singleCoreK": tiling.slice_rows * geometry.out_width,
    }
    return problem_fields(geometry) | product | free_fields(tiling)
