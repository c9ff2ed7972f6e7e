"""A kernel's model as expressions, with the user's limits: what each way of solving starts from."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tilesat.models.errors import known_name
from tilesat.models.expr import Num, all_of
from tilesat.models.kernel import Fields, Kernel
from tilesat.models.rules import Check, Rule, violations
from tilesat.models.space import Space

MEASURES = ("cycles", "traffic", "l1_bytes", "busy_cores")


class Limit(NamedTuple):
    """An inclusive range for a field or a measure; None leaves that end open."""

    low: int | None
    high: int | None

    def describe(self, name: str) -> str:
        if self.low == self.high:
            return f"{name}={self.low}"
        return f"{name}=" + ":".join("" if end is None else str(end) for end in self)

    def check(self, name: str, value: Num) -> Check:
        misses = [] if self.low is None else [self.low - value]
        misses += [] if self.high is None else [value - self.high]
        rule = Rule(self.describe(name), "A limit set by the user.")
        check = rule.check(
            all_of(*(miss <= 0 for miss in misses)), name + " is {found}", found=value
        )
        return check._replace(nearest=tuple(misses))


class Formulation:
    def __init__(
        self,
        kernel: Kernel[Any],
        limits: Mapping[str, Limit] | None = None,
        prune: bool = True,
        objective: str = "cycles",
    ) -> None:
        self.kernel = kernel
        self.limits = spelled(kernel, limits or {})
        self.space = Space(self.limits, prune, objective)
        tiling = kernel.declare(self.space)
        self.fields = kernel.free_fields(tiling)
        self.measures = kernel.cost(tiling).measures()
        quantities = self.fields | self.measures
        self.checks = [
            *kernel.checks(tiling),
            *(limit.check(name, quantities[name]) for name, limit in self.limits.items()),
        ]

    @property
    def constraints(self) -> list[Num]:
        return [*self.space.conditions, *(check.holds for check in self.checks)]

    def passes_walked_checks(self, fields: Fields) -> bool:
        return not violations(self.kernel.walked_checks(self.kernel.read(fields)))


def spelled(kernel: Kernel[Any], limits: Mapping[str, Limit]) -> dict[str, Limit]:
    """The limits under the kernel's own spelling of each name."""
    if all(name in MEASURES for name in limits):
        return dict(limits)
    names = [*kernel.free_fields(kernel.declare(Space())), *MEASURES]
    return {known_name(name, names, "free field"): limit for name, limit in limits.items()}
