"""Why nothing fits: a smallest set of rules that conflict, found with rules as assumptions."""

import time
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from tilesat.models.kernel import Kernel
from tilesat.models.rules import Rule, violations
from tilesat.solver.cpsat import Answer, CpSatModel
from tilesat.solver.formulation import Formulation, Limit

_SECONDS = 5


class Conflict(NamedTuple):
    """No tiling keeps all of `rules`, and none of them can be left out of that statement."""

    rules: tuple[str, ...]
    message: str


def explain(kernel: Kernel[Any], limits: Mapping[str, Limit] | None = None) -> Conflict:
    model = Formulation(kernel, limits, prune=False)
    deadline = time.monotonic() + _SECONDS
    rules = list(dict.fromkeys(check.rule for check in model.checks))
    cpsat = CpSatModel(model)
    for condition in model.space.conditions:
        cpsat.require(condition)
    switches = {rule: cpsat.model.new_bool_var(rule.name) for rule in rules}
    for check in model.checks:
        cpsat.require(check.holds, only_if=switches[check.rule])

    def attempt(kept: Collection[Rule]) -> Answer:
        cpsat.model.clear_assumptions()
        cpsat.model.add_assumptions([switches[rule] for rule in kept])
        return cpsat.run(deadline, walked_checks=False)

    if (answer := attempt(rules)).fields is not None:
        broken = violations(kernel.walked_checks(kernel.read(answer.fields)))
        numbers = "; ".join(f"{rule}: {message}" for rule, message in broken)
        names = tuple(violation.rule for violation in broken)
        return Conflict(
            names, f"no tiling is legal; one that keeps the other rules breaks {numbers}"
        )

    if answer.proved:
        core = set(cpsat.solver.sufficient_assumptions_for_infeasibility())
        rules = [rule for rule in rules if switches[rule].index in core]
    for rule in rules.copy():
        others = [other for other in rules if other != rule]
        if (answer := attempt(others)).proved and answer.fields is None:
            rules = others

    shortfalls = []
    for rule in rules:
        for check in model.checks:
            if check.rule == rule and "limit" in check.numbers and "value" in check.numbers:
                cpsat.model.minimize(cpsat.term(check.numbers["value"]))
        shown = [c for c in model.checks if c.rule == rule]
        terms = [{name: cpsat.term(x) for name, x in c.numbers.items()} for c in shown]
        if attempt([other for other in rules if other != rule]).fields is not None:
            value = cpsat.solver.value
            for check, numbers_of in zip(shown, terms, strict=True):
                if not value(cpsat.term(check.holds)):
                    found = {name: value(term) for name, term in numbers_of.items()}
                    shortfalls.append(f"{rule.name}: at best, {check.message.format_map(found)}")
                    break
        cpsat.model.clear_objective()  # type: ignore[no-untyped-call]

    names = tuple(rule.name for rule in rules)
    sentences = [f"no tiling keeps {' together with '.join(names)}", *shortfalls]
    if remedies := list(dict.fromkeys(rule.remedy for rule in rules if rule.remedy)):
        sentences.append("what would help: " + ", or ".join(remedies))
    return Conflict(names, "; ".join(sentences))
