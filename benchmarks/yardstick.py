"""The forward model against the best-known tilings of the reference data (needs ../shared).

python benchmarks/yardstick.py
"""

from statistics import median

from layers import SHARED
from measure import geometric_mean, header, row, spread, use_one_core

import tilesat
from tilesat.models.registry import kernel_for
from tilesat.models.replay.outcome import ReplayMode

CHIP = tilesat.Chip().replace(**tilesat.YARDSTICK)


def figures(record: tilesat.Record) -> dict[str, float]:
    kernel = kernel_for(record.problem, CHIP)
    best, canns = record.extras["yardstick_cycles"], record.extras["heuristic_yardstick_cycles"]

    def replayed(tiling: dict[str, int]) -> int:
        return kernel.replay(kernel.read(tiling), ReplayMode(counters=False)).cycles

    ours, default = tilesat.solve(record.problem, CHIP), tilesat.solve(record.problem)
    assert ours.status == default.status == "optimal"
    return {
        "objective's error, best-known tilings": kernel.cost(kernel.read(record.tiling)).cycles
        / best,
        "objective's error, CANN's tilings": ours.baseline_costing.cycles / canns,
        "replay's error, best-known tilings": replayed(record.tiling) / best,
        "CANN's over our optimum, by the objective": ours.speedup,
        "our optimum over the best known, replayed": replayed(ours.tiling) / best,
        "the same for the default constants' optimum": replayed(default.tiling) / best,
        "seconds": default.seconds,
    }


def main() -> None:
    use_one_core()
    rows = [figures(r) for r in tilesat.read_records(SHARED / "reference/conv3d-best-known.jsonl")]
    columns = {name: [each[name] for each in rows] for name in rows[0]}
    seconds = columns.pop("seconds")
    header("with the yardstick's constants", "typical", "worst")
    for name, ratios in columns.items():
        if "error" in name:
            errors = [abs(ratio - 1) for ratio in ratios]
            row(name, f"{median(errors):.2%} (median)", f"{max(errors):.2%}")
        else:
            worst = min(ratios) if name.startswith("CANN") else max(ratios)
            row(name, f"{geometric_mean(ratios):.3f} (geometric mean)", f"{worst:.3f}")
    print(f"\n{len(rows)} layers proved. Median, p90 and worst ms: {', '.join(spread(seconds))}.")


if __name__ == "__main__":
    main()
