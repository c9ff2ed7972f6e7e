"""The interval screen: finds an incumbent, and drops every box that cannot beat it.

Each sweep takes the most promising boxes of every level one rung further, so the first is a beam
search and later, wider ones finish the job without repeating any work.
"""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilesat.models.expr import Expr, Num
from tilesat.solver.boxes import Boxes
from tilesat.solver.formulation import Formulation
from tilesat.solver.ordering import OrderSearch
from tilesat.solver.piles import Frontier, Pile, joined, lowest
from tilesat.solver.sieve import Sieve

_FIRST_WIDTH = 2000
# Rules reject most children far more cheaply than bounds do, so more are made than are bounded.
_OVERSHOOT = 4
_FEW_CHILDREN = 2
_WIDEST = 64_000
# Bounding costs about as much for one box as for this many, so smaller sets are refined unbounded.
_WORTH_BOUNDING = 3000
# After so many boxes a better order of the variables is sought, and again after as many and more.
_PATIENCE, _PATIENCE_AGAIN = 100_000, 300_000
_MOST_WAITING = 200_000


class Incumbent(NamedTuple):
    value: int
    options: Boxes
    """The option of each variable, as a single box."""
    fields: dict[str, int]


class Screen:
    def __init__(
        self,
        model: Formulation,
        objective: Num,
        constraints: Sequence[Num],
        incumbent: Incumbent | None = None,
    ) -> None:
        self.model = model
        self.objective = objective
        self.incumbent = incumbent
        self.boxes_bounded = 0
        self._bound = 0.0
        self._begin(Sieve(model, objective, constraints))
        if not all(isinstance(constraint, Expr) or constraint for constraint in constraints):
            self.frontier.rough[0].clear()

    def _begin(self, sieve: Sieve) -> None:
        self.sieve = sieve
        self._levels = range(sieve.last + 1)
        self._width = _FIRST_WIDTH
        self._scouting = True
        self.frontier = Frontier(sieve.ladder)
        # By level, the boxes that the first sweep passes over for going against a preference.
        self._deferred: list[list[Pile]] = [[] for _ in self._levels]

    @property
    def best(self) -> float:
        return math.inf if self.incumbent is None else self.incumbent.value

    @property
    def bound(self) -> int:
        """No legal tiling has a lower objective. It holds even if a sweep is cut short."""
        return int(min(self._bound, self.best))

    @property
    def finished(self) -> bool:
        return not any(map(self.frontier.at, self._levels))

    def survivors(self) -> list[tuple[int, Boxes]]:
        """The boxes that are still open and the incumbent, each set with its level."""
        left = [(level, pile.boxes) for level, pile in self.frontier]
        return [*left, (self.sieve.last, self.incumbent.options)] if self.incumbent else left

    def run(self, deadline: float, most_boxes: float = math.inf) -> None:
        """Sweep until done. While that drags on, start afresh whenever a far better order shows."""
        orders = OrderSearch(self, self.model.space)
        patience, begun_at = _PATIENCE, 0
        while not self.finished and self.boxes_bounded < most_boxes and time.monotonic() < deadline:
            self.sweep()
            if self.boxes_bounded > patience and not self.finished:
                done = self.boxes_bounded - begun_at
                if sieve := orders.better(self.sieve, self.frontier, done, deadline):
                    self._begin(sieve)
                    begun_at = self.boxes_bounded
                patience = 2 * self.boxes_bounded + _PATIENCE_AGAIN

    def sweep(self) -> None:
        for level in range(self.sieve.last):
            # Working off the deeper levels first keeps memory in check.
            if sum(pile.size for pile in self.frontier.at(level + 1)) < _MOST_WAITING:
                self._advance(level)
        self._judge_tilings()
        self._scouting = False
        self._width = min(4 * self._width, _WIDEST)
        rough, bounded = self.frontier.rough, self.frontier.bounded
        for level in self._levels:
            rough[level] = self._promising(rough[level] + self._deferred[level])
            bounded[level] = self._promising(bounded[level])
            self._deferred[level] = []
        bounds = (pile.bounds.min() for _, pile in self.frontier)
        self._bound = max(self._bound, min(bounds, default=self.best))

    def _promising(self, piles: list[Pile]) -> list[Pile]:
        if not piles:
            return piles
        pile = joined(piles)
        pile = pile.select(pile.bounds < self.best)
        return [pile] if pile.size else []

    def _advance(self, level: int) -> None:
        frontier, fanout = self.frontier, self.sieve.ladder.rungs[level].fanout
        unbounded, frontier.rough[level] = frontier.rough[level], []
        if level > 0 and sum(pile.size for pile in unbounded) * fanout > _WORTH_BOUNDING:
            best, frontier.rough[level] = lowest(unbounded, self._width)
            frontier.bounded[level] += self._with_bounds(level, best)
            unbounded = []
        if waiting := frontier.bounded[level] + unbounded:
            quota = max(int(_OVERSHOOT * self._width / fanout), 1)
            parents, frontier.bounded[level] = lowest(waiting, quota)
            self._refine(level, parents, well_bounded=not unbounded)

    def _refine(self, level: int, parents: Pile, well_bounded: bool) -> None:
        boxes, parent_of = self.sieve.children(level, parents.boxes)
        children, piles = Pile(boxes, parents.bounds[parent_of]), self.frontier.rough
        if self._scouting and level + 1 < self.sieve.last:
            liked = self.sieve.preferred(level + 1, boxes)
            if liked is not None and liked.any():
                self._deferred[level + 1].append(children.select(~liked))
                children = children.select(liked)
            # Where the rules leave little choice, a new bound would hardly steer the beam.
            if well_bounded and children.size <= _FEW_CHILDREN * parents.size:
                piles = self.frontier.bounded
        if children.size:
            piles[level + 1].append(children)

    def _with_bounds(self, level: int, pile: Pile) -> list[Pile]:
        """The boxes that may be legal and may beat the incumbent, each with its own bound."""
        self.boxes_bounded += pile.size
        bounds = np.maximum(pile.bounds, self.sieve.bounds(level, pile.boxes))
        return self._promising([Pile(pile.boxes, bounds)])

    def _judge_tilings(self) -> None:
        last = self.sieve.last
        if not self.frontier.rough[last]:
            return
        best, self.frontier.rough[last] = lowest(self.frontier.rough[last], 2 * self._width)
        for better in self._with_bounds(last, best):
            self.consider(*better)

    def consider(self, tilings: Boxes, values: NDArray[np.float64]) -> None:
        """Of tilings that beat the incumbent, take the best that passes the walked rules too."""
        ranked = Pile(tilings, values).select(values.argsort(kind="stable"))
        for i, fields in enumerate(self.sieve.fields(ranked.boxes)):
            if self.model.passes_walked_checks(fields):
                self.incumbent = Incumbent(int(ranked.bounds[i]), ranked.boxes[:, [i]], fields)
                return
