"""`solve`: the best legal tiling, beside CANN's."""

import time
from dataclasses import asdict, replace
from typing import Any

from tilesat import cache
from tilesat.arguments import ChipLike, given_options, given_record
from tilesat.assessment import Assessment, Costing, as_searched, assess
from tilesat.models.errors import InputError
from tilesat.models.kernel import Fields, Kernel
from tilesat.models.problem import Problem
from tilesat.models.registry import kernel_for
from tilesat.models.replay.outcome import ReplayMode
from tilesat.options import Options
from tilesat.records import Record
from tilesat.results import Baseline, SecondOpinion, Solution
from tilesat.sensitivity import sensitivity
from tilesat.solver.cpsat import CpSatModel
from tilesat.solver.explain import explain
from tilesat.solver.formulation import Formulation, Limit
from tilesat.solver.search import Outcome, search


def solve(
    problem: Problem,
    chip: ChipLike | None = None,
    *,
    target: str | None = None,
    baseline: Fields | None = None,
    **options: Any,
) -> Solution:
    """Find and prove the best tiling. `options` are the fields of `Options`.

    `baseline` is a tiling to compare with where CANN's heuristic is not known, as for a GEMM.
    Raises `InputError` for a problem that no modelled kernel runs.
    """
    return solve_record(given_record(problem, baseline, chip, target), given_options(options))


def solve_record(record: Record, options: Options) -> Solution:
    started = time.perf_counter()
    kernel = kernel_for(record.problem, record.chip, record.target)
    solution = _unsolved(record, kernel, options, record.tiling)
    outcome = _cached_search(kernel, record.target, options)
    solution = replace(solution, status=outcome.status, interrupted=outcome.interrupted)
    if outcome.fields is None:
        conflict = explain(kernel, limits_of(kernel, options))
        solution = replace(solution, conflict=conflict.rules, message=conflict.message)
    else:
        judged = as_searched(kernel, outcome.fields)
        solution = _compared(replace(solution, bound=outcome.bound), judged, options)
    return replace(solution, seconds=time.perf_counter() - started)


def compare_record(record: Record, options: Options, given_baseline: Fields | None) -> Solution:
    """The record's own tiling in place of the optimum, beside the baseline. Nothing is searched."""
    assert record.tiling is not None
    kernel = kernel_for(record.problem, record.chip, record.target)
    solution = _unsolved(record, kernel, options, given_baseline)
    return _compared(solution, assess(kernel, record.tiling), options)


def _unsolved(
    record: Record, kernel: Kernel[Any], options: Options, given: Fields | None
) -> Solution:
    return Solution(
        record.problem,
        kernel.chip,
        record.target,
        kernel.name,
        options.objective,
        status="feasible",
        seconds=0,
        baseline=_baseline(kernel, given),
        notes=kernel.notes(),
    )


def _compared(solution: Solution, judged: Assessment, options: Options) -> Solution:
    solution = replace(solution, ours=judged)
    ours, theirs = solution.costing, solution.baseline_costing
    if ours is None or theirs is None or not judged.legal or solution.interrupted:
        return solution
    if options.replay and ours.kernel.has_replay:
        solution = replace(solution, second_opinion=_second_opinion(ours, theirs))
    if options.sensitivity:
        solution = replace(solution, sensitivity=sensitivity(ours, theirs, solution.target))
    return solution


def cpsat_model(
    problem: Problem, chip: ChipLike | None = None, *, target: str | None = None, **options: Any
) -> CpSatModel:
    """The whole model, unscreened, with its rules and objective: to extend, dump or solve."""
    chosen = given_options(options)
    record = given_record(problem, chip=chip, target=target)
    kernel = kernel_for(record.problem, record.chip, record.target)
    formulation = Formulation(kernel, limits_of(kernel, chosen), prune=False)
    cpsat = CpSatModel(formulation)
    for constraint in formulation.constraints:
        cpsat.require(constraint)
    cpsat.model.minimize(cpsat.term(formulation.measures[chosen.objective]))
    return cpsat


def limits_of(kernel: Kernel[Any], options: Options) -> dict[str, Limit]:
    ranges = {**options.bounds, **{name: (value, value) for name, value in options.fix.items()}}
    ranges = ranges or dict(kernel.default_limits(options.objective))
    return {name: Limit(*ends) for name, ends in ranges.items()}


def _baseline(kernel: Kernel[Any], given: Fields | None) -> Baseline | None:
    answer = kernel.baseline()
    if answer is None:
        return None if given is None else Baseline(assess(kernel, given), origin="given")
    return Baseline(None if answer.tiling is None else assess(kernel, answer.tiling), answer.reason)


def _second_opinion(*costings: Costing) -> SecondOpinion:
    timing_only = ReplayMode(counters=False)
    return SecondOpinion(*(c.kernel.replay(c.tiling, timing_only).cycles for c in costings))


def _cached_search(kernel: Kernel[Any], target: str | None, options: Options) -> Outcome:
    limits = limits_of(kernel, options)
    settings = (options.objective, limits, options.time_limit, options.screen)
    if options.cache is None or options.cpsat_parameters:
        return search(kernel, *settings, options.cpsat_parameters)
    problem = kernel.problem.anonymous().to_record()
    key = cache.key_of(
        problem, asdict(kernel.chip), target, options.objective, limits, options.screen
    )
    entry = cache.load(options.cache, key)
    if entry is not None and _still_holds(kernel, options.objective, entry):
        return Outcome("optimal", entry.fields, entry.value)
    outcome = search(kernel, *settings)
    if outcome.status == "optimal" and outcome.settled and outcome.fields is not None:
        cache.store(options.cache, key, cache.Entry(outcome.fields, outcome.bound))
    return outcome


def _still_holds(kernel: Kernel[Any], objective: str, entry: cache.Entry) -> bool:
    try:
        judged = assess(kernel, entry.fields)
    except InputError:
        return False
    costing = judged.costing
    return judged.legal and costing is not None and costing.measures[objective] == entry.value
