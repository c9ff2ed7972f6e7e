"""Looks for a better order in which to decide the variables of a hard problem.

A kernel declares an order that suits most layers. For the others, the work that is left to do can
differ a thousandfold between orders, and a sample of boxes estimates it in a few milliseconds.
"""

import math
import time

import numpy as np
from numpy.typing import NDArray

from tilesat.models.expr import Variable
from tilesat.solver.sieve import Sieve

_SAMPLE = 800
# Work is counted in boxes bounded. Making a box costs this share of that, and a pass this many.
_MAKING_A_BOX = 0.12
_PASS = 1500
# Boxes with low bounds have the largest subtrees, so the sample leans towards them.
_LEAN = 0.7
_WORTHWHILE = 0.85


class OrderSearch:
    """A seeded local search: the same problem meets the same orders on every run."""

    def __init__(self, sieve: Sieve) -> None:
        self.best = sieve
        self._random = np.random.default_rng(0)
        self._spent = 0.0

    def improve(self, incumbent: float, effort: float, deadline: float) -> float:
        """Spend about `effort` boxes; returns the work that `best` is then expected to take."""
        end = self._spent + effort
        least = self.work(self.best, incumbent)
        while self._spent < end and least > effort and time.monotonic() < deadline:
            candidate, goal = self.best.reordered(self._moved()), _WORTHWHILE * least
            # Of many noisy estimates the lowest is too low, so a winner is sampled again.
            if (
                self.work(candidate, incumbent, goal)
                < goal
                > (again := self.work(candidate, incumbent, goal))
            ):
                self.best, least = candidate, again
        return least

    def _moved(self) -> list[Variable]:
        """The best order, with a few neighbouring variables put somewhere else."""
        order = list(self.best.order)
        start = self._random.integers(len(order))
        run = slice(start, start + self._random.choice((1, 1, 2, 3, 5)))
        moved = order[run]
        del order[run]
        place = self._random.integers(len(order) + 1)
        return [*order[:place], *moved, *order[place:]]

    def work(self, sieve: Sieve, incumbent: float, enough: float = math.inf) -> float:
        """An estimate of the boxes that a proof takes; it stops once that passes `enough`."""
        boxes, weights, bounds, work = sieve.ladder.root(), np.ones(1), np.zeros(1), 0.0
        for level, rung in enumerate(sieve.ladder.rungs):
            work += _MAKING_A_BOX * rung.fanout * weights.sum()
            chosen, weights = self._sample(weights, bounds, max(4 * _SAMPLE / rung.fanout, 30))
            boxes, parents = sieve.children(level, boxes[:, chosen])
            weights, bounds = weights[parents], bounds[chosen][parents]
            work += weights.sum()
            if work > enough or not len(weights):
                break
            chosen, weights = self._sample(weights, bounds, _SAMPLE)
            boxes = boxes[:, chosen]
            bounds = np.maximum(bounds[chosen], sieve.bounds(level + 1, boxes))
            self._spent += _PASS + len(bounds)
            alive = bounds < incumbent
            boxes, weights, bounds = boxes[:, alive], weights[alive], bounds[alive]
            if not len(weights):
                break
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
