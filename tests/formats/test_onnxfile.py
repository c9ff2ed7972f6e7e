import random

import numpy as np
import pytest

from tilesat.formats.read import read_records
from tilesat.models.errors import InputError
from tilesat.models.problem import Conv2d, Conv3d, Conv3dTranspose, Gemm
from tilesat.training import gradients

onnx = pytest.importorskip("onnx")


def model(inputs, body, functions=""):
    header = '<ir_version: 9, opset_import: ["" : 18, "local" : 1]>'
    return onnx.parser.parse_model(f"{header} net ({inputs}) => (y) {{ {body} }} {functions}")


@pytest.fixture
def read(tmp_path):
    def read(model, **dims):
        (tmp_path / "net.onnx").write_bytes(model.SerializeToString())
        return read_records(tmp_path / "net.onnx", dims)

    return read


def test_a_convolution_with_every_attribute(read):
    [record] = read(
        model(
            "bfloat16[2,8,9,10,11] x, bfloat16[12,2,1,2,3] w, bfloat16[12] b",
            "y = Conv <group=4, strides=[1,2,3], dilations=[3,2,1], pads=[1,2,3,4,5,6]> (x, w, b)",
        )
    )
    assert record.problem == Conv3d(
        name="y", dtype="bfloat16", bias=True, batch=2, groups=4, cin=8, cout=12, input=(9, 10, 11),
        kernel=(1, 2, 3), stride=(1, 2, 3), dilation=(3, 2, 1), pad=(1, 4, 2, 5, 3, 6),
    )  # fmt: skip


@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER", "VALID"])
@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_auto_pad_gives_the_pads_that_onnx_computes_with(op, mode, read):
    from onnx.reference import ReferenceEvaluator

    rng = random.Random(1)
    for _ in range(15):
        size, stride = rng.randint(6, 12), rng.randint(1, 3)
        kernel = rng.randint(stride, 5)
        inputs = f"float[1,1,{size}] x, float[1,1,{kernel}] w"
        automatic = model(inputs, f'y = {op} <strides=[{stride}], auto_pad="{mode}"> (x, w)')
        [record] = read(automatic)
        pads = list(record.problem.pad[-2:])
        explicit = model(inputs, f"y = {op} <strides=[{stride}], pads={pads}> (x, w)")
        data = {
            n: np.arange(1.0, k + 1, dtype="f")[None, None] for n, k in (("x", size), ("w", kernel))
        }
        results = [ReferenceEvaluator(each).run(None, data)[0] for each in (automatic, explicit)]
        assert np.array_equal(*results)


@pytest.mark.parametrize("shape", [[9, 8], [10, 7]])
def test_output_shape_is_reached(shape, read):
    body = f"y = ConvTranspose <strides=[2,2], group=2, output_shape={shape}> (x, w)"
    [record] = read(model("float[1,6,4,4] x, float[6,5,3,3] w", body))
    assert isinstance(record.problem, Conv3dTranspose)
    assert (record.problem.cin, record.problem.cout) == (6, 10)
    assert gradients(record.problem)[0].input == (1, *shape)


@pytest.mark.parametrize(
    ("inputs", "body", "sizes"),
    [
        (
            "[4,8] a|[6,8] b|[6] c",
            "Gemm <transB=1> (a, b, c)",
            {"m": 4, "trans_b": True, "bias": True},
        ),
        ("[8,4] a|[8,6] b|[4,6] c", "Gemm <transA=1> (a, b, c)", {"m": 4, "trans_a": True}),
        ("[2,3,4,8] a|[8,6] b", "MatMul (a, b)", {"m": 24}),
        ("[2,1,4,8] a|[3,8,6] b", "MatMul (a, b)", {"m": 4, "batch": 6}),
        ("[8] a|[8,6] b", "MatMul (a, b)", {"m": 1}),
    ],
)
def test_matrix_products(inputs, body, sizes, read):
    [record] = read(model("float16" + inputs.replace("|", ", float16"), f"y = {body}"))
    assert record.problem == Gemm(name="y", n=6, k=8, **sizes)


def test_symbolic_sizes_and_merging(read):
    body = "a = Conv <pads=[1,1,1,1]> (x, w) b = Relu (a) y = Conv <pads=[1,1,1,1]> (b, w)"
    net = model("float16[batch,4,height,?] x, float16[4,4,3,3] w", body)
    with pytest.raises(InputError, match=r"add --dim height=VALUE --dim x\.3=VALUE$"):
        read(net, batch=2)
    with pytest.raises(InputError, match="nearest known one is 'height'"):
        read(net, hieght=2)
    [record] = read(net, batch=2, height=5, **{"x.3": 7})
    assert record.problem == Conv2d(
        name="a", count=2, batch=2, cin=4, cout=4, input=(5, 7), kernel=3, pad=1
    )


def test_sizes_computed_in_the_graph(read):
    body = """
        shape = Shape (x)
        divisor = Constant <value = int64[3] {1, 1, 2}> ()
        smaller = Div (shape, divisor)
        resized = Resize (x, , , smaller)
        y = Conv (resized, w)
    """
    [record] = read(model("float[1,4,width] x, float[8,4,3] w", body), width=40)
    assert (record.problem.op, record.problem.input) == ("conv2d", (1, 20))


def test_a_size_that_the_export_fixed_is_not_passed_on(read):
    body = "fixed = Constant <value = int64[2] {2, 8}> () r = Reshape (x, fixed) y = MatMul (r, w)"
    net = model("float[batch,2,4] x, float[8,6] w", body)
    assert read(net, batch=2)[0].problem.m == 2
    with pytest.raises(InputError, match="cannot reshape 3x2x4 to 2x8"):
        read(net, batch=3)


def test_external_weights_are_not_needed(read):
    net = model("float[1,4,9] x", "y = Conv (x, w)")
    weight = net.graph.initializer.add(name="w", data_type=onnx.TensorProto.FLOAT, dims=[2, 4, 3])
    weight.data_location = onnx.TensorProto.EXTERNAL
    weight.external_data.add(key="location", value="absent.bin")
    assert read(net)[0].problem.cout == 2


def test_layers_in_functions_and_branches_are_found(read, caplog):
    function = '<domain: "local", opset_import: ["" : 18]> block (p, q) => (r) { r = Conv (p, q) }'
    branches = """
        then_branch = a () => (t) { t = Conv (h, w) },
        else_branch = b () => (e) { e = Identity (h) }
    """
    body = f"h = local.block (x, w) y = If (flag) <{branches}>"
    first, second = read(model("float[1,4,9] x, float[4,4,3] w, bool flag", body, function))
    assert (first.problem.input, second.problem.input) == ((1, 9), (1, 7))
    assert "counted once" in second.problem.note
    assert "loop or a branch" in caplog.text
    never = f"flag = Constant <value = bool {{0}}> () {body}"
    assert len(read(model("float[1,4,9] x, float[4,4,3] w", never, function))) == 1


def test_quantised_and_foreign_layers_are_not_dropped(read):
    inputs = "int8[1,4,9] x, int8[8,4,3] w, float s, int8 z"
    body = """
        a = QLinearConv (x, s, z, w, s, z, s, z)
        b = ConvInteger (x, w)
        c = local.FusedConv (x, w)
        y = Conv (c, w)
    """
    scaled, plain, foreign, lost = read(model(inputs, body))
    assert (scaled.problem.dtype, scaled.problem.quant_scale) == ("int8", True)
    assert (plain.problem.dtype, plain.problem.quant_scale) == ("int8", False)
    assert (foreign.reason, lost.reason) == ("not-covered", "unknown-shape")


@pytest.mark.parametrize(
    "attribute", ["strides=[0]", "pads=[1]", "group=2", 'auto_pad="X"', "group=1.5"]
)
def test_a_malformed_node_is_a_bad_record(attribute, read):
    [record] = read(model("float[1,4,9] x, float[8,4,3] w", f"y = Conv <{attribute}> (x, w)"))
    assert record.source.endswith("net.onnx: y")


def test_a_file_that_is_no_model(tmp_path):
    (tmp_path / "net.onnx").write_text("version https://git-lfs")
    with pytest.raises(InputError, match="not a valid ONNX model"):
        read_records(tmp_path / "net.onnx")
