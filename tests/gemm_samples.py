"""Seeded GEMM problems and tilings."""

import random

from tilesat.models.chip import Chip
from tilesat.models.problem import Gemm
from tilesat.models.registry import kernel_for

PLAIN = {
    "usedCoreNum": 24,
    "baseM": 128,
    "baseN": 256,
    "baseK": 64,
    "stepKa": 4,
    "stepKb": 4,
    "depthA1": 8,
    "depthB1": 8,
    "dbL0A": 2,
    "dbL0B": 2,
    "dbL0C": 1,
}


def small_problem(rng, most=70):
    return Gemm(
        m=rng.randint(1, most),
        n=rng.choice([rng.randint(1, most), 64]),
        k=rng.choice([rng.randint(1, 2 * most), 64]),
        batch=rng.choice([1, 1, 1, 2]),
        dtype=rng.choice(["float16", "bfloat16", "float32"]),
        **{flag: rng.random() < 0.4 for flag in ("trans_a", "trans_b", "bias", "hf32")},
    )


def small_chip(rng):
    """Buffers and an L2 so small that every capacity bites."""
    return Chip(
        cores=rng.randint(1, 5),
        l1_bytes=rng.choice([3072, 8192, 20000]),
        l0a_bytes=rng.choice([1024, 2048, 8192]),
        l0b_bytes=rng.choice([1024, 2048, 8192]),
        l0c_bytes=rng.choice([1024, 4096, 16384]),
        bias_table_bytes=rng.choice([64, 1024]),
        l2_bytes=rng.choice([12000, 2**20]),
        l2_gb_s=rng.choice([200, 3700]),
        hbm_gb_s=rng.choice([10, 1400]),
        step_floor_cycles=rng.choice([0, 200]),
    )


def small_kernel(seed):
    rng = random.Random(seed)
    return kernel_for(small_problem(rng), small_chip(rng))


def raw_fields(rng, kernel):
    """Any values for the free fields, with no regard to the solver's search space."""
    fields = {
        "usedCoreNum": rng.randint(1, kernel.chip.cores),
        "baseK": rng.choice([8, 16, 16, 16, 32, 48, 64]),
        "l2IterateOrder": rng.randint(0, 2),
        **{name: rng.randint(1, 2) for name in ("dbL0A", "dbL0B", "dbL0C")},
    }
    for axis, operand in ("MA", "NB"):
        base, steps, bases = rng.choice([16, 32, 48]), rng.randint(1, 4), rng.choice([1] * 7 + [2])
        fields |= {
            f"base{axis}": base,
            f"singleCore{axis}": rng.choice([base, rng.randint(5, base)]),
            f"stepK{operand.lower()}": steps,
            f"step{axis}": bases,
            f"depth{operand}1": steps * bases * rng.randint(1, 2),
            f"l2{axis}TileCnt": rng.choice([1, 1, 2, 3]),
            f"l2{axis}TileBlock": rng.randint(0, 3),
        }
    return fields


def legal_case(seed):
    """A small kernel on the full-size chip, with an arbitrary legal tiling."""
    rng = random.Random(seed)
    kernel = kernel_for(small_problem(rng))
    while kernel.violations(fields := raw_fields(rng, kernel)):
        pass
    return kernel, kernel.read(fields)


def grid_row(rng):
    """A record as in a file of measurements, without its time."""
    m, n, k = (16 * rng.randint(1, 200) for _ in "mnk")
    m_l0, n_l0, k_l0 = (rng.choice([16, 48, 64, 128]) for _ in "mnk")
    tiling = {"m_l0": m_l0, "n_l0": n_l0, "k_l0": k_l0}
    tiling |= {"m_cores": rng.randint(1, 4), "n_cores": rng.randint(1, 6)}
    tiling |= {"a_l1_m": m_l0, "a_l1_k": k_l0 * rng.choice([1, 4])}
    tiling |= rng.choice([{}, {"b_l1_n": n_l0, "b_l1_k": 2 * k_l0}])
    for buffer in ("a_l1", "b_l1", "a_l0", "b_l0", "c_l0"):
        tiling[f"{buffer}_buffers"] = rng.randint(1, 2)
    layout = {matrix: rng.choice(["ND", "NZ"]) for matrix in "abc"}
    layout["trans_b"] = rng.random() < 0.5
    problem = {"op": "gemm", "m": m, "n": n, "k": k, "bias": rng.random() < 0.3}
    return {"problem": problem, "layout": layout, "tiling": tiling}
