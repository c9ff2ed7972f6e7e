"""Works out the shape of every tensor of an ONNX graph, in one pass over its nodes.

Exporters compute pads and sizes with small tensors, at which ONNX's own inference stops. So nodes
on small known tensors are evaluated on the way. Weights are never looked at.
"""

import re
import warnings
from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from tilesat.formats.layers import joined
from tilesat.models.errors import InputError

_MOST_EVALUATED_ELEMENTS = 64
_EVALUATED = re.compile(
    "Abs|Add|And|Cast|CastLike|Ceil|Clip|Concat|Constant|ConstantOfShape|Div|Equal|Expand|Flatten|"
    "Floor|Gather|(Greater|Less)(OrEqual)?|Identity|Max|Min|Mod|Mul|Neg|Not|Or|Pad|Pow|Range|"
    "Reciprocal|Reduce(Max|Min|Prod|Sum)|Reshape|Round|Slice|Split|Sqrt|Squeeze|Sub|Tile|"
    "Transpose|Unsqueeze|Where"
)


def shape_of(kind: Any) -> tuple[int, ...] | None:
    """The sizes of an ONNX type, if it is a tensor and all are known."""
    if kind is None or not kind.tensor_type.HasField("shape"):
        return None
    dims = kind.tensor_type.shape.dim
    if all(dim.HasField("dim_value") and dim.dim_value >= 0 for dim in dims):
        return tuple(dim.dim_value for dim in dims)
    return None


def attributes_of(node: Any) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def name_of(node: Any) -> str:
    return str(node.name or next(iter(node.output), node.op_type))


def is_standard(node: Any) -> bool:
    return node.domain in ("", "ai.onnx")


class Visit(NamedTuple):
    """A node, the types of its inputs, and the loop or open branch that holds it, if any."""

    node: Any
    inputs: list[Any]
    inside: Any


@dataclass
class Scope:
    """What is known of the tensors of a graph and of the graphs around it."""

    opset: int
    types: ChainMap[str, Any]
    values: ChainMap[str, Any]
    inside: Any = None

    @classmethod
    def of(cls, model: Any) -> "Scope":
        versions = [each.version for each in model.opset_import if is_standard(each)]
        return cls(max(versions, default=1), ChainMap(), ChainMap())

    def walk(self, graph: Any) -> Iterator[Visit]:
        """Every node of `graph` and of its subgraphs, but for branches that are never taken."""
        self.types.update({each.name: each.type for each in graph.input})
        for tensor in graph.initializer:
            self.types[tensor.name] = helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
            if self._is_small(tensor.name) and tensor.data_location != onnx.TensorProto.EXTERNAL:
                self.values[tensor.name] = tensor
        declared = {each.name: each.type for each in (*graph.value_info, *graph.output)}
        for node in graph.node:
            yield Visit(node, [self.types.get(name) for name in node.input], self.inside)
            if any(each.HasField("g") for each in node.attribute):
                yield from self._walk_bodies(node)
            else:
                self._infer(node)
            for name in filter(declared.__contains__, node.output):
                if shape_of(self.types.get(name)) is None and shape_of(declared[name]) is not None:
                    self.types[name] = declared[name]
            if node.op_type == "Reshape" and self.inside is None:
                self._require_same_volume(node)
            self._evaluate(node)

    def _walk_bodies(self, node: Any) -> Iterator[Visit]:
        bodies = {each.name: each.g for each in node.attribute if each.HasField("g")}
        inside = node
        if node.op_type == "If" and node.input and node.input[0] in self.values:
            holds = numpy_helper.to_array(self.values[node.input[0]]).all()
            taken = "then_branch" if holds else "else_branch"
            bodies, inside = {taken: bodies[taken]}, self.inside
        results = []
        for body in bodies.values():
            scope = Scope(self.opset, self.types.new_child(), self.values.new_child(), inside)
            yield from scope.walk(body)
            results.append([scope.types.get(each.name) for each in body.output])
        if node.op_type == "If":
            for name, *kinds in zip(node.output, *results, strict=False):
                if len({shape_of(kind) for kind in kinds}) == 1 and kinds[0] is not None:
                    self.types[name] = kinds[0]

    def _infer(self, node: Any) -> None:
        names = [name for name in node.input if name]
        if not is_standard(node) or not all(name in self.types for name in names):
            return
        # ONNX raises errors of many kinds. The outputs then stay unknown, which their users report.
        with suppress(Exception):
            inferred = onnx.shape_inference.infer_node_outputs(
                onnx.defs.get_schema(node.op_type, self.opset),
                node,
                {name: self.types[name] for name in names},
                {name: self.values[name] for name in names if name in self.values},
                [helper.make_opsetid("", self.opset)],
            )
            self.types.update(inferred)

    def _require_same_volume(self, node: Any) -> None:
        """An export may hold its example's size in a Reshape, and be wrong at any other."""
        before, after = (shape_of(self.types.get(ends[0])) for ends in (node.input, node.output))
        if before is not None and after is not None and prod(before) != prod(after):
            message = f"{name_of(node)} cannot reshape {joined(before)} to {joined(after)}"
            raise InputError("bad-shape", f"{message}; export the model at the size that you need")

    def _is_small(self, name: str) -> bool:
        shape = shape_of(self.types.get(name))
        return shape is not None and prod(max(n, 1) for n in shape) <= _MOST_EVALUATED_ELEMENTS

    def _evaluate(self, node: Any) -> None:
        if not is_standard(node) or not all(map(self._is_small, node.output)):
            return
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            for name, array in self._outputs(node).items():
                self.values[name] = numpy_helper.from_array(np.asarray(array), name)

    def _outputs(self, node: Any) -> Mapping[str, Any]:
        names = [name for name in node.input if name]
        if node.op_type == "Shape" and (shape := shape_of(self.types.get(names[0]))) is not None:
            given = attributes_of(node)
            return {
                node.output[0]: np.array(shape[given.get("start") : given.get("end")], np.int64)
            }
        stored_apart = any(
            each.t.data_location == onnx.TensorProto.EXTERNAL for each in node.attribute
        )
        if (
            stored_apart
            or not _EVALUATED.fullmatch(node.op_type)
            or not all(n in self.values for n in names)
        ):
            return {}
        arrays = {name: numpy_helper.to_array(self.values[name]) for name in names}
        results = ReferenceEvaluator(node, opsets={"": self.opset}).run(None, arrays)
        return dict(zip(node.output, results, strict=True))
