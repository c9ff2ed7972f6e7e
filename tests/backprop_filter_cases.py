"""Seeded small weight gradients, on chips so small that every capacity rule bites."""

from tilesat.models.chip import Chip
from tilesat.models.problem import Conv3dBackpropFilter
from tilesat.models.registry import kernel_for


def small_kernel(rng, channels=36, side=9, most_pad=2):
    while True:
        problem = Conv3dBackpropFilter(
            dtype=rng.choice(["float16", "bfloat16", "float16", "float32"]),
            batch=rng.randint(1, 2),
            cin=rng.randint(1, channels),
            cout=rng.randint(1, channels),
            input=(rng.randint(1, 3), rng.randint(1, side), rng.randint(1, side)),
            kernel=(rng.randint(1, 2), rng.randint(1, 3), rng.randint(1, 2)),
            stride=(rng.randint(1, 2), rng.choice([1, 1, 2, 3]), rng.randint(1, 2)),
            dilation=(1, rng.choice([1, 1, 2]), 1),
            pad=tuple(rng.randint(0, most) for most in (1, 1, most_pad, most_pad, 1, 1)),
        )
        if all(axis.out > 0 for axis in problem.axes):
            break
    chip = Chip(
        cores=rng.randint(1, 4),
        l1_bytes=rng.choice([1536, 2560, 4096, 16384]),
        l0a_bytes=rng.choice([1024, 2048, 4096]),
        l0b_bytes=rng.choice([1024, 2048, 4096]),
        l0c_bytes=rng.choice([1024, 2048, 8192]),
    )
    return kernel_for(problem, chip)


def random_fields(rng, kernel):
    """Any tiling within range, oversized fields included, with the best bl1Bound."""
    block = kernel.geometry.block_channels
    fields = {
        "baseM": 16 * rng.randint(1, 3),
        "baseN": 16 * rng.randint(1, 4),
        "baseK": block * rng.randint(1, 3),
        **{name: rng.randint(1, 4) for name in ("stepM", "stepN", "stepKa", "stepKb")},
        **{f"{name}Pbuffer": rng.randint(1, 2) for name in ("al0", "bl0", "cl0", "al1", "bl1")},
        "iterateOrder": rng.randint(0, 1),
        "singleCoreCout": block * rng.randint(1, 5),
        "singleCoreCin": block * rng.randint(1, 5),
        "singleCoreHo": rng.randint(1, kernel.geometry.out_height + 1),
        "blockDim": rng.randint(1, kernel.chip.cores),
    }
    return with_best_bound(kernel, fields)


def with_best_bound(kernel, fields):
    peak = kernel.counters(kernel.read(fields | {"bl1Bound": 1}))["b_peak"]
    return fields | {"bl1Bound": max(peak, 1)}
