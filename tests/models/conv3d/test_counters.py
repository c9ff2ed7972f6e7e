import random
from collections import Counter
from pathlib import Path

import pytest

from support import json_lines, shared_lines
from tilesat.models.chip import Chip, chip_named
from tilesat.models.conv3d.counted_blocks import Block, depth_taps, live_chunks, m_blocks
from tilesat.models.conv3d.counters import counters
from tilesat.models.conv3d.geometry import OPS_NN, Geometry
from tilesat.models.conv3d.heuristic import baseline
from tilesat.models.conv3d.legality_instructions import keeps_depth_taps
from tilesat.models.conv3d.split import parts
from tilesat.models.conv3d.tiling import read
from tilesat.models.problem import Conv3d, problem_from_record


def assert_counters_equal(records):
    legal = [record for record in records if record["legal"]]
    assert legal
    for record in legal:
        problem = problem_from_record(record["problem"])
        geometry = Geometry(problem, chip_named(problem.soc), record.get("target", OPS_NN))
        traced = {name: count for name, count in record["trace"].items() if name != "timeline"}
        assert counters(geometry, read(geometry, record["tiling"])) == traced, record


def test_the_sample_of_traces():
    assert_counters_equal(json_lines(Path(__file__).with_name("trace-sample.jsonl").read_text()))


@pytest.mark.parametrize("name", ["conv3d-trace", "conv3d-chip-trace"])
def test_all_traces(name):
    assert_counters_equal(shared_lines(f"reference/{name}.jsonl"))


def padded_geometries(seed, count):
    rng = random.Random(seed)
    while count:
        problem = Conv3d(
            cin=rng.randint(1, 100),
            cout=16,
            input=[rng.randint(1, most) for most in (12, 40, 70)],
            kernel=[rng.randint(1, 5) for _ in range(3)],
            stride=[rng.randint(1, 3) for _ in range(3)],
            dilation=[rng.choice([1, 1, 2, 7]) for _ in range(3)],
            pad=[rng.choice([0, 0, 1, 3, 20]) for _ in range(6)],
        )
        if all(axis.out > 0 for axis in problem.axes):
            count -= 1
            yield rng, Geometry(problem, Chip())


def lines_read(axis, first, last):
    lines = range(first * axis.stride, last * axis.stride + axis.window)
    return sum(0 <= line - axis.pad_before < axis.size for line in lines)


def test_m_blocks_equal_a_walk():
    for rng, geometry in padded_geometries(0, 400):
        size, row = 16 * rng.randint(1, 12), geometry.out_width
        cores = parts(geometry.m_extent, rng.randint(1, 7))
        blocks = [
            part[start : start + size] for part in cores for start in range(0, len(part), size)
        ]
        walked = Counter(
            Block(
                len(b), lines_read(geometry.height, b[0] // row, b[-1] // row), geometry.width.size
            )
            for b in blocks
        )
        assert m_blocks(geometry, cores, size) == walked


def test_blocks_within_rows_equal_a_walk():
    for rng, geometry in padded_geometries(1, 200):
        geometry.hw_mode = True
        size, row = 16 * rng.randint(1, 3), range(geometry.out_width)
        walked = Counter(
            Block(
                len(b), lines_read(geometry.height, h, h), lines_read(geometry.width, b[0], b[-1])
            )
            for h in range(geometry.out_height)
            for b in (row[start : start + size] for start in row[::size])
        )
        assert m_blocks(geometry, parts(geometry.m_extent, rng.randint(1, 7)), size) == walked


def walk_chunks(geometry, depths, slabs, step):
    depth, group, sums = geometry.depth, geometry.group, Counter()
    for output in range(depths):
        for first in range(0, group.slabs, slabs):
            held = min(slabs, group.slabs - first)
            taps = range(first // group.channel_blocks, depth.kernel)
            taps = taps[: max(held // group.channel_blocks, 1)]
            planes = [
                output * depth.stride + tap * depth.dilation - depth.pad_before for tap in taps
            ]
            if planes[-1] >= 0 and planes[0] < depth.size:
                real = sum(0 <= plane < depth.size for plane in planes)
                sums.update(
                    copies=real,
                    padded_taps=len(planes) - real,
                    fills=(planes[0] < 0) + (planes[-1] >= depth.size),
                    length=held * geometry.slab_length,
                    steps=len(range(0, held * geometry.slab_length, step)),
                )
        planes = range(output * depth.stride - depth.pad_before, depth.size, depth.dilation)
        sums.update(real_taps=sum(plane >= 0 for plane in planes[: depth.kernel]))
    return sums


def test_live_chunks_equal_a_walk():
    for rng, geometry in padded_geometries(2, 600):
        group, depths = geometry.group, rng.randint(1, geometry.out_depth)
        slabs = rng.choice([n for n in range(1, group.slabs + 1) if keeps_depth_taps(geometry, n)])
        taps, step = depth_taps(geometry.depth, depths), 16 * rng.randint(1, 9)
        live = live_chunks(geometry, group, taps, slabs * geometry.slab_length, step)
        assert Counter(live._asdict()) == walk_chunks(geometry, depths, slabs, step)


def counters_of_canns_tiling(problem):
    geometry = Geometry(problem, Chip())
    return counters(geometry, read(geometry, baseline(geometry).tiling))


def test_int8_writes_int32_and_leaves_the_bias_to_the_vector_cores():
    counts = counters_of_canns_tiling(
        Conv3d(
            dtype="int8", quant_scale=True, bias=True, cin=40, cout=40, input=(3, 6, 6), kernel=3
        )
    )
    assert counts["out_bytes"] == 4 * 16 * 48
    assert counts["fractals"] == 3 * 27 * 2
    assert not any(counts[name] for name in counts if name.startswith(("bias", "bt")))


def test_a_huge_video_is_counted_without_a_walk():
    batch, shape = 65536, (1000, 2160, 3840)
    problem = Conv3d(batch=batch, cin=16, cout=16, input=shape, kernel=3, pad=1)
    counts = counters_of_canns_tiling(problem)
    assert counts["out_bytes"] == 2 * 16 * batch * 1000 * 2160 * 3840
    assert counts["fractals"] * 16**3 == problem.macs
