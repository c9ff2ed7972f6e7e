"""`calibrate`: fits the chip's timing constants to measured tilings."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilesat.arguments import ChipLike, given_chip
from tilesat.estimating import Errors, Row, at_clock
from tilesat.fitting import Fit
from tilesat.models.chip import EVIDENCE, Chip
from tilesat.models.errors import InputError, known_name
from tilesat.records import BadRecord, Record
from tilesat.residuals import Sample

FOLDS = 4
FEWEST_TILINGS = 2 * FOLDS
# The clock counts only for rows that do not state theirs.
CONSTANTS = (*EVIDENCE, "clock_mhz")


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
    chip: ChipLike | None = None,
    constants: Iterable[str] = CONSTANTS,
) -> Calibration:
    """Fit `constants` to records with a tiling and a `time_us`, starting from `chip`.

    Without `chip`, the records' own is taken. Raises `InputError` for a record that cannot be used.
    """
    return calibrate_rows([_usable(record) for record in records], given_chip(chip), constants)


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
    everything = Sample(rows)
    held_out = []
    for fold in range(FOLDS):
        seen, unseen = (
            Sample([row for row, own in zip(rows, folds, strict=True) if (own == fold) == out])
            for out in (False, True)
        )
        held_out.append(unseen.log_errors(Fit(seen, start, names).chip()))
    before, after = everything.log_errors(start), np.concatenate(held_out)
    fitted = Fit(everything, start, names).chip()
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
