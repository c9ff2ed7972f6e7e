"""Boxes: partial tilings in which each variable is confined to one run of its options.

A ladder refines the variables one after another. A long, ordered variable takes several rungs,
so that whole runs of its options can be dropped at once. Short ones share a rung.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilesat.models.expr import Variable

Boxes = NDArray[np.int32]
"""A row for each variable and a column for each box, holding the number of the run."""

_LONGEST_SINGLE_RUNG = 160
_RUN_GROWTH = 1.25
_COARSE_GROWTH = 1.6
_RUN_PARTS = 48


def picked(boxes: Boxes, columns: NDArray[np.intp]) -> Boxes:
    """Each box lies together in memory, so that it is moved by one short copy."""
    return boxes.T.take(columns, axis=0).T


class Stage(NamedTuple):
    """How far the variables are refined."""

    starts: tuple[NDArray[np.intp], ...]
    """For each variable, the first option of each of its runs."""
    touched: int
    """A bit for each variable with more than one run."""
    undecided: int
    """A bit for each variable with a run of several options."""


class _Cut(NamedTuple):
    """Cuts each run of one variable into shorter ones."""

    position: int
    first_child: NDArray[np.intp]
    children: NDArray[np.intp]


@dataclass(frozen=True, slots=True)
class Brood:
    """The children of some boxes, as a grid.

    Variables that are cut for the first time vary along the rows, and all others along the columns.
    So a term that depends on only one of the two is computed once for a whole row or column.
    """

    columns: Boxes
    parents: NDArray[np.intp]
    """Of each column."""
    rows: dict[int, NDArray[np.intp]]
    """By variable position."""
    height: int

    def __getitem__(self, position: int) -> NDArray[np.integer]:
        return self.rows[position][:, None] if position in self.rows else self.columns[position]

    def everywhere(self) -> NDArray[np.bool_]:
        return np.ones((self.height, len(self.parents)), np.bool_)

    def select(self, which: NDArray[np.bool_]) -> tuple[Boxes, NDArray[np.intp]]:
        """The children at these places of the grid, and the column of each one's parent."""
        column, row = np.divmod(which.T.ravel().nonzero()[0], self.height)
        boxes = picked(self.columns, column)
        for position, runs in self.rows.items():
            boxes[position] = runs[row]
        return boxes, self.parents[column]


class Rung(NamedTuple):
    """The step from one stage to the next."""

    cuts: tuple[_Cut, ...]
    fanout: float

    @property
    def variables(self) -> int:
        """A bit for each variable that is cut."""
        return sum({1 << cut.position for cut in self.cuts})

    def brood(self, boxes: Boxes) -> Brood:
        parents, widths = np.arange(boxes.shape[1]), {}
        for position, first_child, children in self.cuts:
            if len(children) == 1:
                widths[position] = children.item()
                continue
            runs = boxes[position]
            counts = children[runs]
            offsets = first_child[runs] - (counts.cumsum() - counts)
            boxes, parents = boxes.T.repeat(counts, axis=0).T, parents.repeat(counts)
            boxes[position] = offsets.repeat(counts) + np.arange(len(parents))
        height = prod(widths.values())
        rows = np.unravel_index(np.arange(height), tuple(widths.values())) if widths else ()
        return Brood(boxes, parents, dict(zip(widths, rows, strict=True)), height)

    def refine(self, boxes: Boxes) -> tuple[Boxes, NDArray[np.intp]]:
        """All the children of `boxes`, and the column of each one's parent."""
        brood = self.brood(boxes)
        return brood.select(brood.everywhere())


def _lengths(starts: NDArray[np.intp], end: int) -> NDArray[np.intp]:
    return np.concatenate((starts[1:], (end,))) - starts


def _partitions(variable: Variable, coarse_first: bool) -> list[NDArray[np.intp]]:
    """Ever finer cuts of the options, ending in single ones."""
    size = variable.size
    if not coarse_first and (size <= _LONGEST_SINGLE_RUNG or not variable.ordered):
        return [np.arange(size)]
    growth = _COARSE_GROWTH if coarse_first else _RUN_GROWTH
    powers = growth ** np.arange(np.log(size) / np.log(growth))
    cuts = [np.unique(powers.astype(np.intp)) - 1 if variable.runs is None else variable.runs]
    while len(cuts[-1]) < size:
        lengths = _lengths(cuts[-1], size)
        parts = cuts[-1][:, None] + lengths[:, None] * np.arange(_RUN_PARTS) // _RUN_PARTS
        cuts.append(np.unique(parts))
    return cuts


class Ladder:
    """`stages[i + 1]` follows from `stages[i]` by `rungs[i]`. In the last, boxes are tilings."""

    def __init__(self, order: Sequence[Variable], widest_shared_rung: int = 64) -> None:
        """A variable that is named twice is cut coarsely at first, and finished the second time."""
        self._widest_shared_rung = widest_shared_rung
        self.order = order
        self.variables = sorted(set(order), key=lambda variable: variable.position)
        count, whole = len(self.variables), np.zeros(1, np.intp)
        self.stages = [Stage((whole,) * count, 0, 2**count - 1)]
        self.rungs: list[Rung] = []
        to_do = {v: _partitions(v, order.count(v) > 1) for v in self.variables}
        for place, variable in enumerate(order):
            now = 1 if variable in order[place + 1 :] else None
            for starts in to_do[variable][:now]:
                self._climb(variable, starts)
            del to_do[variable][:now]

    def _climb(self, variable: Variable, starts: NDArray[np.intp]) -> None:
        position, (previous, touched, undecided) = variable.position, self.stages[-1]
        first_child = starts.searchsorted(previous[position])
        cut = _Cut(position, first_child, _lengths(first_child, len(starts)))
        rung = Rung((cut,), len(starts) / len(first_child))
        if self.rungs and not self.rungs[-1].variables & undecided:
            last = self.rungs[-1]
            if last.fanout * rung.fanout <= self._widest_shared_rung:
                rung = Rung((*last.cuts, cut), last.fanout * rung.fanout)
                del self.rungs[-1], self.stages[-1]
        self.rungs.append(rung)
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
            masks.append(present.repeat(_lengths(starts, variable.size)))
        return masks
