"""The loop that commands share: run a job on each record, report it, keep the worst status."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, TypeVar

from tilesat.cli.main import BAD_INPUT, INTERRUPTED, OK, complain
from tilesat.parallel import attempt, ordered_map
from tilesat.records import BadRecord, Record

R = TypeVar("R")


def print_json(line: Mapping[str, Any]) -> None:
    print(json.dumps(line), flush=True)


def tell_bad(record: BadRecord, as_json: bool, **more_keys: Any) -> None:
    if as_json:
        print_json(record.to_json() | more_keys)
    else:
        complain(record)


def with_progress(
    items: Iterable[R], total: int, description: str, printing: bool = False
) -> Iterator[R]:
    """`items`, with a progress bar on a terminal, unless the caller is `printing` lines to it."""
    if total < 2 or not sys.stderr.isatty() or (printing and sys.stdout.isatty()):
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
    to_json: Callable[[Record, R], Mapping[str, Any]],
    *,
    as_json: bool,
    status: Callable[[R], int] = lambda _: OK,
    jobs: int | None = 1,
    keep: bool = False,
    bad_line: Mapping[str, Any] | None = None,
) -> Run[R]:
    """With `as_json`, print a line for each record as it ends; without, only bad ones are told.

    A printed result is dropped unless `keep` is on. `job` must be picklable for `jobs` above 1.
    `bad_line` adds keys to a bad record's JSON line. Ctrl-C ends the loop and keeps what is done.
    """
    run: Run[R] = Run()
    try:
        with closing(ordered_map(partial(attempt, job), records, jobs)) as results:
            watched = with_progress(results, len(records), "working", as_json)
            for result, record in zip(watched, records, strict=True):
                if isinstance(result, BadRecord):
                    run.bad.append(result)
                    run.status = BAD_INPUT
                    tell_bad(result, as_json, **(bad_line or {}))
                    continue
                assert isinstance(record, Record)
                if keep or not as_json:
                    run.done.append((record, result))
                run.status = max(run.status, status(result))
                if as_json:
                    print_json(to_json(record, result))
                if run.status == INTERRUPTED:
                    raise KeyboardInterrupt
    except KeyboardInterrupt:
        complain("interrupted; what was found so far is shown")
        run.status = INTERRUPTED
    return run
