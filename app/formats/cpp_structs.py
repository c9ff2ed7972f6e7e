"""Where each field of a tiling goes in CANN's C++ structs."""

from collections.abc import Callable
from math import prod
from typing import NamedTuple

from tilesat.formats.bank_conv3d import WINDOW_FIELDS
from tilesat.formats.bank_matmul import KNOWLEDGE_FIELDS
from tilesat.models.chip import Chip
from tilesat.models.conv3d.geometry import ASC_DEVKIT, Geometry
from tilesat.models.conv3d.struct import spelling
from tilesat.models.conv3d.tiling import DIM_FIELDS
from tilesat.models.kernel import Fields
from tilesat.models.problem import Conv3d, Convolution, Gemm, Problem
from tilesat.models.registry import FOLDERS


class Filling(NamedTuple):
    """What one layer's code sets."""

    structs: dict[str, str]
    """CANN's type of each parameter."""
    members: dict[str, int]
    """Values by path, such as "tiling.dwTiling.baseM"."""
    constants: dict[str, int]
    """What the caller needs and the structs have no member for."""


_LAUNCH_FIELDS = (*DIM_FIELDS, "blockDim")
_RUN_INFO_SIZES = {
    "cin": "orgCi",
    "din": "orgDi",
    "hin": "orgHi",
    "win": "orgWi",
    "cout": "orgCo",
    "dout": "orgDo",
    "hout": "orgHo",
    "wout": "orgWo",
    "kd": "kernelD",
    "kh": "kernelH",
    "kw": "kernelW",
}
_FILTER_PARTS = {
    "totalL1Size": "params",
    **dict.fromkeys(("singleCoreM", "singleCoreN", "singleCoreK"), "basicBlockTiling"),
}
_L2_MEMBERS = {
    "l2MTileCnt": "mTileCntL2",
    "l2NTileCnt": "nTileCntL2",
    "l2MTileBlock": "mTileBlock",
    "l2NTileBlock": "nTileBlock",
    "l2IterateOrder": "calOrder",
}


def filling(problem: Problem, chip: Chip, target: str | None, fields: Fields) -> Filling:
    """`fields` is the whole struct of a legal tiling, as `Kernel.all_fields` gives it."""
    folder = FOLDERS[problem.op, problem.api]
    if folder == "conv3d":
        assert isinstance(problem, Convolution)
        return _high_level_api(fields) if target == ASC_DEVKIT else _forward(problem, chip, fields)
    return _FILLINGS[folder](problem, fields)


def _within(path: str, fields: Fields) -> dict[str, int]:
    return {f"{path}.{name}": value for name, value in fields.items()}


def _launch_apart(fields: Fields) -> tuple[dict[str, int], dict[str, int]]:
    """The fields that spread the work over cores, and those that the tiling struct holds."""
    launch = {name: fields[name] for name in _LAUNCH_FIELDS if name in fields}
    return launch, {name: value for name, value in fields.items() if name not in launch}


def _high_level_api(fields: Fields) -> Filling:
    dims, members = _launch_apart(fields)
    return Filling({"tiling": "TConv3DApiTiling"}, _within("tiling", members), dims)


def _forward(problem: Convolution, chip: Chip, fields: Fields) -> Filling:
    dims, members = _launch_apart(fields)
    key = fields["pBufferFlag"] % 4 + 4 * fields["bl1BypassFlag"] + 8 * (problem.groups > 1)
    constants = {"tilingKey": key + 16 * fields.get("outputOrder", 0)}
    if isinstance(problem, Conv3d) and problem.single_core:
        # A slice's fields are named as by CANN's one-core tiler, but the operator's kernel runs it.
        operator = Geometry(problem.replace(single_core=None), chip)
        members = {spelling(operator, name): value for name, value in members.items()}
        return Filling({"tiling": "TConv3DTiling"}, _within("tiling", members), constants)
    run_info = {"batch": problem.batch, "hasBias": int(problem.bias), **dims}
    run_info |= {member: fields[name] for member, name in _RUN_INFO_SIZES.items()}
    run_info |= {name: fields[name] for name in WINDOW_FIELDS}
    # Two parameters, because releases differ in the names of the members that hold them.
    return Filling(
        {"tiling": "TConv3DTiling", "runInfo": "Conv3DRunInfo"},
        _within("tiling", members) | _within("runInfo", run_info),
        constants | {"blockDim": prod(dims.values())},
    )


def _input_gradient(problem: Problem, fields: Fields) -> Filling:
    launch, flat = _launch_apart(fields)
    members = _within("tiling.conv3DDxTiling", flat)
    return Filling({"tiling": "Conv3DBackpropInputTilingData"}, members, launch)


def _weight_gradient(problem: Problem, fields: Fields) -> Filling:
    launch, flat = _launch_apart(fields)
    members = {
        f"tiling.{_FILTER_PARTS.get(name, 'dwTiling')}.{name}": value
        for name, value in flat.items()
    }
    return Filling({"tiling": "Conv3DBackpropFilterTilingData"}, members, launch)


def _matmul(problem: Problem, fields: Fields) -> Filling:
    assert isinstance(problem, Gemm)
    cube = {"M": problem.m, "N": problem.n, "Ka": problem.k, "Kb": problem.k}
    cube["isBias"] = int(problem.bias)
    elsewhere = (*_L2_MEMBERS, "tilingEnable")
    cube |= {name: fields[name] for name in KNOWLEDGE_FIELDS if name not in elsewhere}
    grouping = {member: fields[name] for name, member in _L2_MEMBERS.items()}
    run_info = {
        "transA": int(problem.trans_a),
        "transB": int(problem.trans_b),
        "isHf32": int(problem.hf32 and problem.dtype == "float32"),
    }
    return Filling(
        {"tiling": "MatmulTilingData"},
        _within("tiling.matmulTiling", cube)
        | _within("tiling.tileL2cacheTiling", grouping)
        | _within("tiling.matmulRunInfo", run_info),
        {"blockDim": fields["usedCoreNum"]},
    )


def _basic(problem: Problem, fields: Fields) -> Filling:
    struct = "GemmTiling" if isinstance(problem, Gemm) else "Conv2dTilling"
    # `blockSize` is a const member.
    members = {name: value for name, value in fields.items() if name != "blockSize"}
    return Filling({"tiling": struct}, _within("tiling", members), {})


_FILLINGS: dict[str, Callable[[Problem, Fields], Filling]] = {
    "backprop_input": _input_gradient,
    "backprop_filter": _weight_gradient,
    "gemm": _matmul,
    "basic": _basic,
}
