"""Modelled times added up over layers, and over the settings of a sweep."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil, prod
from statistics import geometric_mean
from typing import NamedTuple

from tilesat.report.summary import Row

_MOST_EFFECTS = 12


@dataclass(slots=True)
class Totals:
    """Each layer counts as often as it occurs."""

    solved: int = 0
    time_us: float = 0
    """All solved layers with the tiling to deploy: ours, or the baseline where that is kept."""
    traffic: int = 0
    compared_us: float = 0
    """The baseline's time, over the layers that have a working one. So are the next three."""
    saved_us: float = 0
    compared_traffic: int = 0
    saved_traffic: int = 0

    @classmethod
    def of(cls, rows: Iterable[Row]) -> "Totals":
        totals = cls()
        for row in rows:
            totals.add(row)
        return totals

    def add(self, row: Row) -> None:
        ours, baseline = row.summary.ours, row.summary.baseline
        if ours is None:
            return
        self.solved += 1
        self.traffic += ours.traffic * row.count
        if baseline is None:
            self.time_us += ours.time_us * row.count
            return
        self.time_us += baseline.time_us * row.count - row.saved_us
        self.compared_us += baseline.time_us * row.count
        self.saved_us += row.saved_us
        self.compared_traffic += baseline.traffic * row.count
        self.saved_traffic += (baseline.traffic - ours.traffic) * row.count

    @property
    def speedup(self) -> float | None:
        return self.compared_us / (self.compared_us - self.saved_us) if self.compared_us else None

    @property
    def baseline_us(self) -> float | None:
        """A layer without a working baseline counts at our time, so no gain is claimed for it."""
        return self.time_us + self.saved_us if self.compared_us else None


class Axis(NamedTuple):
    name: str
    labels: Sequence[str]


class Effect(NamedTuple):
    """What one value of an axis does, as geometric means over the other axes."""

    label: str
    relative_time: float | None
    """Against the axis's first value that has a result, with all else equal."""
    speedup: float | None


@dataclass(frozen=True)
class Sweep:
    """Settings are numbered as `itertools.product` yields them: the last axis changes fastest."""

    axes: Sequence[Axis]
    rows: Sequence[Row]

    @cached_property
    def strides(self) -> list[int]:
        sizes = [len(axis.labels) for axis in self.axes]
        return [prod(sizes[place + 1 :]) for place in range(len(sizes))]

    @cached_property
    def totals(self) -> list[Totals | None]:
        """None for a setting that lacks a layer which others solve: it would only look faster."""
        totals = [Totals() for _ in range(prod(len(axis.labels) for axis in self.axes))]
        for row in self.rows:
            totals[row.setting].add(row)
        solvable = len({row.layer for row in self.rows if row.summary.ours})
        return [total if total.solved == solvable > 0 else None for total in totals]

    @property
    def varies(self) -> bool:
        return len(self.totals) > 1

    def labels(self, setting: int) -> list[str]:
        return [
            axis.labels[setting // stride % len(axis.labels)]
            for axis, stride in zip(self.axes, self.strides, strict=True)
        ]

    def describe(self, setting: int) -> str:
        pairs = zip(self.axes, self.labels(setting), strict=True)
        return ", ".join(f"{axis.name} = {label}" for axis, label in pairs)

    def effects(self) -> dict[str, list[Effect]]:
        """For each axis that varies; of a long one, only evenly spaced values."""
        return {
            axis.name: self._effects(axis, stride)
            for axis, stride in zip(self.axes, self.strides, strict=True)
            if len(axis.labels) > 1
        }

    def _effects(self, axis: Axis, stride: int) -> list[Effect]:
        columns: list[list[Totals | None]] = [[] for _ in axis.labels]
        for setting, total in enumerate(self.totals):
            columns[setting // stride % len(columns)].append(total)
        reference = next(filter(any, columns), columns[0])
        every = ceil(len(columns) / _MOST_EFFECTS)
        return [
            Effect(
                label,
                _mean(
                    a.time_us / b.time_us for a, b in zip(column, reference, strict=True) if a and b
                ),
                _mean(total.speedup for total in column if total and total.speedup),
            )
            for label, column in zip(axis.labels[::every], columns[::every], strict=True)
        ]


def _mean(ratios: Iterable[float]) -> float | None:
    found = list(ratios)
    return geometric_mean(found) if found else None
