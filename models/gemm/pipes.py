"""The one GEMM pipe model: the optimiser's objective and `estimate` are both `cost(schedule)`.

docs/operators/gemm.md explains each term.
"""

from typing import NamedTuple

from tilesat.models.chip import Chip
from tilesat.models.costgraph import Buffer, Cost, CostGraph, Place
from tilesat.models.expr import (
    Num,
    all_of,
    ceil_div,
    eq,
    excess,
    floor_div,
    maximum,
    minimum,
    not_,
    where,
)
from tilesat.models.gemm import transfers
from tilesat.models.gemm.schedule import Schedule, Stream
from tilesat.models.gemm.spill import spilled_bytes
from tilesat.models.gemm.transfers import Access, Charge
from tilesat.models.timing import Timing


def cost(chip: Chip, schedule: Schedule, buffers: tuple[Buffer, ...] = ()) -> Cost:
    timing = Timing(chip, schedule.busy_cores)
    rounds = schedule.calls * schedule.rounds
    graph = CostGraph(timing, rounds, spilled_bytes(timing, schedule.reuse))
    busy = _Busy(graph, schedule)
    call = _Overlap(schedule, busy).call_cycles()
    call += transfers.start_cycles(timing, schedule.a.fetch, schedule.b.fetch)
    core_cycles = schedule.calls * call + (schedule.calls - 1) * timing.launch_cycles
    return Cost(graph, core_cycles, buffers, rounds * busy.scalar)


class _Busy:
    """Puts a round's transfers in the graph, and keeps the cycles of each."""

    def __init__(self, graph: CostGraph, schedule: Schedule) -> None:
        self.graph = graph
        timing, chip, a, b = graph.timing, graph.timing.chip, schedule.a, schedule.b
        self.steps = schedule.tiles * schedule.tile_steps
        floor = where(schedule.uses_library, chip.step_floor_cycles, chip.bare_step_cycles)
        self.scalar = floor * self.steps

        self.fetch_a = self._fetch("A", a.fetch, a.chip_bytes)
        self.fetch_b = self._fetch("B", b.fetch, b.chip_bytes)
        bias = Access(schedule.bias_bytes, schedule.bias_loads, 0, 0, 0)
        self.fetch_bias = self._fetch("bias", bias, schedule.bias_chip_bytes)
        self.load_a = graph.move("A", Place.L1, Place.L0A, timing.load_l0a, a.l0_bytes, a.l0_loads)
        self.load_b = graph.move("B", Place.L1, Place.L0B, timing.load_l0b, b.l0_bytes, b.l0_loads)
        self.load_bias = graph.move(
            "bias", Place.L1, Place.BIAS_TABLE, timing.bias_table, bias.size, bias.instructions
        )
        products = schedule.fractals * where(
            schedule.is_plain_float32, chip.float32_fractal_cycles, 1
        )
        self.cube = graph.move("Mmad", Place.CUBE, Place.L0C, timing.cube, products, self.steps)
        writes = transfers.write(timing, schedule.output)
        self.write = self._move("C", Place.L0C, Place.L2, writes, schedule.output_chip_bytes)

    def _fetch(self, label: str, access: Access, chip_bytes: Num) -> Num:
        reads = transfers.read(self.graph.timing, access)
        return self._move(label, Place.L2, Place.L1, reads, chip_bytes)

    def _move(self, label: str, source: Place, target: Place, charge: Charge, moved: Num) -> Num:
        access, link, extra_cycles = charge
        return self.graph.move(
            *(label, source, target, link, access.size, access.instructions),
            bursts=access.rows,
            chip_bytes=moved,
            extra_cycles=extra_cycles,
        )


class _Fetches(NamedTuple):
    """An operand's fetches in one round. Times are for a whole chunk and for a tile's last one."""

    number: Num
    double: Num
    whole: Num
    last: Num
    use: Num
    """Cycles for which the chunk feeds the cube."""
    last_use: Num
    slack: Num
    """Of those, the cycles that come after its last load has left L1."""

    def unless(self, condition: Num, other: "_Fetches") -> "_Fetches":
        return _Fetches(*(where(condition, y, x) for x, y in zip(self, other, strict=True)))


class _Overlap:
    """Combines the pipes' times by how the buffers let them overlap."""

    def __init__(self, schedule: Schedule, busy: _Busy) -> None:
        self.schedule, self.busy = schedule, busy
        a, b = schedule.a, schedule.b
        self.feed = busy.load_a + busy.load_b
        # The cube waits for the loads of an operand that has one slot in L0.
        self.in_turn = not_(a.l0_double) * busy.load_a + not_(b.l0_double) * busy.load_b
        self.run = maximum(self.feed + busy.load_bias, busy.cube + self.in_turn, busy.scalar)
        # The Fixpipe starts with its tile's last Mmad.
        one_write = ceil_div(busy.write, schedule.tiles)
        self.last_write = excess(one_write, floor_div(busy.cube, busy.steps))

    def call_cycles(self) -> Num:
        """The longest chain of instructions that must wait for each other."""
        schedule, busy, a, b = self.schedule, self.busy, self.schedule.a, self.schedule.b
        fetches_a, fetches_b = self._fetches(a, busy.fetch_a), self._fetches(b, busy.fetch_b)
        # The operand with the longer chunk goes first; of equal ones, a double-buffered one.
        b_is_rare = 2 * fetches_b.number + a.l1_double < 2 * fetches_a.number + b.l1_double
        rare = fetches_a.unless(b_is_rare, fetches_b)
        frequent = fetches_b.unless(b_is_rare, fetches_a)

        first = fetches_a.whole + fetches_b.whole + ceil_div(busy.fetch_bias, schedule.bias_loads)
        computing = first + self._work() + self._stalls(rare, frequent)
        fetching = schedule.rounds * (busy.fetch_a + busy.fetch_b + busy.fetch_bias)
        fetching += self._idle(rare, frequent) + frequent.last_use + self.last_write
        # A single slot in L1 is either being filled or being read.
        turns = self.feed + not_(a.l1_double) * busy.fetch_a + not_(b.l1_double) * busy.fetch_b
        longest = maximum(computing, fetching, schedule.rounds * turns)
        return longest + ceil_div(minimum(self.feed, busy.cube), busy.steps)

    def _work(self) -> Num:
        """Loading L0, multiplying and writing out, if no fetch is ever late."""
        schedule, rounds = self.schedule, self.schedule.rounds
        step = ceil_div(self.run, self.busy.steps)
        # Even with one slot in L0C, a tile's first and last Mmad run beside a Fixpipe.
        blocked = not_(schedule.l0c_double) * excess(schedule.tile_steps, 2) * step
        writing = rounds * self.busy.write + (rounds * schedule.tiles - 1) * blocked
        writing += (schedule.tile_steps - 1) * step
        return maximum(rounds * self.run + self.last_write, writing)

    def _fetches(self, stream: Stream, cycles: Num) -> _Fetches:
        k, number, chunk = self.schedule.k, stream.fetch.instructions, stream.chunk
        chunks = ceil_div(k, chunk)
        swept = ceil_div(number, chunks) * k
        last = excess(k, (chunks - 1) * chunk)
        # The loads run ahead of the cube by two steps, or by one in a chunk or an L0 of one step.
        cube, pingpong = self.busy.cube, eq(self.in_turn, 0)
        lead = floor_div(where(pingpong, excess(cube, self.feed), cube), self.busy.steps)
        return _Fetches(
            number=number,
            double=stream.l1_double,
            whole=ceil_div(cycles * chunk, swept),
            last=ceil_div(cycles * last, swept),
            use=ceil_div(self.run * chunk, swept),
            last_use=ceil_div(self.run * last, swept),
            slack=lead * (1 + all_of(pingpong, chunks < self.schedule.tile_steps)),
        )

    def _stalls(self, rare: _Fetches, frequent: _Fetches) -> Num:
        """Cycles for which the cube waits for fetches, which all share one queue."""
        rounds, slack = self.schedule.rounds, frequent.slack
        interleaved = excess(rare.whole + 2 * frequent.whole, 2 * frequent.use + slack)
        # It comes up once in three chunks at most.
        interleaved = where(
            frequent.number > 2 * rare.number, interleaved, ceil_div(interleaved, 2)
        )
        rare_wait = where(
            frequent.double,
            where(
                rare.double,
                not_(eq(rare.number, frequent.number)) * interleaved,
                excess(rare.whole + frequent.whole, rare.slack),
            ),
            excess(rare.whole, rare.double * frequent.use),
        )
        frequent_wait = not_(frequent.double) * excess(frequent.whole, slack)
        # A short last chunk hides less of the fetches with which the next tile starts.
        late = frequent.whole + excess(rare.whole + frequent.last_use, rare.last_use)
        ends_short = all_of(rare.double, frequent.double, rare.last_use < rare.use)
        tile_wait = ends_short * excess(late, frequent.last_use + slack + rare_wait)
        return (
            (rounds * rare.number - 1) * rare_wait
            + (rounds * frequent.number - 1) * frequent_wait
            + (rounds * self.schedule.tiles - 1) * tile_wait
        )

    def _idle(self, rare: _Fetches, frequent: _Fetches) -> Num:
        """Cycles for which the queue of fetches waits for a free slot, or has run out."""
        rounds = self.schedule.rounds
        one_slot = not_(rare.double) * (rounds * rare.number - 1) * excess(frequent.use, rare.slack)
        # A short last fetch ends while the chunk before it is still in use.
        beside = frequent.last + (rare.last_use <= frequent.last_use) * rare.last
        early = (frequent.last_use < frequent.use) * excess(frequent.use, beside)
        return one_slot + rounds * self.schedule.tiles * early
