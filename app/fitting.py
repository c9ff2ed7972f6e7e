"""Moves a chip's constants until the model's times match measured ones."""

import math
from collections.abc import Iterator, Sequence
from typing import get_args

import numpy as np

from tilesat.models.chip import EVIDENCE, Chip
from tilesat.models.values import field_types
from tilesat.residuals import Sample, Vector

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


class Fit:
    """Damped Gauss-Newton on the logarithms of the constants, pulled towards their start."""

    def __init__(self, sample: Sample, start: Chip, names: Sequence[str]) -> None:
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
