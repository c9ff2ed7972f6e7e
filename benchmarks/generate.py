"""Seeded problems that nothing was tuned on: small, odd, prime, ordinary and huge."""

import random
from collections.abc import Iterator
from itertools import count, cycle

import tilesat
from tilesat.models.registry import kernel_for

KINDS = (
    "forward",
    "grouped",
    "pointwise",
    "wide",
    "int8",
    "slice",
    "input gradient",
    "transpose",
    "weight gradient",
    "gemm",
    "basic",
)
SIZES = ("small", "odd", "prime", "ordinary", "huge")

_PRIMES = (2, 3, 5, 7, 13, 17, 31, 61, 97, 127, 193, 251, 383, 509, 769, 1021, 2039, 4093, 8191)
_OPS = {
    "input gradient": "conv3d_backprop_input",
    "transpose": "conv3d_transpose",
    "weight gradient": "conv3d_backprop_filter",
}


def _number(rng: random.Random, size: str, usual: int) -> int:
    """A dimension; `usual` is about the largest in common networks."""
    if size == "small":
        return rng.randint(1, max(usual // 16, 3))
    if size == "odd":
        return rng.randint(1, usual) | 1
    if size == "prime":
        return rng.choice([prime for prime in _PRIMES if prime <= usual])
    scale = 1 if size == "ordinary" else rng.choice((2, 4, 8))
    return max(usual * scale * rng.choice((2, 3, 4)) // rng.choice((4, 8, 16)), 1)


def _convolution(rng: random.Random, kind: str, size: str) -> dict:
    window = rng.choice(
        [(3, 3, 3), (3, 3, 3), (1, 3, 3), (3, 1, 1), (1, 1, 1), (2, 2, 2), (3, 7, 7)]
    )
    record = {
        "op": _OPS.get(kind, "conv3d"),
        "soc": rng.choice(["Ascend910B2", "Ascend910B3", "Ascend910B4", "Ascend910_9391"]),
        "dtype": rng.choice(["float16", "bfloat16", "float16", "float32"]),
        "batch": _number(rng, size, 16),
        "cin": _number(rng, size, 512),
        "cout": _number(rng, size, 512),
        "input": [_number(rng, size, 24), _number(rng, size, 270), _number(rng, size, 480)],
        "kernel": window,
        "stride": rng.choice([1, 1, 1, (1, 2, 2), (min(window[0], 2), 2, 2)]),
        "dilation": rng.choice([1, 1, 1, 1, (1, 2, 2)]),
        "pad": [rng.choice((0, side // 2, side // 2)) for side in window],
        "bias": kind not in ("input gradient", "weight gradient") and rng.random() < 0.5,
    }
    if size == "huge" and rng.random() < 0.15:
        record |= {"batch": 65536, "input": [2, 14, 14]}
    if kind == "grouped":
        groups = _number(rng, size, 128) + 1
        record |= {
            "groups": groups,
            **{k: groups * rng.choice((1, 1, 2, 4, 24)) for k in ("cin", "cout")},
        }
    elif kind == "pointwise":
        record |= {"kernel": 1, "stride": 1, "dilation": 1, "pad": 0}
        record["input"] = [min(side, 40) for side in record["input"]]
    elif kind == "wide":
        record["input"][2] += rng.choice((5000, 9000, 17000))
    elif kind == "int8":
        record |= {"dtype": "int8", "quant_scale": True}
    elif kind == "slice":
        positions = record["input"][1] * record["input"][2] // rng.choice((5, 8, 24)) + 1
        record["single_core"] = {"cout": record["cout"], "dout": 1, "m": positions}
    return record


def _record(rng: random.Random, kind: str, size: str) -> dict:
    if kind == "gemm":
        flags = {key: rng.random() < 0.4 for key in ("trans_a", "trans_b", "bias")}
        sizes = {key: _number(rng, size, 8192) for key in "mnk"}
        return {
            "op": "gemm",
            "dtype": rng.choice(["float16", "bfloat16", "float32"]),
            **sizes,
            **flags,
        }
    if kind != "basic":
        return _convolution(rng, kind, size)
    record = {"api": "basic", "soc": rng.choice(["Ascend910A", "Ascend310P3", "Ascend910B2"])}
    if rng.random() < 0.5:
        return record | {"op": "gemm", **{key: _number(rng, size, 160) for key in "mnk"}}
    channels = {key: 16 * rng.randint(1, 4) for key in ("cin", "cout")}
    return (
        record | channels | {"op": "conv2d", "input": [_number(rng, size, 16) + 3] * 2, "kernel": 3}
    )


def problem(kind: str, size: str, seed: int) -> tilesat.Problem:
    """A problem that a kernel admits and that lies within tilesat's limits."""
    rng = random.Random(f"{kind} {size} {seed}")
    while True:
        candidate = tilesat.problem_from_record(_record(rng, kind, size))
        try:
            kernel_for(candidate)
        except tilesat.InputError:
            continue
        return candidate


def problems(seed: int, kind_word: str = "") -> Iterator[tuple[str, str, tilesat.Problem]]:
    """Endlessly, each kind and size in turn."""
    for kind, size, number in zip(cycle(KINDS), cycle(SIZES), count(seed * 10**6)):
        if kind_word in kind:
            yield kind, size, problem(kind, size, number)
