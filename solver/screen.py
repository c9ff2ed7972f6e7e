"""The interval screen: finds an incumbent, and drops every box that cannot beat it.

Each sweep takes the most promising boxes of every level one rung further, so the first is a beam
search and later, wider ones finish the job without repeating any work.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilesat.models.expr import Expr, Num
from tilesat.solver.arithmetic import HIGH, LOW, Array
from tilesat.solver.boxes import Boxes, Ladder
from tilesat.solver.formulation import Formulation
from tilesat.solver.intervals import Evaluator, Goal, Program

_FIRST_WIDTH = 2000
# Rules reject most children far more cheaply than bounds do, so more are made than are bounded.
_OVERSHOOT = 4
_FEW_CHILDREN = 2
_WIDEST = 64_000
# Bounding costs about as much for one box as for this many, so smaller sets are refined unbounded.
_WORTH_BOUNDING = 2000
# Arrays of this length stay in cache.
_BATCH = 8192
_MOST_WAITING = 200_000


class Incumbent(NamedTuple):
    value: int
    options: Boxes
    """The option of each variable, as a single box."""
    fields: dict[str, int]


class _Pile(NamedTuple):
    boxes: Boxes
    bounds: NDArray[np.float64]

    def select(self, which: Array) -> "_Pile":
        index = which.nonzero()[0] if which.dtype == np.bool_ else which
        return _Pile(self.boxes.take(index, axis=1), self.bounds[index])

    @property
    def size(self) -> int:
        return len(self.bounds)


def _joined(piles: Sequence[_Pile]) -> _Pile:
    if len(piles) == 1:
        return piles[0]
    boxes, bounds = zip(*piles, strict=True)
    return _Pile(np.concatenate(boxes, axis=1), np.concatenate(bounds))


def _best(piles: Sequence[_Pile], count: int) -> tuple[_Pile, list[_Pile]]:
    """The `count` boxes with the lowest bounds, and the others."""
    pile = _joined(piles)
    if pile.size <= count:
        return pile, []
    ranking = pile.bounds.argsort(kind="stable")
    return pile.select(ranking[:count]), [pile.select(ranking[count:])]


def _all_true(truths: Sequence[Array], size: int) -> NDArray[np.bool_]:
    result = np.ones(size, np.bool_)
    for truth in truths:
        np.logical_and(result, truth, out=result)
    return result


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
        self.ladder = Ladder(model.space.decision_order)
        self.boxes_bounded = 0
        rules = [c for c in dict.fromkeys(constraints) if isinstance(c, Expr)]
        preferences = [p for p in model.space.preferences if isinstance(p, Expr)]
        # Each by its number among the evaluator's goals; the objective is goal 0.
        self._constraints = dict(enumerate(rules, 1))
        self._preferences = dict(enumerate(preferences, 1 + len(rules)))
        goals: list[Goal] = [(objective, LOW), *((c, HIGH) for c in rules + preferences)]
        self._field_goals = range(len(goals), len(goals) + len(model.fields))
        goals += [(field, LOW) for field in model.fields.values()]
        self.evaluator = Evaluator(model.space.pool, self.ladder, goals)
        self._programs: dict[tuple[str, int], Program] = {}
        self._width = _FIRST_WIDTH
        self._scouting = True
        # By level: boxes with a bound of their own, with only their parent's, and those that the
        # first sweep passes over for going against a preference.
        self._bounded: list[list[_Pile]] = [[] for _ in self.ladder.stages]
        self._rough: list[list[_Pile]] = [[] for _ in self.ladder.stages]
        self._deferred: list[list[_Pile]] = [[] for _ in self.ladder.stages]
        self._last = len(self.ladder.rungs)
        self._bound = 0.0
        if all(isinstance(constraint, Expr) or constraint for constraint in constraints):
            self._rough[0].append(_Pile(self.ladder.root(), np.zeros(1)))

    @property
    def best(self) -> float:
        return math.inf if self.incumbent is None else self.incumbent.value

    def _open(self, level: int) -> list[_Pile]:
        return self._bounded[level] + self._rough[level]

    @property
    def finished(self) -> bool:
        return not any(self._open(level) for level in range(self._last + 1))

    @property
    def bound(self) -> int:
        """No legal tiling has a lower objective. It holds even if a sweep is cut short."""
        return int(min(self._bound, self.best))

    def sweep(self) -> None:
        for level in range(self._last):
            # Working off the deeper levels first keeps memory in check.
            if sum(pile.size for pile in self._open(level + 1)) < _MOST_WAITING:
                self._advance(level)
        self._judge_tilings()
        self._scouting = False
        self._width = min(4 * self._width, _WIDEST)
        for level in range(self._last + 1):
            self._rough[level] = self._promising(self._rough[level] + self._deferred[level])
            self._bounded[level] = self._promising(self._bounded[level])
            self._deferred[level] = []
        piles = [pile for level in range(self._last + 1) for pile in self._open(level)]
        self._bound = min((pile.bounds.min() for pile in piles), default=self.best)

    def _promising(self, piles: list[_Pile]) -> list[_Pile]:
        if not piles:
            return piles
        pile = _joined(piles)
        pile = pile.select(pile.bounds < self.best)
        return [pile] if pile.size else []

    def _advance(self, level: int) -> None:
        rung = self.ladder.rungs[level]
        rough, self._rough[level] = self._rough[level], []
        if level > 0 and sum(pile.size for pile in rough) * rung.fanout > _WORTH_BOUNDING:
            best, self._rough[level] = _best(rough, self._width)
            self._bounded[level] += self._with_bounds(level, best)
            rough = []
        if not rough and not self._bounded[level]:
            return
        quota = max(int(_OVERSHOOT * self._width / rung.fanout), 1)
        parents, self._bounded[level] = _best(self._bounded[level] + rough, quota)
        boxes, parent_of = rung.refine(parents.boxes)
        children = _Pile(boxes, parents.bounds[parent_of])
        if (legal := self._may_meet("rules", self._constraints, level + 1, boxes)) is not None:
            children = children.select(legal)
        if self._scouting and level + 1 < self._last:
            liked = self._may_meet("preferences", self._preferences, level + 1, children.boxes)
            if liked is not None and liked.any():
                self._deferred[level + 1].append(children.select(~liked))
                children = children.select(liked)
        if children.size:
            # Where the rules leave no choice, a new bound is hardly worth its price.
            no_choice = children.size <= _FEW_CHILDREN * parents.size and level + 1 < self._last
            (self._bounded if no_choice and not rough else self._rough)[level + 1].append(children)

    def _may_meet(
        self, kind: str, conditions: Mapping[int, Expr], level: int, boxes: Boxes
    ) -> NDArray[np.bool_] | None:
        """Which boxes may meet the conditions whose last variable was just cut; None if none is."""
        if (kind, level) not in self._programs:
            cut, touched = self.ladder.rungs[level - 1].variables, self.ladder.stages[level].touched
            ready = (
                i for i, c in conditions.items() if c.depends & cut and not c.depends & ~touched
            )
            self._programs[kind, level] = self.evaluator.program(level, ready)
        program = self._programs[kind, level]
        return _all_true(program.run(boxes), boxes.shape[1]) if program.results else None

    def _with_bounds(self, level: int, pile: _Pile) -> list[_Pile]:
        """The boxes that may be legal and may beat the incumbent, each with its own bound."""
        if ("bounds", level) not in self._programs:
            touched = self.ladder.stages[level].touched
            pending = (i for i, c in self._constraints.items() if c.depends & ~touched)
            self._programs["bounds", level] = self.evaluator.program(level, [0, *pending])
        self.boxes_bounded += pile.size
        survivors = []
        for start in range(0, pile.size, _BATCH):
            boxes = pile.boxes[:, start : start + _BATCH]
            bounds, *possible = self._programs["bounds", level].run(boxes)
            bounds = np.maximum(bounds, pile.bounds[start : start + _BATCH])
            alive = _all_true([bounds < self.best, *possible], len(bounds))
            survivors.append(_Pile(boxes, bounds).select(alive))
        return [pile for pile in survivors if pile.size]

    def _judge_tilings(self) -> None:
        if not self._rough[self._last]:
            return
        best, self._rough[self._last] = _best(self._rough[self._last], 2 * self._width)
        if not (better := self._with_bounds(self._last, best)):
            return
        tilings = _joined(better)
        tilings = tilings.select(tilings.bounds.argsort(kind="stable"))
        program = self.evaluator.program(self._last, self._field_goals)
        for i, values in enumerate(program.table(tilings.boxes).T):
            fields = dict(zip(self.model.fields, values.tolist(), strict=True))
            if self.model.passes_walked_checks(fields):
                self.incumbent = Incumbent(int(tilings.bounds[i]), tilings.boxes[:, [i]], fields)
                return

    def survivors(self) -> list[tuple[int, Boxes]]:
        """The boxes that are still open and the incumbent, each set with its level."""
        left = [(i, pile.boxes) for i in range(self._last + 1) for pile in self._open(i)]
        return left if self.incumbent is None else [*left, (self._last, self.incumbent.options)]
