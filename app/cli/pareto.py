"""`tilesat pareto`."""

from argparse import ArgumentParser, Namespace
from functools import partial

from tilesat.cli import inputs, outputs, solving
from tilesat.cli.main import FINDING, INTERRUPTED, OK, complain
from tilesat.cli.running import run_records
from tilesat.display.text import console
from tilesat.models.errors import InputError
from tilesat.pareto import MEASURE_TITLES, Front, front_of_record
from tilesat.report.fronts import write_front_report


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--against",
        choices=MEASURE_TITLES,
        type=str.lower,
        default="traffic",
        help="the measure to trade cycles for (default %(default)s)",
    )
    inputs.add_arguments(parser)
    solving.add_arguments(parser)
    outputs.add_report_argument(parser)


def run(arguments: Namespace) -> int:
    if arguments.objective != "cycles":
        raise InputError("bad-value", "a front has two objectives: cycles, and --against")
    outputs.require_output("--report", arguments.report, arguments)
    fronts = run_records(
        inputs.records(arguments),
        partial(front_of_record, against=arguments.against, options=solving.options(arguments)),
        lambda _, front: front.to_json(),
        as_json=arguments.json,
        status=_status,
        jobs=arguments.jobs,
        keep=bool(arguments.report),
    )
    try:
        if not arguments.json:
            for front in fronts.results:
                console().print(front)
    finally:  # A closed pipe must not cost the report.
        if arguments.report and (fronts.done or fronts.bad):
            write_front_report(arguments.report, [*fronts.results, *fronts.bad])
            complain(f"wrote {arguments.report}")
    return fronts.status


def _status(front: Front) -> int:
    return INTERRUPTED if front.interrupted else OK if front.points else FINDING
