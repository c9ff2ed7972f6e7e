"""Looks for a better order in which to decide the variables of a hard problem.

A kernel declares an order that suits most layers. For the others, the work that is left to do can
differ a thousandfold between orders, and a sample of boxes estimates it in a few milliseconds.
"""

import math
import time
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from tilesat.models.expr import Variable
from tilesat.solver.boxes import Boxes
from tilesat.solver.sieve import Sieve

_ROUGH_SAMPLE, _SAMPLE = 500, 4000
# Work is counted in boxes bounded. Making a box costs this share of that, and a pass this many.
_MAKING_A_BOX = 0.12
_PASS = 1500
# Boxes with low bounds have the largest subtrees, so the sample leans towards them.
_LEAN = 0.7
# How often a move cuts a variable of at least so many options in two goes, or in one again.
_RECUT, _LONG = 0.4, 12
_WORTHWHILE = 0.85


class Judge(Protocol):
    """Keeps the incumbent. Samples that reach whole tilings often improve on it."""

    @property
    def best(self) -> float: ...

    def consider(self, tilings: Boxes, values: NDArray[np.float64]) -> None: ...


class OrderSearch:
    """A seeded local search: the same problem meets the same orders on every run."""

    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        self._random = np.random.default_rng(0)
        self._spent = 0.0

    def better(self, current: Sieve, done: int, effort: float, deadline: float) -> Sieve | None:
        """An order in which starting afresh is far less work than going on, after `done` boxes."""
        end, incumbent = self._spent + effort, self._judge.best
        # An order that has overrun its estimate is taken to need as much again, and more.
        best, least = current, self.work(current)
        least = least if least > done else 3 * done
        left = least - done
        while self._spent < end and least > effort and time.monotonic() < deadline:
            candidate, goal = best.reordered(self._moved(best)), _WORTHWHILE * least
            # Of many rough estimates the lowest is too low, so a winner faces a larger sample.
            promising = self.work(candidate, goal, _ROUGH_SAMPLE) < goal
            if promising and (work := self.work(candidate, goal)) < goal:
                best, least = candidate, work
            elif self._judge.best < incumbent:
                incumbent, least = self._judge.best, self.work(best)
        return best if best is not current and 1.5 * least < left else None

    def _moved(self, sieve: Sieve) -> list[Variable]:
        """The order with a few neighbours moved, or with a long variable cut in two goes."""
        order = list(sieve.order)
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

    def work(self, sieve: Sieve, enough: float = math.inf, size: int = _SAMPLE) -> float:
        """An estimate of the boxes that a proof takes; it stops once that passes `enough`."""
        boxes, weights, bounds, work = sieve.ladder.root(), np.ones(1), np.zeros(1), 0.0
        for level, rung in enumerate(sieve.ladder.rungs):
            work += _MAKING_A_BOX * rung.fanout * weights.sum()
            chosen, weights = self._sample(weights, bounds, max(4 * size / rung.fanout, 30))
            boxes, parents = sieve.children(level, boxes[:, chosen])
            weights, bounds = weights[parents], bounds[chosen][parents]
            work += weights.sum()
            if work > enough or not len(weights):
                break
            chosen, weights = self._sample(weights, bounds, size)
            boxes = boxes[:, chosen]
            bounds = np.maximum(bounds[chosen], sieve.bounds(level + 1, boxes))
            self._spent += _PASS + len(bounds)
            alive = bounds < self._judge.best
            boxes, weights, bounds = boxes[:, alive], weights[alive], bounds[alive]
            if not len(weights):
                break
        else:
            self._judge.consider(boxes, bounds)
        self._spent += _PASS
        return work

    def _sample(
        self, weights: NDArray[np.float64], bounds: NDArray[np.float64], size: float
    ) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """About `size` of the boxes, and how many boxes each then stands for."""
        if len(weights) <= size:
            return np.arange(len(weights)), weights
        shuffled = self._random.permutation(len(weights))
        ranking = shuffled[bounds[shuffled].argsort(kind="stable")]
        weights = weights[ranking]
        importance = weights / weights.cumsum() ** _LEAN
        chance = np.minimum(size * importance / importance.sum(), 1)
        kept = self._random.random(len(weights)) < chance
        return ranking[kept], weights[kept] / chance[kept]
