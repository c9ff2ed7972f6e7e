"""What a replay is asked for, and what it returns."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tilesat.models.timing import Pipe

MOST_EVENTS = 100_000


class ReplayMode(NamedTuple):
    counters: bool = True
    """Count on every core. Without it only `cycles` is wanted, as soon as possible."""
    data: bool = False
    """Move real values through buffers of the real size, and compare the output."""
    trace: bool = False
    """Keep the instructions of the slowest core as events."""
    most_events: int = MOST_EVENTS
    """The trace ends after this many."""


class Event(NamedTuple):
    pipe: Pipe
    name: str
    start: float
    cycles: float


@dataclass(frozen=True)
class Replay:
    cycles: int
    """The operator's time, comparable with the objective's."""
    counters: dict[str, int]
    matches: bool | None = None
    """With data: whether the output equals the operator computed directly."""
    events: list[Event] = field(default_factory=list)


class ReplayFault(Exception):  # noqa: N818
    """The instructions did what the hardware cannot: an overrun, a misalignment, a race, a hang."""
