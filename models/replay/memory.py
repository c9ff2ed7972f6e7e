"""On-chip memories of the real size, for replays that move data.

Values are float32 whatever the type that the bytes are counted in. Stale contents are NaN, which
no later arithmetic can hide, not even a product with zero.
"""

from math import prod

import numpy as np
from numpy.typing import NDArray

from tilesat.models.replay.outcome import ReplayFault

Values = NDArray[np.float32]

_ALIGNMENT_BYTES = 32


class Buffer:
    """A run of bytes in one memory."""

    def __init__(self, name: str, size: int, element_bytes: int) -> None:
        self.name = name
        self._element_bytes = element_bytes
        self._values = np.full(size // element_bytes, np.nan, np.float32)
        self._written = 0

    def read(self, *shape: int, offset: int = 0) -> Values:
        """A view of the elements from `offset` on. Assigning to it is for `write`."""
        end = offset + prod(shape)
        if offset * self._element_bytes % _ALIGNMENT_BYTES:
            raise ReplayFault(
                f"{self.name}: byte {offset * self._element_bytes:,} is not on a "
                f"{_ALIGNMENT_BYTES}-byte boundary"
            )
        if min(offset, *shape) < 0 or end > self._values.size:
            raise ReplayFault(
                f"{self.name}: an instruction reaches byte {end * self._element_bytes:,} "
                f"of {self._values.size * self._element_bytes:,}"
            )
        return self._values[offset:end].reshape(shape)

    def write(self, *shape: int, offset: int = 0) -> Values:
        """A view to assign to. Call `poison` first if what the buffer held is now stale."""
        view = self.read(*shape, offset=offset)
        self._written = max(self._written, offset + view.size)
        return view

    def poison(self) -> None:
        self._values[: self._written] = np.nan
        self._written = 0


class Memory:
    """L1, L0A, L0B, L0C or the bias table, handed out from its start as a kernel does."""

    def __init__(self, name: str, capacity: int) -> None:
        self._name = name
        self._capacity = capacity
        self._used = 0

    def allocate(self, what: str, size: int, element_bytes: int, slots: int = 1) -> list[Buffer]:
        """`slots` buffers of `size` bytes each."""
        self._used += slots * (size + -size % _ALIGNMENT_BYTES)
        if self._used > self._capacity:
            raise ReplayFault(
                f"{self._name}: the {what} ends at byte {self._used:,} of {self._capacity:,}"
            )
        return [Buffer(f"the {what} in {self._name}", size, element_bytes) for _ in range(slots)]


def require_multiple(what: str, value: int, granule: int) -> None:
    """An instruction works in whole fractals or blocks."""
    if value % granule:
        raise ReplayFault(f"{what} is {value:,}, which is not a multiple of {granule}")


def require_at_most(what: str, value: int, limit: int) -> None:
    """An instruction's field has only so many bits."""
    if value > limit:
        raise ReplayFault(f"{what} is {value:,}; the instruction takes at most {limit:,}")
