"""Runs a job on many records, in order, in one process or several."""

import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Callable, Collection, Generator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from threading import Lock, Thread
from typing import TypeVar

from tilesat import cache
from tilesat.models.errors import InputError
from tilesat.records import BadRecord, Record

A = TypeVar("A")
R = TypeVar("R")

_QUEUED_PER_PROCESS = 16
_IDLE_SECONDS = 1

# Held by a worker except during a job. If it ended while sending a result, the pool would hang.
_between_jobs = Lock()


def attempt(job: Callable[[Record], R], record: Record | BadRecord) -> R | BadRecord:
    """The job's result, or the record's fault."""
    if isinstance(record, BadRecord):
        return record
    try:
        return job(record)
    except InputError as error:
        return BadRecord.of(error, record.source, record.problem)


def ordered_map(
    job: Callable[[A], R], items: Collection[A], jobs: int | None = 1
) -> Generator[R, None, None]:
    """Like `map`, on `jobs` processes (None: one per core). Closing it ends the running jobs."""
    cores = os.cpu_count() or 1
    processes = min(jobs or cores, cores, len(items))
    if processes <= 1:
        yield from map(job, items)
        return
    # Workers end when `lifeline` closes, which it also does if this process is killed.
    watched, lifeline = multiprocessing.Pipe(duplex=False)
    spawn = multiprocessing.get_context("spawn")
    pending: deque[Future[R]] = deque()
    with (
        watched,
        ProcessPoolExecutor(processes, spawn, _start_worker, (watched, cache.failed)) as pool,
        lifeline,
    ):
        try:
            for item in items:
                pending.append(_submit(pool, job, item))
                if len(pending) >= _QUEUED_PER_PROCESS * processes:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        except BrokenExecutor:
            message = "a worker process ended early; if memory ran out, use fewer jobs"
            raise InputError("worker-lost", message) from None


def _submit(pool: ProcessPoolExecutor, job: Callable[[A], R], item: A) -> Future[R]:
    if not hasattr(signal, "pthread_sigmask"):  # Windows
        return pool.submit(_run, job, item)
    # A worker that starts here inherits the mask, so Ctrl-C never reaches it, even as it loads.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        return pool.submit(_run, job, item)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _start_worker(watched: Connection, cache_failures: set[tuple[Path, cache.Access]]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    cache.failed.update(cache_failures)
    _between_jobs.acquire()
    Thread(target=_exit_when_closed, args=(watched,), daemon=True).start()


def _run(job: Callable[[A], R], item: A) -> R:
    _between_jobs.release()
    try:
        return job(item)
    finally:
        _between_jobs.acquire()


def _exit_when_closed(watched: Connection) -> None:
    watched.poll(None)
    _between_jobs.acquire(timeout=_IDLE_SECONDS)
    os._exit(1)
