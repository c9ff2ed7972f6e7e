"""Why nothing fits: a smallest set of rules that conflict, found with rules as assumptions."""

import time
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from tilesat.models.expr import maximum
from tilesat.models.kernel import Kernel
from tilesat.models.rules import Rule, violations
from tilesat.solver.cpsat import Answer, CpSatModel
from tilesat.solver.formulation import Formulation, Limit

_SECONDS = 5


class Conflict(NamedTuple):
    """No tiling keeps all of `rules`, and none of them can be left out of that statement."""

    rules: tuple[str, ...]
    message: str


class _Switchboard:
    """The model with a switch for each rule."""

    def __init__(self, model: Formulation) -> None:
        self._deadline = time.monotonic() + _SECONDS
        self._checks = model.checks
        self._cpsat = cpsat = CpSatModel(model)
        self.rules = list(dict.fromkeys(check.rule for check in model.checks))
        self._switches = {rule: cpsat.model.new_bool_var(rule.name) for rule in self.rules}
        for condition in model.space.conditions:
            cpsat.require(condition)
        for check in model.checks:
            cpsat.require(check.holds, only_if=self._switches[check.rule])

    def attempt(self, rules: Collection[Rule], without: Rule | None = None) -> Answer:
        self._cpsat.model.clear_assumptions()
        self._cpsat.model.add_assumptions([self._switches[r] for r in rules if r != without])
        return self._cpsat.run(self._deadline, walked_checks=False)

    def smallest_conflict(self, failed: Answer) -> list[Rule]:
        """Start from the rules that the failed attempt blames, and drop each that can go."""
        rules = self.rules
        if failed.proved:
            blamed = set(self._cpsat.solver.sufficient_assumptions_for_infeasibility())
            rules = [rule for rule in rules if self._switches[rule].index in blamed]
        for rule in rules.copy():
            answer = self.attempt(rules, without=rule)
            if answer.proved and answer.fields is None:
                rules = [other for other in rules if other != rule]
        return rules

    def shortfall(self, rule: Rule, conflict: Collection[Rule]) -> str | None:
        """The numbers of the tiling that comes nearest to `rule` and keeps the rest."""
        cpsat = self._cpsat
        checks = [check for check in self._checks if check.rule == rule]
        terms = [{name: cpsat.term(x) for name, x in check.numbers.items()} for check in checks]
        misses = [miss for check in checks for miss in check.nearest]
        cpsat.model.minimize(cpsat.term(maximum(*misses)) if misses else 0)
        answer = self.attempt(conflict, without=rule)
        for check, numbers in zip(checks, terms, strict=True):
            if answer.fields is not None and not cpsat.solver.value(cpsat.term(check.holds)):
                found = {name: cpsat.solver.value(term) for name, term in numbers.items()}
                lead = "at best" if answer.proved and misses else "for example"
                return f"{lead}, {check.message.format_map(found)}"
        return None


def explain(kernel: Kernel[Any], limits: Mapping[str, Limit] | None = None) -> Conflict:
    """For a problem that the search has found infeasible."""
    board = _Switchboard(Formulation(kernel, limits, prune=False))
    answer = board.attempt(board.rules)
    if answer.fields is not None:
        broken = violations(kernel.walked_checks(kernel.read(answer.fields)))
        numbers = "; ".join(f"{rule}: {message}" for rule, message in broken)
        message = f"no tiling is legal; one that keeps the other rules breaks {numbers}"
        return Conflict(tuple(violation.rule for violation in broken), message)
    rules = board.smallest_conflict(answer)
    names = tuple(rule.name for rule in rules)
    shortfalls = filter(None, (board.shortfall(rule, rules) for rule in rules))
    sentences = [f"no tiling keeps {' and '.join(names)}", *shortfalls]
    if remedies := list(dict.fromkeys(rule.remedy for rule in rules if rule.remedy)):
        sentences.append("what would help: " + ", or ".join(remedies))
    return Conflict(names, "; ".join(sentences))
