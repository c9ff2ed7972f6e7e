"""What the operators' notes have in common: the work that no tiling saves, and CANN's routing."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tilesat.models.expr import align
from tilesat.models.problem import Axis

HAND_MADE_TILINGS = "CANN does not officially support hand-made tilings in its high-level API."

_SUBSTANTIAL_SHARE = 0.7


class Macs(NamedTuple):
    """The multiply-adds of a problem, whatever the tiling."""

    useful: int
    cube: int
    """What the cube does at the least, padding and inserted zeros included."""

    @property
    def useful_share(self) -> float:
        return self.useful / max(self.cube, 1)

    @property
    def wastes_much(self) -> bool:
        return self.useful_share < _SUBSTANTIAL_SHARE


def padded_sizes(*sizes: tuple[str, int, int]) -> Iterator[tuple[str, int, int]]:
    """Of sizes with a name and a granule, those that grow: each name, size and padded size."""
    return ((what, size, align(size, granule)) for what, size, granule in sizes if size % granule)


def kernel_spans_input(axes: Iterable[Axis]) -> bool:
    """Whether there is one window in all, which makes the convolution a matrix product."""
    return all(axis.kernel == axis.size and axis.pad_before == axis.pad_after == 0 for axis in axes)
