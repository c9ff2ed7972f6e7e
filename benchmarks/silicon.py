"""The cost model against what was measured or tuned on real chips.

Needs the folder of hardware evidence, by default ../shared/hardware.

    python benchmarks/silicon.py [FOLDER]
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from layers import SHARED
from measure import header, row

from tilesat.calibrating import FOLDS, calibrate
from tilesat.estimating import Errors, at_clock, estimate_record
from tilesat.formats.read import read_records
from tilesat.models.chip import Chip
from tilesat.models.problem import Gemm
from tilesat.options import Options
from tilesat.records import Record
from tilesat.solving import solve
from tilesat.verifying import verify, verify_record

# The constants whose defaults were fitted to these very rows by this project.
FITTED_HERE = (
    "partial_row_bytes",
    "narrow_row_bytes",
    "odd_pitch_percent",
    "odd_pitch_cycles",
    "partial_write_cycles",
    "reread_miss_percent",
)


def table(title: str, heads: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print(f"\n{title}\n")
    header(*heads)
    for cells in rows:
        row(*cells)


def error_row(label: str, count: int, errors: Errors) -> list[object]:
    return [label, count, f"{errors.median:.1%}", f"{errors.p90:.1%}"]


def gemm_error(records: list[Record]) -> None:
    estimates = [estimate_record(record) for record in records]
    errors = np.array([estimate.error for estimate in estimates])
    fractal = np.array([{r.extras["layout"][x] for x in "abc"} == {"NZ"} for r in records])
    long = np.array([estimate.measured_us for estimate in estimates]) >= 10
    subsets = {
        "default constants": errors,
        "the same, rows of 10 us or more": errors[long],
        "the same, fractal in and out": errors[fractal],
    }
    rows = [error_row(label, len(part), Errors.of(part)) for label, part in subsets.items()]
    # One arbitrary start for all six, so that no fold knows anything of the rows it is judged on.
    uninformed = Chip().replace(**dict.fromkeys(FITTED_HERE, 100))
    for label, calibration in (
        ("the GEMM constants fitted afresh", calibrate(records, uninformed, FITTED_HERE)),
        ("all constants fitted", calibrate(records)),
    ):
        rows.append(error_row(f"{FOLDS}-fold, {label}", len(records), calibration.after))
    table("Timed GEMMs", ["model", "rows", "median error", "p90"], rows)


def tuned_gemms(records: list[Record]) -> None:
    base = [r for r in records if r.tiling and r.tiling["tilingEnable"] <= 1]
    verdicts = [verify_record(record, Options()) for record in base]
    gaps = [verdict.gap for verdict in verdicts if verdict.legal]
    figures = (f"{x:+.1%}" for x in np.percentile(np.array(gaps), (0, 50, 90, 100)))
    table(
        "Tuned MatMulV3 base-kernel entries: modelled time over our optimum's",
        ["entries", "legal", "least", "median", "p90", "most"],
        [[len(base), len(gaps), *figures]],
    )


def tuned_convolutions(records: list[Record]) -> None:
    rows = []
    for record in records:
        tuned = verify_record(record, Options())
        canns = verify(record.problem, solve=False).cycles
        label = f"{record.problem.shape}, {record.problem.soc}"
        ratios = (f"{cycles / canns:.3f}" for cycles in (tuned.cycles, tuned.optimum))
        rows.append([label, *ratios, "yes" if tuned.cycles <= canns else "NO"])
    table(
        "Tuned Conv3D entries: modelled time over that of CANN's heuristic",
        ["layer", "tuned", "our optimum", "tuned is no slower"],
        rows,
    )


def measured_convolutions(records: list[Record]) -> None:
    rows: list[Sequence[object]] = []
    errors: tuple[list[float], list[float]] = [], []
    for record in (r for r in records if r.extras["scope"] == "kernel"):
        chip = at_clock(record.resolved_chip(), record.extras.get("clock_mhz"))
        chip = chip.replace(cores=record.extras.get("cores", chip.cores))
        solution, measured = solve(record.problem, chip, replay=False), record.extras["time_us"]
        cells = [f"{record.problem.op} {record.problem.shape}", chip.cores, f"{measured:.1f}"]
        for found, costing in zip(
            errors, (solution.baseline_costing, solution.costing), strict=True
        ):
            if costing is not None:
                found.append(costing.time_us / measured - 1)
            cells.append(f"{found[-1]:+.0%}" if costing else "none legal")
        rows.append(cells)
    summary = [Errors.of(found) for found in errors]
    rows.append(["median size of the error", "", "", *(f"{e.median:.0%}" for e in summary)])
    rows.append(["p90", "", "", *(f"{e.p90:.0%}" for e in summary)])
    table(
        "Timed convolutions, which ran other kernels with unknown tilings: error of the model",
        ["layer", "cores", "measured us", "CANN's heuristic", "our optimum"],
        rows,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=SHARED / "hardware")
    folder = parser.parse_args().folder

    def records(name: str) -> list[Record]:
        read = read_records(folder / f"{name}.jsonl")
        if bad := [record for record in read if not isinstance(record, Record)]:
            raise SystemExit(str(bad[0]))
        return [record for record in read if isinstance(record, Record)]

    gemm_error(records("gemm-measured"))
    tuned = records("tuned-tilings")
    tuned_gemms([record for record in tuned if isinstance(record.problem, Gemm)])
    tuned_convolutions([record for record in tuned if not isinstance(record.problem, Gemm)])
    measured_convolutions(records("conv-measured"))


if __name__ == "__main__":
    main()
