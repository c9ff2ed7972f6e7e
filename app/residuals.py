"""The model's error on many measured rows, quickly enough to ask it of chip after chip."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from tilesat.estimating import Row, at_clock
from tilesat.models.chip import Chip
from tilesat.models.expr import Expr, Num, Table
from tilesat.models.gemm import pipes
from tilesat.models.space import Space
from tilesat.solver.arithmetic import EXACT, Array

Vector = NDArray[np.float64]

_WORTH_STACKING = 12


class Sample:
    """Rows that are timed on one chip after another."""

    def __init__(self, rows: Sequence[Row]) -> None:
        batches: dict[tuple[int | None, bool], list[Row]] = defaultdict(list)
        for row in rows:
            batches[row.clock_mhz, row.schedule is not None].append(row)
        self._batches = [_Batch(batch) for batch in batches.values()]

    def log_errors(self, chip: Chip) -> Vector:
        return np.concatenate([batch.log_errors(chip) for batch in self._batches])


class _Batch:
    """Rows of one clock and form. Many schedules are timed at once, as the solver reads a model."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = rows
        self._measured_us = np.array([row.measured_us for row in rows])
        stacked = [list(_numbers(row.schedule)) for row in rows if row.schedule]
        self._table = np.array(stacked, order="F") if len(stacked) >= _WORTH_STACKING else None

    def log_errors(self, chip: Chip) -> Vector:
        chip = at_clock(chip, self._rows[0].clock_mhz)
        errors: Vector = np.log(self._cycles(chip) / chip.clock_mhz / self._measured_us)
        return errors

    def _cycles(self, chip: Chip) -> Array:
        if self._table is None:
            return np.array([row.cycles(chip) for row in self._rows], np.float64)
        columns = iter(Space().choose_row("row", cast("Any", self._table)))
        return _evaluated(pipes.cost(chip, _refilled(self._rows[0].schedule, columns)).cycles)


def _evaluated(goal: Num) -> Array:
    """An expression of one variable, for all its options at once."""
    values: list[Array] = []

    def value(x: Num) -> Array:
        return values[x.index] if isinstance(x, Expr) else np.float64(x)

    for node in goal.pool.nodes if isinstance(goal, Expr) else ():
        if isinstance(node, Table):
            values.append(node.values.astype(np.float64))
        else:
            values.append(EXACT[node.op](*map(value, node.args)))
    return value(goal)


def _numbers(value: Any) -> Iterator[int]:
    """The leaves of nested named tuples."""
    for part in value:
        yield from _numbers(part) if isinstance(part, tuple) else [part]


def _refilled(value: Any, numbers: Iterator[Num]) -> Any:
    """The inverse of `_numbers`."""
    if not isinstance(value, tuple):
        return next(numbers)
    return type(value)(*(_refilled(part, numbers) for part in value))
