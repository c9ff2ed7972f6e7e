"""Timelines in Chrome's trace format, which Perfetto opens: a process each, a thread per pipe."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tilesat.formats.files import write_atomically
from tilesat.models.replay.outcome import Event
from tilesat.models.timing import Pipe

_THREADS = {pipe: number for number, pipe in enumerate(Pipe, 1)}


class Timeline(NamedTuple):
    title: str
    clock_mhz: int
    events: Sequence[Event]


def write_trace(path: Path, timelines: Iterable[Timeline]) -> None:
    entries = (
        json.dumps(entry, separators=(",", ":"))
        for process, timeline in enumerate(timelines, 1)
        for entry in _entries(process, timeline)
    )
    lines = ",\n".join(entries)
    write_atomically(path, f'{{"traceEvents":[\n{lines}\n],"displayTimeUnit":"ns"}}\n')


def _entries(process: int, timeline: Timeline) -> Iterator[dict[str, Any]]:
    # Perfetto takes threads with the same number for one thread, even in different processes.
    threads = {pipe: 10 * process + number for pipe, number in _THREADS.items()}
    yield {"ph": "M", "name": "process_name", "pid": process, "args": {"name": timeline.title}}
    for pipe, thread in threads.items():
        name = {"name": pipe.value}
        yield {"ph": "M", "name": "thread_name", "pid": process, "tid": thread, "args": name}
    for pipe, label, start, cycles in timeline.events:
        # Viewers keep whole nanoseconds. Rounding both ends keeps neighbours from overlapping.
        begin, end = (round(1000 * time / timeline.clock_mhz) for time in (start, start + cycles))
        yield {
            "ph": "X",
            "name": label,
            "pid": process,
            "tid": threads[pipe],
            "ts": begin / 1000,
            "dur": (end - begin) / 1000,
            "args": {"cycles": round(cycles, 1)},
        }
