"""The tensors in global memory: small seeded integers, so that float32 arithmetic is exact."""

from collections.abc import Sequence
from math import prod

import numpy as np
from numpy.typing import NDArray

from tilesat.models.errors import InputError
from tilesat.models.replay.memory import Values

Operand = NDArray[np.int8]

MOST_ELEMENTS = 2**26
"""In any one tensor of a replay with data, before its channels are padded."""


def require_replayable(**shapes: Sequence[int]) -> None:
    """Call this with every tensor of the operator before making any."""
    for name, shape in shapes.items():
        if prod(shape) > MOST_ELEMENTS:
            raise InputError(
                "too-large",
                f"the {name} has {prod(shape):,} elements; a replay with data takes at most "
                f"{MOST_ELEMENTS:,} in a tensor (timing alone has no such limit)",
            )


def operand(shape: Sequence[int], seed: int) -> Operand:
    """Values of -3 to 3 without 0, so that no product can go missing unnoticed.

    Their mean is 0, which keeps even a sum of `MOST_ELEMENTS` products far below 2**24.
    """
    values = np.random.default_rng(seed).integers(-3, 3, shape, dtype=np.int8)
    values += values >= 0
    return values


def unwritten(shape: Sequence[int]) -> Values:
    """An output that equals nothing until each of its elements has been written."""
    return np.full(shape, np.nan, np.float32)


def padded(part: NDArray[np.generic], shape: Sequence[int]) -> Values:
    """`part` with zeros after its end on each axis, as layouts in blocks of channels hold it."""
    whole = np.zeros(shape, np.float32)
    whole[tuple(map(slice, part.shape))] = part
    return whole
