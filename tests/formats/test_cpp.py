"""The header, compiled against stand-ins with the member names and nesting of CANN's structs."""

import shutil
import subprocess

import pytest

from tilesat import (
    Conv2d,
    Conv3d,
    Conv3dBackpropFilter,
    Conv3dBackpropInput,
    Conv3dTranspose,
    Gemm,
    Slice,
)
from tilesat.exporting import export
from tilesat.formats.cpp import identifiers
from tilesat.records import Record

WINDOW = "strideD strideH strideW dilationD dilationH dilationW "
FORWARD = (
    WINDOW + "orgDo orgHo orgWo orgDi orgHi orgWi orgCi orgCo kernelD kernelH kernelW groups "
    "singleCoreDo singleCoreM singleCoreCo singleCoreGroupOpt kL0xorgCoAlignN0 kernelHxkernelW "
    "cin1xOriHixOriWixk0 oriHixOriWixk0 oriWixk0 orgHixWi orgHoxWo padHead padTail padLeft "
    "padRight mL0 kL0 nL0 kAL1 kAL1Tail kBL1 kBL1Tail nBL1 mAL1 nBL1DivnL0 mAL1DivmL0 cin1InAL1 "
    "cin1InAL1Tail nL0xk0 pBufferFlag groupOpt cinOpt coutOpt offsetx bl1FullLoad al1FullLoad "
    "bl1BypassFlag iterateMNOrder biasFullLoadFlag fixpParamsFullLoadFlag hf32Enable hf32TransMode "
)
BACKWARD = (
    WINDOW + "batch cin cout cin1G cout1G dout ho wo di hi wi dk hk wk group padFront padBack "
    "padUp padDown padLeft padRight al0Pbuffer bl0Pbuffer cl0Pbuffer al1Pbuffer bl1Pbuffer baseM "
    "baseK baseN stepM stepN stepKa stepKb iterateOrder hf32Flag singleCoreGroup singleCoreCout "
    "singleCoreHo singleCoreBatch singleCoreCin "
)
BASIC = (
    "loopMode c0Size mNum nNum kNum roundM roundN roundK mBlockNum nBlockNum kBlockNum mIterNum "
    "nIterNum kIterNum mTileBlock nTileBlock kTileBlock mTailBlock nTailBlock kTailBlock mHasTail "
    "nHasTail kHasTail blockSize "
)
STRUCTS = {
    "TConv3DApiTiling": FORWARD + "padUp padDown kBL1DivK0 kBL1TailDivK0",
    "TConv3DTiling": FORWARD + "padTop padBottom KBL1Divk0 KBL1TailDivk0 mUB nUB "
    "scaleAndBiasLoadType quantType outputOrder",
    "Conv3DRunInfo": WINDOW + "batch cin din hin win cout kd kh kw dout hout wout batchDim doDim "
    "mDim nDim groupDim padHead padTail padTop padBottom padLeft padRight hasBias",
    "Conv3DBackpropInputTilingData": {
        "conv3DDxTiling": BACKWARD + "cout1 cin1 c0 c0Bits backpropPadTail backpropPadUp "
        "backpropPadDown backpropPadLeft backpropPadRight singleCoreCout1 singleCoreCin1 "
        "singleCoreDin baseD baseBatch baseGroup stepBatch stepGroup initOutputFlag reserved "
        "singleCoreM"
    },
    "Conv3DBackpropFilterTilingData": {
        "params": "totalL1Size",
        "dwTiling": BACKWARD + "channelSize m0 k0 n0 bl1Bound singleCoreDk",
        "basicBlockTiling": "singleCoreM singleCoreN singleCoreK",
    },
    "MatmulTilingData": {
        "matmulTiling": "usedCoreNum M N Ka Kb singleCoreM singleCoreN singleCoreK baseM baseN "
        "baseK depthA1 depthB1 stepM stepN isBias iterateOrder stepKa stepKb dbL0A dbL0B dbL0C",
        "tileL2cacheTiling": "mTileCntL2 nTileCntL2 mTileBlock nTileBlock calOrder",
        "matmulRunInfo": "transA transB isHf32",
    },
    "Conv2dTilling": BASIC + "dTypeSize strideH strideW dilationH dilationW hi wi ho wo height "
    "width howo mTileNums mTailNums",
    "GemmTiling": BASIC + "dtypeSize kHasTailEle kTailEle",
}
DECLARATIONS = {"blockSize": "const unsigned blockSize = 16;", "loopMode": "LoopMode loopMode;"}
SHAPE = {"cin": 32, "cout": 48, "input": (4, 9, 11), "kernel": (1, 2, 3), "pad": (0, 0, 0, 1, 2, 1)}
SLICE = Conv3d(single_core=Slice(48, 2, 32), **SHAPE)

pytestmark = pytest.mark.skipif(shutil.which("g++") is None, reason="g++ is absent")


def declaration(members):
    if isinstance(members, dict):
        return " ".join(f"struct {{ {declaration(m)} }} {name};" for name, m in members.items())
    return " ".join(DECLARATIONS.get(name, f"unsigned {name};") for name in members.split())


def paths(members):
    if isinstance(members, dict):
        return [f"{name}.{path}" for name, inner in members.items() for path in paths(inner)]
    return members.split()


def output_of(folder, statements):
    """Compile and run a program that includes the header twice."""
    stand_ins = "\n".join(f"struct {name} {{ {declaration(m)} }};" for name, m in STRUCTS.items())
    (folder / "main.cpp").write_text(
        '#include "tilesat_tilings.h"\n#include "tilesat_tilings.h"\n'
        'extern "C" int printf(const char*, ...);\n'
        "enum class LoopMode : unsigned char { MODE_NM, MODE_MN };\n"
        f"{stand_ins}\nint main() {{\n{statements}\n}}\n"
    )
    flags = ["-std=c++11", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    subprocess.run(["g++", *flags, "main.cpp", "-o", "main"], cwd=folder, check=True)
    return subprocess.run([folder / "main"], capture_output=True, check=True).stdout.decode()


def filled(folder, record, *structs, constants=()):
    """The exported tiling, and the values that its code leaves in each struct and constant."""
    [layer] = export([record], folder, "cpp")
    code = f"tilesat::{layer.details['identifier']}"
    variables = [f"filled{number}" for number in range(len(structs))]
    lines = [f"{struct} {name}{{}};" for struct, name in zip(structs, variables, strict=True)]
    lines.append(f"{code}::fill({', '.join(variables)});")
    groups = [
        [f"{v}.{path}" for path in paths(STRUCTS[s])]
        for v, s in zip(variables, structs, strict=True)
    ]
    groups.append([f"{code}::{name}" for name in constants])
    lines += [f'printf("%lld ", (long long){value});' for group in groups for value in group]
    numbers = map(int, output_of(folder, "\n".join(lines)).split())
    found = [{path.replace(":", ".").split(".")[-1]: next(numbers) for path in g} for g in groups]
    return layer.to_json()["tiling"], *found


@pytest.mark.parametrize(
    ("record", "struct"),
    [
        (Record(SLICE, target="asc-devkit"), "TConv3DApiTiling"),
        (Conv3dBackpropInput(**SHAPE), "Conv3DBackpropInputTilingData"),
        (Conv3dTranspose(**SHAPE), "Conv3DBackpropInputTilingData"),
        (Conv3dBackpropFilter(**SHAPE), "Conv3DBackpropFilterTilingData"),
        (Conv2d(api="basic", cin=32, cout=48, input=(9, 11), kernel=(2, 3)), "Conv2dTilling"),
        (Gemm(api="basic", m=40, n=70, k=500), "GemmTiling"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_struct_holds_exactly_the_tiling(tmp_path, record, struct):
    constants = ["blockDim"] if "Backprop" in struct else []
    tiling, values, launch = filled(tmp_path, record, struct, constants=constants)
    assert values | launch == tiling


def test_the_forward_operator_gets_its_run_info_launch_and_key(tmp_path):
    problem = Conv3d(batch=3, bias=True, groups=2, stride=(1, 1, 2), **SHAPE)
    structs, constants = ("TConv3DTiling", "Conv3DRunInfo"), ("blockDim", "tilingKey")
    tiling, values, run_info, launch = filled(tmp_path, problem, *structs, constants=constants)
    sizes = {
        "batch": 3,
        "cin": 32,
        "cout": 48,
        "din": 4,
        "hin": 9,
        "win": 11,
        "kd": 1,
        "kh": 2,
        "kw": 3,
        "hasBias": 1,
    }
    assert values | run_info == tiling | sizes | {"dout": 4, "hout": 9, "wout": 6}
    assert all(tiling.get(name, value) == value for name, value in values.items())
    dims = tiling["batchDim"] * tiling["groupDim"] * tiling["doDim"] * tiling["nDim"]
    key = tiling["pBufferFlag"] % 4 + 4 * tiling["bl1BypassFlag"] + 8
    assert launch == {"blockDim": dims * tiling["mDim"], "tilingKey": key}


def test_a_slice_for_the_operators_kernel_fills_the_operators_struct(tmp_path):
    tiling, values, _ = filled(tmp_path, SLICE, "TConv3DTiling")
    assert (values["padTop"], values["padBottom"]) == (0, 1)
    assert all(values[name] == tiling[name] for name in FORWARD.split())


def test_the_high_level_api_gets_the_core_split_as_constants(tmp_path):
    record = Record(Conv3d(**SHAPE), target="ASC-Devkit")
    dims = ("batchDim", "groupDim", "doDim", "nDim", "mDim")
    tiling, values, split = filled(tmp_path, record, "TConv3DApiTiling", constants=dims)
    assert values | split == tiling


def test_matmul_fills_three_nested_structs(tmp_path):
    problem = Gemm(m=300, n=520, k=770, trans_b=True, bias=True)
    tiling, values, _ = filled(tmp_path, problem, "MatmulTilingData")
    assert values == {
        **{name: tiling[name] for name in values if name in tiling},
        "M": 300,
        "N": 520,
        "Ka": 770,
        "Kb": 770,
        "isBias": 1,
        "transA": 0,
        "transB": 1,
        "isHf32": 0,
        "mTileCntL2": tiling["l2MTileCnt"],
        "nTileCntL2": tiling["l2NTileCnt"],
        "mTileBlock": tiling["l2MTileBlock"],
        "nTileBlock": tiling["l2NTileBlock"],
        "calOrder": tiling["l2IterateOrder"],
    }


def test_names_stay_text(tmp_path):
    names = [
        '*/ int injected; /* "',
        "line\n#error injected\r\n",
        "ends in a backslash \\",
        "trigraph ??/",
        "<b>=1+1</b> %s {layers}",
        "\x01" + "7 卷积 \u202e \u2028",
        "class",
        "9 lives",
        "a.b",
        "a-b",
        "a.b",
        "x" * 5000,
    ]
    layers = export([Gemm(api="basic", m=16, n=16, k=16, name=n) for n in names], tmp_path, "cpp")
    prints = (f'printf("%s|", tilesat::{layer.details["identifier"]}::name);' for layer in layers)
    assert output_of(tmp_path, "\n".join(prints)).split("|")[:-1] == names
    assert "*/" not in layers[0].file.read_text()


def test_identifiers_are_distinct_and_not_reserved():
    found = list(identifiers(["a", "a", "a_2", "a 3", "a", "__", "", "é"]))
    assert len(set(found)) == len(found)
    assert all(name.isascii() and name.isidentifier() and "__" not in name for name in found)
