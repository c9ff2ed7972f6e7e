"""The gradients that training adds to a layer."""

from dataclasses import fields
from typing import Any

from tilesat.arguments import given_problem
from tilesat.models.problem import (
    Conv2d,
    Conv3d,
    Conv3dBackpropFilter,
    Conv3dBackpropInput,
    Conv3dTranspose,
    Convolution,
    Gemm,
    Problem,
)


def gradients(problem: Problem) -> list[Problem]:
    """The gradients of a forward layer's input and weight; none for any other problem."""
    problem = given_problem(problem)
    quantised = problem.quant_scale or "int" in problem.dtype
    if quantised or problem.api or getattr(problem, "single_core", None):
        return []
    if isinstance(problem, Gemm):
        pair: tuple[Problem, Problem] = _of_gemm(problem)
    elif isinstance(problem, Conv3dTranspose):
        pair = _of_transpose(problem)
    elif isinstance(problem, Conv3d | Conv2d):
        keys = _as_3d(problem)
        pair = Conv3dBackpropInput(**keys), Conv3dBackpropFilter(**keys)
    else:
        return []
    plain = {"bias": False, "bias_dtype": None, "out_dtype": None}
    return [
        gradient.replace(name=f"{problem.label} ({which} gradient)", **plain)
        for gradient, which in zip(pair, ("input", "weight"), strict=True)
    ]


def _as_3d(problem: Convolution) -> dict[str, Any]:
    keys = {field.name: getattr(problem, field.name) for field in fields(Convolution)}
    size, kernel, stride, dilation, before, after = zip(*problem.axes, strict=True)
    pad = tuple(end for ends in zip(before, after, strict=True) for end in ends)
    return keys | {
        "input": size,
        "kernel": kernel,
        "stride": stride,
        "dilation": dilation,
        "pad": pad,
    }


def _of_transpose(problem: Conv3dTranspose) -> tuple[Problem, Problem]:
    """A transpose is the input gradient of a convolution that runs from its output to its input."""
    output = tuple(
        (axis.size - 1) * axis.stride - axis.pad_before - axis.pad_after + axis.window + extra
        for axis, extra in zip(problem.axes, problem.sizes("output_padding"), strict=True)
    )
    keys = _as_3d(problem)
    keys.update(cin=problem.cout, cout=problem.cin, input=output)
    return Conv3d(**keys), Conv3dBackpropFilter(**keys)


def _of_gemm(problem: Gemm) -> tuple[Problem, Problem]:
    """For C = A B: dA = dC B', and dB = A' dC, each produced as its operand is stored."""
    m, n, k, trans_a, trans_b = problem.m, problem.n, problem.k, problem.trans_a, problem.trans_b
    if trans_a:
        of_a = problem.replace(m=k, n=m, k=n, trans_a=trans_b, trans_b=True)
    else:
        of_a = problem.replace(m=m, n=k, k=n, trans_a=False, trans_b=not trans_b)
    if trans_b:
        of_b = problem.replace(m=n, n=k, k=m, trans_a=True, trans_b=trans_a)
    else:
        of_b = problem.replace(m=k, n=n, k=m, trans_a=not trans_a, trans_b=False)
    return of_a, of_b
