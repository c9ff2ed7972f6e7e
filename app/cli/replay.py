"""`tilesat replay`."""

from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from tilesat.cli import inputs, outputs, solving
from tilesat.cli.main import FINDING, OK, complain
from tilesat.cli.running import run_records
from tilesat.formats.perfetto import write_trace
from tilesat.models.replay.outcome import MOST_EVENTS, ReplayMode
from tilesat.models.replay.tensors import MOST_ELEMENTS
from tilesat.replaying import Replayed, replay_record
from tilesat.results import Solution

_MOST_EVENTS_IN_A_FILE = 5 * MOST_EVENTS


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        action="store_true",
        help="also move values through the buffers and compare the output; "
        f"takes up to {MOST_ELEMENTS:,} elements in a tensor",
    )
    parser.add_argument(
        "--trace",
        type=Path,
        metavar="FILE",
        help=f"write the slowest core's first {MOST_EVENTS:,} instructions for Perfetto",
    )
    parser.add_argument(
        "--solve",
        action="store_true",
        help="where a record has no tiling, run ours and not CANN's; implied by --fix and --bound",
    )
    inputs.add_arguments(parser)
    solving.add_arguments(parser)


def run(arguments: Namespace) -> int:
    trace: Path | None = arguments.trace
    outputs.require_output("--trace", trace, arguments)
    records, options = inputs.records(arguments), solving.options(arguments)
    most_events = min(MOST_EVENTS, _MOST_EVENTS_IN_A_FILE // max(len(records), 1))
    mode = ReplayMode(data=arguments.data, trace=trace is not None, most_events=most_events)
    solve = bool(arguments.solve or options.fix or options.bounds)
    replayed = run_records(
        records,
        partial(replay_record, mode=mode, options=options, solve=solve),
        lambda _, result: result.to_json(),
        as_json=arguments.json,
        status=_status,
        jobs=arguments.jobs,
        keep=trace is not None,
    )
    try:
        if not arguments.json:
            _show(replayed.results)
    finally:  # A closed pipe must not cost the trace.
        if trace:
            _write(trace, replayed.results, most_events)
    return replayed.status


def _status(result: Replayed | Solution) -> int:
    return OK if isinstance(result, Replayed) and result.legal and not result.fault else FINDING


def _show(results: list[Replayed | Solution]) -> None:
    from tilesat.display.replay import replay_view, replays_view
    from tilesat.display.text import console, printable

    if replays := [result for result in results if isinstance(result, Replayed)]:
        console().print(replay_view(replays[0]) if len(results) == 1 else replays_view(replays))
    for result in results:
        if isinstance(result, Solution):
            console().print(printable(f"{result.problem.label}: {result.advice}"))


def _write(path: Path, results: list[Replayed | Solution], most_events: int) -> None:
    timelines = [r.timeline for r in results if isinstance(r, Replayed) and r.events]
    if not timelines:
        complain(f"no tiling ran, so {path} was not written")
        return
    write_trace(path, timelines)
    cut = any(len(timeline.events) == most_events for timeline in timelines)
    ending = f"; a timeline ends after {most_events:,} instructions" if cut else ""
    complain(f"wrote {path}{ending}")
