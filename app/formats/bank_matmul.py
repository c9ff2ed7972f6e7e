"""Entries of the MatMulV3 tuning bank."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

from tilesat.formats.bank_fields import DTYPE_CODES, dtype_named, integers, require_same_key
from tilesat.models.expr import align
from tilesat.models.problem import Gemm
from tilesat.records import Record, with_unrounded_k

_ND = 2
_LAYOUTS = {_ND: "ND", 29: "NZ"}
_FIXED_KEY = {
    **{f"batch_{operand}{axis}": 1 for operand in "ab" for axis in range(1, 5)},
    "aub_double_num": 1.0,
    "bub_double_num": 1.0,
    "l1_fused_num": 0.0,
    "fused_double_operand_num": 0.0,
    "reserved_bool": False,
    **{f"reserved_params{number}": 0 for number in range(1, 7)},
}
_KEY_FIELDS = (
    *("m", "n", "k", "m_align_flag", "n_align_flag", "k_align_flag"),
    *("a_dtype", "b_dtype", "out_dtype", "a_format", "b_format", "out_format"),
    *("trans_a_flag", "trans_b_flag", "bias_flag"),
)
KNOWLEDGE_FIELDS: tuple[str, ...] = (
    *("usedCoreNum", "singleCoreM", "singleCoreN", "singleCoreK", "baseM", "baseN", "baseK"),
    *("depthA1", "depthB1", "stepM", "stepN", "iterateOrder", "stepKa", "stepKb"),
    *("dbL0A", "dbL0B", "dbL0C"),
    *("l2MTileCnt", "l2NTileCnt", "l2MTileBlock", "l2NTileBlock", "l2IterateOrder"),
    "tilingEnable",
)


def _granule(problem: Gemm, size: str) -> int:
    return 8 if size == "k" and problem.dtype == "float32" else 16


def _dtype_code(dtype: str) -> int:
    return DTYPE_CODES["float16" if dtype == "bfloat16" else dtype]


def key_of(problem: Gemm) -> dict[str, Any]:
    """The `info_dict` under which the host looks `problem` up."""
    key: dict[str, Any] = {
        **dict.fromkeys(("a_dtype", "b_dtype"), _dtype_code(problem.dtype)),
        "out_dtype": _dtype_code(problem.out_dtype or problem.dtype),
        **dict.fromkeys(("a_format", "b_format", "out_format"), _ND),
        "trans_a_flag": problem.trans_a,
        "trans_b_flag": problem.trans_b,
        "bias_flag": problem.bias,
    }
    for size in "mnk":
        key[size] = align(getattr(problem, size), _granule(problem, size))
        key[f"{size}_align_flag"] = key[size] == getattr(problem, size)
    return dict(sorted((key | _FIXED_KEY).items()))


def sharing_key(problem: Gemm) -> Iterator[Gemm]:
    """The extremes of the problems that hit `problem`'s entry; the rules are monotone between."""
    sizes = []
    for size in "mnk":
        given, granule = getattr(problem, size), _granule(problem, size)
        rounded = align(given, granule)
        sizes.append([given] if given == rounded else [rounded - granule + 1, rounded - 1])
    dtypes = ["float32"] if problem.dtype == "float32" else ["float16", "bfloat16"]
    out_dtype = "float32" if problem.out_dtype == "float32" else None
    for m, n, k, dtype in product(sizes[0], sizes[1], sizes[2], dtypes):
        yield problem.replace(m=m, n=n, k=k, dtype=dtype, out_dtype=out_dtype, bias_dtype=None)


def read_entry(entry: Mapping[str, Any]) -> Record:
    """The key holds rounded sizes; `layout.unaligned` names those that were rounded."""
    key = integers("info_dict", entry.get("info_dict"), _KEY_FIELDS)
    tiling = integers("knowledge", entry.get("knowledge"), KNOWLEDGE_FIELDS)
    problem = Gemm(
        dtype=dtype_named("a_dtype", key["a_dtype"]),
        bias=bool(key["bias_flag"]),
        m=key["m"],
        n=key["n"],
        k=key["k"],
        trans_a=bool(key["trans_a_flag"]),
        trans_b=bool(key["trans_b_flag"]),
    )
    require_same_key({"b_dtype": key["b_dtype"]}, key_of(problem))
    if key["out_dtype"] != key["a_dtype"]:
        problem = problem.replace(out_dtype=dtype_named("out_dtype", key["out_dtype"]))
    unaligned = [size for size in "mnk" if not key[f"{size}_align_flag"]]
    if "k" in unaligned:
        problem = with_unrounded_k(problem, tiling)
    formats = {"a": key["a_format"], "b": key["b_format"], "c": key["out_format"]}
    layout = {operand: _LAYOUTS.get(code, code) for operand, code in formats.items()}
    return Record(problem, tiling, extras={"layout": {**layout, "unaligned": unaligned}})
