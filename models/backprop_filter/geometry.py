"""What follows from a weight-gradient problem alone.

The kernel multiplies dy (rows: output channels) by the unrolled x (columns: channel block, tap,
channel) and sums over the output positions of one *plane*: an image, an output depth and a depth
tap that meets real input.
"""

from functools import cached_property
from typing import TypeVar

from tilesat.models.chip import Chip
from tilesat.models.expr import Num, align, cdiv
from tilesat.models.problem import Convolution, dtype_bytes
from tilesat.models.units import ACCUMULATOR_BYTES, BLOCK_BYTES, block_channels

SMALL_MMAD = 2560
"""The kernel puts a barrier after each Mmad whose result has fewer elements."""

N = TypeVar("N", int, Num)


class Geometry:
    """Needs positive sizes and a supported type."""

    def __init__(self, problem: Convolution, chip: Chip) -> None:
        self.problem = problem
        self.chip = chip
        self.depth, self.height, self.width = problem.axes
        self.out_depth, self.out_height, self.out_width = (axis.out for axis in problem.axes)
        self.positions = self.out_height * self.out_width
        self.element_bytes = dtype_bytes(problem.dtype)
        self.block_channels = block_channels(problem.dtype)
        self.taps = self.height.kernel * self.width.kernel
        self.cout_blocks = cdiv(problem.cout, self.block_channels)
        self.cin_blocks = cdiv(problem.cin, self.block_channels)
        self.padded_cout = self.cout_blocks * self.block_channels
        self.padded_cin = self.cin_blocks * self.block_channels
        self.row_bytes = BLOCK_BYTES * self.width.size
        """One input row of one channel block."""
        self.padded_rows = min(cdiv(self.height.pad_before, self.height.stride), self.out_height)
        """The output rows whose window starts in the top padding."""

    def span(self, rows: N) -> N:
        """The input rows, padding included, that a run of output rows reads."""
        return rows * self.height.stride + (self.height.window - self.height.stride)

    def input_row(self, output_row: N) -> N:
        """Where an output row's window starts; below 0 in the top padding."""
        return output_row * self.height.stride - self.height.pad_before

    def depths_of(self, tap: int) -> range:
        """The output depths at which a depth tap meets real input."""
        shift = tap * self.depth.dilation - self.depth.pad_before
        first, stop = (cdiv(edge - shift, self.depth.stride) for edge in (0, self.depth.size))
        return range(max(first, 0), min(stop, self.out_depth))

    @cached_property
    def planes(self) -> int:
        per_image = sum(len(self.depths_of(tap)) for tap in range(self.depth.kernel))
        return self.problem.batch * per_image

    @property
    def result_bytes(self) -> int:
        columns = self.depth.kernel * self.taps * self.padded_cin
        return ACCUMULATOR_BYTES * align(self.problem.cout, 16) * columns

    @property
    def footprint(self) -> int:
        """Bytes of x, dy and the result together."""
        x = self.cin_blocks * self.depth.size * self.height.size * self.row_bytes
        dy = self.cout_blocks * self.out_depth * self.positions * BLOCK_BYTES
        return self.problem.batch * (x + dy) + self.result_bytes

    @property
    def cube_macs(self) -> int:
        """With channels and positions padded to whole fractals. Slices can only add to it."""
        rows, columns = align(self.padded_cout, 16), align(self.taps * self.padded_cin, 16)
        return self.planes * rows * columns * align(self.positions, self.block_channels)

    @property
    def useful_macs(self) -> int:
        """Without the depth taps that meet only padding, which the caller skips."""
        return self.planes * self.problem.cout * self.problem.cin * self.taps * self.positions
