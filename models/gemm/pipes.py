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
from tilesat.models.gemm.transfers import Access, Charge
from tilesat.models.timing import Timing

# Shares of L2 misses are counted in these parts, which keeps their products with bytes small.
_PARTS = 256


class Stream(NamedTuple):
    """One operand's way to the cube, in one round."""

    fetch: Access
    chunk: Num
    """The length along K of a whole fetch."""
    l1_double: Num
    l0_bytes: Num
    l0_loads: Num
    l0_double: Num
    chip_bytes: Num


class Reuse(NamedTuple):
    """What the whole chip asks of L2, in bytes."""

    footprint: Num
    working_set: Num
    """Of the largest group of tiles that the cores work through together."""
    group_rereads: Num
    """Operands that a later group reads again."""
    reads: Num


class Schedule(NamedTuple):
    """The work of the busiest core: `calls` launches of `rounds` equal rounds each."""

    busy_cores: Num
    calls: Num
    rounds: Num
    tiles: Num
    """In one round, as are all amounts of work below."""
    k: Num
    tile_steps: Num
    a: Stream
    b: Stream
    bias_bytes: Num
    bias_loads: Num
    fractals: Num
    is_plain_float32: Num
    uses_library: Num
    output: Access
    output_chip_bytes: Num
    bias_chip_bytes: Num
    l0c_double: Num
    reuse: Reuse


def cost(chip: Chip, schedule: Schedule, buffers: tuple[Buffer, ...] = ()) -> Cost:
    timing = Timing(chip, schedule.busy_cores)
    rounds = schedule.calls * schedule.rounds
    graph = CostGraph(timing, rounds, spilled_bytes(timing, schedule.reuse))
    pipes = _Pipes(graph, schedule)
    call = pipes.overlapped() + transfers.start_cycles(timing, schedule.a.fetch, schedule.b.fetch)
    core_cycles = schedule.calls * call + (schedule.calls - 1) * timing.launch_cycles
    return Cost(graph, core_cycles, buffers, rounds * pipes.scalar)


def spilled_bytes(timing: Timing, reuse: Reuse) -> Num:
    """HBM traffic. As for a convolution, misses rise from none at one usable L2 to all at two."""
    usable = timing.usable_l2_bytes

    def missed(size: Num, working_set: Num) -> Num:
        share = floor_div(_PARTS * minimum(excess(working_set, usable), usable), usable)
        return floor_div(size, _PARTS) * share

    exposed_reads = floor_div(reuse.reads, 100) * timing.chip.reread_miss_percent
    between_groups = missed(reuse.footprint + reuse.group_rereads, reuse.footprint)
    return between_groups + missed(exposed_reads, reuse.working_set)


class _Fetches(NamedTuple):
    """An operand's fetches in one round. Times are for a whole chunk and for a tile's last one."""

    count: Num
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


class _Pipes:
    """Puts a round's transfers in the graph, and combines their times."""

    def __init__(self, graph: CostGraph, schedule: Schedule) -> None:
        self.graph, self.schedule = graph, schedule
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

    def overlapped(self) -> Num:
        """The time of one call: the longest chain of instructions that must wait for each other."""
        schedule, a, b = self.schedule, self.schedule.a, self.schedule.b
        rounds, steps, tile_steps = schedule.rounds, self.steps, schedule.tile_steps

        # Loading L0 and multiplying. The cube waits for the loads of a single-buffered operand.
        feed = self.load_a + self.load_b
        in_turn = not_(a.l0_double) * self.load_a + not_(b.l0_double) * self.load_b
        run = maximum(feed + self.load_bias, self.cube + in_turn, self.scalar)
        step = ceil_div(run, steps)
        lead = floor_div(where(in_turn > 0, self.cube, excess(self.cube, feed)), steps)

        # The Fixpipe overlaps its tile's last Mmad and the next tile's first, even in one slot.
        last_write = excess(ceil_div(self.write, schedule.tiles), floor_div(self.cube, steps))
        blocked = not_(schedule.l0c_double) * excess(tile_steps, 2) * step
        writing = rounds * self.write + (rounds * schedule.tiles - 1) * blocked
        work = maximum(rounds * run + last_write, writing + (tile_steps - 1) * step)

        fetches_a = self._fetches(a, self.fetch_a, run, lead, in_turn)
        fetches_b = self._fetches(b, self.fetch_b, run, lead, in_turn)
        # The operand with the longer chunk goes first; of equal ones, a double-buffered one.
        b_is_rare = 2 * fetches_b.count + a.l1_double < 2 * fetches_a.count + b.l1_double
        rare = fetches_a.unless(b_is_rare, fetches_b)
        frequent = fetches_b.unless(b_is_rare, fetches_a)

        first_fetch = fetches_a.whole + fetches_b.whole
        first_fetch += ceil_div(self.fetch_bias, schedule.bias_loads)
        computing_leads = first_fetch + work + self._stalls(rare, frequent)
        fetching = rounds * (self.fetch_a + self.fetch_b + self.fetch_bias)
        fetching_leads = fetching + self._idle(rare, frequent) + frequent.last_use + last_write
        return maximum(computing_leads, fetching_leads) + ceil_div(minimum(feed, self.cube), steps)

    def _fetches(self, stream: Stream, cycles: Num, run: Num, lead: Num, in_turn: Num) -> _Fetches:
        k, count, chunk = self.schedule.k, stream.fetch.instructions, stream.chunk
        chunks = ceil_div(k, chunk)
        swept = ceil_div(count, chunks) * k
        last = k - (chunks - 1) * chunk
        times = (ceil_div(x * length, swept) for x in (cycles, run) for length in (chunk, last))
        two_ahead = all_of(eq(in_turn, 0), chunks < self.schedule.tile_steps)
        return _Fetches(count, stream.l1_double, *times, slack=lead * (1 + two_ahead))

    def _stalls(self, rare: _Fetches, frequent: _Fetches) -> Num:
        """Cycles for which the cube waits for fetches, which all share one queue."""
        rounds, slack = self.schedule.rounds, frequent.slack
        interleaved = excess(rare.whole + 2 * frequent.whole, 2 * frequent.use + slack)
        # It comes up once in three chunks at most.
        interleaved = where(frequent.count > 2 * rare.count, interleaved, ceil_div(interleaved, 2))
        rare_wait = where(
            frequent.double,
            where(
                rare.double,
                not_(eq(rare.count, frequent.count)) * interleaved,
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
            (rounds * rare.count - 1) * rare_wait
            + (rounds * frequent.count - 1) * frequent_wait
            + (rounds * self.schedule.tiles - 1) * tile_wait
        )

    def _idle(self, rare: _Fetches, frequent: _Fetches) -> Num:
        """Cycles for which the queue of fetches waits for a free slot, or has run out."""
        rounds = self.schedule.rounds
        one_slot = not_(rare.double) * (rounds * rare.count - 1) * excess(frequent.use, rare.slack)
        # A short last fetch ends while the chunk before it is still in use.
        beside = frequent.last + (rare.last_use <= frequent.last_use) * rare.last
        early = (frequent.last_use < frequent.use) * excess(frequent.use, beside)
        return one_slot + rounds * self.schedule.tiles * early
