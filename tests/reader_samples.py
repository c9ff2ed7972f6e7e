"""Small files of every format that tilesat reads, for the readers' tests and their fuzzer."""

import json
from functools import cache

from tilesat.formats import bank_conv3d, bank_matmul
from tilesat.models.chip import chip_named
from tilesat.models.conv3d.geometry import is_pointwise
from tilesat.models.conv3d.tiling import DIM_FIELDS, FLAG_FIELDS, SIZE_FIELDS, SLICE_FIELDS
from tilesat.models.problem import Conv2d, Conv3d, Gemm
from tilesat.models.registry import kernel_for
from tilesat.training import gradients
from tilesat.verifying import heuristic

PROFILE_HEADER = (
    "Name,Type,Duration(us),HF32 Eligible,Input Shapes,Input Data Types,Input Formats,"
    "Output Shapes,Output Data Types,Output Formats"
)
CONV = Conv3d(name="conv", cin=24, cout=40, input=(4, 8, 8), kernel=3, stride=2, pad=1)
_GEMM = Gemm(m=32, n=64, k=48, trans_b=True)
_GEMM_TILING = dict.fromkeys(bank_matmul.KNOWLEDGE_FIELDS, 1) | {
    "singleCoreM": 32, "singleCoreN": 64, "singleCoreK": 48, "baseM": 32, "baseN": 64, "baseK": 16,
}  # fmt: skip

_CSV = """\
name,op,dtype,cin,cout,groups,input,kernel,stride,pad,bias,api,m,n,k
a,conv3d,bf16,32,32,32,4x9x9,"1,3,3",1,"[0, 1, 1]",TRUE,,,,
b,conv2d,float16,16,32,,14x14,3,2,1,no,basic,,,
c,gemm,float16,,,,,,,,,basic,32,48,64
"""
_TOML = """\
dtype = "float32"
[[layer]]
op = "conv3d_backprop_input"
cin = 16
cout = 32
input = [4, 9, 9]
kernel = [3, 3, 3]
stride = 2
[[layer]]
cin = 32
cout = 32
input = [2, 8, 8]
kernel = 1
single_core = { cout = 16, dout = 1, m = 64 }
"""


def layer_file(folder, *records):
    path = folder / "layers.jsonl"
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def profile_row(kernel, time, inputs, output):
    """Each tensor is its shape, its format and, unless it is FLOAT16, its type."""
    cells = [f"node_{kernel}", kernel, str(time), "NO"]
    for side in (inputs, [output]):
        tensors = [(*tensor, "FLOAT16")[:3] for tensor in side]
        shapes, layouts, dtypes = map(";".join, zip(*tensors, strict=True))
        cells += [f'"""{shapes}"""', dtypes, layouts]
    return ",".join(cells)


def log_lines(problem, bank_hit=False, process=7, thread=8):
    """What the host prints when it takes the heuristic's tiling for `problem`."""
    tiling = heuristic(problem).tiling

    def pairs(*names, **more):
        values = {name: tiling[name] for name in names} | more
        return ", ".join(f"{name}: {int(value)}" for name, value in values.items())

    sizes = zip(("din", "hi", "wi", "kd", "kh", "kw"), problem.input + problem.kernel, strict=True)
    shape = {"batch": problem.batch, "cin": problem.cin, "cout": problem.cout, **dict(sizes)}
    attributes = [name for name in tiling if name.startswith(("stride", "dilation", "pad"))]
    decisions = [
        *SLICE_FIELDS,
        *SIZE_FIELDS,
        *FLAG_FIELDS,
        "pBufferFlag",
        "hf32Enable",
        "quantType",
    ]
    cores = chip_named(problem.soc).cores
    layout = "NCDHW" if is_pointwise(problem) else "NDC1HWC0"
    messages = [
        "Begin process Conv3DV2TilingFunc",
        f"Get platform soc info: {problem.soc}, Get platform core num: {cores}",
        f"get tiling from {'knowledge' if bank_hit else 'fast'}_tiling.",
        f"featuremap desc: format: {layout}, dtype: {problem.dtype}.",
        *([f"bias desc: format ND, dtype: {problem.bias_dtype}."] if problem.bias else []),
        f"output desc: format: {layout}, dtype: {problem.dtype}.",
        "Tiling is: " + pairs(*DIM_FIELDS, *attributes, **shape, hasBias=problem.bias),
        "shapeInfo: " + pairs("groups", "groupOpt"),
        "shapeInfo: " + pairs(*decisions),
        "scalarInfo: " + pairs("kAL1Tail", "kBL1Tail"),
        "tiling key: 3.",
    ]
    prefix = f"[DEBUG] OP({process},python3):2026-01-01-00:00:00.000.000 [a.cpp:1][OPS_NN][Tile]"
    return [f"{prefix}[{thread}] OpName:[Conv3DV2] {message}" for message in messages]


def _bank_line(operator, key, knowledge):
    return json.dumps({"id": 1, "info_dict": key, "knowledge": knowledge, "op": operator})


def _with_canns_tiling(problem):
    kernel = kernel_for(problem)
    fields = kernel.free_fields(kernel.read(kernel.baseline().tiling))
    return json.dumps({"problem": problem.to_record(), "tiling": fields})


@cache
def text_samples():
    """The text of each sample, by its file name."""
    tiling = heuristic(CONV).tiling
    knowledge = {name: tiling[name] for name in bank_conv3d.KNOWLEDGE_FIELDS}
    layer = CONV.to_record()
    others = [layer | {"op": op} for op in ("conv3d_backprop_filter", "conv3d_transpose")]
    wrappers = [
        {"problem": layer, "tiling": knowledge, "target": "ops-nn"},
        {"problem": _GEMM.to_record(), "tiling": _GEMM_TILING, "layout": {"trans_a": False}},
    ]
    bank = [
        _bank_line("Conv3D", bank_conv3d.key_of(CONV), knowledge),
        _bank_line("MatMulV3", bank_matmul.key_of(_GEMM), _GEMM_TILING),
    ]
    tensors = [("1,4,2,8,8,16", "NDC1HWC0"), ("54,3,16,16", "FRACTAL_Z_3D")]
    profile = [
        PROFILE_HEADER,
        profile_row("Conv3DV2", 10, tensors, ("1,2,3,4,4,16", "NDC1HWC0")),
        profile_row(
            "MatMulV3", 2.5, [("32,48", "ND"), ("3,4,16,16", "FRACTAL_NZ")], ("32,64", "ND")
        ),
    ]
    other_paths = [
        CONV.replace(groups=24, cout=24),
        CONV.replace(kernel=1, stride=1, pad=0, cin=32, bias=True),
        Conv2d(api="basic", cin=16, cout=32, input=(14, 14), kernel=3),
        Gemm(api="basic", m=32, n=64, k=48),
    ]
    return {
        "paths.jsonl": "\n".join(map(_with_canns_tiling, other_paths)),
        "gradients.jsonl": "\n".join(map(_with_canns_tiling, gradients(CONV))),
        "layers.jsonl": "\n".join(map(json.dumps, wrappers)),
        "layers.json": json.dumps(others, indent=1),
        "layers.csv": _CSV,
        "layers.toml": _TOML,
        "plog.log": "\n".join(log_lines(CONV)),
        "Ascend910B3_20_AiCore_Conv3D_runtime_kb.json": "\n".join(bank),
        "kernel_details.csv": "\n".join(profile),
    }


def onnx_sample():
    from onnx import parser

    text = """
        <ir_version: 9, opset_import: ["" : 18, "local" : 1]>
        net (float16[1,16,9,9] x, float16[16,8,3,3] w, float16[32,16] v, bool flag) => (y) {
            pads = Constant <value = int64[8] {0, 0, 1, 1, 0, 0, 1, 1}> ()
            padded = Pad (x, pads)
            a = Conv <group = 2, strides = [2, 2], pads = [1, 0, 1, 0]> (padded, w)
            b = local.up (a, w)
            c = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (b)
            shape = Shape <end = 2> (c)
            pooled = GlobalAveragePool (c)
            rows = Reshape (pooled, shape)
            y = If (flag) <
                then_branch = yes () => (t) { t = Gemm <transB = 1> (rows, v) },
                else_branch = no () => (e) { e = Identity (rows) }
            >
        }
        <domain: "local", opset_import: ["" : 18]>
        up (p, q) => (r) {
            r = ConvTranspose <group = 2, strides = [2, 2], auto_pad = "SAME_UPPER"> (p, q)
        }
    """
    return parser.parse_model(text).SerializeToString()
