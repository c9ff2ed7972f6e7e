"""`calibrate`: fits the chip's timing constants to measured tilings."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast, get_args

import numpy as np
from numpy.typing import NDArray

from tilesat.estimating import Errors, Row, at_clock
from tilesat.models.chip import EVIDENCE, Chip
from tilesat.models.errors import InputError, known_name
from tilesat.models.expr import Expr, Num, Table
from tilesat.models.gemm import pipes
from tilesat.models.space import Space
from tilesat.models.values import field_types
from tilesat.records import BadRecord, Record
from tilesat.solver.arithmetic import EXACT, Array

Vector = NDArray[np.float64]

FOLDS = 4
FEWEST_TILINGS = 2 * FOLDS
# The clock counts only for rows that do not state theirs.
CONSTANTS = (*EVIDENCE, "clock_mhz")

# The loss of a row is quadratic in its log error up to about this, and linear beyond.
_NOISE = 0.1
# How far a constant is expected to lie from its present value, as a logarithm.
_SPREAD = {"measured": 0.25, "datasheet": 0.25, "fitted": 0.7, "guessed": 0.7}
_CLOCK_SPREAD = 0.15
# Most constants are integers, so a slope needs a step that survives rounding.
_PROBE = 0.08
_MOST_STEPS = 12
_LEAST_GAIN = 1e-3
_REWEIGHTINGS = 8
_WORTH_STACKING = 12


@dataclass(frozen=True)
class Calibration:
    """`chip` is fitted to all rows. `after` judges each row by a fit that did not see it."""

    start: Chip
    chip: Chip
    rows: int
    before: Errors
    after: Errors

    @property
    def changes(self) -> dict[str, tuple[float, float]]:
        pairs = {name: (getattr(self.start, name), getattr(self.chip, name)) for name in CONSTANTS}
        return {name: (old, new) for name, (old, new) in pairs.items() if old != new}

    def to_json(self) -> dict[str, Any]:
        return {
            "soc": self.chip.name,
            "rows": self.rows,
            "folds": FOLDS,
            "held_out_error": {"before": self.before._asdict(), "after": self.after._asdict()},
            "constants": {name: {"before": a, "after": b} for name, (a, b) in self.changes.items()},
        }


def calibrate(
    records: Iterable[Record | BadRecord],
    chip: Chip | None = None,
    constants: Iterable[str] = CONSTANTS,
) -> Calibration:
    """Fit `constants` to records with a tiling and a `time_us`, starting from `chip`.

    Without `chip`, the records' own is taken. Raises `InputError` for a record that cannot be used.
    """
    return calibrate_rows([_usable(record) for record in records], chip, constants)


def _usable(record: Record | BadRecord) -> Row:
    if isinstance(record, Record):
        try:
            return timed_row(record)
        except InputError as error:
            record = BadRecord.of(error, record.source, record.problem)
    raise InputError(record.reason, str(record))


def timed_row(record: Record) -> Row:
    row = Row.of(record)
    if row.measured_us is None:
        raise InputError("no-time", "time_us is missing or 0: calibrating needs the measured time")
    return row


def calibrate_rows(
    rows: Sequence[Row], chip: Chip | None = None, constants: Iterable[str] = CONSTANTS
) -> Calibration:
    names = list(dict.fromkeys(known_name(name, CONSTANTS, "constant") for name in constants))
    folds = _folds(rows)
    start = chip or _common_chip(rows)
    everything = _Sample(rows)
    held_out = []
    for fold in range(FOLDS):
        seen, unseen = (
            _Sample([row for row, own in zip(rows, folds, strict=True) if (own == fold) == out])
            for out in (False, True)
        )
        held_out.append(unseen.log_errors(_Fit(seen, start, names).chip()))
    before, after = everything.log_errors(start), np.concatenate(held_out)
    fitted = _Fit(everything, start, names).chip()
    return Calibration(
        start, fitted, len(rows), Errors.of(np.expm1(before)), Errors.of(np.expm1(after))
    )


def _folds(rows: Sequence[Row]) -> list[int]:
    """Repeats of one tiling share a fold, or a fit would have seen what it is judged on."""
    keys = [(row.record.problem.anonymous(), frozenset(row.fields.items())) for row in rows]
    distinct = dict.fromkeys(keys)
    if len(distinct) < FEWEST_TILINGS:
        raise InputError(
            "too-few-rows",
            f"calibrating needs at least {FEWEST_TILINGS} different timed tilings, so that some "
            f"can be held out; there are {len(distinct)}",
        )
    shuffled = np.random.default_rng(0).permutation(len(distinct)) % FOLDS
    fold_of = dict(zip(distinct, shuffled.tolist(), strict=True))
    return [fold_of[key] for key in keys]


def _common_chip(rows: Sequence[Row]) -> Chip:
    """The chip of most rows. Others may differ from it in name and in the clock that they state."""
    chips = [row.record.resolved_chip() for row in rows]
    common = Counter(chips).most_common(1)[0][0]
    for other, clock in dict.fromkeys(zip(chips, (row.clock_mhz for row in rows), strict=True)):
        renamed = other.replace(name=common.name, family=common.family)
        if at_clock(renamed, clock) != at_clock(common, clock):
            raise InputError(
                "mixed-chips",
                f"the rows come from {common.name} and {other.name}, which differ; calibrate one "
                "at a time, or name one chip for all with --soc",
            )
    return common


class _Sample:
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


class _Fit:
    """Damped Gauss-Newton on the logarithms of the constants, pulled towards their start."""

    def __init__(self, sample: _Sample, start: Chip, names: Sequence[str]) -> None:
        self._sample, self._start, self._names = sample, start, names
        spreads = [_SPREAD[EVIDENCE[n].standing] if n in EVIDENCE else _CLOCK_SPREAD for n in names]
        self._pull = np.array(spreads) ** -2.0
        self._has_effect = np.ones(len(names), np.bool_)

    def chip(self) -> Chip:
        moves = np.zeros(len(self._names))
        errors = self._errors(moves)
        loss = self._loss(moves, errors)
        for _ in range(_MOST_STEPS):
            trials = ((tried, self._errors(tried)) for tried in self._proposals(moves, errors))
            better = next((trial for trial in trials if self._loss(*trial) < loss), None)
            if better is None:
                break
            (moves, errors), previous = better, loss
            loss = self._loss(moves, errors)
            if previous - loss < _LEAST_GAIN * loss:
                break
        return self._moved(moves)

    def _errors(self, moves: Vector) -> Vector:
        return self._sample.log_errors(self._moved(moves))

    def _loss(self, moves: Vector, errors: Vector) -> float:
        return float((np.hypot(errors / _NOISE, 1) - 1).sum() + self._pull @ moves**2 / 2)

    def _slopes(self, moves: Vector, errors: Vector) -> Vector:
        """How each error changes with each constant. One that changes none is not tried again."""
        slopes, here = np.zeros((len(moves), len(errors))), self._moved(moves)
        for i in self._has_effect.nonzero()[0]:
            # Downwards only for a constant at the top of its range.
            for probe in (_PROBE, -_PROBE):
                probed = self._moved(moves + probe * (np.arange(len(moves)) == i))
                if probed != here:
                    slopes[i] = (self._sample.log_errors(probed) - errors) / probe
                    self._has_effect[i] = slopes[i].any()
                    break
        return slopes

    def _proposals(self, moves: Vector, errors: Vector) -> Iterator[Vector]:
        """The best moves if the errors were linear in them, then ever more cautious ones."""
        slopes = self._slopes(moves, errors)
        for damping in (1, 10, 100, 1000, 10_000):
            step = np.zeros(len(moves))
            # einsum, because `@` starts threads, which here cost far more than they save.
            for _ in range(_REWEIGHTINGS):
                expected = errors + np.einsum("c,cr", step, slopes)
                weighted = slopes / (_NOISE * np.hypot(expected, _NOISE))
                curvature = np.einsum("cr,dr", weighted, slopes) + np.diag(self._pull + damping)
                gradient = np.einsum("cr,r", weighted, errors) + self._pull * moves
                step = -np.linalg.solve(curvature, gradient)
            yield moves + step.clip(-1, 1)

    def _moved(self, moves: Vector) -> Chip:
        pairs = zip(self._names, moves.tolist(), strict=True)
        return self._start.replace(
            **{n: _scaled(n, getattr(self._start, n), x) for n, x in pairs if x}
        )


def _scaled(name: str, value: float, move: float) -> float:
    """`value` times e to the `move`, in the constant's type and range. One at 0 can grow too."""
    kind, allowed = get_args(field_types(Chip)[name])
    moved = value + (value or getattr(Chip, name)) * math.expm1(move)
    within: float = min(max(moved, allowed.ge), allowed.le)
    return round(within) if kind is int else float(f"{within:.4g}")
