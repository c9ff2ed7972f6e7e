"""The lists of sizes from which CANN's tilers choose. They can be too long to write out."""

from collections.abc import Callable
from typing import NamedTuple

from tilesat.models.pieces import largest_divisor


class Ladder(NamedTuple):
    """Multiples of `unit`: by each divisor of `blocks`, then by 2 to `repeats` times `blocks`."""

    unit: int
    blocks: int
    repeats: int = 1
    cap: int | None = None

    @property
    def first(self) -> int:
        return self.unit

    @property
    def last(self) -> int:
        return self.at_most(self.cap or self.unit * self.blocks * self.repeats)

    def at_most(self, limit: int) -> int:
        """The largest size up to `limit`, or the first if there is none."""
        units = max(limit // self.unit, 1)
        if units >= self.blocks:
            return self.unit * self.blocks * min(units // self.blocks, self.repeats)
        return self.unit * largest_divisor(self.blocks, units)

    def largest(self, fits: Callable[[int], bool]) -> int:
        """The largest size that fits, or the first if none does. `fits` must be monotone."""
        last = self.last
        if fits(last):
            return last
        low, high = 1, last // self.unit
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if fits(middle * self.unit) else (low, middle)
        return self.at_most(low * self.unit)
