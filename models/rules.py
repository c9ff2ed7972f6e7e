"""Named hardware rules, and the checks that apply them to a tiling."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tilesat.models.expr import Num, divides, implies


class Violation(NamedTuple):
    rule: str
    message: str


class Rule(NamedTuple):
    """One rule, under the name that the model, `verify`, the errors and the docs all use."""

    name: str
    statement: str
    remedy: str = ""
    """What helps when no tiling can keep the rule."""
    harmless: bool = False
    """Breaking it only reads past the end of a tensor; the output is right."""

    def check(self, holds: Num, message: str, /, when: Num = True, **numbers: Num) -> "Check":
        """`message` is a format string over `numbers`, shown if the rule is broken."""
        return Check(self, implies(when, holds), message, numbers)

    def at_most(self, what: str, value: Num, limit: Num, when: Num = True) -> "Check":
        message = what + " is {value}, above the limit of {limit}"
        check = self.check(value <= limit, message, when, value=value, limit=limit)
        return check._replace(nearest=(value,))

    def within(self, what: str, value: int, low: int, high: int | None = None) -> "Check":
        allowed = f"below {low}" if high is None else f"outside {low} to {high}"
        holds = low <= value and (high is None or value <= high)
        return self.check(holds, what + " is {value}, " + allowed, value=value)

    def multiple(self, what: str, value: Num, divisor: Num, when: Num = True) -> "Check":
        message = what + " is {value}, not a multiple of {divisor}"
        return self.check(divides(divisor, value), message, when, value=value, divisor=divisor)


class Rulebook(list[Rule]):
    """A kernel's rules, in the order in which `verify` lists them."""

    def add(self, name: str, statement: str, remedy: str = "", harmless: bool = False) -> Rule:
        self.append(Rule(name, statement, remedy, harmless))
        return self[-1]


class Check(NamedTuple):
    rule: Rule
    holds: Num
    message: str
    numbers: Mapping[str, Num]
    nearest: tuple[Num, ...] = ()
    """Where nothing fits, the tiling shown is one in which the largest of these is least."""


def violations(checks: Iterable[Check]) -> list[Violation]:
    """The first failure of each broken rule, for checks made on plain integers."""
    found: dict[str, Violation] = {}
    for rule, holds, message, numbers, _ in checks:
        if not holds and rule.name not in found:
            found[rule.name] = Violation(rule.name, message.format_map(numbers))
    return list(found.values())


FIELD_RANGE = Rule("field-range", "Every field lies in the range that the kernel is written for.")
DERIVED_FIELD = Rule(
    "derived-field", "The kernel trusts derived fields, so each equals what the others imply."
)
