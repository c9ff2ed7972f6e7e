import json

import pytest
from gemm_samples import PLAIN

from support import json_lines, run_cli, shared_file
from tilesat.estimating import Errors, estimate
from tilesat.models.chip import Chip
from tilesat.models.problem import Conv3d, Gemm
from tilesat.solving import solve
from tilesat.verifying import verify

PROBLEM = Gemm(m=512, n=1536, k=2048)
GRID = {
    "m_cores": 4,
    "n_cores": 6,
    "m_l0": 128,
    "n_l0": 256,
    "k_l0": 64,
    "a_l1_m": 128,
    "a_l1_k": 256,
    "b_l1_n": 256,
    "b_l1_k": 256,
    "a_l1_buffers": 2,
    "b_l1_buffers": 2,
}
ROW = {"problem": PROBLEM.to_record(), "tiling": GRID}


def estimated(capsys, tmp_path, rows, *flags):
    path = tmp_path / "rows.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return run_cli(capsys, "estimate", path, *flags)


@pytest.mark.parametrize("chip", [Chip(), Chip(l0b_rate=32), Chip(gm_read_rate=20)])
def test_a_grid_costs_what_the_optimiser_charges_for_the_same_work(chip):
    objective = verify(PROBLEM, PLAIN, chip, solve=False).cycles
    assert estimate(PROBLEM, GRID, chip).cycles == objective
    assert estimate(PROBLEM, PLAIN, chip).cycles == objective


def test_any_operators_tiling_is_timed():
    problem = Conv3d(cin=32, cout=32, input=(4, 16, 16), kernel=3)
    solution = solve(problem)
    assert estimate(problem, solution.tiling).time_us == solution.time_us


def test_clock_layout_and_buffers_count():
    plain = estimate(PROBLEM, GRID).time_us
    assert estimate(PROBLEM, GRID, clock_mhz=900).time_us > 1.5 * plain
    assert estimate(PROBLEM, GRID | {"b_l1_buffers": 1}).time_us > 1.2 * plain
    odd = PROBLEM.replace(n=1520)
    assert estimate(odd, GRID).time_us > 1.2 * estimate(odd, GRID, layout={"b": "NZ"}).time_us


def test_legality_is_not_checked():
    assert estimate(PROBLEM, GRID | {"m_cores": 32, "k_l0": 2048}).time_us > 0
    assert estimate(PROBLEM, PLAIN | {"dbL0C": 2}).time_us > 0


def test_the_measured_time_is_only_compared_with(capsys, tmp_path):
    rows = [ROW, ROW | {"time_us": 0}, ROW | {"time_us": 50}]
    status, out, _ = estimated(capsys, tmp_path, rows, "--json")
    bare, placeholder, timed = json_lines(out)
    assert status == 0
    assert bare == placeholder
    assert timed == bare | {"measured_us": 50, "error": bare["time_us"] / 50 - 1}
    _, out, _ = estimated(capsys, tmp_path, rows[2:] * 2)
    assert "50.0 us measured" in out
    assert "Error over 2 measured rows" in out


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"tiling": None}, "tiling"),
        ({"tiling": GRID | {"k_l0": 0}}, "k_l0"),
        ({"tiling": {"m_l0": 16}}, "k_l0"),
        ({"tiling": GRID | {"a_l1_bufers": 2}}, "a_l1_bufers"),
        ({"tiling": PLAIN | {"baseK": 0}}, "baseK"),
        ({"clock_mhz": 0}, "clock_mhz"),
        ({"time_us": "fast"}, "time_us"),
        ({"layout": {"a": 2}}, "layout"),
        ({"problem": ROW["problem"] | {"m": 0}}, "m is 0"),
        ({"problem": ROW["problem"] | {"k": 2**40}}, "limit"),
    ],
)
def test_a_bad_row_is_named_and_the_run_goes_on(capsys, tmp_path, changes, named):
    status, out, _ = estimated(capsys, tmp_path, [ROW | changes, ROW], "--json")
    bad, good = json_lines(out)
    assert (status, bad["status"]) == (2, "invalid")
    assert named in bad["message"]
    assert good["time_us"] > 0


def test_the_error_on_real_chips(capsys):
    status, out, _ = run_cli(
        capsys, "estimate", shared_file("hardware/gemm-measured.jsonl"), "--json"
    )
    errors = Errors.of([line["error"] for line in json_lines(out)])
    assert status == 0
    assert errors.median <= 0.15
    assert errors.p90 <= 0.50
