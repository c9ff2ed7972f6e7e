"""Tries every tiling of a small problem: the yardstick for the solver's pruning.

It uses no bounds, no implied limits and no dominance. A partial tiling is dropped only when all
the variables of a rule are known and the rule is broken.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tilesat.models.expr import Expr
from tilesat.models.kernel import Kernel
from tilesat.solver.arithmetic import LOW
from tilesat.solver.boxes import Boxes, Ladder
from tilesat.solver.formulation import Formulation, Limit
from tilesat.solver.intervals import Evaluator

_BATCH = 16384


def exhaustive_optimum(
    kernel: Kernel[Any], objective: str = "cycles", limits: Mapping[str, Limit] | None = None
) -> int | None:
    """The least objective of any legal tiling; None if there is none."""
    model = Formulation(kernel, limits, prune=False)
    if not all(isinstance(c, Expr) or c for c in model.constraints):
        return None
    ladder = Ladder(model.space.decision_order)
    pool = model.space.pool
    waiting = [c for c in model.constraints if isinstance(c, Expr)]
    filters = []
    for stage in ladder.stages[1:]:
        decided = [(c, LOW) for c in waiting if not c.depends & stage.undecided]
        waiting = [c for c in waiting if c.depends & stage.undecided]
        filters.append(Evaluator(pool, decided).program(stage))

    def tilings(level: int, boxes: Boxes) -> Iterator[Boxes]:
        if level == len(ladder.rungs):
            yield boxes
            return
        children, _ = ladder.rungs[level].refine(boxes)
        legal = np.ones(children.shape[1], np.bool_)
        for holds in filters[level].run(children):
            np.logical_and(legal, holds, out=legal)
        children = children[:, legal]
        for start in range(0, children.shape[1], _BATCH):
            yield from tilings(level + 1, children[:, start : start + _BATCH])

    outputs = [(x, LOW) for x in (model.measures[objective], *model.fields.values())]
    program = Evaluator(pool, outputs).program(ladder.stages[-1])
    best = None
    for boxes in tilings(0, ladder.root()):
        table = program.table(boxes)
        for i in table[0].argsort():
            value, *fields = table[:, i].tolist()
            if best is not None and value >= best:
                break
            if model.passes_walked_checks(dict(zip(model.fields, fields, strict=True))):
                best = value
    return best
