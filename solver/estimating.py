"""Estimates the work of a proof, by taking a weighted sample of boxes up the ladder."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tilesat.solver.boxes import Boxes, picked
from tilesat.solver.piles import Frontier, Pile
from tilesat.solver.sieve import Sieve

# Work is counted in boxes bounded. Making a box costs this share of that, and a pass this many.
_MAKING_A_BOX = 0.04
_PASS = 2000
# Boxes with low bounds have the largest subtrees, so the sample leans towards them.
_LEAN = 0.5
# A sample that dies out hides all the work beyond. So where few come through a step, it is taken
# again with a larger sample, up to this many times as large.
_MOST_GROWTH = 16
_FEW = 0.25
_MOST_FROM_A_PILE = 16_000


class Judge(Protocol):
    """Keeps the incumbent. Samples that reach whole tilings often improve on it."""

    @property
    def best(self) -> float: ...

    def consider(self, tilings: Boxes, values: NDArray[np.float64]) -> None: ...


class _Sample(NamedTuple):
    boxes: Boxes
    bounds: NDArray[np.float64]
    weights: NDArray[np.float64]
    """How many boxes each one stands for."""

    def select(self, columns: NDArray[np.intp]) -> "_Sample":
        return _Sample(picked(self.boxes, columns), self.bounds[columns], self.weights[columns])

    def joined(self, piles: Sequence[Pile]) -> "_Sample":
        parts = [self]
        for pile in piles:
            stride = 1 + pile.size // _MOST_FROM_A_PILE
            boxes, bounds = pile.select(np.arange(0, pile.size, stride))
            parts.append(_Sample(boxes, bounds, np.full(len(bounds), stride, np.float64)))
        return _Sample(*(np.hstack(member) for member in zip(*parts, strict=True)))

    @property
    def size(self) -> int:
        return len(self.bounds)

    @property
    def population(self) -> float:
        return float(self.weights.sum())


class Estimator:
    def __init__(self, judge: Judge, random: np.random.Generator) -> None:
        self._judge = judge
        self._random = random
        self.spent = 0.0

    def work(
        self, sieve: Sieve, size: int, enough: float = math.inf, frontier: Frontier | None = None
    ) -> float:
        """The boxes that a proof takes, from the root or from `frontier`; it stops at `enough`."""
        frontier = frontier or Frontier(sieve.ladder)
        nothing = _Sample(sieve.ladder.root()[:, :0], np.zeros(0), np.zeros(0))
        sample, work = nothing.joined(frontier.rough[0]), 0.0
        for level, rung in enumerate(sieve.ladder.rungs):
            sample = sample.joined(frontier.bounded[level])
            work += _MAKING_A_BOX * rung.fanout * sample.population
            parents = max(8 * size / rung.fanout, 30)
            sample = self._through(partial(self._children, sieve, level), sample, parents, size)
            sample = sample.joined(frontier.rough[level + 1])
            work += sample.population
            if work > enough:
                return work
            sample = self._through(partial(self._survivors, sieve, level + 1), sample, size, size)
        if sample.size:
            self._judge.consider(sample.boxes, sample.bounds)
        return work

    def _children(self, sieve: Sieve, level: int, sample: _Sample) -> _Sample:
        self.spent += _MAKING_A_BOX * sieve.ladder.rungs[level].fanout * sample.size
        boxes, parents = sieve.children(level, sample.boxes)
        return _Sample(boxes, sample.bounds[parents], sample.weights[parents])

    def _survivors(self, sieve: Sieve, level: int, sample: _Sample) -> _Sample:
        self.spent += _PASS + sample.size
        bounds = np.maximum(sample.bounds, sieve.bounds(level, sample.boxes))
        return sample._replace(bounds=bounds).select(np.flatnonzero(bounds < self._judge.best))

    def _through(
        self, step: Callable[[_Sample], _Sample], sample: _Sample, taken: float, wanted: int
    ) -> _Sample:
        if not sample.size:
            return sample
        result = step(self._thinned(sample, taken))
        if result.size >= _FEW * wanted or sample.size <= taken:
            return result
        growth = min(2 * _FEW * wanted / (result.size + 1), _MOST_GROWTH)
        return step(self._thinned(sample, growth * taken))

    def _thinned(self, sample: _Sample, size: float) -> _Sample:
        if sample.size <= size:
            return sample
        shuffled = self._random.permutation(sample.size)
        ranking = shuffled[sample.bounds[shuffled].argsort(kind="stable")]
        weights = sample.weights[ranking]
        importance = weights / weights.cumsum() ** _LEAN
        chance = np.minimum(size * importance / importance.sum(), 1)
        kept = self._random.random(sample.size) < chance
        return sample.select(ranking[kept])._replace(weights=weights[kept] / chance[kept])
