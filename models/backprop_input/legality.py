"""The rules applied to a tiling."""

from collections.abc import Iterator

from tilesat.models.backprop_input import rules
from tilesat.models.backprop_input.buffers import Layout
from tilesat.models.backprop_input.geometry import L1_MARGIN, Geometry
from tilesat.models.backprop_input.tiling import (
    BUFFER_FIELDS,
    CORES_FIELD,
    SIZE_FIELDS,
    STRUCT_FREE_FIELDS,
    Tiling,
)
from tilesat.models.expr import Num, all_of, any_of, divides, maximum, minimum, not_, tabulate
from tilesat.models.fields import in_range
from tilesat.models.kernel import Fields, require_fields
from tilesat.models.load3d import MOST_DILATION, MOST_PAD
from tilesat.models.rules import FIELD_RANGE, Check
from tilesat.models.units import ACCUMULATOR_BYTES, MOST_BURSTS, UINT16, UINT32


def range_checks(fields: Fields) -> Iterator[Check]:
    require_fields(fields, STRUCT_FREE_FIELDS)
    yield from in_range(fields, SIZE_FIELDS, 1, UINT32)
    yield from in_range(fields, BUFFER_FIELDS, 1, 2)
    yield from in_range(fields, ["iterateOrder"], 0, 1)
    yield FIELD_RANGE.within(CORES_FIELD, fields.get(CORES_FIELD, 1), 1, 255)


def checks(geometry: Geometry, tiling: Tiling[Num]) -> Iterator[Check]:
    layout = Layout(geometry, tiling)
    yield from _shapes(geometry, tiling, layout)
    yield from _capacities(geometry, tiling, layout)
    yield from _instructions(geometry, tiling, layout)
    yield from _problem(geometry)
    if geometry.is_float32:
        yield from _parities(geometry, tiling, layout)
    most_cores = minimum(geometry.chip.cores, layout.tasks)
    yield rules.CORE_COUNT.at_most(CORES_FIELD, tiling.cores, most_cores)


def is_legal_step(geometry: Geometry, step_k: int) -> bool:
    unchecked_from = geometry.reduction - (0 if geometry.is_float32 else geometry.slab_length)
    return bool(geometry.fits_slabs(step_k)) or step_k >= unchecked_from


def _shapes(geometry: Geometry, tiling: Tiling[Num], layout: Layout) -> Iterator[Check]:
    block, slab = geometry.block_channels, geometry.slab_length
    yield rules.STEP_MN.at_most("stepM", tiling.block_tiles_m, 1)
    yield rules.STEP_MN.at_most("stepN", tiling.block_tiles_n, 1)
    yield rules.TASK_ROWS.multiple(
        "singleCoreM", tiling.task_m, geometry.width.dx, when=tiling.m_tasks > 1
    )
    yield rules.TASK_CHANNELS.multiple("singleCoreCin", tiling.task_n, block)
    yield rules.BASE_ALIGNMENT.multiple("baseM", tiling.tile_m, block)
    yield rules.BASE_ALIGNMENT.multiple("baseN", tiling.tile_n, block)
    yield rules.BASE_ALIGNMENT.multiple("baseK", tiling.step_k, block)
    yield rules.BASE_K_STRADDLES.check(
        tabulate(lambda step_k: is_legal_step(geometry, step_k), tiling.step_k),
        "baseK is {step}, neither a divisor nor a multiple of a slab's length of {slab}",
        step=tiling.step_k,
        slab=slab,
    )
    yield rules.STEP_KA_ALIGNMENT.multiple("stepKa x baseK", layout.dy_length, slab)
    yield rules.STEP_KB_ALIGNMENT.multiple(
        "stepKb x baseK", layout.weight_length, slab, when=layout.weight_chunks > 1
    )


def _capacities(geometry: Geometry, tiling: Tiling[Num], layout: Layout) -> Iterator[Check]:
    chip = geometry.chip
    l1_limit = chip.l1_bytes + L1_MARGIN
    yield rules.L1_OVERFLOW.at_most("the use of L1 in bytes", layout.l1_bytes, l1_limit)
    yield rules.L0A_OVERFLOW.at_most("the use of L0A in bytes", layout.l0a_bytes, chip.l0a_bytes)
    yield rules.L0B_OVERFLOW.at_most("the use of L0B in bytes", layout.l0b_bytes, chip.l0b_bytes)
    yield rules.L0C_OVERFLOW.at_most("the use of L0C in bytes", layout.l0c_bytes, chip.l0c_bytes)
    if geometry.is_float32:
        padded = layout.padded_m * layout.padded_n * ACCUMULATOR_BYTES
        what, double = "a tile padded to whole fractals, in bytes,", tiling.l0c_buffers > 1
        yield rules.L0C_OVERFLOW.at_most(what, padded, chip.l0c_bytes)
        yield rules.L0C_OVERFLOW.at_most(what, padded, layout.tile_bytes, when=double)
        yield rules.L0C_OVERFLOW.multiple(
            "the offset of the second L0C buffer", layout.tile_bytes, 1024, when=double
        )


def _instructions(geometry: Geometry, tiling: Tiling[Num], layout: Layout) -> Iterator[Check]:
    channels = layout.dy_slabs * geometry.block_channels
    last_start = (minimum(tiling.dy_steps, layout.pass_steps) - 1) * tiling.step_k
    yield rules.LOAD3D_K_RANGE.at_most("the channel count of a dy chunk", channels, UINT16)
    yield rules.LOAD3D_K_RANGE.at_most("the offset of a chunk's last step", last_start, UINT16)
    if geometry.width.stride > 1:
        yield rules.BURST_COUNT_RANGE.at_most("the width of dy", geometry.width.dy, MOST_BURSTS)
    if not geometry.inserts_zeros:
        slabs = minimum(layout.dy_slabs, geometry.slabs)
        yield rules.BURST_COUNT_RANGE.at_most("the slab count of a dy chunk", slabs, MOST_BURSTS)


def _problem(geometry: Geometry) -> Iterator[Check]:
    for name, axis in (("height", geometry.height), ("width", geometry.width)):
        yield rules.DILATION_RANGE.at_most(
            f"the {name} dilation", axis.dilation, MOST_DILATION, when=axis.kernel > 1
        )
        yield rules.BACKPROP_PAD_RANGE.at_most(f"the pad after dy's {name}", axis.trail, MOST_PAD)
    unreached = geometry.planes - geometry.live_planes
    yield rules.OUTPUT_NOT_CLEARED.check(
        geometry.clears_output or not unreached,
        "initOutputFlag is 0, but no depth tap reaches {planes} of the planes",
        planes=unreached,
    )


def _parities(geometry: Geometry, tiling: Tiling[Num], layout: Layout) -> Iterator[Check]:
    chunks, slabs, steps = layout.weight_chunks, layout.weight_slabs, layout.pass_steps
    last = maximum(geometry.slabs - (chunks - 1) * slabs, 0)
    yield rules.FP32_CHUNK_PARITY.check(
        any_of(divides(2, slabs), chunks % 2, last % 2),
        "there are {chunks} weight chunks of {slabs} slabs, and the last has {last}",
        chunks=chunks,
        slabs=slabs,
        last=last,
    )
    overshoot = (steps * tiling.step_k - geometry.reduction) // geometry.slab_length
    yield rules.FP32_TAIL_PARITY.check(
        not_(overshoot % 2),
        "{steps} steps overshoot the pass by an odd number of slabs, {overshoot}",
        when=all_of(divides(geometry.slab_length, tiling.step_k), divides(2, steps)),
        steps=steps,
        overshoot=overshoot,
    )
