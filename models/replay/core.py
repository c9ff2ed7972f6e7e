"""A cube core: four in-order pipes that run instructions and wait for each other.

An operator's replay is a *program*: plain Python that walks the kernel's loops and calls `run`,
`wait`, `signal` and `count`. The core takes the same program in two ways:

- *literally*, every trip of every loop, to move data or to keep events;
- *folded*, where `loop` and `once` call their body once for each kind of trip, keep its `Effect`,
  and multiply the effects out. Clocks and counters are the same, at a cost that grows with the
  number of kinds and not of trips.

So a program must keep no state of its own that its timing or counting depends on: what a body
issues has to follow from its kind. Buffers that are used in turn are a `Ring` for that reason.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from itertools import pairwise
from math import ceil
from typing import Any, NamedTuple, cast

import numpy as np

from tilesat.models.replay.effects import Effect, Effects, added
from tilesat.models.replay.outcome import Event, ReplayMode
from tilesat.models.timing import Link, Pipe

MTE2, MTE1, CUBE, FIX = Pipe.MTE2, Pipe.MTE1, Pipe.CUBE, Pipe.FIX

# Sums of fractions that should be whole come out a little above or below.
_ROUNDING = 1e-12

Mark = Pipe | int
"""A time that can be waited for: a pipe's present clock, or one kept by `Core.signal`."""
Program = Callable[[], None]


class Execution(NamedTuple):
    cycles: int
    """When the slowest core's last pipe is done."""
    counters: dict[str, int]
    """Summed over the cores. A name that was never counted is absent."""
    events: list[Event]


class _TraceFullError(Exception):
    pass


class Core:
    """Make every `mark` and `Ring` first, then call `execute` with the programs of all cores."""

    _effects: Effects
    _base: Effect
    """What the body being recorded did up to its latest loop."""

    def __init__(self, mode: ReplayMode, step_floor_cycles: int = 0) -> None:
        self.moves_data = False
        """True while the program should move real values too."""
        self._mode = mode
        self._step_floor_cycles = step_floor_cycles
        self._marks: list[Mark] = [*Pipe]
        self._next_step = self.mark() if step_floor_cycles else None
        # Literally a time is a number. Folded it is a row of delays, counted from the start of
        # the body that is being recorded.
        self._times: dict[Mark, Any] = {}
        self._later: Callable[[Any, Any], Any] = max
        self._counts: dict[str, int] = {}
        self._events: list[Event] | None = None
        self._folding = False
        self._known: dict[Hashable, Effect] = {}

    def mark(self) -> Mark:
        """A new time for `signal` to set. It starts at 0, so waiting for it is free until then."""
        self._marks.append(len(self._marks))
        return self._marks[-1]

    def run(self, name: str, link: Link, size: int, instructions: int = 1, bursts: int = 0) -> None:
        """Keep the link's pipe busy with `instructions` that together move `size` bytes."""
        pipe = link.pipe
        cycles = (size + link.burst_bytes * bursts) / cast("int", link.rate)
        cycles += link.instruction_cycles * instructions
        if self._events is not None:
            self._keep(Event(pipe, name, self._times[pipe], cycles), self._events)
        self._times[pipe] = self._times[pipe] + cycles

    def wait(self, pipe: Pipe, mark: Mark) -> None:
        """Hold up all that follows on `pipe` until `mark`."""
        times = self._times
        times[pipe] = self._later(times[pipe], times[mark])

    def signal(self, mark: Mark, source: Mark) -> None:
        """Set `mark` to the present clock of a pipe, or to another mark."""
        self._times[mark] = self._times[source]

    def begin_step(self) -> None:
        """The scalar floor. Call it after a K step's waits on MTE1, just before its L0 loads."""
        if self._next_step is not None:
            self.wait(MTE1, self._next_step)
            self._times[self._next_step] = self._times[MTE1] + self._step_floor_cycles

    def count(self, **amounts: int) -> None:
        """Add to counters. (For a peak, keep your own: every kind of body runs at least once.)"""
        if self._mode.counters:
            counts = self._counts
            for name, amount in amounts.items():
                counts[name] = counts.get(name, 0) + amount

    def once(self, kind: Hashable, body: Program) -> None:
        """Call `body`, or reuse what another body of this kind did, on this core or an earlier one.

        A kind names the loop and holds all that decides the instructions, as in
        `("tile", rows, columns)`. It should hold no more: leave out addresses.
        """
        if self._folding:
            self._apply(self._effect(kind, body))
        else:
            body()

    def loop(
        self,
        trips: int,
        body: Callable[[int], None],
        kind: Callable[[int], Hashable],
        *,
        period: int = 1,
        breaks: Iterable[int] = (),
    ) -> None:
        """`once(kind(i), lambda: body(i))` for each i below `trips`, without visiting them all.

        The caller promises that `kind(i) == kind(i + period)` unless one of `breaks` lies in
        (i, i + period]. For example `breaks=(1, trips - 1)` lets the first and last trip differ.
        Breaks out of range are ignored, and `period=trips` promises nothing.
        """
        if not self._folding:
            for index in range(trips):
                body(index)
            return
        if trips == 1:
            self._apply(self._effect(kind(0), body, 0))
            return
        effects, stretches = self._effects, []
        for start, stop in pairwise(sorted({0, trips, *(b for b in breaks if 0 < b < trips)})):
            indices = range(start, min(start + period, stop))
            pattern = [self._effect(kind(index), body, index) for index in indices]
            if stop - start == 1:
                stretches += pattern
                continue
            repeats, rest = divmod(stop - start, len(pattern))
            stretches.append(effects.repeated(effects.chain(pattern), repeats))
            if rest:
                stretches.append(effects.chain(pattern[:rest]))
        self._apply(effects.chain(stretches))

    def execute(self, programs: Sequence[Program]) -> Execution:
        """Run each core's program from clocks at 0. A trace runs the slowest a second time."""
        self._effects = Effects(len(self._marks))
        self.moves_data = self._mode.data
        counters: Counter[str] = Counter()
        ends = []
        for program in programs:
            end, counts = self._literally(program) if self.moves_data else self._folded(program)
            ends.append(end)
            counters.update(counts)
        self.moves_data = False
        slowest = max(ends, default=0)
        events = self._trace(programs[ends.index(slowest)]) if self._mode.trace and ends else []
        return Execution(ceil(slowest * (1 - _ROUNDING)), dict(counters), events)

    def _literally(self, program: Program) -> tuple[float, dict[str, int]]:
        self._folding, self._later = False, max
        self._times, self._counts = dict.fromkeys(self._marks, 0.0), {}
        program()
        return max(self._times[pipe] for pipe in Pipe), self._counts

    def _folded(self, program: Program) -> tuple[float, dict[str, int]]:
        self._folding, self._later = True, np.maximum
        self._resume(self._effects.nothing)
        program()
        effect = self._so_far()
        return float(effect.delays[: len(_ROW)].max()), dict(effect.counts)

    def _trace(self, program: Program) -> list[Event]:
        events: list[Event] = []
        self._events = events
        with suppress(_TraceFullError):
            self._literally(program)
        self._events = None
        return events

    def _keep(self, event: Event, events: list[Event]) -> None:
        if len(events) == self._mode.most_events:
            raise _TraceFullError
        if event.cycles:
            events.append(event)

    def _effect(self, kind: Hashable, body: Callable[..., None], *arguments: int) -> Effect:
        effect = self._known.get(kind)
        if effect is None:
            outer = self._base, self._times, self._counts
            self._resume(self._effects.nothing)
            body(*arguments)
            effect = self._known[kind] = self._so_far()
            self._base, self._times, self._counts = outer
        return effect

    def _apply(self, effect: Effect) -> None:
        self._resume(self._effects.then(self._so_far(), effect))

    def _resume(self, effect: Effect) -> None:
        self._base = effect
        self._times = rows = _Rows()
        rows.delays = effect.delays
        self._counts = {}

    def _so_far(self) -> Effect:
        """The effect of the body being recorded: its base, and the instructions issued since."""
        if not self._times and not self._counts:
            return self._base
        delays = self._base.delays.copy()
        for mark, row in self._times.items():
            delays[_ROW.get(mark, mark)] = row
        return Effect(delays, added(self._base.counts, self._counts))


_ROW: dict[Mark, Any] = {pipe: row for row, pipe in enumerate(Pipe)}


class _Rows(dict[Mark, Any]):
    """The rows that instructions have changed; any other is read from `delays`."""

    __slots__ = ("delays",)
    delays: Any

    def __missing__(self, mark: Mark) -> Any:
        return self.delays[_ROW.get(mark, mark)]


class Ring:
    """The slots of a buffer that are used strictly in turn: L0C, an L1 queue, the halves of L0.

    It keeps the times of the latest releases and not whose turn it is, so a kind needs no parity.
    Where a kernel picks the slot by an index, use one `Core.mark` for each slot instead.
    """

    def __init__(self, core: Core, slots: int) -> None:
        self._core = core
        self._free = [core.mark() for _ in range(slots)]

    def acquire(self, pipe: Pipe, held: int = 0) -> None:
        """`pipe` waits until the next slot is free, while `held` others are not yet released."""
        self._core.wait(pipe, self._free[held])

    def release(self, pipe: Pipe) -> None:
        """The slot that was acquired longest ago is free at `pipe`'s present clock."""
        for older, newer in pairwise([*self._free, pipe]):
            self._core.signal(older, newer)
