"""Runs a study's jobs on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from typing import Any, TypeVar

from tilesat.cache import model_version
from tilesat.models.errors import InputError

A = TypeVar("A")
R = TypeVar("R")

CONNECT_SECONDS = 10
_QUEUED_PER_THREAD = 16


def cluster_map(job: Callable[[A], R], items: Iterable[A], address: str) -> Iterator[R]:
    """Like `map`, on the workers of the scheduler at `address`."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        message = "a scheduler needs tilesat's extra 'dask': pip install distributed"
        raise InputError("missing-extra", message) from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError("no-scheduler", f"scheduler {address}: {error}") from None
    with client:
        try:
            yield from _in_order(client, job, items)
        except (CancelledError, KilledWorker, OSError):
            message = (
                f"scheduler {address}: the connection or a worker was lost; run again to resume"
            )
            raise InputError("cluster-failed", message) from None


def _in_order(client: Any, job: Callable[[A], R], items: Iterable[A]) -> Iterator[R]:
    ahead = _QUEUED_PER_THREAD * max(sum(client.nthreads().values()), 4)
    pending: deque[Any] = deque()
    for item in items:
        pending.append(client.submit(_on_same_model, model_version(), job, item, pure=False))
        if len(pending) >= ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def _on_same_model(version: str, job: Callable[[A], R], item: A) -> R:
    """Otherwise a worker's answer would be kept as if this model had given it."""
    if model_version() != version:
        raise InputError("other-model", "a Dask worker has another version of tilesat installed")
    return job(item)
