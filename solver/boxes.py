"""Boxes: partial tilings in which each variable is confined to one run of its options.

A ladder refines the variables one after another. A long, ordered variable takes several rungs,
so that whole runs of its options can be dropped at once.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilesat.models.expr import Variable

Boxes = NDArray[np.int32]
"""A row for each variable and a column for each box, holding the number of the run."""

_LONGEST_SINGLE_RUNG = 128
_RUN_GROWTH = 1.25
_RUN_PARTS = 16


class Stage(NamedTuple):
    """How far the variables are refined."""

    starts: tuple[NDArray[np.intp], ...]
    """For each variable, the first option of each of its runs."""
    touched: int
    """A bit for each variable with more than one run."""
    undecided: int
    """A bit for each variable with a run of several options."""


class Rung(NamedTuple):
    """The step from one stage to the next."""

    position: int
    first_child: NDArray[np.intp]
    children: NDArray[np.intp]

    @property
    def fanout(self) -> float:
        return float(self.children.sum()) / len(self.children)

    def refine(self, boxes: Boxes) -> tuple[Boxes, NDArray[np.intp]]:
        """The children of `boxes`, and how many each has."""
        runs = boxes[self.position]
        counts = self.children[runs]
        refined = boxes.repeat(counts, axis=1)
        offsets = self.first_child[runs] - (counts.cumsum() - counts)
        refined[self.position] = offsets.repeat(counts) + np.arange(refined.shape[1])
        return refined, counts


def _partitions(variable: Variable) -> list[NDArray[np.intp]]:
    """Ever finer cuts of the options, ending in single ones."""
    size = variable.size
    if size <= _LONGEST_SINGLE_RUNG or not variable.ordered:
        return [np.arange(size)]
    powers = _RUN_GROWTH ** np.arange(np.log(size) / np.log(_RUN_GROWTH))
    cuts = [np.unique(powers.astype(np.intp)) - 1]
    while len(cuts[-1]) < size:
        lengths = np.diff(cuts[-1], append=size)
        parts = cuts[-1][:, None] + lengths[:, None] * np.arange(_RUN_PARTS) // _RUN_PARTS
        cuts.append(np.unique(parts))
    return cuts


class Ladder:
    """`stages[i + 1]` follows from `stages[i]` by `rungs[i]`. In the last, boxes are tilings."""

    def __init__(self, variables: Sequence[Variable]) -> None:
        self.variables = variables
        whole = np.zeros(1, np.intp)
        self.stages = [Stage((whole,) * len(variables), 0, 2 ** len(variables) - 1)]
        self.rungs: list[Rung] = []
        for variable in variables:
            for starts in _partitions(variable):
                self._climb(variable, starts)

    def _climb(self, variable: Variable, starts: NDArray[np.intp]) -> None:
        position, (previous, touched, undecided) = variable.position, self.stages[-1]
        first_child = starts.searchsorted(previous[position])
        self.rungs.append(Rung(position, first_child, np.diff(first_child, append=len(starts))))
        if len(starts) == variable.size:
            undecided &= ~(1 << position)
        refined = (*previous[:position], starts, *previous[position + 1 :])
        self.stages.append(Stage(refined, touched | 1 << position, undecided))

    def root(self) -> Boxes:
        return np.zeros((len(self.variables), 1), np.int32)

    def options(self, level: int, boxes: Boxes) -> list[NDArray[np.bool_]]:
        """For each variable, which of its options lie in at least one of the boxes."""
        masks = []
        for variable, starts, runs in zip(
            self.variables, self.stages[level].starts, boxes, strict=True
        ):
            present = np.bincount(runs, minlength=len(starts)) > 0
            masks.append(present.repeat(np.diff(starts, append=variable.size)))
        return masks
