"""MatMulV3's fields, and their translation to and from CANN's names."""

from dataclasses import dataclass
from typing import Generic

from tilesat.models.chip import RESERVED_BYTES
from tilesat.models.errors import not_covered
from tilesat.models.expr import Num, all_of
from tilesat.models.fields import N, Names, fields_from, members_from
from tilesat.models.gemm.geometry import Geometry
from tilesat.models.kernel import Fields, require_fields


@dataclass(frozen=True, kw_only=True)
class Side(Generic[N]):
    """The fields that exist once for A and M, and once for B and N.

    A *tile* is the part of C that a core computes in one go, a *step* one Mmad's share of K, and a
    *chunk* the steps that one fetch brings into L1. A *group* is the tiles that share L2.
    """

    tile: N
    base: N
    chunk_steps: N
    chunk_bases: N
    depth: N
    """Base blocks in L1, over all slots."""
    l1_double: N
    """Follows from the three above, but the solver needs to know it before them."""
    l0_slots: N
    groups: N
    group_tiles: N


@dataclass(frozen=True, kw_only=True)
class Tiling(Generic[N]):
    """A `Tiling[int]` is one tiling; a `Tiling[Num]` may stand for all of them."""

    cores: N
    a: Side[N]
    b: Side[N]
    step_k: N
    l0c_slots: N
    iterate_order: N
    tile_order: N
    reserved_l1_bytes: int = RESERVED_BYTES
    """What it may take of L1's reserve: all if it is given to us, none if the solver picks it."""

    @property
    def l0_double(self) -> Num:
        return all_of(self.a.l0_slots > 1, self.b.l0_slots > 1)


SIDE_FIELDS = {
    "tile": ("singleCoreM", "singleCoreN"),
    "base": ("baseM", "baseN"),
    "chunk_steps": ("stepKa", "stepKb"),
    "chunk_bases": ("stepM", "stepN"),
    "depth": ("depthA1", "depthB1"),
    "l0_slots": ("dbL0A", "dbL0B"),
    "groups": ("l2MTileCnt", "l2NTileCnt"),
    "group_tiles": ("l2MTileBlock", "l2NTileBlock"),
}
_OTHER_FIELDS = {
    "usedCoreNum": "cores",
    "baseK": "step_k",
    "dbL0C": "l0c_slots",
    "iterateOrder": "iterate_order",
    "l2IterateOrder": "tile_order",
}
A_NAMES, B_NAMES = ({m: names[side] for m, names in SIDE_FIELDS.items()} for side in (0, 1))
_A_FIELDS, _B_FIELDS = ({names[side]: m for m, names in SIDE_FIELDS.items()} for side in (0, 1))
FREE_FIELDS = (*_OTHER_FIELDS, *_A_FIELDS, *_B_FIELDS)
UNREAD_FIELDS = ("tilingEnable",)
"""Both values that pass `read` pick this kernel."""

# In the order of a bank entry.
_STRUCT = (
    *("usedCoreNum", "singleCoreM", "singleCoreN", "singleCoreK", "baseM", "baseN", "baseK"),
    *("depthA1", "depthB1", "stepM", "stepN", "iterateOrder", "stepKa", "stepKb"),
    *("dbL0A", "dbL0B", "dbL0C", "l2MTileCnt", "l2NTileCnt", "l2MTileBlock", "l2NTileBlock"),
    *("l2IterateOrder", "tilingEnable"),
)
_DEFAULTS = {
    **dict.fromkeys(("stepM", "stepN", "l2MTileCnt", "l2NTileCnt"), 1),
    **dict.fromkeys(("l2MTileBlock", "l2NTileBlock", "iterateOrder", "l2IterateOrder"), 0),
    "tilingEnable": 0,
}


def free_fields(tiling: Tiling[N]) -> dict[str, N]:
    sides = fields_from(tiling.a, _A_FIELDS) | fields_from(tiling.b, _B_FIELDS)
    return fields_from(tiling, _OTHER_FIELDS) | sides


def all_fields(geometry: Geometry, tiling: Tiling[int]) -> dict[str, int]:
    fields = free_fields(tiling) | {"singleCoreK": geometry.problem.k, "tilingEnable": 0}
    return {name: fields[name] for name in _STRUCT}


def completed(fields: Fields) -> dict[str, int]:
    """The fields with those filled in that may be left out."""
    given = _DEFAULTS | {name: int(value) for name, value in fields.items()}
    if given["tilingEnable"] > 1:
        raise not_covered(
            f"tilingEnable is {given['tilingEnable']}, which picks one of MatMulV3's other "
            "kernels; only the base kernel (0 or 1) is modelled"
        )
    require_fields(given, (name for name in _STRUCT if not name.startswith("singleCore")))
    return {"singleCoreM": given["baseM"], "singleCoreN": given["baseN"]} | given


def read(fields: Fields) -> Tiling[int]:
    given = completed(fields)

    def side(names: Names) -> Side[int]:
        members = members_from(given, names)
        chunk = members["chunk_steps"] * members["chunk_bases"]
        return Side(l1_double=members["depth"] >= 2 * chunk, **members)

    return Tiling(a=side(_A_FIELDS), b=side(_B_FIELDS), **members_from(given, _OTHER_FIELDS))
