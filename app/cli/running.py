"""The loop that commands share: run a job on each record, report it, keep the worst status."""

import json
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

from tilesat.cli.main import BAD_INPUT, INTERRUPTED, OK, complain
from tilesat.parallel import attempt, ordered_map
from tilesat.records import BadRecord, Record

R = TypeVar("R")


def print_json(line: Mapping[str, Any]) -> None:
    print(json.dumps(line), flush=True)


def with_progress(items: Iterable[R], total: int, description: str) -> Iterator[R]:
    """`items`, with a progress bar on standard error if that is a terminal."""
    if total < 2 or not sys.stderr.isatty():
        yield from items
        return
    from rich.progress import MofNCompleteColumn, Progress

    from tilesat.display.text import console

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(
        *columns, console=console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        yield from bar.track(items, total, description=description)


@dataclass
class Run(Generic[R]):
    """The results of a command so far, each with its record."""

    done: list[tuple[Record, R]] = field(default_factory=list)
    bad: list[BadRecord] = field(default_factory=list)
    status: int = OK

    @property
    def results(self) -> list[R]:
        return [result for _, result in self.done]


def run_records(
    records: Sequence[Record | BadRecord],
    job: Callable[[Record], R],
    *,
    to_json: Callable[[Record, R], Mapping[str, Any]] | None,
    status: Callable[[R], int] = lambda _: OK,
    jobs: int | None = 1,
    keep: bool = True,
    bad_line: Mapping[str, Any] | None = None,
) -> Run[R]:
    """With `to_json`, print a line for each record as it ends; without, only bad ones are told.

    `job` must be picklable for `jobs` above 1. `bad_line` adds keys to a bad record's JSON line.
    Ctrl-C ends the loop and keeps what is done.
    """
    run: Run[R] = Run()
    results = ordered_map(partial(attempt, job), records, jobs if len(records) > 1 else 1)
    if to_json is None or not sys.stdout.isatty():
        results = with_progress(results, len(records), "working")
    try:
        for result, record in zip(results, records, strict=True):
            if isinstance(result, BadRecord):
                run.bad.append(result)
                run.status = BAD_INPUT
                if to_json:
                    print_json({**result.to_json(), **(bad_line or {})})
                else:
                    complain(result)
                continue
            assert isinstance(record, Record)
            if keep:
                run.done.append((record, result))
            run.status = max(run.status, status(result))
            if to_json:
                print_json(to_json(record, result))
            if run.status == INTERRUPTED:
                raise KeyboardInterrupt
    except KeyboardInterrupt:
        complain("interrupted; what was found so far is shown")
        run.status = INTERRUPTED
    return run


def add_report_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--report",
        nargs="?",
        const=Path("report.html"),
        type=_html_path,
        metavar="FILE.html",
        help="also write a report that works offline (default report.html)",
    )


def _html_path(text: str) -> Path:
    # `--report layers.jsonl` would otherwise write over an input file.
    if Path(text).suffix.lower() not in (".html", ".htm"):
        raise ArgumentTypeError(f"{text!r} does not end in .html")
    return Path(text)


def write_report(arguments: Namespace, run: Run[Any]) -> None:
    if arguments.report:
        from tilesat.report import page

        page.write_report(
            arguments.report, [*run.results, *run.bad], ", ".join(arguments.sources) or None
        )
        complain(f"wrote {arguments.report}")
