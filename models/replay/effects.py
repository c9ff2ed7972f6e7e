"""What a stretch of instructions does to a core, whatever state it finds the core in.

Instructions only ever add a duration to a time, or take the later of two times. So each time after
a stretch is the latest of the times before it, each plus a fixed delay: a matrix over (max, +).
Stretches follow each other by a matrix product, and a million repeats take some twenty squarings.
Nothing is approximated, and no steady state has to be waited for.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Delays = NDArray[np.float64]
Counts = Mapping[str, int]


@dataclass(eq=False, slots=True)
class Effect:
    delays: Delays
    """[i, j]: how long after the old time j the new time i is, at least; -inf if unrelated."""
    counts: Counts


def added(first: Counts, second: Counts) -> Counts:
    if not first or not second:
        return first or second
    return {name: first.get(name, 0) + second.get(name, 0) for name in {**first, **second}}


class Effects:
    """Joins effects on `size` times, and works out no product twice."""

    def __init__(self, size: int) -> None:
        delays = np.full((size, size), -np.inf)
        np.fill_diagonal(delays, 0)
        self.nothing = Effect(delays, {})
        self._products: dict[tuple[Effect, Effect], Effect] = {}

    def then(self, first: Effect, second: Effect) -> Effect:
        if first is self.nothing or second is self.nothing:
            return second if first is self.nothing else first
        product = self._products.get((first, second))
        if product is None:
            paths = np.add(second.delays.T[:, :, None], first.delays[:, None, :], order="C")
            product = Effect(np.maximum.reduce(paths), added(first.counts, second.counts))
            self._products[first, second] = product
        return product

    def repeated(self, effect: Effect, times: int) -> Effect:
        result = self.nothing
        while times:
            if times & 1:
                result = self.then(result, effect)
            if times := times >> 1:
                effect = self.then(effect, effect)
        return result

    def chain(self, effects: Sequence[Effect]) -> Effect:
        """Joins neighbours in pairs, so that a pattern which recurs is multiplied out once."""
        while len(effects) > 1:
            odd_one = effects[len(effects) & ~1 :]
            effects = [*map(self.then, effects[::2], effects[1::2]), *odd_one]
        return effects[0] if effects else self.nothing
