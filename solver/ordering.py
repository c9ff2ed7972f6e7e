"""Looks for a better order in which to decide the variables of a hard problem.

A kernel declares an order that suits most layers, and may suggest a few more. The work of a proof
can differ a thousandfold between orders, and a sample of boxes estimates it in milliseconds.
"""

import math
import time

import numpy as np

from tilesat.models.expr import Variable
from tilesat.models.space import Space
from tilesat.solver.estimating import Estimator, Judge
from tilesat.solver.piles import Frontier
from tilesat.solver.sieve import Sieve

_ROUGH_SAMPLE, _SAMPLE = 800, 3000
# How often a move cuts a variable of at least so many options in two goes, or in one again.
_RECUT, _LONG = 0.4, 12
_WORTHWHILE = 0.85
# In boxes bounded: the work of one rough estimate, and of the first sweep in a new order.
_TRIAL, _RESTART = 50_000, 60_000
# No more than this share of a proof's work goes into finding a shorter one.
_SHARE = 0.25
# Estimates are rough, so a new order must look this many times shorter than what is left.
_MARGIN = 1.5
_MOST_MISSED = 4
# The suggestions are tried again once the incumbent has fallen to this share.
_NEW_INCUMBENT = 0.999


class OrderSearch:
    """Tries the suggestions, then moves variables about. It is seeded, so every run is the same."""

    def __init__(self, judge: Judge, space: Space) -> None:
        self._judge = judge
        self._space = space
        self._random = np.random.default_rng(0)
        # The incumbent when the suggestions were last tried, and the present order's estimate.
        self._tried_with = self._promised = math.inf
        self._estimator = Estimator(judge, self._random)

    def better(
        self, current: Sieve, frontier: Frontier, done: int, deadline: float
    ) -> Sieve | None:
        """An order in which starting afresh is far less work than going on, after `done` boxes."""
        left = self._estimator.work(current, _ROUGH_SAMPLE, frontier=frontier)
        untried = []
        if self._judge.best <= _NEW_INCUMBENT * self._tried_with:
            untried = [self._space.decision_order, *self._space.other_orders]
        # Samples miss the rare, deep subtrees of all orders alike.
        too_low = 1 if untried else min(max((done + left) / self._promised, 1), _MOST_MISSED)
        if left < too_low * _RESTART + _TRIAL * len(untried):
            return None
        self._tried_with = self._judge.best
        best, least = current, (left + done) / too_low
        for order in untried:
            if time.monotonic() < deadline:
                candidate = current.reordered(order)
                if (work := self._estimator.work(candidate, _ROUGH_SAMPLE, least)) < least:
                    best, least = candidate, work
        best, least = self._improved(best, least, max(done, self._estimator.spent), deadline)
        if best is current or _MARGIN * too_low * least + _RESTART > left:
            return None
        self._promised = least
        return best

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
