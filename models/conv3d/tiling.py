"""The forward kernel's free fields, and their translation to and from CANN's names."""

from dataclasses import dataclass
from typing import Generic

from tilesat.models.conv3d.geometry import ASC_DEVKIT, Geometry
from tilesat.models.expr import Num, align, cdiv, total
from tilesat.models.fields import N, fields_from, members_from
from tilesat.models.kernel import Fields, require_fields


@dataclass(frozen=True, kw_only=True)
class Tiling(Generic[N]):
    """A `Tiling[int]` is one tiling; a `Tiling[Num]` may stand for all of them.

    A *tile* is what L0C holds and a *step* one Mmad's share of the reduction. A *block* is the
    positions or channels that L1 holds, and a *chunk* its share of the reduction. Flags are 0 or 1.
    """

    tile_m: N
    tile_n: N
    step_k: N
    block_m: N
    block_n: N
    input_chunk: N
    weight_chunk: N
    l0a_pingpong: N
    l0b_pingpong: N
    l0c_double: N
    input_double: N
    weight_double: N
    n_first: N
    bypass: N
    bias_resident: N
    batch_dim: N
    group_dim: N
    depth_dim: N
    n_dim: N
    m_dim: N
    core_cout: N
    core_depth: N
    core_m: N


SIZE_FIELDS = {
    "mL0": "tile_m",
    "kL0": "step_k",
    "nL0": "tile_n",
    "mAL1": "block_m",
    "nBL1": "block_n",
    "kAL1": "input_chunk",
    "kBL1": "weight_chunk",
}
FLAG_FIELDS = {
    "iterateMNOrder": "n_first",
    "bl1BypassFlag": "bypass",
    "biasFullLoadFlag": "bias_resident",
}
DIM_FIELDS = {
    "batchDim": "batch_dim",
    "groupDim": "group_dim",
    "doDim": "depth_dim",
    "nDim": "n_dim",
    "mDim": "m_dim",
}
SLICE_FIELDS = {"singleCoreCo": "core_cout", "singleCoreDo": "core_depth", "singleCoreM": "core_m"}
_BUFFER_BITS = ("l0a_pingpong", "l0b_pingpong", "l0c_double", "input_double", "weight_double")


def free_fields(geometry: Geometry, tiling: Tiling[Num]) -> dict[str, Num]:
    names = SIZE_FIELDS | FLAG_FIELDS
    if geometry.slice is None:
        names |= DIM_FIELDS | SLICE_FIELDS
    bits = (getattr(tiling, member) * 2**bit for bit, member in enumerate(_BUFFER_BITS))
    return fields_from(tiling, names) | {"pBufferFlag": total(bits)}


def completed(geometry: Geometry, fields: Fields) -> dict[str, int]:
    """The free fields as the kernel takes them, with those filled in that may be left out."""
    given = {name: int(value) for name, value in fields.items()}
    if geometry.target == ASC_DEVKIT:
        given["bl1BypassFlag"] = 1
    if given.get("bl1BypassFlag") == 1:
        # They play no part. CANN's tiler writes 0, but a bank entry must not.
        given |= {"nBL1": given.get("nL0", 0), "kBL1": given.get("kL0", 0)}
    if not geometry.has_bias:
        given.setdefault("biasFullLoadFlag", 0)
    require_fields(given, [*SIZE_FIELDS, *FLAG_FIELDS, "pBufferFlag"])
    if (part := geometry.slice) is not None:
        sizes = {"singleCoreCo": part.cout, "singleCoreDo": part.dout, "singleCoreM": part.m}
        return given | dict.fromkeys(DIM_FIELDS, 1) | sizes
    given.setdefault("groupDim", 1)
    require_fields(given, DIM_FIELDS)
    dims = (max(given[name], 1) for name in ("nDim", "doDim", "mDim"))
    return dict(zip(SLICE_FIELDS, shares(geometry, *dims), strict=True)) | given


def shares(geometry: Geometry, n_dim: int, depth_dim: int, m_dim: int) -> tuple[int, int, int]:
    """The channels, depths and positions (rows in HW mode) of a full slice."""
    cout = geometry.group.cout
    channels = cout if n_dim == 1 else cdiv(align(cout, 16), n_dim)
    return channels, cdiv(geometry.out_depth, depth_dim), cdiv(geometry.m_extent, m_dim)


def read(geometry: Geometry, fields: Fields) -> Tiling[int]:
    given = completed(geometry, fields)
    members = members_from(given, SIZE_FIELDS | FLAG_FIELDS | DIM_FIELDS | SLICE_FIELDS)
    members |= {member: given["pBufferFlag"] >> bit & 1 for bit, member in enumerate(_BUFFER_BITS)}
    if geometry.target == ASC_DEVKIT:
        members |= {"l0a_pingpong": 0, "l0b_pingpong": 0, "weight_double": 0}
    return Tiling(**members)
