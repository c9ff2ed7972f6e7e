import random
from math import lcm

import numpy as np
import pytest
from gemm_samples import PLAIN, legal_case, small_kernel

from tilesat.models.gemm.dealing import Cut, positions
from tilesat.models.problem import Gemm
from tilesat.models.registry import kernel_for
from tilesat.models.replay.outcome import ReplayFault, ReplayMode
from tilesat.solver.search import search

WITH_DATA = ReplayMode(data=True)


@pytest.mark.parametrize("seed", range(60))
def test_the_solvers_tiling_gives_the_right_product(seed):
    kernel = small_kernel(seed)
    assert kernel.replay(kernel.read(search(kernel).fields), WITH_DATA).matches


@pytest.mark.parametrize("seed", range(60))
def test_any_legal_tiling_replays_to_its_counters(seed):
    kernel, tiling = legal_case(seed)
    literal, folded = kernel.replay(tiling, WITH_DATA), kernel.replay(tiling, ReplayMode())
    counters = kernel.counters(tiling)
    assert literal.matches
    assert literal.counters == folded.counters == counters
    assert literal.cycles == folded.cycles
    moved = sum(counters[f"{name}_bytes"] for name in ("gm_a", "gm_b", "bias", "out"))
    assert kernel.cost(tiling).graph.traffic == moved


def test_the_objectives_terms_are_the_counters_of_equal_tiles():
    kernel = kernel_for(Gemm(m=768, n=2048, k=1000, bias=True, batch=2))
    tiling = kernel.read(PLAIN)
    graph, counters = kernel.cost(tiling).graph, kernel.counters(tiling)
    edges = {(edge.label, edge.target): edge for edge in graph.transfers()}
    for edge, names in {
        ("A", "L1"): ("gm_a_bytes", "gm_a_copies"),
        ("B", "L1"): ("gm_b_bytes", "gm_b_copies"),
        ("bias", "L1"): ("bias_bytes", "bias_copies"),
        ("A", "L0A"): ("l0a_bytes", "l0a_loads"),
        ("B", "L0B"): ("l0b_bytes", "l0b_loads"),
        ("Mmad", "L0C"): ("fractals", "mmads"),
        ("C", "L2"): ("out_bytes", "fixpipes"),
    }.items():
        modelled = [24 * graph.rounds * x for x in (edges[edge].size, edges[edge].instructions)]
        assert modelled == [counters[name] for name in names]


@pytest.mark.parametrize(
    "sizes", [(4096, 1024, 4096), (32, 1024, 4096), (997, 1009, 333), (2**20, 4096, 64)]
)
@pytest.mark.parametrize("trans_a", [False, True])
def test_the_objective_is_close_to_the_replay_at_the_optimum(sizes, trans_a):
    kernel = kernel_for(Gemm(**dict(zip("mnk", sizes, strict=True)), trans_a=trans_a))
    best = search(kernel)
    tiling = kernel.read(best.fields)
    replayed = kernel.replay(tiling, ReplayMode())
    assert best.bound == pytest.approx(replayed.cycles, rel=0.03)
    assert replayed.counters == kernel.counters(tiling)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"baseM": 272, "baseN": 64}, "L0A"),
        ({"baseM": 64, "baseN": 272}, "L0B"),
        ({"dbL0C": 2}, "L0C"),
        ({"stepKb": 8, "depthB1": 16}, "L1"),
        ({"depthA1": 2}, "chunk of A"),
        ({"baseM": 120}, "multiple of 16"),
        ({"baseK": 56}, "baseK"),
        ({"stepKa": 3, "depthA1": 6}, "stepKa"),
        ({"l2MTileCnt": 9}, "group"),
        ({"usedCoreNum": 25}, "usedCoreNum"),
    ],
)
def test_an_illegal_tiling_faults(changes, message):
    kernel = kernel_for(Gemm(m=300, n=300, k=600))
    with pytest.raises(ReplayFault, match=message):
        kernel.replay(kernel.read(PLAIN | changes), WITH_DATA)


def test_a_tile_above_its_base_block_leaves_output_unwritten():
    kernel = kernel_for(Gemm(m=300, n=300, k=64))
    assert kernel.replay(kernel.read(PLAIN | {"singleCoreM": 144}), WITH_DATA).matches is False


def test_a_trace_holds_the_slowest_cores_instructions():
    kernel = kernel_for(Gemm(m=128, n=256, k=512))
    events = kernel.replay(kernel.read(PLAIN), ReplayMode(trace=True)).events
    names = [event.name for event in events]
    assert [names.count(name) for name in ("load A", "Mmad", "Fixpipe")] == [2, 8, 1]


def dealt_group_by_group(rows, columns, cores, order):
    """Each core's tiles, by plain loops."""

    def spans(cut):
        starts = [group * cut.group_tiles for group in range(cut.groups)]
        return [range(a, b) for a, b in zip(starts, [*starts[1:], cut.tiles], strict=True)]

    owned, earlier = [[] for _ in range(cores)], 0
    for index, down in enumerate(spans(rows)):
        for across in spans(columns)[:: -1 if index % 2 else 1]:
            r, c = len(down), len(across)
            owners = [(t + earlier) % cores for t in range(r * c)]
            tiles = [
                [(down[t % r], across[(t + t // lcm(r, c)) % c]) for t in range(r * c)],
                [(i, j) for i in down for j in across],
                [(i, j) for j in across for i in down],
            ][order]
            for owner, tile in zip(sorted(owners) if order else owners, tiles, strict=True):
                owned[owner].append(tile)
            earlier += r * c
    return owned


def test_tiles_are_dealt_as_the_kernel_does():
    rng = random.Random(0)

    def cut():
        groups, each, last = rng.randint(1, 4), rng.randint(1, 6), rng.randint(1, 8)
        return Cut((groups - 1) * each + last, groups, each, last)

    for _ in range(200):
        rows, columns, cores, order = cut(), cut(), rng.randint(1, 24), rng.randint(0, 2)
        found = positions(np.arange(rows.tiles * columns.tiles), rows, columns, cores, order)
        tiles = list(zip(*(axis.tolist() for axis in found), strict=True))
        assert len(set(tiles)) == len(tiles)
        expected = dealt_group_by_group(rows, columns, cores, order)
        assert [tiles[core::cores] for core in range(cores)] == expected
