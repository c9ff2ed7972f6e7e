"""`heuristic` and `verify`: what CANN picks, and what a tiling is worth."""

from dataclasses import replace
from typing import Any

from tilesat.arguments import ChipLike, given_options, given_record
from tilesat.assessment import assess
from tilesat.models.errors import InputError
from tilesat.models.kernel import Fields, HeuristicAnswer, Kernel
from tilesat.models.problem import Problem
from tilesat.models.registry import kernel_for, operator_for
from tilesat.models.values import checked
from tilesat.options import Options
from tilesat.records import Record
from tilesat.results import Verdict


def heuristic(problem: Problem, chip: ChipLike | None = None) -> HeuristicAnswer:
    """What CANN's public tiler returns."""
    record = given_record(problem, chip=chip)
    return operator_for(problem).heuristic(problem, record.resolved_chip())


def verify(
    problem: Problem,
    tiling: Fields | None = None,
    chip: ChipLike | None = None,
    *,
    target: str | None = None,
    solve: bool = True,
    **options: Any,
) -> Verdict:
    """Judge `tiling`, or CANN's. Unless `solve` is off, also find how far it is from optimal."""
    record = given_record(problem, tiling, chip, target)
    chosen = given_options(options)
    return verify_record(record, chosen if checked("solve", solve, bool) else None)


def verify_record(record: Record, options: Options | None) -> Verdict:
    kernel = kernel_for(record.problem, record.chip, record.target)
    assessment = assess(kernel, tiling_or_canns(kernel, record.tiling))
    solution = None
    if options is not None:
        # Imported here so that verifying alone never waits for the solver to load.
        from tilesat.solving import solve_record

        solution = solve_record(record, replace(options, replay=False))
    origin = "CANN" if record.tiling is None else "given"
    return Verdict(record.problem, kernel.chip, record.target, origin, assessment, solution)


def tiling_or_canns(kernel: Kernel[Any], tiling: Fields | None) -> Fields:
    if tiling is not None:
        return tiling
    answer = kernel.baseline()
    if answer is None:
        raise InputError(
            "no-tiling", f"give a tiling: CANN's heuristic for {kernel.name} is unknown"
        )
    if answer.tiling is None:
        message = f"give a tiling: CANN's tiler refuses this problem ({answer.reason})"
        raise InputError(str(answer.reason), message)
    return answer.tiling
