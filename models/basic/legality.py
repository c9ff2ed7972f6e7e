"""The rules applied to a problem and a tiling."""

from collections.abc import Iterator

from tilesat.models.basic import rules
from tilesat.models.basic.admission import WINDOW_RANGES
from tilesat.models.basic.geometry import BLOCK_SIDE, Geometry
from tilesat.models.basic.tiling import (
    FREE_FIELDS,
    MODE_MN,
    MODE_NM,
    MOST_TILE_BLOCKS,
    TILE_FIELDS,
    Tiling,
)
from tilesat.models.expr import Num, any_of, eq, minimum
from tilesat.models.fields import in_range
from tilesat.models.kernel import Fields, require_fields
from tilesat.models.problem import Conv2d
from tilesat.models.rules import Check
from tilesat.models.timing import FRACTAL_BYTES
from tilesat.models.units import MOST_MMAD_K

_WINDOW_RULES = {
    "kernel": rules.KERNEL_OUT_OF_RANGE,
    "stride": rules.STRIDE_OUT_OF_RANGE,
    "pad": rules.PAD_OUT_OF_RANGE,
    "dilation": rules.DILATION_OUT_OF_RANGE,
}


def range_checks(fields: Fields) -> Iterator[Check]:
    require_fields(fields, FREE_FIELDS)
    yield from in_range(fields, TILE_FIELDS, 1, MOST_TILE_BLOCKS)


def checks(geometry: Geometry, tiling: Tiling[Num]) -> Iterator[Check]:
    yield rules.L0C_OVERFLOW.at_most(
        "the result in bytes", geometry.result_bytes, geometry.chip.l0c_bytes
    )
    l1_rule = rules.FMAP_L1_OVERFLOW if geometry.conv else rules.L1_OVERFLOW
    yield l1_rule.at_most("the L1 allocation in bytes", geometry.operand_bytes, geometry.l1_bytes)
    yield rules.MMAD_DTYPE_UNSUPPORTED.check(
        geometry.out_dtype != "float16", "out_dtype is float16", when=geometry.on_a2
    )
    if geometry.conv:
        yield from _conv_shape(geometry.conv, geometry.block_channels)
    yield rules.LOOP_MODE_UNSUPPORTED.check(
        any_of(eq(tiling.loop_mode, MODE_NM), eq(tiling.loop_mode, MODE_MN)),
        "loopMode is {mode}",
        mode=tiling.loop_mode,
    )
    for rule, axis, tile, blocks in (
        (rules.M_TILE_NOT_WHOLE, "m", tiling.tile_m, geometry.m_blocks),
        (rules.N_TILE_NOT_WHOLE, "n", tiling.tile_n, geometry.n_blocks),
    ):
        message = axis + "TileBlock is {tile}, but the axis has {blocks} blocks"
        yield rule.check(eq(tile, blocks), message, tile=tile, blocks=blocks)
    yield from _step(geometry, tiling.step_k)


def _conv_shape(conv: Conv2d, block_channels: int) -> Iterator[Check]:
    _, height, width = conv.axes
    yield rules.COUT_NOT_ALIGNED.multiple("cout", conv.cout, BLOCK_SIDE)
    for key, rule in _WINDOW_RULES.items():
        yield rule.at_most(f"the {key}", max(conv.sizes(key)), WINDOW_RANGES[key][1])
    yield rules.BIAS_LOST.check(not conv.bias, "the problem has a bias")
    yield rules.CIN_NOT_ALIGNED.multiple("cin", conv.cin, block_channels)
    yield rules.WIDTH_EQUALS_KERNEL.check(
        width.size != width.kernel,
        "the input and the kernel are both {width} wide",
        when=height.size > height.kernel,
        width=width.size,
    )


def _step(geometry: Geometry, step: Num) -> Iterator[Check]:
    chip, loaded = geometry.chip, minimum(step, geometry.k_blocks)
    # Conv2D's debug check goes by the declared step, even where the reduction is shorter.
    column_bytes = FRACTAL_BYTES * (step if geometry.conv else loaded)
    yield rules.L0A_OVERFLOW.at_most(
        "a step of A in bytes", geometry.m_blocks * column_bytes, chip.l0a_bytes
    )
    yield rules.L0B_OVERFLOW.at_most(
        "a step of B in bytes", geometry.n_blocks * column_bytes, chip.l0b_bytes
    )
    length = minimum(step * geometry.block_channels, geometry.multiplied_k)
    yield rules.MMAD_K_TOO_LARGE.at_most("an Mmad's k", length, MOST_MMAD_K)
    if geometry.conv and geometry.on_a2:
        yield rules.K_TAIL_MISREAD.multiple("kBlockNum", geometry.k_blocks, loaded)
