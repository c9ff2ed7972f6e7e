"""The convolutions and matrix products of an ONNX model."""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
from onnx import inliner

from tilesat.formats.layers import ConvolutionCall, matmul, merged
from tilesat.formats.onnxshapes import Scope, Visit, attributes_of, is_standard, name_of, shape_of
from tilesat.formats.source import LARGEST_MODEL, read_bytes
from tilesat.models.errors import InputError, known_name, not_covered
from tilesat.models.expr import cdiv
from tilesat.models.problem import Axis, Problem
from tilesat.models.values import Integer, checked
from tilesat.records import BadRecord, Record

_log = logging.getLogger(__name__)

# Where each operator has its weight and its bias among its inputs.
_OPERANDS = {
    "Conv": (1, 2),
    "ConvTranspose": (1, 2),
    "ConvInteger": (1, None),
    "QLinearConv": (3, 8),
    "Gemm": (1, 2),
    "MatMul": (1, None),
    "MatMulInteger": (1, None),
    "QLinearMatMul": (3, None),
}
_ON_THE_CUBE = re.compile("Conv(?!ert)|MatMul|Gemm|Einsum|Attention|LSTM|GRU|RNN")
_DTYPES = {"float": "float32", "double": "float64"}
_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


def onnx_records(path: str, dims: Mapping[str, int]) -> list[Record | BadRecord]:
    visits, unset = _layer_nodes(read_bytes(path, LARGEST_MODEL), dims)
    records: list[Record | BadRecord] = []
    for visit in visits:
        try:
            records.append(Record(_problem(visit), source=path))
        except InputError as error:
            if unset and error.reason == "unknown-shape":
                flags = " ".join(f"--dim {name}=VALUE" for name in unset)
                raise InputError(
                    "unset-dim", f"the model has symbolic sizes; add {flags}"
                ) from None
            records.append(BadRecord.of(error, f"{path}: {name_of(visit.node)}"))
    if uncounted := [name_of(visit.node) for visit in visits if visit.inside is not None]:
        _log.warning(
            "layers in a loop or a branch are counted once "
            f"({len(uncounted)}, the first is {uncounted[0]!r})"
        )
    return merged(records)


def _layer_nodes(data: bytes, dims: Mapping[str, int]) -> tuple[list[Visit], list[str]]:
    """The nodes that run on the cube, and the symbolic sizes that `dims` leaves unset."""
    try:
        # Parsing alone never opens the files of external weights.
        model = onnx.load_model_from_string(data)
        if model.functions:
            model = inliner.inline_local_functions(model)
        unset = _set_symbols(model.graph, dims)
        visits = Scope.of(model).walk(model.graph)
        local = {(function.domain, function.name) for function in model.functions}
        return [visit for visit in visits if _may_use_cube(visit.node, local)], unset
    except InputError:
        raise
    except Exception as error:  # Protobuf and ONNX share no narrower kind.
        raise InputError("bad-onnx", f"not a valid ONNX model: {error!s:.200}") from None


def _may_use_cube(node: Any, functions: set[tuple[str, str]]) -> bool:
    # ONNX leaves a function that was written for another opset as a call.
    return bool(_ON_THE_CUBE.search(node.op_type)) or (node.domain, node.op_type) in functions


def _set_symbols(graph: Any, dims: Mapping[str, int]) -> list[str]:
    """Returns the inputs' symbols that stay unset. One without a name is called INPUT.AXIS."""
    symbols = defaultdict(list)
    for tensor in graph.input:
        for axis, dim in enumerate(tensor.type.tensor_type.shape.dim):
            if dim.dim_value <= 0:
                symbols[dim.dim_param or f"{tensor.name}.{axis}"].append(dim)
    unset = list(symbols)
    for tensor in (*graph.value_info, *graph.output):
        for dim in tensor.type.tensor_type.shape.dim:
            if dim.dim_param:
                symbols[dim.dim_param].append(dim)
    for typed, size in dims.items():
        if not symbols:
            raise InputError("bad-value", f"--dim {typed}: the model has no symbolic size")
        name = typed if typed in symbols else known_name(typed, symbols, "symbolic size")
        if (size := checked(f"--dim {name}", size, Integer)) < 1:
            raise InputError("bad-value", f"--dim {name}: a size is at least 1")
        for dim in symbols[name]:
            dim.dim_value = size
        unset = [other for other in unset if other != name]
    return unset


def _problem(visit: Visit) -> Problem:
    node, op = visit.node, visit.node.op_type
    if not is_standard(node) or op not in _OPERANDS:
        raise not_covered(f"tilesat cannot read the operator {op!r:.80}")
    weight_at, bias_at = _OPERANDS[op]
    x, weight = _input_shape(visit, 0), _input_shape(visit, weight_at)
    bias = bias_at is not None and any(node.input[bias_at : bias_at + 1])
    keys: dict[str, Any] = {"name": name_of(node), "dtype": _dtype(visit.inputs[0])}
    if visit.inside is not None:
        keys["note"] = f"in the body of {name_of(visit.inside)}; counted once"
    try:
        given = attributes_of(node)
    except ValueError:
        raise InputError("bad-onnx", "an attribute has no value") from None
    if "Conv" in op:
        call = _convolution(x, weight, given, transposed=op == "ConvTranspose")
        return call.problem(bias=bias, quant_scale=op == "QLinearConv", **keys)
    if bias:
        # C is a bias only if it is one row; a whole matrix is added by another kernel.
        bias = given.get("beta") != 0 and set(_input_shape(visit, 2)[:-1]) <= {1}
    return matmul(
        x, weight, bool(given.get("transA")), bool(given.get("transB")), bias=bias, **keys
    )


def _input_shape(visit: Visit, place: int) -> tuple[int, ...]:
    if place >= len(visit.inputs):
        raise InputError("bad-onnx", f"{visit.node.op_type} has too few inputs")
    if (shape := shape_of(visit.inputs[place])) is None:
        name = visit.node.input[place]
        message = f"the shape of {name!r:.80} cannot be worked out; export with fixed shapes"
        raise InputError("unknown-shape", message)
    return shape


def _dtype(kind: Any) -> str:
    names = {number: name.lower() for name, number in onnx.TensorProto.DataType.items()}
    name = names.get(kind.tensor_type.elem_type, "undefined")
    return "float8" if name.startswith("float8") else _DTYPES.get(name, name)


def _convolution(
    x: Sequence[int], weight: Sequence[int], given: Mapping[str, Any], transposed: bool
) -> ConvolutionCall:
    rank = len(x) - 2
    if len(weight) != len(x) or rank < 1:
        raise InputError("bad-shape", f"the input has {len(x)} axes, the weight {len(weight)}")

    def sizes(key: str, default: Sequence[int]) -> list[int]:
        values: list[int] = checked(key, given.get(key, default), list[int])
        if len(values) != len(default):
            raise InputError("bad-shape", f"{key}: needs {len(default)} sizes, not {len(values)}")
        return values

    if sizes("kernel_shape", weight[2:]) != list(weight[2:]):
        raise InputError("bad-shape", "kernel_shape differs from the weight's shape")
    if min(strides := sizes("strides", [1] * rank)) < 1:
        raise InputError("bad-shape", "strides: each is at least 1")
    mode = given.get("auto_pad") or b"NOTSET"
    mode = known_name(
        mode.decode("latin-1") if isinstance(mode, bytes) else mode, _AUTO_PADS, "auto_pad"
    )
    pads = sizes("pads", [0] * 2 * rank) if mode == "NOTSET" else [0] * 2 * rank
    columns = (x[2:], weight[2:], strides, sizes("dilations", [1] * rank), pads[:rank], pads[rank:])
    axes = list(map(Axis, *columns))
    groups = checked("group", given.get("group", 1), int)
    if not transposed:
        if mode.startswith("SAME"):
            reach = [(cdiv(a.size, a.stride) - 1) * a.stride + a.window - a.size for a in axes]
            axes = [_padded(axis, total, mode) for axis, total in zip(axes, reach, strict=True)]
        return ConvolutionCall(x, weight, axes, groups)
    extras = sizes("output_padding", [0] * rank)
    if mode.startswith("SAME") or "output_shape" in given:
        wanted = sizes("output_shape", [axis.size * axis.stride for axis in axes])
        for place, (axis, out) in enumerate(zip(axes, wanted, strict=True)):
            excess = (axis.size - 1) * axis.stride + axis.window + extras[place] - out
            axes[place] = _padded(axis, excess, mode)
            extras[place] += max(-excess, 0)
    return ConvolutionCall(x, weight, axes, groups, extras)


def _padded(axis: Axis, total: int, mode: str) -> Axis:
    """Of an odd total, SAME_UPPER puts the larger half at the end."""
    total = max(total, 0)
    before = total // 2 if mode == "SAME_UPPER" else total - total // 2
    return axis._replace(pad_before=before, pad_after=total - before)
