"""The units in which every kernel moves data, and the widths of its instructions' fields."""

from tilesat.models.problem import dtype_bytes

BLOCK_BYTES = 32
"""One position of one channel block, for every type."""
ACCUMULATOR_BYTES = 4
"""One value in L0C or in the bias table."""

UINT12, UINT16, UINT32 = 2**12 - 1, 2**16 - 1, 2**32 - 1
MOST_BURSTS = MOST_MMAD_K = UINT12
LONGEST_BURST = UINT16
LONGEST_GAP = UINT16
"""Bursts that lie further apart need a copy instruction each."""


def block_channels(dtype: str) -> int:
    return BLOCK_BYTES // dtype_bytes(dtype)
