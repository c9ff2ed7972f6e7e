import json
from itertools import groupby, pairwise

import pytest
from reader_samples import layer_file

import tilesat
from support import json_lines, run_cli

LAYER = {"cin": 32, "cout": 48, "input": [3, 10, 10], "kernel": 3, "pad": 1, "bias": True}
PROBLEM = tilesat.problem_from_record(LAYER)
TILING = {"mL0": 64, "kL0": 48, "nL0": 16, "mAL1": 64, "nBL1": 16, "kAL1": 144, "kBL1": 96}
TILING |= {"pBufferFlag": 31, "iterateMNOrder": 0, "bl1BypassFlag": 0, "biasFullLoadFlag": 1}
TILING |= {"batchDim": 1, "doDim": 3, "nDim": 1, "mDim": 1}


def given(**changes):
    return {"problem": LAYER, "tiling": TILING | changes}


@pytest.fixture
def replay(capsys, tmp_path):
    def run(records, *flags):
        path = layer_file(tmp_path, *records)
        status, out, err = run_cli(capsys, "replay", path, *flags)
        return status, json_lines(out) if "--json" in flags else out, err

    return run


def test_whose_tiling_runs(replay):
    status, (ours, canns), _ = replay([given(), LAYER], "--json")
    assert (status, ours["origin"], canns["origin"]) == (0, "given", "CANN")
    assert canns["tiling"] == tilesat.heuristic(PROBLEM).tiling
    assert "matches" not in ours
    verdict = tilesat.verify(PROBLEM, TILING, solve=False)
    assert ours["counters"].items() > verdict.counters.items()
    assert ours["objective_cycles"] == verdict.cycles

    _, (kept, solved), _ = replay([given(), LAYER], "--json", "--solve")
    solution = tilesat.solve(PROBLEM)
    assert kept == ours
    assert (solved["tiling"], solved["cycles"]) == (solution.tiling, solution.second_opinion.cycles)


@pytest.mark.parametrize(
    "record",
    [
        LAYER,
        LAYER | {"op": "conv3d_backprop_input", "bias": False},
        LAYER | {"op": "conv3d_backprop_filter", "bias": False},
        LAYER | {"op": "conv3d_transpose", "stride": 2, "bias": False},
        {"op": "gemm", "m": 70, "n": 50, "k": 90},
    ],
)
def test_every_operator_replays_with_data(replay, record):
    status, (line,), _ = replay([record], "--json", "--data")
    assert (status, line["matches"], line["legal"]) == (0, True, True)
    assert line["cycles"] > 0


@pytest.mark.parametrize(
    ("changes", "rule", "fault"),
    [
        ({"mL0": 56, "mAL1": 56}, "l0-granule", "mL0 is 56"),
        ({"mL0": 112, "mAL1": 112, "kL0": 288, "kAL1": 288, "kBL1": 288}, "l0a-capacity", "L0A"),
        ({"pBufferFlag": 1}, "l0a-only-pingpong", "does not model l0a-only-pingpong"),
        ({"kL0": 0}, "field-range", "out of range"),
    ],
)
def test_an_illegal_tiling_is_a_finding(replay, changes, rule, fault):
    status, (line,), _ = replay([given(**changes)], "--json", "--data")
    assert (status, line["matches"], line["cycles"]) == (1, False, None)
    assert [violation["rule"] for violation in line["violations"]] == [rule]
    assert fault in line["fault"]
    status, out, _ = replay([given(**changes)])
    assert (status, "ILLEGAL" in out, rule in out) == (1, True, True)


def test_a_harmless_over_read_still_runs():
    problem = tilesat.Conv3d(cin=32, cout=20, input=(1, 8, 8), kernel=1, bias=True)
    fields = TILING | {"kL0": 32, "kAL1": 32, "kBL1": 32, "biasFullLoadFlag": 0, "doDim": 1}
    result = tilesat.replay(problem, fields, data=True)
    assert ([v.rule for v in result.violations], result.matches) == (["pointwise-bias"], True)
    assert "ILLEGAL" in str(result)


def test_what_cannot_be_replayed_does_not_stop_the_run(replay):
    huge = LAYER | {"input": [64, 1024, 1024]}
    basic = {"op": "gemm", "api": "basic", "m": 32, "n": 32, "k": 32}
    status, lines, _ = replay([huge, basic, LAYER], "--json", "--data")
    assert (status, [line.get("reason") for line in lines]) == (
        2,
        ["too-large", "not-covered", None],
    )


def test_fix_implies_solve_and_may_leave_no_tiling(replay):
    _, (line,), _ = replay([LAYER], "--json", "--fix", "mL0=32")
    assert (line["origin"], line["tiling"]["mL0"]) == ("tilesat", 32)
    status, (line,), _ = replay([LAYER], "--json", "--fix", "mL0=17")
    assert (status, line["status"]) == (1, "infeasible")


def test_names_stay_text_in_the_table(replay):
    status, out, _ = replay([LAYER | {"name": "[red]a\x1b[2J"}, LAYER], "--data")
    assert (status, "[red]a\\x1b[2J" in out, out.count("output matches")) == (0, True, 2)


def test_the_trace_has_a_process_for_each_record(replay, tmp_path):
    name, path = 'a "b"\n</script>', tmp_path / "new" / "trace.json"
    _, lines, _ = replay([LAYER | {"name": name}, given()], "--json", "--trace", path)
    entries = json.loads(path.read_text())["traceEvents"]
    titles = [entry["args"]["name"] for entry in entries if entry["name"] == "process_name"]
    assert (len(titles), titles[0].startswith(name)) == (2, True)
    slices = sorted((e["tid"], e["ts"], e["dur"]) for e in entries if e["ph"] == "X")
    threads = [list(thread) for _, thread in groupby(slices, key=lambda piece: piece[0])]
    assert len(threads) == 8
    for thread in threads:
        assert all(round(a[1] + a[2], 3) <= b[1] for a, b in pairwise(thread))
    mmads = sum(entry["name"] == "Mmad" and entry["pid"] == 2 for entry in entries)
    assert 3 * mmads == lines[1]["counters"]["mmads"]


def test_the_api_writes_a_trace_only_when_asked(tmp_path):
    assert tilesat.replay(PROBLEM).events == []
    result = tilesat.replay(PROBLEM, trace=tmp_path / "trace.json")
    entries = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(entry["ph"] == "X" for entry in entries) == len(result.events) > 0


def test_a_trace_never_replaces_an_input(replay, tmp_path):
    status, _, err = replay([LAYER], "--trace", tmp_path / "layers.jsonl")
    assert (status, "would write over an input" in err) == (2, True)
    assert json.loads((tmp_path / "layers.jsonl").read_text()) == LAYER
