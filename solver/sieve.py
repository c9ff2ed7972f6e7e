"""Applies a model's rules and objective to the boxes of one ladder."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tilesat.models.expr import Expr, Num, Variable
from tilesat.solver.arithmetic import HIGH, LOW, Array
from tilesat.solver.boxes import Boxes, Ladder
from tilesat.solver.formulation import Formulation
from tilesat.solver.intervals import Evaluator, Goal, Program

# Arrays of this length stay in cache.
_BATCH = 8192


def _all_true(truths: Sequence[Array], size: int) -> NDArray[np.bool_]:
    result = np.ones(size, np.bool_)
    for truth in truths:
        np.logical_and(result, truth, out=result)
    return result


class Sieve:
    """A box's *level* is its stage on the ladder; at `last`, boxes are tilings."""

    def __init__(self, model: Formulation, objective: Num, constraints: Sequence[Num]) -> None:
        rules = [c for c in dict.fromkeys(constraints) if isinstance(c, Expr)]
        preferences = [p for p in model.space.preferences if isinstance(p, Expr)]
        # Each by its number among the evaluator's goals; the objective is goal 0.
        self._rules = dict(enumerate(rules, 1))
        self._preferences = dict(enumerate(preferences, 1 + len(rules)))
        goals: list[Goal] = [(objective, LOW), *((c, HIGH) for c in rules + preferences)]
        self._fields = dict(enumerate(model.fields, len(goals)))
        goals += [(field, LOW) for field in model.fields.values()]
        self.evaluator = Evaluator(model.space.pool, goals)
        self._climb_in(model.space.decision_order)

    def _climb_in(self, order: Sequence[Variable]) -> None:
        self.order = order
        self.ladder = Ladder(order)
        self.last = len(self.ladder.rungs)
        self._programs: dict[tuple[str, int], Program] = {}

    def reordered(self, order: Sequence[Variable]) -> Self:
        other = copy(self)
        other._climb_in(order)
        return other

    def children(self, level: int, boxes: Boxes) -> tuple[Boxes, NDArray[np.intp]]:
        """The children that may be legal, and the column of each one's parent."""
        children, parents = self.ladder.rungs[level].refine(boxes)
        legal = self._may_meet("rules", self._rules, level + 1, children)
        if legal is None:
            return children, parents
        columns = legal.nonzero()[0]
        return children.take(columns, axis=1), parents[columns]

    def preferred(self, level: int, boxes: Boxes) -> NDArray[np.bool_] | None:
        """Which boxes follow the rules of thumb; None if the last rung touches none of them."""
        return self._may_meet("preferences", self._preferences, level, boxes)

    def _may_meet(
        self, kind: str, conditions: Mapping[int, Expr], level: int, boxes: Boxes
    ) -> NDArray[np.bool_] | None:
        """Only the conditions whose last variable was just cut are looked at."""
        if (kind, level) not in self._programs:
            cut, stage = self.ladder.rungs[level - 1].variables, self.ladder.stages[level]
            ready = (
                i
                for i, c in conditions.items()
                if c.depends & cut and not c.depends & ~stage.touched
            )
            self._programs[kind, level] = self.evaluator.program(stage, ready)
        program = self._programs[kind, level]
        return _all_true(program.run(boxes), boxes.shape[1]) if program.results else None

    def bounds(self, level: int, boxes: Boxes) -> NDArray[np.float64]:
        """A lower bound on the objective in each box; infinite where a rule is sure to break."""
        if ("bounds", level) not in self._programs:
            stage = self.ladder.stages[level]
            pending = (i for i, c in self._rules.items() if c.depends & ~stage.touched)
            self._programs["bounds", level] = self.evaluator.program(stage, [0, *pending])
        bounds = np.full(boxes.shape[1], np.inf)
        for start in range(0, len(bounds), _BATCH):
            batch = slice(start, start + _BATCH)
            low, *possible = self._programs["bounds", level].run(boxes[:, batch])
            np.copyto(bounds[batch], low, where=_all_true(possible, len(bounds[batch])))
        return bounds

    def fields(self, tilings: Boxes) -> Iterator[dict[str, int]]:
        program = self.evaluator.program(self.ladder.stages[-1], self._fields)
        for values in program.table(tilings).T:
            yield dict(zip(self._fields.values(), values.tolist(), strict=True))
