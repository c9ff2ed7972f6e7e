"""What the screen hands to CP-SAT: the options that survive, and a range for every term."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilesat.solver.arithmetic import HIGH, LOW
from tilesat.solver.screen import Screen

_BATCH = 1024


class Narrowing(NamedTuple):
    options: list[NDArray[np.intp]]
    """By variable position."""
    ranges: list[tuple[int, int]]
    """By node index."""


def narrowing(screen: Screen) -> Narrowing:
    """The hull of the screen's survivors, of which there must be at least one."""
    nodes = screen.model.space.pool.nodes
    goals = [(node, end) for end in (LOW, HIGH) for node in nodes]
    alive = [np.zeros(variable.size, np.bool_) for variable in screen.ladder.variables]
    low, high = np.full(len(nodes), np.inf), np.full(len(nodes), -np.inf)
    for level, boxes in screen.survivors():
        for options, present in zip(alive, screen.ladder.options(level, boxes), strict=True):
            options |= present
        program = screen.evaluator.compile(level, goals)
        for start in range(0, boxes.shape[1], _BATCH):
            batch = boxes[:, start : start + _BATCH]
            ends = np.empty((len(goals), batch.shape[1]))
            for row, values in enumerate(program.run(batch)):
                ends[row] = values
            low = np.minimum(low, ends[: len(nodes)].min(axis=1))
            high = np.maximum(high, ends[len(nodes) :].max(axis=1))
    ranges = list(zip(map(int, low.tolist()), map(int, high.tolist()), strict=True))
    return Narrowing([options.nonzero()[0] for options in alive], ranges)
