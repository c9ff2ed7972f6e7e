"""What the operators' notes have in common: the work that no tiling saves, and CANN's routing."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tilesat.models.expr import align
from tilesat.models.problem import Axis

HAND_MADE_TILINGS = "CANN does not officially support hand-made tilings in its high-level API."
FLOAT32_GRADIENTS = (
    "float32 rests on less evidence: CANN's manual lists only the 16-bit types here."
)

_SUBSTANTIAL_SHARE = 0.7


class Macs(NamedTuple):
    """The multiply-adds of a problem, whatever the tiling."""

    useful: int
    cube: int
    """What the cube does at the least, padding and inserted zeros included."""

    @property
    def useful_share(self) -> float:
        return self.useful / max(self.cube, 1)


def waste_note(work: Macs, causes: Iterable[str]) -> Iterator[str]:
    """The share of useful work and why it is low, if it is."""
    share = work.useful_share
    if share < _SUBSTANTIAL_SHARE and (listed := "; ".join(causes)):
        percent = f"only {100 * share:.2g}" if share >= 0.001 else "under 0.1"
        yield f"Whatever the tiling, {percent}% of the cube's work is useful: {listed}."


def padded_sizes(*sizes: tuple[str, int, int]) -> Iterator[tuple[str, int, int]]:
    """Of sizes with a name and a granule, those that grow: each name, size and padded size."""
    return ((what, size, align(size, granule)) for what, size, granule in sizes if size % granule)


def kernel_spans_input(axes: Iterable[Axis]) -> bool:
    """Whether there is one window in all, which makes the convolution a matrix product."""
    return all(axis.kernel == axis.size and axis.pad_before == axis.pad_after == 0 for axis in axes)


def matmul_note(m: int, n: int, k: int, *, trans_a: bool = False, always: bool = False) -> str:
    """For a layer with one window, which CANN is known `always` to reroute, or only may."""
    route = "always sends" if always else "may send"
    return (
        f"The kernel is as large as the input, so this is a matrix product. CANN {route} it to a "
        f"matmul, which does not take this tiling: tile it as a gemm with m {m}, n {n} and k {k}"
        f"{', and trans_a' if trans_a else ''}."
    )
