"""Piles of boxes with their bounds, and those that a search still has to work through."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilesat.solver.arithmetic import Array
from tilesat.solver.boxes import Boxes, Ladder, picked


class Pile(NamedTuple):
    boxes: Boxes
    bounds: NDArray[np.float64]

    def select(self, which: Array) -> "Pile":
        index = which.nonzero()[0] if which.dtype == np.bool_ else which
        return Pile(picked(self.boxes, index), self.bounds[index])

    @property
    def size(self) -> int:
        return len(self.bounds)


def joined(piles: Sequence[Pile]) -> Pile:
    if len(piles) == 1:
        return piles[0]
    boxes, bounds = zip(*piles, strict=True)
    return Pile(np.concatenate(boxes, axis=1), np.concatenate(bounds))


def lowest(piles: Sequence[Pile], count: int) -> tuple[Pile, list[Pile]]:
    """The `count` boxes with the lowest bounds, and the others."""
    pile = joined(piles)
    if pile.size <= count:
        return pile, []
    # Of those tied for the last places the first are taken, however NumPy partitions.
    worst = np.partition(pile.bounds, count - 1)[count - 1]
    chosen = pile.bounds < worst
    chosen[np.flatnonzero(pile.bounds == worst)[: count - np.count_nonzero(chosen)]] = True
    return pile.select(chosen), [pile.select(~chosen)]


class Frontier:
    """The open boxes of each level of a ladder. At first that is the root."""

    def __init__(self, ladder: Ladder) -> None:
        self.bounded: list[list[Pile]] = [[] for _ in ladder.stages]
        """With a bound of their own."""
        self.rough: list[list[Pile]] = [[] for _ in ladder.stages]
        """With only their parent's."""
        self.rough[0].append(Pile(ladder.root(), np.zeros(1)))

    def at(self, level: int) -> list[Pile]:
        return self.bounded[level] + self.rough[level]

    def __iter__(self) -> Iterator[tuple[int, Pile]]:
        """Each pile, with its level."""
        return ((level, pile) for level in range(len(self.rough)) for pile in self.at(level))
