"""CANN's tiling struct: the free fields, the problem again, and what the host derives from both.

The operator takes a `TConv3DTiling` and the high-level API a `TConv3DApiTiling`.
"""

from typing import cast

from tilesat.models.conv3d.geometry import ASC_DEVKIT, Geometry
from tilesat.models.conv3d.tiling import SLICE_FIELDS, Tiling, free_fields
from tilesat.models.expr import align, cdiv
from tilesat.models.fields import fields_from
from tilesat.models.units import UINT32

_OPERATOR_SPELLINGS = {
    "padUp": "padTop",
    "padDown": "padBottom",
    "kBL1DivK0": "KBL1Divk0",
    "kBL1TailDivK0": "KBL1TailDivk0",
}
_VECTOR_FIELDS = ("mUB", "nUB", "scaleAndBiasLoadType", "quantType")
_NEVER_READ = (
    "al1FullLoad",
    "bl1FullLoad",
    "fixpParamsFullLoadFlag",
    "cin1InAL1Tail",
    "kBL1DivK0",
    "kBL1TailDivK0",
    "kL0xorgCoAlignN0",
    "kernelHxkernelW",
    "orgHoxWo",
)
_UNSET = UINT32
_PER_CHANNEL_QUANT = 6
_MOST_RESIDENT_SCALE_BYTES = 8192


def struct_fields(geometry: Geometry, tiling: Tiling[int]) -> dict[str, int]:
    """Every field of the struct, with the five dims if the problem is the whole chip's."""
    fields = {name: int(cast("int", size)) for name, size in free_fields(geometry, tiling).items()}
    fields |= fields_from(tiling, SLICE_FIELDS)
    fields |= _derived_fields(geometry, tiling) | _problem_fields(geometry)
    if _takes_api_struct(geometry):
        fields["singleCoreGroupOpt"] = _UNSET
    else:
        fields["singleCoreGroupOpt"] = cdiv(geometry.merged_groups, tiling.group_dim)
        fields["outputOrder"] = int(geometry.hw_mode)
        fields |= _vector_fields(geometry, tiling)
    return {spelling(geometry, name): value for name, value in fields.items()}


def unread_fields(geometry: Geometry, tiling: Tiling[int]) -> set[str]:
    """Derived fields whose value cannot make a tiling wrong."""
    # HF32 only changes the rounding, and a bank hit turns it off whatever the problem asks for.
    names = {*_NEVER_READ, "hf32Enable", "hf32TransMode"}
    if tiling.bypass:
        names |= {"kBL1Tail", "nBL1DivnL0"}
    if geometry.problem.groups == 1:
        names.add("singleCoreGroupOpt")
    if not geometry.problem.quant_scale:
        names.update(_VECTOR_FIELDS)
    return {spelling(geometry, name) for name in names}


def spelling(geometry: Geometry, name: str) -> str:
    """What this problem's struct calls the field that the API's struct calls `name`."""
    return name if _takes_api_struct(geometry) else _OPERATOR_SPELLINGS.get(name, name)


def _takes_api_struct(geometry: Geometry) -> bool:
    return geometry.slice is not None or geometry.target == ASC_DEVKIT


def _derived_fields(geometry: Geometry, tiling: Tiling[int]) -> dict[str, int]:
    group, block = geometry.group, geometry.block_channels
    length = group.cin if geometry.pointwise else group.reduction
    input_tail = length % tiling.input_chunk or tiling.input_chunk
    weight_tail = length % tiling.weight_chunk or tiling.weight_chunk
    positions = geometry.out_width if geometry.hw_mode else tiling.core_m
    whole_input = tiling.input_chunk >= group.reduction and tiling.block_m >= positions
    whole_weight = tiling.weight_chunk >= group.reduction and tiling.block_n >= tiling.core_cout
    return {
        "kAL1Tail": input_tail,
        "kBL1Tail": weight_tail,
        "cin1InAL1": tiling.input_chunk // geometry.slab_length,
        "cin1InAL1Tail": input_tail // geometry.slab_length,
        "kBL1DivK0": tiling.weight_chunk // block,
        "kBL1TailDivK0": weight_tail // block,
        "mAL1DivmL0": cdiv(tiling.block_m, tiling.tile_m),
        "nBL1DivnL0": cdiv(tiling.block_n, tiling.tile_n),
        "nL0xk0": tiling.tile_n * block,
        "kL0xorgCoAlignN0": tiling.step_k * align(geometry.problem.cout, 16),
        "al1FullLoad": int(whole_input),
        "bl1FullLoad": int(whole_weight and not tiling.bypass),
    }


def _problem_fields(geometry: Geometry) -> dict[str, int]:
    problem, group = geometry.problem, geometry.group
    fields = {"orgCi": problem.cin, "orgCo": problem.cout}
    pads = (("padHead", "padTail"), ("padUp", "padDown"), ("padLeft", "padRight"))
    for letter, axis, (before, after) in zip("DHW", problem.axes, pads, strict=True):
        fields |= {
            f"org{letter}i": axis.size,
            f"org{letter}o": axis.out,
            f"kernel{letter}": axis.kernel,
            f"stride{letter}": axis.stride,
            f"dilation{letter}": axis.dilation,
            before: axis.pad_before,
            after: axis.pad_after,
        }
    plane = geometry.height.size * geometry.width.size
    return fields | {
        "groups": problem.groups,
        "groupOpt": geometry.merged_groups,
        "cinOpt": group.cin,
        "coutOpt": group.cout,
        "kernelHxkernelW": geometry.height.kernel * geometry.width.kernel,
        "orgHixWi": plane,
        "orgHoxWo": geometry.out_height * geometry.out_width,
        "oriWixk0": geometry.width.size * geometry.block_channels,
        "oriHixOriWixk0": plane * geometry.block_channels,
        "cin1xOriHixOriWixk0": group.channel_blocks * plane * geometry.block_channels,
        "offsetx": 0,
        "fixpParamsFullLoadFlag": 0,
        "hf32Enable": int(problem.hf32 and problem.dtype == "float32"),
        "hf32TransMode": 0,
    }


def _vector_fields(geometry: Geometry, tiling: Tiling[int]) -> dict[str, int]:
    """The piece of a tile that a vector core scales at once, as CANN's tiler sizes it."""
    if not geometry.problem.quant_scale:
        return dict.fromkeys(_VECTOR_FIELDS, 0)
    bias_bytes = geometry.given_bias_bytes or 2
    resident = (4 + bias_bytes) * tiling.core_cout <= _MOST_RESIDENT_SCALE_BYTES
    # A 16-bit bias is kept a second time, as float32.
    channel_bytes = 8 if bias_bytes == 4 else 10
    channels = tiling.core_cout if resident else tiling.tile_n
    room = geometry.chip.ub_bytes - channel_bytes * channels
    # A row is 16 values, each held as int32 and again in the output's 16 bits.
    most_rows = max(room // (6 * 16), 16)
    # CANN's own tiles are never so tall that 16 of their channels overflow the buffer.
    positions = min(tiling.tile_m, most_rows // 16 * 16)
    blocks = cdiv(tiling.tile_n, 16)
    pieces = cdiv(blocks, most_rows // positions)
    return {
        "mUB": positions,
        "nUB": 16 * cdiv(blocks, pieces),
        "scaleAndBiasLoadType": 1 if resident else 2,
        "quantType": _PER_CHANNEL_QUANT,
    }
