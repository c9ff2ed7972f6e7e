"""The solver: the screen narrows the model, CP-SAT settles what is left, integers check it."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from tilesat.models.errors import InputError
from tilesat.models.expr import Num
from tilesat.models.kernel import Fields, Kernel
from tilesat.solver.arithmetic import EXACT_BELOW
from tilesat.solver.cpsat import LARGEST_TERM, CpSatModel
from tilesat.solver.formulation import Formulation, Limit
from tilesat.solver.narrowing import narrowing
from tilesat.solver.screen import Incumbent, Screen

Status = Literal["optimal", "feasible", "infeasible"]

# After this many boxes, many seconds' worth, CP-SAT takes over what is still open. A count, not
# a time, so that the answer does not depend on the machine.
SCREEN_BUDGET = 40_000_000
_GRACE_SECONDS = 2
# A good tiling's terms reach about thrice the multiply-adds, so below this no number is too large.
_VAST_MACS = LARGEST_TERM // 16


class Outcome(NamedTuple):
    status: Status
    fields: dict[str, int] | None
    bound: int
    interrupted: bool = False
    settled: bool = True
    """The search ran to its end, ties included, so every run gives this tiling."""


class SolverError(RuntimeError):
    """Two readers of the model disagree. This is a fault in tilesat, never in the input."""


def search(
    kernel: Kernel[Any],
    objective: str = "cycles",
    limits: Mapping[str, Limit] | None = None,
    time_limit: float = 60,
    screen: bool = True,
    cpsat_parameters: Mapping[str, Any] | None = None,
) -> Outcome:
    """The legal tiling with the least `objective`; of those with the least traffic, the fastest."""
    deadline = time.monotonic() + time_limit
    model = Formulation(kernel, limits, objective=objective)
    minimiser = _Minimiser(model, deadline, screen, cpsat_parameters or {})
    goal = model.measures[objective]
    first = last = minimiser.run(goal, model.constraints)
    if first.best is None:
        return Outcome("infeasible", None, 0, first.interrupted)
    if objective != "cycles" and first.proved and not first.interrupted:
        start = first.best._replace(value=_measures(kernel, first.best.fields)["cycles"])
        tied = [*model.constraints, goal <= first.best.value]
        last = minimiser.run(model.measures["cycles"], tied, start)
    fields = (last.best or first.best).fields
    _check(model, fields, objective, first.best.value)
    status: Status = "optimal" if first.proved else "feasible"
    return Outcome(
        status, fields, first.bound, last.interrupted, last.proved and not last.interrupted
    )


class _Progress(NamedTuple):
    best: Incumbent | None
    bound: int
    interrupted: bool = False

    @property
    def proved(self) -> bool:
        return self.best is None or self.bound >= self.best.value


@dataclass(frozen=True)
class _Minimiser:
    model: Formulation
    deadline: float
    screened: bool
    parameters: Mapping[str, Any]

    def run(
        self, goal: Num, constraints: Sequence[Num], start: Incumbent | None = None
    ) -> _Progress:
        screen = Screen(self.model, goal, constraints, start)
        try:
            if self.screened:
                screen.run(self.deadline, math.inf if self._is_vast else SCREEN_BUDGET)
                out_of_time = not screen.finished and time.monotonic() >= self.deadline
                if out_of_time or (screen.finished and screen.incumbent is None):
                    return self._so_far(screen)
                self._require_terms_below(EXACT_BELOW, screen)
            progress = self._settle(screen, constraints)
            if self._is_vast and not self.screened:
                # The cut must lie well clear of the answer, and must not pass for infeasibility.
                if progress.best is None:
                    progress = self._so_far(screen)
                self._require_terms_below(LARGEST_TERM // 4, screen)
            return progress
        except KeyboardInterrupt:
            if screen.incumbent is None:
                screen = Screen(self.model, goal, constraints)
            return self._so_far(screen, interrupted=True)

    def _settle(self, screen: Screen, constraints: Sequence[Num]) -> _Progress:
        cpsat = CpSatModel(self.model, narrowing(screen) if self.screened else None)
        for name, value in self.parameters.items():
            setattr(cpsat.solver.parameters, name, value)
        for constraint in constraints:
            cpsat.require(constraint)
        goal = cpsat.term(screen.objective)
        cpsat.model.minimize(goal)
        if screen.incumbent is not None:
            cpsat.model.add(goal <= screen.incumbent.value)
            cpsat.hint(screen.incumbent.options[:, 0].tolist())
        deadline = self.deadline
        if self.screened and screen.finished:
            # With one survivor the run is all but instant, and no time limit should void the proof.
            cpsat.solver.parameters.cp_model_presolve = False
            deadline = time.monotonic() + 60
        answer = cpsat.run(deadline)
        if answer.fields is not None:
            options = np.array(cpsat.options(), np.int32).reshape(-1, 1)
            screen.incumbent = Incumbent(cpsat.solver.value(goal), options, answer.fields)
        elif answer.proved and screen.incumbent is not None:
            raise SolverError(f"CP-SAT rejects the screen's tiling {screen.incumbent.fields}")
        if answer.proved:
            best = screen.incumbent
            return _Progress(best, best.value if best else 0, answer.interrupted)
        return self._so_far(screen, answer.bound, answer.interrupted)

    def _so_far(self, screen: Screen, bound: int = 0, interrupted: bool = False) -> _Progress:
        """Even when stopped early, try a little longer for a first legal tiling."""
        last_moment = time.monotonic() + _GRACE_SECONDS
        while screen.incumbent is None and not screen.finished:
            if time.monotonic() > last_moment:
                if interrupted:
                    raise KeyboardInterrupt
                message = "the time limit came before a legal tiling or a proof that there is none"
                raise InputError("time-limit", message)
            screen.sweep()
        if screen.incumbent is None:
            return _Progress(None, 0, interrupted)
        self._require_terms_below(EXACT_BELOW, screen)
        bound = min(max(bound, screen.bound), screen.incumbent.value)
        return _Progress(screen.incumbent, bound, interrupted)

    @property
    def _is_vast(self) -> bool:
        return self.model.kernel.cube_macs > _VAST_MACS

    def _require_terms_below(self, limit: int, screen: Screen) -> None:
        best = screen.incumbent
        if best and self._is_vast and screen.sieve.largest_term(best.options) >= limit:
            message = f"the best tiling found has cost terms beyond {limit:,}; try a smaller batch"
            raise InputError("too-large", message)


def _measures(kernel: Kernel[Any], fields: Fields) -> dict[str, Any]:
    return kernel.cost(kernel.read(fields)).measures()


def _check(model: Formulation, fields: dict[str, int], objective: str, value: int) -> None:
    """Read the answer once more, in plain integers and without any solver."""
    if broken := model.kernel.violations(model.kernel.all_fields(model.kernel.read(fields))):
        raise SolverError(f"the solver's tiling {fields} breaks {broken}")
    values = fields | _measures(model.kernel, fields)
    if values[objective] != value:
        raise SolverError(f"{fields} costs {values[objective]}, not {value}")
    for name, limit in model.limits.items():
        if not limit.check(name, values[name]).holds:
            raise SolverError(f"{fields} is outside the limit {limit.describe(name)}")
