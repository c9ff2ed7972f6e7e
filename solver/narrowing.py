"""What the screen hands to CP-SAT: the options that survive, and a range for every term."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from tilesat.solver.screen import Screen

_BATCH = 8192

Ranges = list[tuple[int, int]]


class Narrowing(NamedTuple):
    options: list[list[int]]
    """By variable position."""
    ranges: Ranges
    """By node index."""


def narrowing(screen: Screen) -> Narrowing:
    """The hull of the screen's survivors, of which there must be at least one."""
    survivors, ladder = screen.survivors(), screen.sieve.ladder
    masks = [ladder.options(level, boxes) for level, boxes in survivors]
    options = [
        np.any(present, axis=0).nonzero()[0].tolist() for present in zip(*masks, strict=True)
    ]
    batches = [
        screen.sieve.evaluator.ranges(ladder.stages[level], boxes[:, start : start + _BATCH])
        for level, boxes in survivors
        for start in range(0, boxes.shape[1], _BATCH)
    ]
    return Narrowing(options, reduce(_hull, batches))


def _hull(first: Ranges, second: Ranges) -> Ranges:
    return [(min(a[0], b[0]), max(a[1], b[1])) for a, b in zip(first, second, strict=True)]
