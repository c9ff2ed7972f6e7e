import json
import signal
import subprocess
import sys
import time

import pytest
from reader_samples import layer_file

from support import json_lines, run_cli, shared_file

LAYER = ("--cin", 128, "--cout", 128, "--input", "9x64x64", "--kernel", 3, "--pad", 1)
SMALL = {"cin": 32, "cout": 32, "input": [4, 16, 16], "kernel": 3, "pad": 1}


def solved(capsys, *words):
    status, out, _ = run_cli(capsys, "solve", *words, "--json")
    return status, json_lines(out)


def test_solve_gives_the_promised_keys(capsys):
    status, [line] = solved(capsys, *LAYER)
    assert (status, line["status"], line["bound"]) == (0, "optimal", line["cycles"])
    assert line.keys() >= {"problem", "tiling", "time_us", "counters", "bottleneck", "seconds"}
    assert line["heuristic"].keys() >= {"accepted", "legal", "reason", "tiling", "cycles"}
    assert line["speedup"] == line["heuristic"]["cycles"] / line["cycles"] > 1.5
    assert line["time_us"] == line["cycles"] / 1800


def test_one_layer_is_shown_beside_canns(capsys):
    _, out, _ = run_cli(capsys, "solve", *LAYER, "--sensitivity")
    for part in (
        "CANN",
        "cube utilisation",
        "bottleneck",
        "L0C",
        "K steps",
        "24 cores busy, not 15",
    ):
        assert part in out
    assert "ours stays faster" in out


def test_a_file_is_ranked_by_time_saved(capsys, tmp_path):
    big = {"cin": 128, "cout": 128, "input": [9, 64, 64], "kernel": 3, "pad": 1}
    path = layer_file(tmp_path, big | {"name": "rare"}, big | {"name": "common", "count": 9})
    _, out, _ = run_cli(capsys, "solve", path)
    assert out.index("common") < out.index("rare") < out.index("Total:")


def test_bad_records_get_a_line_each_and_the_run_goes_on(capsys, tmp_path):
    faults = {
        "unknown-key": {"strides": 2},
        "bad-value": {"cin": "many"},
        "unknown-chip": {"soc": "Ascend999"},
        "non-positive-stride": {"stride": 0},
        "too-large": {"batch": 10**12},
        "not-covered": {"op": "conv3d_backprop_filter", "groups": 2},
    }
    status, lines = solved(
        capsys, layer_file(tmp_path, *(SMALL | f for f in faults.values()), SMALL)
    )
    assert status == 2
    assert [line.get("reason") for line in lines] == [*faults, None]
    assert all("seconds" in line for line in lines)
    assert all(f"layers.jsonl:{n}" in line["message"] for n, line in enumerate(lines[:-1], 1))
    assert "'stride'" in lines[0]["message"]


def test_the_output_of_solve_verifies_with_no_gap(capsys, tmp_path):
    slice_ = {"single_core": {"cout": 32, "dout": 2, "m": 100}}
    records = [SMALL, SMALL | slice_, {"problem": SMALL | slice_, "target": "asc-devkit"}]
    records += [
        SMALL | {"kernel": 1, "pad": 0, "cin": 24},
        {"op": "gemm", "m": 300, "n": 200, "k": 100},
    ]
    _, lines = solved(capsys, layer_file(tmp_path, *records), "--training")
    status, out, _ = run_cli(
        capsys, "verify", layer_file(tmp_path, *lines), "--json", "--max-gap", 0
    )
    assert status == 0
    assert [(line["legal"], line["gap"]) for line in json_lines(out)] == [(True, 0)] * 11


def test_verify_finds_gaps_and_broken_rules(capsys, tmp_path):
    assert run_cli(capsys, "verify", *LAYER)[0] == 0
    assert run_cli(capsys, "verify", *LAYER, "--max-gap", 0.1)[0] == 1
    _, [line] = solved(capsys, layer_file(tmp_path, SMALL))
    path = layer_file(tmp_path, line | {"tiling": line["tiling"] | {"mDim": 25}})
    status, out, _ = run_cli(capsys, "verify", path, "--no-solve")
    assert status == 1
    assert "core-count" in out
    [verdict] = json_lines(run_cli(capsys, "verify", path, "--no-solve", "--json")[1])
    assert verdict["counters"] is None
    assert "optimum" not in verdict


def test_fields_can_be_fixed_and_bounded(capsys):
    _, [line] = solved(capsys, *LAYER, "--fix", "ml0=64", "--bound", "busy_cores=:8")
    assert (line["status"], line["tiling"]["mL0"]) == ("optimal", 64)
    assert line["counters"]["busy_cores"] <= 8


def test_a_conflict_is_named_with_its_numbers(capsys):
    status, [line] = solved(
        capsys, *LAYER, "--fix", "mL0=512", "--fix", "nL0=128", "--fix", "kL0=16"
    )
    assert (status, line["status"], line["reason"]) == (1, "infeasible", "l0c-capacity")
    assert sorted(line["conflict"]) == ["l0c-capacity", "mL0=512", "nL0=128"]
    assert line["message"] == (
        "no tiling keeps l0c-capacity, mL0=512 and nL0=128 together. At best, if just one gives "
        "way: the L0C allocation in bytes is 262144, above the limit of 131072; mL0 is 256; "
        "nL0 is 64. What would help: a smaller mL0 or nL0, or a larger L0C; a looser limit on "
        "mL0 or nL0"
    )


def test_a_gap_in_cycles_is_not_held_against_the_least_traffic(capsys):
    status, out, err = run_cli(capsys, "verify", *LAYER, "--objective", "traffic", "--max-gap", 0)
    assert (status, out) == (2, "")
    assert err == "tilesat: --max-gap limits cycles, so it cannot go with --objective traffic\n"


@pytest.mark.parametrize(
    "flags",
    [
        ("--fix", "mL9=3"),
        ("--fix", "mL0"),
        ("--bound", "mL0=7"),
        ("--chip", "l1_bytes=-1"),
        ("--chip", "l9_bytes=1"),
        ("--soc", "absent.ini"),
        ("--time-limit", "nan"),
        ("--jobs", "0"),
        ("--target", "gpu"),
        ("--report", "layers.jsonl"),
    ],
)
def test_a_bad_flag_gives_one_line(capsys, flags):
    status, out, err = run_cli(capsys, "solve", *LAYER, *flags)
    assert (status, out, len(err.splitlines())) == (2, "", 1)


def test_a_time_limit_gives_the_best_so_far_with_its_gap(capsys):
    for flags in ((), ("--no-screen",)):
        _, [line] = solved(capsys, *LAYER, "--time-limit", 0, "--no-cache", *flags)
        assert line["status"] == "feasible"
        assert line["bound"] < line["cycles"]
        assert line["gap"] == line["cycles"] / line["bound"] - 1


def test_ctrl_c_gives_the_best_so_far():
    hard = ["--op", "conv3d_backprop_filter", "--cin", "1999", "--cout", "2003"]
    hard += ["--input", "61x241x419", "--kernel", "3", "--no-screen"]
    script = "import tilesat.cli.solve, tilesat.cli.main as m; print(flush=True); exit(m.main())"
    command = [sys.executable, "-c", script, "solve", *hard, "--json"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as child:
        child.stdout.readline()
        time.sleep(1)
        child.send_signal(signal.SIGINT)
        out, err = child.communicate(timeout=60)
    [line] = json_lines(out)
    assert (child.returncode, line["status"]) == (130, "feasible")
    assert line["gap"] > 0
    assert "Traceback" not in err


def test_jobs_and_the_cache_do_not_change_the_answer(capsys):
    def answers(*flags):
        return [line | {"seconds": 0} for line in solved(capsys, "patch-embed", *flags)[1]]

    assert answers("--no-cache") == answers("--jobs", 2) == answers()


def test_names_stay_text_in_the_terminal(capsys, tmp_path):
    name = "[red]x[/red]\x1b[2J\n:smile:"
    for records in (
        [SMALL | {"name": name}],
        [SMALL | {"name": name}, SMALL | {"name": name, "cin": 0}, SMALL],
    ):
        for command in ("solve", "verify", "heuristic"):
            _, out, err = run_cli(capsys, command, layer_file(tmp_path, *records))
            assert "\x1b" not in out + err
            assert "[red]x[/red]\\x1b[2J\\n:smile:" in out


def test_a_platform_file_gives_sizes_but_no_rates(capsys):
    path = shared_file("hardware/Ascend910B2.ini")
    from_file, built_in = (
        run_cli(capsys, "chips", soc, "--json")[1] for soc in (path, "ascend910b2")
    )
    assert from_file == built_in
    assert json.loads(from_file)["l0a_rate"] == 256
