"""Entries of the Conv3D tuning bank: the key that the host looks up, its hash, and the tiling."""

import struct
from collections.abc import Mapping
from typing import Any

from tilesat.formats.bank_fields import DTYPE_CODES, dtype_named, integers, require_same_key
from tilesat.models.conv3d.geometry import is_pointwise
from tilesat.models.conv3d.tiling import DIM_FIELDS, SLICE_FIELDS
from tilesat.models.errors import InputError
from tilesat.models.problem import Conv3d, Convolution
from tilesat.records import Record

_NCDHW, _NDC1HWC0, _FRACTAL_Z_3D = 30, 32, 33


def _per_axis(prefix: str) -> tuple[str, ...]:
    return tuple(prefix + axis for axis in "DHW")


_PADS = ("padHead", "padTail", "padTop", "padBottom", "padLeft", "padRight")
WINDOW_FIELDS = (*_per_axis("stride"), *_per_axis("dilation"), *_PADS)
_KEY_FIELDS = (
    *("aDtype", "bDtype", "cDtype", "biasDtype"),
    *("aShapeN", *_per_axis("aShape")),
    *("bShapeN", "bShapeC", *_per_axis("bShape")),
    *_per_axis("cShape"),
    *("aFormat", "bFormat", "cFormat"),
    *("groups", *WINDOW_FIELDS),
    "biasFlag",
)
_PACKED_KEY = struct.Struct("<4i12Q3i13Q?")

_MOST_DIM = 255
KNOWLEDGE_FIELDS = (
    *("orgCi", "orgCo", "orgDi", "orgHi", "orgWi", "orgDo", "orgHo", "orgWo"),
    *_per_axis("kernel"),
    *("groups", *WINDOW_FIELDS),
    *DIM_FIELDS,
    *SLICE_FIELDS,
    *("mL0", "kL0", "nL0", "kAL1", "kBL1", "mAL1", "nBL1", "pBufferFlag", "iterateMNOrder"),
    *("al1FullLoad", "bl1FullLoad", "bl1BypassFlag", "biasFullLoadFlag", "fixpParamsFullLoadFlag"),
    *("offsetx", "hf32Enable", "hf32TransMode"),
)


def key_of(problem: Convolution) -> dict[str, int]:
    """The `info_dict` under which the host looks `problem` up."""
    axes, pointwise = problem.axes, is_pointwise(problem)
    operand = DTYPE_CODES[problem.dtype]
    narrow_bias = problem.bias and problem.dtype == "float16" and not pointwise
    values = (
        *(operand, operand, operand, DTYPE_CODES["float16" if narrow_bias else "float32"]),
        *(problem.batch, *(axis.size for axis in axes)),
        *(problem.cout, problem.cin, *(axis.kernel for axis in axes)),
        *(axis.out for axis in axes),
        *((_NCDHW,) * 3 if pointwise else (_NDC1HWC0, _FRACTAL_Z_3D, _NDC1HWC0)),
        problem.groups,
        *(axis.stride for axis in axes),
        *(axis.dilation for axis in axes),
        *(pad for axis in axes for pad in (axis.pad_before, axis.pad_after)),
        problem.bias,
    )
    return dict(zip(_KEY_FIELDS, values, strict=True))


def hash_of(key: Mapping[str, Any]) -> int:
    """CANN's hash of a key. Its loader keeps one entry for each value."""
    try:
        packed = _PACKED_KEY.pack(*integers("info_dict", key, _KEY_FIELDS).values())
    except struct.error as error:
        raise InputError("bad-value", f"info_dict: {error}") from None
    words = struct.unpack_from(f"<{len(packed) // 4}I", packed)
    state = 271828
    # For the odd byte at the end, CANN takes the key's first byte.
    for word in (*words, 256 * words[-1] + packed[0]):
        state ^= (word + 0x9E3779B9 + (state << 6) + (state >> 2)) % 2**32
    state ^= len(packed)
    return state ^ state >> 16


def read_entry(entry: Mapping[str, Any]) -> Record:
    key = integers("info_dict", entry.get("info_dict"), _KEY_FIELDS)
    tiling = integers("knowledge", entry.get("knowledge"), KNOWLEDGE_FIELDS)
    problem = _problem(key)
    if min(problem.sizes("stride")) < 1:
        raise InputError("bad-value", "info_dict: a stride is below 1")
    require_same_key(key, key_of(problem))
    if tiling["kBL1"] == 0:
        raise InputError("bad-value", "knowledge.kBL1: the host divides by it, and it is 0")
    for name in DIM_FIELDS:
        if tiling[name] > _MOST_DIM:
            raise InputError("bad-value", f"knowledge.{name}: {tiling[name]} does not fit 8 bits")
    # The host does not copy this field: a hit turns HF32 off.
    return Record(problem, tiling | {"hf32Enable": 0})


def _problem(key: Mapping[str, int]) -> Conv3d:
    def sizes(names: tuple[str, ...]) -> tuple[int, ...]:
        return tuple(key[name] for name in names)

    return Conv3d(
        dtype=dtype_named("aDtype", key["aDtype"]),
        bias=bool(key["biasFlag"]),
        batch=key["aShapeN"],
        groups=key["groups"],
        cin=key["bShapeC"],
        cout=key["bShapeN"],
        input=sizes(_per_axis("aShape")),
        kernel=sizes(_per_axis("bShape")),
        stride=sizes(_per_axis("stride")),
        dilation=sizes(_per_axis("dilation")),
        pad=sizes(_PADS),
    )
