"""Runs a job on many records, in order, in one process or several."""

import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from threading import Thread
from typing import TypeVar

from tilesat.models.errors import InputError
from tilesat.records import BadRecord, Record

A = TypeVar("A")
R = TypeVar("R")

_QUEUED_PER_PROCESS = 16


def attempt(job: Callable[[Record], R], record: Record | BadRecord) -> R | BadRecord:
    """The job's result, or the record's fault."""
    if isinstance(record, BadRecord):
        return record
    try:
        return job(record)
    except InputError as error:
        return BadRecord.of(error, record.source, record.problem)


def ordered_map(job: Callable[[A], R], items: Iterable[A], jobs: int | None = 1) -> Iterator[R]:
    """Like `map`, on `jobs` processes (None: one per core), reading `items` only a little ahead."""
    cores = os.cpu_count() or 1
    processes = min(jobs or cores, cores)
    if processes == 1:
        yield from map(job, items)
        return
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), _start_worker)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(job, item))
            if len(pending) >= _QUEUED_PER_PROCESS * processes:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
