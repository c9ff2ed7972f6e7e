"""The search space: the variables of a model, in the order in which the screen decides them."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from tilesat.models.expr import Expr, Num, Pool, Variable

Limits = Mapping[str, tuple[int | None, int | None]]
"""Inclusive ranges by field or measure; None leaves an end open."""


class Space:
    """Collects a kernel's variables and the conditions that tie them together.

    `limits` holds the user's ranges for fields and measures. With `prune` off,
    as in the exhaustive search, nothing is left out for being dominated.
    """

    def __init__(
        self, limits: Limits | None = None, prune: bool = True, objective: str = "cycles"
    ) -> None:
        self.pool = Pool()
        self.objective = objective
        self.variables: list[Variable] = []
        self.conditions: list[Num] = []
        self.preferences: list[Num] = []
        self._limits = limits or {}
        self._prune = prune
        self._first: list[Num] = []
        self._other_firsts: list[Sequence[Num]] = []

    @property
    def decision_order(self) -> list[Variable]:
        return self._order(self._first, self.variables)

    @property
    def other_orders(self) -> list[list[Variable]]:
        return [self._order(first, self.decision_order) for first in self._other_firsts]

    def decide_first(self, *terms: Num) -> None:
        """Put the variables of these terms ahead of the others, which keep their order.

        If a term is named twice, its variables are narrowed to a run first, and chosen later.
        """
        self._first += terms

    def also_try(self, *terms: Num) -> None:
        """As `decide_first`, but for an order that the screen turns to if a proof drags on."""
        self._other_firsts.append(terms)

    def _order(self, first: Sequence[Num], rest: Sequence[Variable]) -> list[Variable]:
        order: list[Variable] = []
        brought_by: dict[Expr, list[Variable]] = {}
        for term in first:
            if isinstance(term, Expr):
                new = [
                    v for v in self.variables if term.depends >> v.position & 1 and v not in order
                ]
                order += brought_by.setdefault(term, new)
        return [*order, *(variable for variable in rest if variable not in order)]

    def minds(self, measure: str) -> bool:
        """Whether the measure is minimised or limited, so that it should be bounded early."""
        return measure == self.objective or self.is_limited(measure)

    def choose(self, name: str, values: Sequence[int], cutting: int | None = None) -> Num:
        """A variable over ascending `values`, of which there must be at least one.

        If they are sizes for `cutting` a length, the screen may settle the number of pieces first.
        """
        if isinstance(values, range):
            column = np.arange(values.start, values.stop, values.step)
        else:
            column = np.array(values)
        runs = None if cutting is None else np.flatnonzero(np.diff(-cutting // column, prepend=0))
        return self.pool.table(self._variable(name, len(column), True, runs), column)

    def multiples(self, name: str, granule: int, most: int) -> Num:
        """A variable over the multiples of `granule` up to `most`, and always the first."""
        return self.choose(name, range(granule, max(most, granule) + 1, granule))

    def flag(self, name: str) -> Num:
        return self.choose(name, (False, True))

    def choose_row(self, name: str, rows: Sequence[Sequence[int]]) -> tuple[Num, ...]:
        """One variable that picks a row; returns the columns."""
        variables = self._variable(name, len(rows), ordered=False)
        return tuple(self.pool.table(variables, column) for column in np.array(rows).T)

    def _variable(
        self, name: str, size: int, ordered: bool, runs: NDArray[np.intp] | None = None
    ) -> list[Variable]:
        if size == 1:
            return []
        self.variables.append(Variable(name, len(self.variables), size, ordered, runs))
        return self.variables[-1:]

    def require(self, condition: Num) -> None:
        """Part of the space's definition, such as pinning a variable that has no effect."""
        self.conditions.append(condition)

    def prefer(self, condition: Num) -> None:
        """A rule of thumb. It steers the search for a first tiling, and never the proof."""
        self.preferences.append(condition)

    def may_prune(self, *names: str) -> bool:
        """Whether to leave out dominated options, given the fields or measures that they change.

        An option is dominated if another is legal whenever it is, and no worse in both objectives.
        """
        return self._prune and self._limits.keys().isdisjoint(names)

    def is_limited(self, name: str) -> bool:
        return name in self._limits

    def least(self, name: str) -> int:
        """The user's lower limit on a field, or 0: for fields whose large values all act alike."""
        return self._limits.get(name, (0, 0))[0] or 0
