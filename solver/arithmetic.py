"""Each operation of the expression language on NumPy arrays: exactly, and on intervals.

Numbers are float64, which holds every integer below 2**53 exactly and divides several times faster
than int64. Rounding is monotone, so an interval still encloses the value of every tiling whose own
terms stay below 2**53. The search refuses a problem whose best tiling has a larger one.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tilesat.models.expr import Expr, limits

Array = Any  # a NumPy array or scalar
LOW, HIGH = 0, 1
EXACT_BELOW = 2**53
_ZERO, _ONE = np.array(0.0), np.array(1.0)

Operand = tuple[int, int]
"""An argument's position and the end of its interval."""
Recipe = tuple[Callable[..., Array], tuple[Operand, ...]]
"""How to compute one end of an interval. It names every argument that the exact value needs."""


def _floor_div(a: Array, b: Array) -> Array:
    return np.floor(a / b)


def _ceil_div(a: Array, b: Array) -> Array:
    return np.ceil(a / b)


def _modulo(a: Array, b: Array) -> Array:
    return a - np.floor(a / b) * b


def _gcd(a: Array, b: Array) -> Array:
    return np.gcd(a.astype(np.int64), b.astype(np.int64)).astype(np.float64)


def _number(truth: Array) -> Array:
    return truth.astype(np.float64)


def _first(x: Array, _limit: Array = None) -> Array:
    return x


EXACT: dict[str, Callable[..., Array]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "floor_div": _floor_div,
    "ceil_div": _ceil_div,
    "mod": _modulo,
    "gcd": _gcd,
    "min": np.minimum,
    "max": np.maximum,
    "le": np.less_equal,
    "lt": np.less,
    "eq": np.equal,
    "not": np.logical_not,
    "and": np.logical_and,
    "or": np.logical_or,
    "number": _number,
    "where": np.where,
    "at_least": _first,
    "at_most": _first,
}

_BOTH_ENDS = ((0, LOW), (0, HIGH), (1, LOW), (1, HIGH))


def _corners(exact: Callable[..., Array], pick: np.ufunc) -> Recipe:
    def extreme(a_low: Array, a_high: Array, b_low: Array, b_high: Array) -> Array:
        from_low = pick(exact(a_low, b_low), exact(a_low, b_high))
        return pick(from_low, pick(exact(a_high, b_low), exact(a_high, b_high)))

    return extreme, _BOTH_ENDS


def _either(pick: np.ufunc) -> Callable[..., Array]:
    def end(certain: Array, possible: Array, then: Array, otherwise: Array) -> Array:
        if not certain.ndim and not possible.ndim and possible and not certain:
            return pick(then, otherwise)
        if certain is not possible:
            otherwise = np.where(possible, pick(then, otherwise), otherwise)
        return np.where(certain, then, otherwise)

    return end


def _least_remainder(a_low: Array, a_high: Array, b_low: Array, b_high: Array) -> Array:
    return np.maximum(a_low - _floor_div(a_high, b_low) * b_high, _ZERO)


def _greatest_remainder(a_low: Array, a_high: Array, b_low: Array, b_high: Array) -> Array:
    return np.minimum(a_high - _floor_div(a_low, b_high) * b_low, b_high - _ONE)


def _surely_equal(a_low: Array, a_high: Array, b_low: Array, b_high: Array) -> Array:
    return (a_high <= b_low) & (b_high <= a_low)


def _maybe_equal(a_low: Array, a_high: Array, b_low: Array, b_high: Array) -> Array:
    return (a_low <= b_high) & (b_low <= a_high)


def _raised(low: Array, high: Array, limit: Array) -> Array:
    return np.minimum(np.maximum(low, limit), high)


def _lowered(low: Array, high: Array, limit: Array) -> Array:
    return np.maximum(np.minimum(high, limit), low)


def _monotone(op: str, *rises: bool) -> tuple[Recipe, Recipe]:
    def recipe(end: int) -> Recipe:
        return EXACT[op], tuple((i, end if up else 1 - end) for i, up in enumerate(rises))

    return recipe(LOW), recipe(HIGH)


_ENDS: dict[str, tuple[Recipe, Recipe]] = {
    **{op: _monotone(op, True, True) for op in ("add", "mul", "min", "max", "and", "or")},
    **{op: _monotone(op, True, False) for op in ("sub", "floor_div", "ceil_div")},
    **{op: _monotone(op, False, True) for op in ("le", "lt")},
    "not": _monotone("not", False),
    "number": _monotone("number", True),
    "mod": ((_least_remainder, _BOTH_ENDS), (_greatest_remainder, _BOTH_ENDS)),
    "eq": ((_surely_equal, _BOTH_ENDS), (_maybe_equal, _BOTH_ENDS)),
    "gcd": ((lambda *_: _ONE, ((0, LOW), (1, LOW))), (np.minimum, ((0, HIGH), (1, HIGH)))),
    "where": (
        (_either(np.minimum), ((0, LOW), (0, HIGH), (1, LOW), (2, LOW))),
        (_either(np.maximum), ((0, LOW), (0, HIGH), (1, HIGH), (2, HIGH))),
    ),
    "at_least": ((_raised, ((0, LOW), (0, HIGH), (1, LOW))), (_first, ((0, HIGH),))),
    "at_most": ((_first, ((0, LOW),)), (_lowered, ((0, LOW), (0, HIGH), (1, HIGH)))),
}
_SIGNED_ENDS = {
    **{
        op: (_corners(EXACT[op], np.minimum), _corners(EXACT[op], np.maximum))
        for op in ("mul", "floor_div", "ceil_div")
    },
    "mod": ((lambda *_: _ZERO, _BOTH_ENDS), (lambda *ends: ends[-1] - _ONE, _BOTH_ENDS)),
}


def interval_recipes(node: Expr) -> tuple[Recipe, Recipe]:
    """How to compute the low and the high end of `node` from those of its arguments."""
    if node.op in _SIGNED_ENDS and (limits(node.args[0])[0] < 0 or limits(node.args[1])[0] < 0):
        return _SIGNED_ENDS[node.op]
    return _ENDS[node.op]
