"""The small expression language in which each kernel is written once.

Every function here takes plain integers or expressions. On integers it computes the answer, which
is how `verify` reads a model. On expressions it builds a graph, which the solver reads. Truth
values count as 0 and 1. Use `eq`, `all_of`, `any_of`, `not_` and `where` in place of Python's
`==`, `and`, `or`, `not` and `if`, which cannot be overloaded safely.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# These stand for their first argument; the second only limits it. See `implied`.
IMPLIED_OPS = ("at_least", "at_most")


@dataclass(frozen=True, eq=False)
class Variable:
    """One decision: a choice among `size` options, which tables give meaning to."""

    name: str
    position: int
    size: int
    ordered: bool
    runs: NDArray[np.intp] | None = None
    """The first options of runs within which the model changes little, if it has such runs."""


class Expr:
    """A node. Its value lies in [low, high] for every choice of the variables, legal or not."""

    __slots__ = ("args", "depends", "high", "index", "is_truth", "low", "op", "pool", "reads")

    def __init__(
        self, pool: Pool, op: str, args: tuple[Num, ...], low: int, high: int, is_truth: bool
    ) -> None:
        self.pool = pool
        self.op = op
        self.args = args
        self.low = low
        self.high = high
        self.is_truth = is_truth
        # A bit for each variable that the value depends on, and that its implied limits do too.
        depends = reads = 0
        for arg in args:
            if isinstance(arg, Expr):
                depends |= arg.depends
                reads |= arg.reads
        self.depends: int = args[0].depends if op in IMPLIED_OPS else depends  # type: ignore[union-attr]
        self.reads: int = reads
        self.index = len(pool.nodes)
        pool.nodes.append(self)

    def __add__(self, other: Num) -> Num:
        return _add(self, other)

    __radd__ = __add__

    def __mul__(self, other: Num) -> Num:
        return _multiply(self, other)

    __rmul__ = __mul__

    def __sub__(self, other: Num) -> Num:
        return _subtract(self, other)

    def __rsub__(self, other: Num) -> Num:
        return _subtract(other, self)

    def __floordiv__(self, other: Num) -> Num:
        return floor_div(self, other)

    def __rfloordiv__(self, other: Num) -> Num:
        return floor_div(other, self)

    def __mod__(self, other: Num) -> Num:
        return _modulo(self, other)

    def __rmod__(self, other: Num) -> Num:
        return _modulo(other, self)

    def __le__(self, other: Num) -> Num:
        return _compare("le", self, other)

    def __ge__(self, other: Num) -> Num:
        return _compare("le", other, self)

    def __lt__(self, other: Num) -> Num:
        return _compare("lt", self, other)

    def __gt__(self, other: Num) -> Num:
        return _compare("lt", other, self)

    def __bool__(self) -> bool:
        raise TypeError("an expression has no truth value yet: use where, all_of or any_of")

    def __repr__(self) -> str:
        return f"<{self.op} #{self.index} in {self.low}..{self.high}>"


class Table(Expr):
    """A value for each combination of options of a few variables, one array axis for each."""

    __slots__ = ("values", "variables")

    def __init__(self, pool: Pool, variables: Sequence[Variable], values: NDArray[Any]) -> None:
        is_truth = values.dtype == np.bool_
        super().__init__(pool, "table", (), int(values.min()), int(values.max()), is_truth)
        self.variables = tuple(variables)
        self.values = values
        self.depends = self.reads = sum(1 << variable.position for variable in variables)


Num: TypeAlias = int | Expr


class Pool:
    """The nodes of one model, each after its arguments. Equal expressions share a node."""

    def __init__(self) -> None:
        self.nodes: list[Expr] = []
        self.known: dict[tuple[object, ...], Expr] = {}

    def table(self, variables: Sequence[Variable], values: NDArray[Any]) -> Num:
        content = values.tobytes()
        if content == content[: values.itemsize] * values.size:
            constant: int = values.item(0)
            return constant
        key = (*variables, content)
        if key not in self.known:
            self.known[key] = Table(self, variables, values)
        return self.known[key]


def limits(x: Num) -> tuple[int, int]:
    """The least and the greatest value that `x` can have, or bounds on them."""
    return (x.low, x.high) if isinstance(x, Expr) else (x, x)


def _node(op: str, args: tuple[Num, ...], low: int, high: int, is_truth: bool = False) -> Num:
    if low == high:
        return low
    for arg in args:
        if isinstance(arg, Expr):
            pool = arg.pool
            break
    key = (op, args)
    node = pool.known.get(key)
    if node is None:
        node = pool.known[key] = Expr(pool, op, args, low, high, is_truth)
    return node


def _number(x: Num) -> Num:
    return _node("number", (x,), 0, 1) if isinstance(x, Expr) and x.is_truth else x


def _truth(x: Expr) -> Num:
    return x if x.is_truth else not_(eq(x, 0))


def _commuted(a: Num, b: Num) -> tuple[Num, Num]:
    """The operands in one fixed order, a constant last, so that a + b and b + a share a node."""
    if isinstance(b, Expr) and (not isinstance(a, Expr) or b.index < a.index):
        return b, a
    return a, b


def _add(a: Expr, b: Num) -> Num:
    if b == 0:
        return a
    low, high = limits(b)
    return _node("add", _commuted(_number(a), _number(b)), a.low + low, a.high + high)


def _subtract(a: Num, b: Num) -> Num:
    if b == 0:
        return a
    if a is b:
        return 0
    (a_low, a_high), (b_low, b_high) = limits(a), limits(b)
    return _node("sub", (_number(a), _number(b)), a_low - b_high, a_high - b_low)


def _multiply(a: Expr, b: Num) -> Num:
    if b == 1:
        return a
    if not isinstance(b, Expr) and a.op == "mul" and not isinstance(a.args[1], Expr):
        return a.args[0] * (a.args[1] * b)
    low, high = limits(b)
    corners = (a.low * low, a.low * high, a.high * low, a.high * high)
    return _node("mul", _commuted(_number(a), _number(b)), min(corners), max(corners))


def _cofactor(a: Num, b: Num) -> Num | None:
    """a / b, where the form of `a` shows that it is a multiple of `b`."""
    if b == 1:
        return a
    if a is b:
        return 1
    if not isinstance(a, Expr):
        return None
    if isinstance(a, Table) and not isinstance(b, Expr):
        return None if (a.values % b).any() else a.pool.table(a.variables, a.values // b)
    if a.op == "mul":
        for factor, other in (a.args, a.args[::-1]):
            if factor is b:
                return other
            if not isinstance(factor, Expr) and not isinstance(b, Expr) and factor % b == 0:
                return other * (factor // b)
    return None


def _divide(op: str, a: Num, b: Num, rounded: Callable[[int, int], int]) -> Num:
    b = maximum(b, 1)
    if (exact := _cofactor(a, b)) is not None:
        return exact
    (a_low, a_high), (b_low, b_high) = limits(a), limits(b)
    low = rounded(a_low, b_high if a_low >= 0 else b_low)
    high = rounded(a_high, b_low if a_high >= 0 else b_high)
    return _node(op, (_number(a), _number(b)), low, high)


def floor_div(a: Num, b: Num) -> Num:
    """a / b rounded down. Here and in `ceil_div`, a divisor below 1 counts as 1."""
    if isinstance(a, Expr) or isinstance(b, Expr):
        return _divide("floor_div", a, b, int.__floordiv__)
    return a // max(b, 1)


def cdiv(a: int, b: int) -> int:
    """a / b rounded up, for code that only ever sees integers."""
    return -(-a // b)


def align(x: int, granule: int) -> int:
    """`x` rounded up to a multiple of `granule`, for code that only ever sees integers."""
    return -(-x // granule) * granule


def ceil_div(a: Num, b: Num) -> Num:
    if isinstance(a, Expr) or isinstance(b, Expr):
        return _divide("ceil_div", a, b, cdiv)
    return -(-a // max(b, 1))


def round_up(x: Num, granule: Num) -> Num:
    return x if _cofactor(x, granule) is not None else ceil_div(x, granule) * granule


def _modulo(a: Num, b: Num) -> Num:
    b = maximum(b, 1)
    if _cofactor(a, b) is not None:
        return 0
    (a_low, a_high), (b_low, b_high) = limits(a), limits(b)
    if a_low >= 0 and a_high < b_low:
        return a
    high = min(a_high, b_high - 1) if a_low >= 0 else b_high - 1
    return _node("mod", (_number(a), _number(b)), 0, high)


def divides(divisor: Num, x: Num) -> Num:
    return eq(x % maximum(divisor, 1), 0)


def gcd(a: Num, b: Num) -> Num:
    """The greatest common divisor of two positive numbers."""
    if isinstance(a, Expr) or isinstance(b, Expr):
        return _node("gcd", _commuted(a, b), 1, min(limits(a)[1], limits(b)[1]))
    return math.gcd(a, b)


def _smaller(a: Num, b: Num) -> Num:
    if isinstance(a, int) and isinstance(b, int):
        return a if a <= b else b
    (a_low, a_high), (b_low, b_high) = limits(a), limits(b)
    if a_high <= b_low or a is b:
        return a
    if b_high <= a_low:
        return b
    return _node("min", _commuted(_number(a), _number(b)), min(a_low, b_low), min(a_high, b_high))


def _larger(a: Num, b: Num) -> Num:
    if isinstance(a, int) and isinstance(b, int):
        return a if a >= b else b
    (a_low, a_high), (b_low, b_high) = limits(a), limits(b)
    if a_low >= b_high or a is b:
        return a
    if b_low >= a_high:
        return b
    return _node("max", _commuted(_number(a), _number(b)), max(a_low, b_low), max(a_high, b_high))


def minimum(*terms: Num) -> Num:
    return reduce(_smaller, terms)


def maximum(*terms: Num) -> Num:
    return reduce(_larger, terms)


def excess(a: Num, b: Num) -> Num:
    """By how much `a` exceeds `b`; 0 if it does not."""
    return _larger(a - b, 0)


def total(terms: Iterable[Num]) -> Num:
    result: Num = 0
    for term in terms:
        result = result + term
    return result


def _compare(op: str, a: Num, b: Num) -> Num:
    (a_low, a_high), (b_low, b_high) = limits(a), limits(b)
    margin = op == "lt"
    if a is b:
        return not margin
    certain, possible = a_high + margin <= b_low, a_low + margin <= b_high
    return _node(op, (_number(a), _number(b)), certain, possible, True)


def eq(a: Num, b: Num) -> Num:
    if not isinstance(a, Expr) and not isinstance(b, Expr):
        return a == b
    (a_low, a_high), (b_low, b_high) = limits(a), limits(b)
    possible = a_low <= b_high and b_low <= a_high
    return _node("eq", _commuted(_number(a), _number(b)), a is b, possible, True)


def not_(condition: Num) -> Num:
    if not isinstance(condition, Expr):
        return not condition
    if condition.op == "not":
        return condition.args[0]
    return _node("not", (condition,), 0, 1, True) if condition.is_truth else eq(condition, 0)


def _join(op: str, decisive: bool, conditions: Iterable[Num]) -> Num:
    result: Num = not decisive
    for condition in conditions:
        if isinstance(condition, Expr):
            condition = _truth(condition)
        if not isinstance(condition, Expr):
            if bool(condition) == decisive:
                return decisive
        elif isinstance(result, Expr) and result is not condition:
            result = _node(op, _commuted(result, condition), 0, 1, True)
        else:
            result = condition
    return result


def all_of(*conditions: Num) -> Num:
    return _join("and", False, conditions)


def any_of(*conditions: Num) -> Num:
    return _join("or", True, conditions)


def implies(condition: Num, consequence: Num) -> Num:
    return any_of(not_(condition), consequence)


def where(condition: Num, then: Num, otherwise: Num) -> Num:
    if isinstance(condition, Expr):
        condition = _truth(condition)
    if not isinstance(condition, Expr):
        return then if condition else otherwise
    if then == otherwise:
        return then
    if condition.op == "not":
        return where(condition.args[0], otherwise, then)
    (a_low, a_high), (b_low, b_high) = limits(then), limits(otherwise)
    args = (condition, _number(then), _number(otherwise))
    return _node("where", args, min(a_low, b_low), max(a_high, b_high))


def implied(x: Num, *, at_least: Num | None = None, at_most: Num | None = None) -> Num:
    """`x` itself, with limits that hold for every legal tiling of the search space.

    Only the screen reads them, to bound `x` before all its variables are known. A limit that
    fails for a legal tiling makes the screen unsound, so test against the exhaustive search.
    """
    for op, limit in zip(IMPLIED_OPS, (at_least, at_most), strict=True):
        if isinstance(x, Expr) and limit is not None:
            x = _node(op, (_number(x), _number(limit)), x.low, x.high)
    return x


def tabulate(function: Callable[..., Any], *args: Num) -> Num:
    """`function(*args)` for any Python function of integers.

    Each argument is an integer, a variable or another table. The function is called once for each
    distinct combination of their values, so keep it to one or two variables.
    """
    tables = [arg for arg in args if isinstance(arg, Table)]
    if len(tables) != sum(isinstance(arg, Expr) for arg in args):
        raise TypeError("tabulate takes only integers, variables and tables")
    if not tables:
        value: int = function(*args)
        return value
    variables = sorted({v for table in tables for v in table.variables}, key=lambda v: v.position)
    shape = [variable.size for variable in variables]

    def column(arg: Num) -> list[int]:
        if not isinstance(arg, Table):
            return [arg] * math.prod(shape)  # type: ignore[list-item]
        values = arg.values
        if len(arg.variables) < len(variables):
            values = values.reshape([v.size if v in arg.variables else 1 for v in variables])
            values = np.broadcast_to(values, shape)
        return list(values.ravel().tolist())

    rows = list(zip(*map(column, args), strict=True))
    results = {row: function(*row) for row in set(rows)}
    return tables[0].pool.table(variables, np.array([results[row] for row in rows]).reshape(shape))
