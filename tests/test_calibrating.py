import json
import random
from dataclasses import replace

import pytest
from gemm_samples import grid_row

from support import json_lines, run_cli, shared_file
from tilesat.calibrating import calibrate
from tilesat.estimating import Errors, estimate_record
from tilesat.formats.chipfile import load_chip
from tilesat.formats.read import read_records
from tilesat.models.chip import Chip
from tilesat.models.errors import InputError
from tilesat.models.problem import Conv3d
from tilesat.records import record_from_json
from tilesat.verifying import heuristic

SLOWER = Chip(l0b_rate=80, gm_read_rate=90, launch_us=2.0)
CHANGED = ("l0b_rate", "gm_read_rate", "launch_us")


def timed(row, chip):
    """The row with the time that the model gives it on `chip`."""
    return row | {"time_us": estimate_record(replace(record_from_json(row), chip=chip)).time_us}


def timed_rows(count, chip=SLOWER, **more):
    rng = random.Random(count)
    return [timed(grid_row(rng) | more, chip) for _ in range(count)]


def calibrated(rows, **options):
    return calibrate(map(record_from_json, rows), **options)


def written(tmp_path, rows):
    path = tmp_path / "times.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def test_constants_are_recovered_despite_outliers():
    rows = timed_rows(200, clock_mhz=1500)
    for row in rows[::20]:
        row["time_us"] *= 10
    calibration = calibrated(rows)
    for name in CHANGED[:2]:
        assert getattr(calibration.chip, name) == pytest.approx(getattr(SLOWER, name), rel=0.1)
    assert calibration.after.median < 0.02 < 0.1 < calibration.before.median
    assert not {"load3d_cycles", "clock_mhz"} & calibration.changes.keys()


def test_rows_timed_together_cost_exactly_what_estimate_says():
    calibration = calibrated(timed_rows(60, Chip()), constants=CHANGED)
    assert calibration.before == calibration.after == (0, 0)
    assert calibration.chip == Chip()


def test_few_rows_move_a_constant_less_than_many():
    few, many = (
        calibrated(timed_rows(count, Chip(l0b_rate=64)), constants=["l0b_rate"]).chip.l0b_rate
        for count in (8, 200)
    )
    assert 64 <= many < few < 128


def test_the_clock_is_fitted_for_rows_that_state_none():
    chip = calibrated(timed_rows(60, Chip(clock_mhz=1500)), constants=["clock_mhz"]).chip
    assert chip.clock_mhz == pytest.approx(1500, rel=0.02)


def test_the_reported_error_is_on_rows_that_the_fit_did_not_see():
    rng = random.Random(0)
    noise = [row | {"time_us": row["time_us"] * 2 ** rng.uniform(-1, 1)} for row in timed_rows(8)]
    calibration = calibrated(noise * 10)
    records = [replace(record_from_json(row), chip=calibration.chip) for row in noise]
    seen = Errors.of([estimate_record(record).error for record in records])
    assert calibration.after.median > 2 * seen.median


def test_measured_convolutions_are_fitted_too():
    problems = [Conv3d(cin=16 * i, cout=64, input=(4, 32, 32), kernel=3) for i in range(1, 13)]
    rows = [{"problem": p.to_record(), "tiling": heuristic(p).tiling} for p in problems]
    calibration = calibrated(
        [timed(row, Chip(step_floor_cycles=600)) for row in rows], constants=["step_floor_cycles"]
    )
    assert calibration.chip.step_floor_cycles == pytest.approx(600, rel=0.05)
    assert calibration.after.p90 < 0.05 < calibration.before.median


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda rows: rows[:7] * 5, "too-few-rows"),
        (lambda rows: [*rows, rows[0] | {"time_us": None}], "no-time"),
        (lambda rows: [*rows, rows[0] | {"time_us": 0}], "no-time"),
        (lambda rows: [*rows, rows[0] | {"time_us": -3}], "bad-value"),
        (lambda rows: [*rows, rows[0] | {"time_us": float("nan")}], "bad-value"),
        (
            lambda rows: [
                *rows,
                rows[0] | {"problem": rows[0]["problem"] | {"soc": "Ascend910B4"}},
            ],
            "mixed-chips",
        ),
    ],
)
def test_rows_that_cannot_be_used(spoil, reason):
    with pytest.raises(InputError) as error:
        calibrated(spoil(timed_rows(10)))
    assert error.value.reason == reason


def test_the_chip_file_serves_other_commands(capsys, tmp_path):
    times, out = written(tmp_path, timed_rows(60)), tmp_path / "mine.ini"
    only = [word for name in CHANGED for word in ("--only", name)]
    status, text, _ = run_cli(capsys, "calibrate", times, "--out", out, "--json", *only)
    (line,) = json_lines(text)
    assert status == 0
    assert load_chip(out) == Chip(**{k: v["after"] for k, v in line["constants"].items()})
    assert load_chip(out) == calibrated(timed_rows(60), constants=CHANGED).chip
    _, text, _ = run_cli(capsys, "estimate", times, "--soc", out, "--json")
    assert Errors.of([line["error"] for line in json_lines(text)]).median < 0.03


def test_a_bad_row_is_reported_and_left_out(capsys, tmp_path):
    rows = timed_rows(12)
    times = written(tmp_path, [*rows, rows[0] | {"time_us": -1}])
    status, out, err = run_cli(capsys, "calibrate", times, "--only", "l0b_rate")
    assert status == 2
    assert "times.jsonl:13: time_us" in err
    assert "to 12 rows" in out


def test_nothing_is_written_on_failure_or_over_the_measurements(capsys, tmp_path):
    times = written(tmp_path, timed_rows(3))
    before = times.read_text()
    for out, cause in ((tmp_path / "mine.ini", "at least 8"), (times, ".ini")):
        status, _, err = run_cli(capsys, "calibrate", times, "--out", out)
        assert status == 2
        assert cause in err
    assert [path.read_text() for path in tmp_path.iterdir()] == [before]


def test_the_cross_validated_error_on_real_chips():
    after = calibrate(read_records(shared_file("hardware/gemm-measured.jsonl"))).after
    assert after.median <= 0.15
    assert after.p90 <= 0.50
