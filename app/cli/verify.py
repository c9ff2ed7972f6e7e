"""`tilesat verify`."""

from argparse import ArgumentParser, Namespace
from functools import partial

from tilesat.cli import inputs, outputs, solving
from tilesat.cli.main import FINDING, INTERRUPTED, OK
from tilesat.cli.running import Run, run_records
from tilesat.models.errors import InputError
from tilesat.results import Verdict
from tilesat.verifying import verify_record


def add_arguments(parser: ArgumentParser) -> None:
    inputs.add_arguments(parser)
    solving.add_arguments(parser)
    outputs.add_report_argument(parser)
    gap = parser.add_mutually_exclusive_group()
    gap.add_argument("--no-solve", action="store_true", help="leave out the optimum and the gap")
    gap.add_argument(
        "--max-gap",
        type=float,
        metavar="SHARE",
        help="exit with 1 if a gap is above it (0.1 is 10%%)",
    )


def run(arguments: Namespace) -> int:
    if arguments.max_gap is not None and not arguments.max_gap >= 0:
        raise InputError("bad-value", "--max-gap must be 0 or more")
    if arguments.max_gap is not None and arguments.objective != "cycles":
        message = f"--max-gap limits cycles, so it cannot go with --objective {arguments.objective}"
        raise InputError("bad-value", message)
    outputs.require_output("--report", arguments.report, arguments)
    options = None if arguments.no_solve else solving.options(arguments)
    judged = run_records(
        inputs.records(arguments),
        partial(verify_record, options=options),
        lambda record, verdict: verdict.to_json() | record.findings,
        as_json=arguments.json,
        status=partial(_status, max_gap=arguments.max_gap),
        jobs=arguments.jobs,
        keep=bool(arguments.report),
    )
    try:
        if judged.done and not arguments.json:
            _show(judged)
    finally:  # A closed pipe must not cost the report.
        outputs.write_report(arguments, [*judged.done, *judged.bad])
    return judged.status


def _status(verdict: Verdict, max_gap: float | None) -> int:
    if verdict.solution is not None and verdict.solution.interrupted:
        return INTERRUPTED
    too_slow = max_gap is not None and verdict.gap is not None and verdict.gap > max_gap
    return FINDING if too_slow or not verdict.legal else OK


def _show(judged: Run[Verdict]) -> None:
    from tilesat.display.layer import verdict_view
    from tilesat.display.network import tiling_source, verdicts_view
    from tilesat.display.text import console

    if len(judged.done) > 1:
        console().print(verdicts_view(judged.done))
        return
    record, verdict = judged.done[0]
    console().print(verdict_view(verdict))
    if source := tiling_source(record):
        console().print(f"The log says: {source}.")
