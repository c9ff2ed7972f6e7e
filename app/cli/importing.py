"""`tilesat import`."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from typing import Any

from tilesat.cli import inputs
from tilesat.cli.main import BAD_INPUT, OK
from tilesat.cli.running import print_json, tell_bad
from tilesat.records import BadRecord, Record


def add_arguments(parser: ArgumentParser) -> None:
    inputs.add_arguments(parser)


def run(arguments: Namespace) -> int:
    status = OK
    for record in inputs.records(arguments):
        if isinstance(record, BadRecord):
            status = BAD_INPUT
            tell_bad(record, arguments.json)
        else:
            print_json(_line(record))
    return status


def _line(record: Record) -> dict[str, Any]:
    """A wrapper only where it holds what a command would read: a tiling, a target or a finding."""
    if record.tiling is None and record.target is None and not record.findings:
        record = replace(record, extras={})
    return record.to_json()
