"""`tilesat estimate`."""

from argparse import ArgumentParser, Namespace

from tilesat.cli import inputs
from tilesat.cli.running import run_records
from tilesat.estimating import Errors, Estimate, estimate_record
from tilesat.records import Record


def add_arguments(parser: ArgumentParser) -> None:
    inputs.add_arguments(parser)


def run(arguments: Namespace) -> int:
    estimates = run_records(
        inputs.records(arguments),
        estimate_record,
        lambda _, estimate: estimate.to_json(),
        as_json=arguments.json,
    )
    for record, estimate in estimates.done:
        print(_line(record, estimate))
    errors = [estimate.error for estimate in estimates.results if estimate.error is not None]
    if len(errors) > 1:
        print(f"\nError over {len(errors):,} measured rows: {Errors.of(errors)}.")
    return estimates.status


def _line(record: Record, estimate: Estimate) -> str:
    from tilesat.display.text import duration, printable

    line = f"{printable(record.problem.label)}: {duration(estimate.time_us)} modelled"
    if estimate.measured_us is None:
        return line
    return f"{line}, {duration(estimate.measured_us)} measured ({estimate.error:+.0%})"
