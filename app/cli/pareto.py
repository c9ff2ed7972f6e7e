"""`tilesat pareto`."""

from argparse import ArgumentParser, Namespace
from functools import partial

from rich.console import Group
from rich.text import Text

from tilesat.cli import inputs, outputs, solving
from tilesat.cli.main import FINDING, INTERRUPTED, OK, complain
from tilesat.cli.running import run_records
from tilesat.display.figures import table_of
from tilesat.display.text import console, duration, printable, size
from tilesat.models.errors import InputError
from tilesat.pareto import MEASURE_TITLES, Front, front_of_record
from tilesat.report.fronts import front_sentences, write_front_report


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
                console().print(_view(front))
    finally:  # A closed pipe must not cost the report.
        if arguments.report and (fronts.done or fronts.bad):
            write_front_report(arguments.report, [*fronts.results, *fronts.bad])
            complain(f"wrote {arguments.report}")
    return fronts.status


def _status(front: Front) -> int:
    return INTERRUPTED if front.interrupted else OK if front.points else FINDING


def _view(front: Front) -> Group:
    costed = [(str(number), point.costing) for number, point in enumerate(front.points, 1)]
    if front.points and front.fastest.baseline:
        costed.append((front.fastest.baseline.origin, front.fastest.baseline_costing))
    lines = [
        [
            name,
            f"{costing.cycles:,}",
            duration(costing.time_us),
            f"{costing.cycles / front.pairs[0][0]:.2f}x",
            size(costing.traffic),
            size(costing.measures["l1_bytes"]),
            str(costing.busy_cores),
        ]
        for name, costing in costed
        if costing
    ]
    titles = ("point", "cycles", "time", "of the fastest", "traffic", "L1 use", "busy cores")
    return Group(
        Text(printable(front.fastest.problem.label), "bold"),
        *([table_of(titles, lines)] if lines else []),
        *map(Text, front_sentences(front)),
    )
