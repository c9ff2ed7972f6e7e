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
from tilesat.solver.intervals import Evaluator, Goal
from tilesat.solver.program import Program

# Arrays of this length stay in cache.
_BATCH, _BROOD = 8192, 32_768
# From so many boxes on, it pays to learn from a sample which steps they need.
_WORTH_SLIMMING, _SAMPLE = 6000, 257


def _keep_true(mask: NDArray[np.bool_], truths: Sequence[Array]) -> NDArray[np.bool_]:
    for truth in truths:
        np.logical_and(mask, truth, out=mask)
    return mask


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
        self._climb(Ladder(model.space.decision_order))

    def _climb(self, ladder: Ladder) -> None:
        self.ladder = ladder
        self.last = len(ladder.rungs)
        self._programs: dict[tuple[str, int], Program] = {}

    def reordered(self, order: Sequence[Variable]) -> Self:
        """For a hard problem, so on short rungs: they take more passes, over far fewer boxes."""
        other = copy(self)
        other._climb(Ladder(order, widest_shared_rung=8))
        return other

    def children(self, level: int, boxes: Boxes) -> tuple[Boxes, NDArray[np.intp]]:
        """The children that may be legal, and the column of each one's parent."""
        rung, rules = self.ladder.rungs[level], self._ready("rules", self._rules, level + 1)
        size = max(int(_BROOD / rung.fanout), 1)
        if boxes.shape[1] <= size:
            brood = rung.brood(boxes)
            return brood.select(_keep_true(brood.everywhere(), rules.run(brood)))
        starts = range(0, boxes.shape[1], size)
        batches = [self.children(level, boxes[:, start : start + size]) for start in starts]
        parents = [columns + start for (_, columns), start in zip(batches, starts, strict=True)]
        return np.concatenate([batch[0] for batch in batches], axis=1), np.concatenate(parents)

    def preferred(self, level: int, boxes: Boxes) -> NDArray[np.bool_] | None:
        """Which boxes follow the rules of thumb; None if the last rung touches none of them."""
        if liked := self._ready("preferences", self._preferences, level).run(boxes):
            return _keep_true(np.ones(boxes.shape[1], np.bool_), liked)
        return None

    def _ready(self, kind: str, conditions: Mapping[int, Expr], level: int) -> Program:
        """Only the conditions whose last variable was just cut are looked at."""
        if (kind, level) not in self._programs:
            cut, stage = self.ladder.rungs[level - 1].variables, self.ladder.stages[level]
            ready = (
                i
                for i, c in conditions.items()
                if c.depends & cut and not c.depends & ~stage.touched
            )
            self._programs[kind, level] = self.evaluator.program(stage, ready)
        return self._programs[kind, level]

    def bounds(self, level: int, boxes: Boxes) -> NDArray[np.float64]:
        """A lower bound on the objective in each box; infinite where a rule is sure to break."""
        if ("bounds", level) not in self._programs:
            stage = self.ladder.stages[level]
            pending = (i for i, c in self._rules.items() if c.depends & ~stage.touched)
            self._programs["bounds", level] = self.evaluator.program(stage, [0, *pending])
        program, count = self._programs["bounds", level], boxes.shape[1]
        if count >= _WORTH_SLIMMING and level < self.last:
            program = program.slimmed(boxes[:, np.arange(_SAMPLE) * count // _SAMPLE])
        bounds = np.full(count, np.inf)
        for start in range(0, count, _BATCH):
            batch = bounds[start : start + _BATCH]
            low, *possible = program.run(boxes[:, start : start + _BATCH])
            np.copyto(batch, low, where=_keep_true(np.ones(len(batch), np.bool_), possible))
        return bounds

    def largest_term(self, tiling: Boxes) -> int:
        ranges = self.evaluator.ranges(self.ladder.stages[-1], tiling)
        return max((abs(low) for low, high in ranges if low == high), default=0)

    def fields(self, tilings: Boxes) -> Iterator[dict[str, int]]:
        program = self.evaluator.program(self.ladder.stages[-1], self._fields)
        for values in program.table(tilings).T:
            yield dict(zip(self._fields.values(), values.tolist(), strict=True))
