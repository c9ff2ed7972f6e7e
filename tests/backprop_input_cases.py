"""Seeded small problems, on chips small enough for the capacity rules to bite."""

import random

from tilesat.models.backprop_input.admission import refusal
from tilesat.models.chip import Chip
from tilesat.models.problem import Conv3dBackpropInput, Conv3dTranspose
from tilesat.models.registry import kernel_for

SIMPLE = {
    "singleCoreM": 64,
    "singleCoreCin": 16,
    "baseM": 16,
    "baseK": 16,
    "baseN": 16,
    "stepM": 1,
    "stepN": 1,
    "stepKa": 1,
    "stepKb": 1,
    "al0Pbuffer": 2,
    "bl0Pbuffer": 2,
    "cl0Pbuffer": 1,
    "al1Pbuffer": 1,
    "bl1Pbuffer": 1,
    "iterateOrder": 1,
}


def small_problem(rng, transpose):
    while True:
        kernel = [rng.choice((1, 1, 2, 3)) for _ in range(3)]
        keys = {
            "dtype": rng.choice(("float16", "bfloat16", "float32")),
            "batch": rng.randint(1, 3),
            "cin": rng.randint(1, 40),
            "cout": rng.randint(1, 36),
            "kernel": kernel,
            "stride": [rng.choice((1, 1, 2, 3)) for _ in range(3)],
            "dilation": [rng.choice((1, 1, 1, 2)) for _ in range(3)],
            "pad": [rng.randrange(side) for side in kernel for _ in range(2)],
        }
        if transpose:
            extra = [rng.randrange(stride) for stride in keys["stride"]]
            size = [rng.randint(1, most) for most in (2, 3, 6)]
            problem = Conv3dTranspose(input=size, output_padding=extra, **keys)
        else:
            size = [rng.randint(1, 4), rng.randint(1, 6), rng.choice((3, 4, 7, 8, 11, 16))]
            problem = Conv3dBackpropInput(input=size, **keys)
        if refusal(problem) is None:
            return problem


def small_chip(rng):
    return Chip(
        cores=rng.randint(1, 3),
        l1_bytes=1024 * rng.choice((6, 12, 24, 48)),
        l0a_bytes=1024 * rng.choice((1, 2, 4)),
        l0b_bytes=1024 * rng.choice((2, 4)),
        l0c_bytes=1024 * rng.choice((2, 2, 3)),
        step_floor_cycles=rng.choice((0, 200)),
        l2_gb_s=rng.choice((400, 3700)),
    )


def small_kernel(seed, transpose=False):
    rng = random.Random(seed)
    return kernel_for(small_problem(rng, transpose), small_chip(rng))
