"""The convolutions and matrix products of a PyTorch module, found by a run on the meta device."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from tilesat.formats.layers import ConvolutionCall, matmul, merged
from tilesat.models.errors import InputError
from tilesat.models.problem import Axis, Problem
from tilesat.records import Record

# Linear layers, `@` and einsum reach the dispatcher as these. The value is the place of A.
_PRODUCTS = {
    "mm": 0,
    "bmm": 0,
    "mv": 0,
    "_int_mm": 0,
    "addmm": 1,
    "baddbmm": 1,
    "addbmm": 1,
    "addmv": 1,
}


def module_layers(module: Any, example: Any) -> list[Problem]:
    if not isinstance(module, torch.nn.Module) or isinstance(module, torch.jit.ScriptModule):
        raise InputError(
            "bad-value", f"give an eager torch.nn.Module, not a {type(module).__name__}"
        )
    given = tree_map_only(torch.Tensor, _on_meta, example)
    arguments = (
        () if isinstance(given, Mapping) else given if isinstance(given, tuple) else (given,)
    )
    recorder = _Recorder()
    try:
        copy = _copy_on_meta(module)
        recorder.follow(copy)
        with torch.inference_mode(False), torch.no_grad(), _attention_in_own_type(), recorder:
            copy(*arguments, **(given if isinstance(given, Mapping) else {}))
    except InputError:
        raise
    except Exception as error:  # The user's own code may raise anything.
        raise InputError("bad-module", f"the module does not run without data: {error}") from error
    records = merged(map(Record, recorder.problems))
    return [record.problem for record in records if isinstance(record, Record)]


def _on_meta(tensor: Any) -> Any:
    return tensor if tensor.is_meta else tensor.to("meta")


def _copy_on_meta(module: Any) -> Any:
    """A deep copy in which every weight is replaced before its data could be copied."""
    replacements = {}
    for part in module.modules():
        for parameter in part.parameters(recurse=False):
            # How `matmul` folds a batch depends on `requires_grad`, even when no gradient is taken.
            empty = _on_meta(parameter.detach())
            replacements[id(parameter)] = torch.nn.Parameter(empty, parameter.requires_grad)
        for value in vars(part).values():
            # The older weight_norm keeps a computed weight here, which cannot be copied.
            if isinstance(value, torch.Tensor) and not value.is_leaf:
                replacements[id(value)] = _on_meta(value.detach())
        for buffer in part.buffers(recurse=False):
            replacements[id(buffer)] = _on_meta(buffer.detach())
    return deepcopy(module, replacements)


@contextmanager
def _attention_in_own_type() -> Iterator[None]:
    """On the meta device attention becomes two products, which would otherwise be in float32."""
    backend = torch.backends.cuda
    before = backend.fp16_bf16_reduction_math_sdp_allowed()
    backend.allow_fp16_bf16_reduction_math_sdp(True)
    try:
        yield
    finally:
        backend.allow_fp16_bf16_reduction_math_sdp(before)


class _Recorder(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.problems: list[Problem] = []
        self._running: list[str] = []

    def follow(self, module: Any) -> None:
        """Keep track of which part of `module` is running, to name its layers."""
        for name, part in module.named_modules():
            part.register_forward_pre_hook(partial(self._enter, name or type(module).__name__))
            part.register_forward_hook(self._leave)

    def _enter(self, name: str, *_: object) -> None:
        self._running.append(name)

    def _leave(self, *_: object) -> None:
        self._running.pop()

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        operands = (args, kwargs or {})
        if any(isinstance(leaf, torch.Tensor) and leaf.is_meta for leaf in tree_leaves(operands)):
            # Tensors that `forward` makes for itself are on the CPU.
            operands = tree_map_only(torch.Tensor, _on_meta, operands)
        result = func(*operands[0], **operands[1])
        op = func.overloadpacket.__name__.removesuffix("_")
        name = self._running[-1] if self._running else None
        if op in ("convolution", "_convolution"):
            self.problems.append(_convolution(name, *args[:9]))
        elif op in _PRODUCTS:
            place = _PRODUCTS[op]
            bias = op == "addmm" and set(args[0].shape[:-1]) <= {1}
            self.problems.append(_product(name, args[place], args[place + 1], bias))
        return result


def _dtype(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.").partition("_")[0]


def _convolution(name: str | None, x: Any, weight: Any, bias: Any, *attributes: Any) -> Problem:
    stride, pad, dilation, transposed, output_padding, groups = attributes

    def per_axis(sizes: list[int]) -> list[int]:
        return sizes * (x.dim() - 2) if len(sizes) == 1 else sizes

    columns = map(per_axis, (stride, dilation, pad, pad))
    axes = list(map(Axis, x.shape[2:], weight.shape[2:], *columns))
    extra = per_axis(output_padding) if transposed else None
    call = ConvolutionCall(x.shape, weight.shape, axes, groups, extra)
    return call.problem(name=name, dtype=_dtype(x), bias=bias is not None)


def _product(name: str | None, a: Any, b: Any, bias: bool) -> Problem:
    if b.dim() == 3 and b.stride(0) == 0:
        b = b[0]  # One matrix, which `matmul` has spread over the batch.
    trans_a, trans_b = _is_transposed(a), _is_transposed(b)
    stored_a, stored_b = (a.mT if trans_a else a).shape, (b.mT if trans_b else b).shape
    return matmul(stored_a, stored_b, trans_a, trans_b, name=name, dtype=_dtype(a), bias=bias)


def _is_transposed(matrix: Any) -> bool:
    if matrix.dim() < 2 or 1 in matrix.shape[-2:]:
        return False
    return bool(matrix.stride(-2) < matrix.stride(-1))
