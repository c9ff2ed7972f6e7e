"""The model in CP-SAT's terms, and how it is run."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise, product
from typing import Any, NamedTuple

from ortools.sat.python import cp_model

from tilesat.models.errors import InputError
from tilesat.models.expr import IMPLIED_OPS, Expr, Num, Table, limits
from tilesat.solver.formulation import Formulation
from tilesat.solver.narrowing import Narrowing

# Loose ranges are cut to this, so that CP-SAT can add up all the domains. A pinned model has few.
LARGEST_TERM, _LARGEST_PINNED_TERM = 2**52, 2**55

# Measured: relaxations, probing and symmetry detection only slow these models down, and the
# kernel's own order of variables beats a free search. One worker makes every run the same.
PARAMETERS: Mapping[str, Any] = {
    "num_workers": 1,
    "search_branching": cp_model.FIXED_SEARCH,
    "linearization_level": 0,
    "cp_model_probing_level": 0,
    "symmetry_level": 0,
    "catch_sigint_signal": False,
}

Term = Any  # an integer, a CP-SAT variable, or an affine expression of one


class Answer(NamedTuple):
    proved: bool
    """The search ended: `fields` is optimal, or there is no solution."""
    fields: dict[str, int] | None
    value: int
    bound: int
    interrupted: bool


class CpSatModel:
    """A formulation as a `cp_model.CpModel`, in `model`. `term` gives any expression's variable."""

    def __init__(self, formulation: Formulation, narrowing: Narrowing | None = None) -> None:
        self.formulation = formulation
        self.model = cp_model.CpModel()
        self.solver = cp_model.CpSolver()
        for name, value in PARAMETERS.items():
            setattr(self.solver.parameters, name, value)
        variables = formulation.space.variables
        self._options: Sequence[Sequence[int]] = (
            narrowing.options if narrowing else [range(v.size) for v in variables]
        )
        self._pinned = all(len(options) == 1 for options in self._options)
        self._largest = _LARGEST_PINNED_TERM if self._pinned else LARGEST_TERM
        self._ranges = narrowing.ranges if narrowing else []
        self._choices = [
            self.model.new_int_var(0, len(options) - 1, variable.name)
            for variable, options in zip(variables, self._options, strict=True)
        ]
        in_order = [self._choices[v.position] for v in formulation.space.decision_order]
        self.model.add_decision_strategy(
            in_order, cp_model.CHOOSE_FIRST, cp_model.SELECT_UPPER_HALF
        )
        self._terms: dict[int, Term] = {}
        self.fields = {name: self.term(x) for name, x in formulation.fields.items()}
        """CP-SAT's term for each free field, under CANN's name."""

    def require(self, condition: Num, only_if: Term = True) -> None:
        self.model.add_bool_or([self._literal(condition)]).only_enforce_if(only_if)

    def _literal(self, condition: Num) -> Term:
        term = self.term(condition)
        return bool(term) if isinstance(term, int) else term

    def _add(self, relation: Term) -> None:
        """Between pinned terms, a relation is already true or false."""
        if relation is not True:
            self.model.add(relation)

    def term(self, x: Num) -> Term:
        if not isinstance(x, Expr):
            return int(x)
        term = self._terms.get(x.index)
        if term is None:
            term = self._terms[x.index] = self._translate(x)
        return term

    def _range(self, x: Num) -> tuple[int, int]:
        if isinstance(x, Expr) and x.index < len(self._ranges):
            return self._ranges[x.index]
        return limits(x)

    def _variable(self, node: Expr) -> Term:
        low, high = self._range(node)
        if low == high:
            return low
        return self.model.new_bool_var("") if node.is_truth else self._integer(low, high)

    def _integer(self, low: int, high: int) -> Term:
        low, high = (max(-self._largest, min(end, self._largest)) for end in (low, high))
        return self.model.new_int_var(low, high, "")

    def _translate(self, node: Expr) -> Term:
        if isinstance(node, Table):
            return self._table(node)
        if node.op in IMPLIED_OPS or node.op == "number":
            return self.term(node.args[0])
        if node.op == "not":
            literal = self.term(node.args[0])
            return 1 - literal if isinstance(literal, int) else ~literal
        args = list(map(self.term, node.args))
        model, result, a, b = self.model, self._variable(node), args[-2], args[-1]
        match node.op:
            case "add":
                self._add(result == a + b)
            case "sub":
                self._add(result == a - b)
            case "mul" if isinstance(b, int):
                self._add(result == self._factor(node.args[0], b) * b)
            case "mul":
                model.add_multiplication_equality(result, a, b)
            case "floor_div" | "ceil_div" | "mod":
                self._divide(node, result, a, b)
            case "gcd":
                self._gcd(node, result, a, b)
            case "min" | "and":
                model.add_min_equality(result, a, b)
            case "max" | "or":
                model.add_max_equality(result, a, b)
            case "le":
                self._either(node, result, lambda: a <= b, lambda: a > b)
            case "lt":
                self._either(node, result, lambda: a < b, lambda: a >= b)
            case "eq":
                self._either(node, result, lambda: a == b, lambda: a != b)
            case "where":
                self._either(node.args[0], args[0], lambda: result == a, lambda: result == b)
            case _:
                raise NotImplementedError(node.op)
        return result

    def _factor(self, x: Num, multiplier: int) -> Term:
        """`x`, confined so that its multiple cannot overflow a linear constraint."""
        (low, high), most = self._range(x), self._largest // max(abs(multiplier), 1)
        if -most <= low and high <= most:
            return self.term(x)
        confined = self._integer(-most, most)
        self.model.add(confined == self.term(x))
        return confined

    def _either(
        self, truth: Num, literal: Term, if_true: Callable[[], Term], if_false: Callable[[], Term]
    ) -> None:
        certain, possible = self._range(truth)
        if certain == possible:
            self._add(if_true() if certain else if_false())
        else:
            self.model.add(if_true()).only_enforce_if(literal)
            self.model.add(if_false()).only_enforce_if(~literal)

    def _divide(self, node: Expr, result: Term, a: Term, b: Term) -> None:
        """CP-SAT rounds towards zero, so it takes only dividends that stay non-negative."""
        model, rounds_up = self.model, int(node.op == "ceil_div")
        (low, high), (_, longest) = map(self._range, node.args)
        if low >= rounds_up:
            if node.op == "mod":
                model.add_modulo_equality(result, a, b)
            else:
                model.add_division_equality(result - rounds_up, a - rounds_up, b)
            return
        if low == 0:
            raised = self._integer(0, high + longest)
            model.add(raised == a + b - 1)
            model.add_division_equality(result, raised, b)
            return
        quotient = self._integer(min(low, 0), max(high, 0)) if node.op == "mod" else result
        left = result if node.op == "mod" else self._integer(0, longest)
        multiple = self._integer(low - longest, high + longest)
        model.add_multiplication_equality(multiple, quotient, b)
        model.add(multiple - left == a if rounds_up else multiple + left == a)
        model.add(left < b)

    def _gcd(self, node: Expr, result: Term, a: Term, b: Term) -> None:
        """It divides both, and by Bezout's identity it is a combination of them."""
        (_, a_high), (_, b_high) = map(self._range, node.args)
        products = []
        for multiple, factor_high in ((a, b_high), (b, a_high)):
            self.model.add_modulo_equality(0, multiple, result)
            products.append(self._integer(0, a_high * b_high))
            self.model.add_multiplication_equality(
                products[-1], multiple, self._integer(0, factor_high)
            )
        self.model.add(products[0] - products[1] == result)

    def _table(self, table: Table) -> Term:
        positions = [variable.position for variable in table.variables]
        survivors = product(*(self._options[position] for position in positions))
        flat = [int(table.values.item(options)) for options in survivors]
        index = self._choices[positions[0]]
        for position in positions[1:]:
            combined = self._integer(0, len(flat) - 1)
            step = len(self._options[position])
            self.model.add(combined == index * step + self._choices[position])
            index = combined
        result = self._variable(table)
        step = flat[1] - flat[0] if len(flat) > 1 else 0
        if all(b - a == step for a, b in pairwise(flat)):
            self._add(result == (flat[0] + step * index if step else flat[0]))
        else:
            self.model.add_element(index, flat, result)
        return result

    def hint(self, options: list[int]) -> None:
        for choice, survivors, option in zip(self._choices, self._options, options, strict=True):
            self.model.add_hint(choice, survivors.index(option))

    def options(self) -> list[int]:
        """The option of each variable in the last solution."""
        pairs = zip(self._options, self._choices, strict=True)
        return [survivors[self.solver.value(choice)] for survivors, choice in pairs]

    def run(self, deadline: float, walked_checks: bool = True) -> Answer:
        """Solve; a solution that breaks a walked rule is forbidden and the search repeated."""
        while True:
            status, interrupted = self._run_once(deadline)
            proved = status in (cp_model.OPTIMAL, cp_model.INFEASIBLE)
            bound = max(self.solver.response_proto.inner_objective_lower_bound, 0)
            if status not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
                return Answer(proved, None, 0, bound, interrupted)
            fields = {name: self.solver.value(term) for name, term in self.fields.items()}
            if not walked_checks or self.formulation.passes_walked_checks(fields):
                return Answer(
                    proved, fields, round(self.solver.objective_value), bound, interrupted
                )
            if not proved:
                return Answer(False, None, 0, bound, interrupted)
            rejected = [self.solver.value(choice) for choice in self._choices]
            if not rejected:
                return Answer(True, None, 0, bound, interrupted)
            self.model.add_forbidden_assignments(self._choices, [rejected])

    def _run_once(self, deadline: float) -> tuple[Any, bool]:
        self.solver.parameters.max_time_in_seconds = max(deadline - time.monotonic(), 0)
        if self._pinned:
            status, interrupted = self.solver.solve(self.model), False
        else:
            status, interrupted = self._solve_in_thread()
        if status == cp_model.MODEL_INVALID:
            if cause := self.model.validate().splitlines():
                raise InputError("too-large", f"CP-SAT cannot hold this problem: {cause[0]}")
            raise InputError("bad-value", f"cpsat_parameters: {self.solver.solution_info()}")
        return status, interrupted

    def _solve_in_thread(self) -> tuple[Any, bool]:
        """So that Ctrl-C still reaches Python. Also returns whether it did."""
        interrupted = False
        with ThreadPoolExecutor(1) as executor:
            running = executor.submit(self.solver.solve, self.model)
            while not running.done():
                try:
                    if interrupted:
                        self.solver.stop_search()
                    running.exception(timeout=0.05)
                except TimeoutError:
                    continue
                except KeyboardInterrupt:
                    interrupted = True
        return running.result(), interrupted
