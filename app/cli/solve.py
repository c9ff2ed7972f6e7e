"""`tilesat solve`."""

from argparse import ArgumentParser, Namespace
from functools import partial

from tilesat.cli import inputs, outputs, solving
from tilesat.cli.main import FINDING, INTERRUPTED, OK
from tilesat.cli.running import Run, run_records
from tilesat.results import Solution
from tilesat.solving import solve_record


def add_arguments(parser: ArgumentParser) -> None:
    inputs.add_arguments(parser)
    solving.add_arguments(parser)
    outputs.add_report_argument(parser)


def run(arguments: Namespace) -> int:
    outputs.require_output("--report", arguments.report, arguments)
    options = solving.options(arguments)
    solved = run_records(
        inputs.records(arguments),
        partial(solve_record, options=options),
        lambda record, solution: solution.to_json() | record.findings,
        as_json=arguments.json,
        status=_status,
        jobs=arguments.jobs,
        keep=bool(arguments.report),
        bad_line={"seconds": 0.0},
    )
    try:
        if solved.done and not arguments.json:
            _show(solved)
    finally:  # A closed pipe must not cost the report.
        outputs.write_report(arguments, [*solved.done, *solved.bad])
    return solved.status


def _status(solution: Solution) -> int:
    if solution.interrupted:
        return INTERRUPTED
    return FINDING if solution.status == "infeasible" else OK


def _show(solved: Run[Solution]) -> None:
    from tilesat.display.layer import solution_view
    from tilesat.display.network import solutions_view
    from tilesat.display.text import console

    single = len(solved.done) == 1
    console().print(solution_view(solved.results[0]) if single else solutions_view(solved.done))
