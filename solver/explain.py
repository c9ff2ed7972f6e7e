"""Why nothing fits: a smallest set of rules that conflict, found with rules as assumptions."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tilesat.models.expr import maximum
from tilesat.models.kernel import Kernel
from tilesat.models.rules import Rule, violations
from tilesat.solver.cpsat import Answer, CpSatModel
from tilesat.solver.formulation import Formulation, Limit, spelled

_SECONDS = 5


class Conflict(NamedTuple):
    """No tiling keeps all of `rules`, and none of them can be left out of that statement."""

    rules: tuple[str, ...]
    message: str


class _Miss(NamedTuple):
    numbers: str
    nearest: bool
    """Proved: no tiling that keeps the other rules comes closer."""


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

    def shortfall(self, rule: Rule, conflict: Collection[Rule]) -> _Miss | None:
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
                return _Miss(check.message.format_map(found), answer.proved and bool(misses))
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
    misses = list(filter(None, (board.shortfall(rule, rules) for rule in rules)))
    several = len(rules) > 1
    sentences = [f"no tiling keeps {_listed(names, 'and')}{' together' if several else ''}"]
    for lead, nearest in (("At best", True), ("For example", False)):
        if numbers := "; ".join(miss.numbers for miss in misses if miss.nearest == nearest):
            sentences.append(f"{lead}{', if just one gives way:' if several else ','} {numbers}")
    if remedies := "; ".join(_remedies(rules, spelled(kernel, limits or {}))):
        sentences.append(f"What would help: {remedies}")
    return Conflict(names, ". ".join(sentences))


def _remedies(rules: Collection[Rule], limits: Mapping[str, Limit]) -> Iterator[str]:
    """Those of the kernel's rules, then one for all the user's limits."""
    field_of = {limit.describe(name): name for name, limit in limits.items()}
    yield from dict.fromkeys(r.remedy for r in rules if r.remedy and r.name not in field_of)
    if limited := [field_of[rule.name] for rule in rules if rule.name in field_of]:
        yield f"a looser limit on {_listed(limited, 'or')}"


def _listed(words: Sequence[str], last_joint: str) -> str:
    return f" {last_joint} ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))
