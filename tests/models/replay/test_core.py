import random

import pytest

from tilesat.models.replay.core import CUBE, FIX, MTE1, MTE2, Core, Ring
from tilesat.models.replay.outcome import ReplayMode
from tilesat.models.timing import Link

FOLDED, LITERAL = ReplayMode(), ReplayMode(data=True)
READ, LOAD, MMAD, WRITE = Link(MTE2, 7, 3, 5), Link(MTE1, 1, 0), Link(CUBE, 1, 0), Link(FIX, 3, 1)


def steps(mode, trips, slots, load, mmad, floor=0):
    core = Core(mode, floor)
    l0 = Ring(core, slots)

    def step(_):
        l0.acquire(MTE1)
        core.begin_step()
        core.run("load", LOAD, load)
        core.wait(CUBE, MTE1)
        core.run("mmad", MMAD, mmad)
        l0.release(CUBE)
        core.count(mmads=1)

    return core.execute([lambda: core.loop(trips, step, lambda _: "step")])


@pytest.mark.parametrize("mode", [FOLDED, LITERAL])
@pytest.mark.parametrize(
    ("slots", "floor", "cycles"), [(1, 0, 100 * 13), (2, 0, 3 + 100 * 10), (2, 50, 99 * 50 + 13)]
)
def test_two_slots_overlap_and_the_floor_spaces_steps(mode, slots, floor, cycles):
    assert steps(mode, 100, slots, 3, 10, floor)[:2] == (cycles, {"mmads": 100})


def test_a_huge_loop_is_exact():
    assert steps(FOLDED, 10**10, 2, 3, 10)[:2] == (3 + 10**11, {"mmads": 10**10})


def test_an_instruction_costs_its_bytes_bursts_and_issue():
    core = Core(FOLDED)
    assert core.execute([lambda: core.run("read", READ, 50, 2, 4)]).cycles == (50 + 20) // 7 + 6


def nest(mode, seed):
    """Tiles of a few sizes in a periodic pattern with exceptions, on cores of different lengths."""
    draw = random.Random(seed).randint
    core = Core(mode, draw(0, 30))
    l1, l0c = Ring(core, draw(1, 2)), Ring(core, draw(1, 2))
    pattern, special = [draw(1, 200) for _ in range(draw(1, 5))], draw(0, 20)

    def size(index):
        return 999 if index == special else pattern[index % len(pattern)]

    def step(index):
        core.begin_step()
        core.run("load", LOAD, 5 + index % 2)
        core.wait(CUBE, MTE1)
        core.run("mmad", MMAD, 9)

    def tile(index):
        l1.acquire(MTE2)
        core.run("read", READ, size(index), 1, 2)
        core.count(read_bytes=size(index))
        core.wait(MTE1, MTE2)
        l0c.acquire(CUBE)
        core.once("steps", lambda: core.loop(7, step, lambda i: ("step", i % 2), period=2))
        l1.release(MTE1)
        core.wait(FIX, CUBE)
        core.run("write", WRITE, size(index))
        l0c.release(FIX)

    def program(trips):
        breaks = (special, special + 1)
        return lambda: core.loop(trips, tile, size, period=len(pattern), breaks=breaks)

    return core.execute([program(draw(0, 60)) for _ in range(3)])


@pytest.mark.parametrize("seed", range(40))
def test_folding_changes_neither_clocks_nor_counters(seed):
    assert nest(FOLDED, seed) == nest(LITERAL, seed)


def test_a_trace_is_the_slowest_core_and_counts_nothing_twice():
    traced = nest(ReplayMode(trace=True), 1)
    assert traced[:2] == nest(FOLDED, 1)[:2]
    assert traced.cycles - 1 < max(e.start + e.cycles for e in traced.events) <= traced.cycles


def test_a_trace_is_bounded():
    traced = steps(ReplayMode(trace=True, most_events=99), 10**9, 2, 3, 10)
    assert (len(traced.events), traced.cycles) == (99, 3 + 10**10)
