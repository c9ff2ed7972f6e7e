"""Looks for a better order in which to decide the variables of a hard problem.

A kernel declares an order that suits most layers, and may suggest a few more. The work of a proof
can differ a thousandfold between orders, and a sample of boxes estimates it in milliseconds.
"""

import time
from collections.abc import Sequence

import numpy as np

from tilesat.models.expr import Variable
from tilesat.solver.estimating import Estimator, Judge
from tilesat.solver.sieve import Sieve

_ROUGH_SAMPLE, _SAMPLE = 800, 3000
# How often a move cuts a variable of at least so many options in two goes, or in one again.
_RECUT, _LONG = 0.4, 12
_WORTHWHILE = 0.85
# In boxes bounded: the work of one rough estimate, and of the first sweep in a new order.
_TRIAL, _RESTART = 50_000, 60_000
# No more than this share of a proof's work goes into finding a shorter one.
_SHARE = 0.25


class OrderSearch:
    """Tries the suggestions, then moves variables about. It is seeded, so every run is the same."""

    def __init__(self, judge: Judge, suggestions: Sequence[Sequence[Variable]]) -> None:
        self._judge = judge
        self._suggestions = suggestions
        self._random = np.random.default_rng(0)
        self._estimator = Estimator(judge, self._random)

    def better(self, current: Sieve, done: int, effort: float, deadline: float) -> Sieve | None:
        """An order in which starting afresh is far less work than going on, after `done` boxes."""
        estimate = self._estimator.work(current, _ROUGH_SAMPLE)
        # An order that has overrun its estimate is taken to need as much again, and more.
        left = estimate - done if estimate > done else 2 * done
        if left < _RESTART + _TRIAL * len(self._suggestions):
            return None
        best, least = current, left + done
        for order in self._suggestions:
            if time.monotonic() < deadline:
                candidate = current.reordered(order)
                if (work := self._estimator.work(candidate, _ROUGH_SAMPLE, least)) < least:
                    best, least = candidate, work
        best, least = self._improved(best, least, effort, deadline)
        return best if best is not current and 1.3 * least + _RESTART < left else None

    def _improved(
        self, best: Sieve, least: float, effort: float, deadline: float
    ) -> tuple[Sieve, float]:
        start, incumbent = self._estimator.spent, self._judge.best
        while self._estimator.spent - start < min(effort, _SHARE * least - _RESTART):
            if time.monotonic() > deadline:
                break
            candidate, goal = best.reordered(self._moved(best)), _WORTHWHILE * least
            # Of many rough estimates the lowest is too low, so a winner faces a larger sample.
            promising = self._estimator.work(candidate, _ROUGH_SAMPLE, goal) < goal
            if promising and (work := self._estimator.work(candidate, _SAMPLE, goal)) < goal:
                best, least = candidate, work
            elif self._judge.best < incumbent:
                incumbent, least = self._judge.best, self._estimator.work(best, _SAMPLE)
        return best, least

    def _moved(self, sieve: Sieve) -> list[Variable]:
        """The order with a few neighbours moved, or with a long variable cut in two goes."""
        order = list(sieve.ladder.order)
        start = self._random.integers(len(order))
        variable = order[start]
        if variable.ordered and variable.size >= _LONG and self._random.random() < _RECUT:
            if order.count(variable) > 1:
                del order[start]
            else:
                order.insert(self._random.integers(len(order) + 1), variable)
            return order
        run = slice(start, start + self._random.choice((1, 1, 2, 3, 5)))
        moved = order[run]
        del order[run]
        place = self._random.integers(len(order) + 1)
        return [*order[:place], *moved, *order[place:]]
