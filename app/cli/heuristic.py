"""`tilesat heuristic`."""

from argparse import ArgumentParser, Namespace
from typing import Any

from tilesat.cli import inputs
from tilesat.cli.running import run_records
from tilesat.models.kernel import HeuristicAnswer
from tilesat.records import Record
from tilesat.verifying import heuristic


def add_arguments(parser: ArgumentParser) -> None:
    inputs.add_arguments(parser)


def run(arguments: Namespace) -> int:
    answers = run_records(
        inputs.records(arguments),
        lambda record: heuristic(record.problem, record.chip),
        _line,
        as_json=arguments.json,
    )
    for record, answer in answers.done:
        _show(record, answer)
    return answers.status


def _line(record: Record, answer: HeuristicAnswer) -> dict[str, Any]:
    return {"problem": record.problem.to_record(), **answer.to_json()}


def _show(record: Record, answer: HeuristicAnswer) -> None:
    from tilesat.display.text import console, printable

    label = printable(record.problem.label)
    if answer.tiling is None:
        console().print(f"{label}: CANN refuses it ({answer.reason})")
    else:
        fields = " ".join(f"{name}={value}" for name, value in answer.tiling.items())
        console().print(f"{label}: CANN picks\n{fields}")
