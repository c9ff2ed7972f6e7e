"""What follows from the problem alone. Both operators turn dy and the weights into dx."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilesat.models.chip import Chip
from tilesat.models.expr import Num, align, any_of, cdiv, ceil_div, divides, minimum, where
from tilesat.models.problem import Axis, Conv3dTranspose, Convolution, dtype_bytes
from tilesat.models.units import BLOCK_BYTES, block_channels

L1_MARGIN = 128
"""The kernel's own limit on L1 lies this many bytes above what the platform reports."""
BARRIER_ELEMENTS = 2560
"""The kernel puts a cube barrier before each Mmad of a tile that is no larger."""


class GradientAxis(NamedTuple):
    """One axis of the forward convolution that runs from dx's shape to dy's."""

    dx: int
    dy: int
    kernel: int
    stride: int
    dilation: int
    pad_before: int
    pad_after: int
    window: int

    @property
    def forward(self) -> Axis:
        """Its `out` can exceed `dy`, since a transpose's `output_padding` has no limit."""
        return Axis(
            self.dx, self.kernel, self.stride, self.dilation, self.pad_before, self.pad_after
        )

    @property
    def spread_dy(self) -> int:
        """The extent of dy once stride - 1 zeros are put between its elements."""
        return (self.dy - 1) * self.stride + 1

    @property
    def lead(self) -> int:
        """The pad before the spread dy, in the stride-1 convolution that the kernel runs."""
        return self.window - 1 - self.pad_before

    @property
    def trail(self) -> int:
        """The pad after it."""
        return self.dx + self.pad_before - self.spread_dy

    @property
    def leaves_input_unread(self) -> bool:
        """Whether the forward convolution's last window ends before dx does."""
        slack = (self.dx + self.pad_before + self.pad_after - self.window) % self.stride
        return slack > self.pad_after


def gradient_axes(problem: Convolution) -> Iterator[GradientAxis]:
    for position, axis in enumerate(problem.axes):
        if isinstance(problem, Conv3dTranspose):
            padded = (axis.size - 1) * axis.stride + axis.window
            extra = problem.sizes("output_padding")[position]
            dx, dy = padded - axis.pad_before - axis.pad_after + extra, axis.size
        else:
            dx, dy = axis.size, axis.out
        yield GradientAxis(dx, dy, *axis[1:], axis.window)


class Geometry:
    """Needs positive strides. `cin` counts the channels of dx and `cout` those of dy.

    A *slab* is one channel block of dy under one depth tap: the unit in which operands enter L1.
    A *pass* reduces over all slabs of one depth tap.
    """

    def __init__(self, problem: Convolution, chip: Chip) -> None:
        self.problem = problem
        self.chip = chip
        self.is_transpose = isinstance(problem, Conv3dTranspose)
        self.cin, self.cout = problem.cin, problem.cout
        if self.is_transpose:
            self.cin, self.cout = self.cout, self.cin
        self.axes = self.depth, self.height, self.width = tuple(gradient_axes(problem))

        self.element_bytes = dtype_bytes(problem.dtype)
        self.is_float32 = problem.dtype == "float32"
        self.block_channels = block_channels(problem.dtype)
        # In float32 the transposing load writes 16 rows to use 8.
        self.l0b_fractal_bytes = 16 * 16 * self.element_bytes
        self.channel_blocks = cdiv(self.cin, self.block_channels)
        self.slabs = cdiv(self.cout, self.block_channels)
        self.kernel_area = self.height.kernel * self.width.kernel
        self.slab_length = self.kernel_area * self.block_channels

        # One pass over one plane is a product of positions x reduction by reduction x channels.
        self.positions = self.height.dx * self.width.dx
        self.channels = self.channel_blocks * self.block_channels
        self.reduction = self.slabs * self.slab_length
        self.planes = problem.batch * self.depth.dx

    @property
    def inserts_zeros(self) -> bool:
        return self.height.stride * self.width.stride > 1

    @property
    def clears_output(self) -> bool:
        """`initOutputFlag`: the caller zeroes dx first, as some tiles may write nothing."""
        depth, height = self.depth, self.height
        return (
            depth.leaves_input_unread
            or height.leaves_input_unread
            or height.stride > height.kernel
            or depth.dilation > 1
            or (self.is_transpose and (height.trail > 0 or depth.lead > 0))
        )

    @cached_property
    def taps(self) -> NDArray[np.int64]:
        """For each plane of an image of dx, the depth taps that reach it."""
        depth = self.depth
        padded = np.zeros(depth.spread_dy + depth.window + depth.dx + depth.pad_before, np.int64)
        for offset in range(0, depth.window, depth.dilation):
            padded[offset : offset + depth.spread_dy : depth.stride] += 1
        return padded[depth.pad_before : depth.pad_before + depth.dx]

    @cached_property
    def plane_passes(self) -> int:
        return self.problem.batch * int(self.taps.sum())

    @cached_property
    def live_planes(self) -> int:
        return self.problem.batch * int(np.count_nonzero(self.taps))

    @property
    def dx_bytes(self) -> int:
        return self.element_bytes * self.planes * self.positions * self.channels

    @property
    def footprint(self) -> int:
        """Bytes of dy, the weights and dx together."""
        dy_positions = self.problem.batch * self.depth.dy * self.height.dy * self.width.dy
        weights = self.depth.kernel * self.kernel_area * self.channels * align(self.cout, 16)
        return (
            BLOCK_BYTES * self.slabs * dy_positions + self.element_bytes * weights + self.dx_bytes
        )

    def dy_copies(self, slabs: Num, rows: Num, unstrided: Num) -> tuple[Num, Num]:
        """The copies and bursts that fetch `slabs` of dy, with `rows` in all of them together.

        `unstrided` is the number of copies if no zeros have to be left between the values.
        """
        if self.width.stride > 1:
            return rows, rows * self.width.dy
        return (slabs, rows) if self.height.stride > 1 else (unstrided, slabs)

    def fits_slabs(self, length: Num) -> Num:
        """Whether steps of this length stay within one slab or take whole slabs."""
        return any_of(divides(length, self.slab_length), divides(self.slab_length, length))

    def window_rows(self, tile_m: Num) -> Num:
        """Rows of the spread dy that the kernel takes a tile to need, wherever it starts."""
        row = self.width.dx
        regular = any_of(divides(row, tile_m), divides(tile_m, row))
        return where(regular, ceil_div(tile_m, row), tile_m // row + 2) + (self.height.window - 1)

    def buffer_rows(self, tile_m: Num) -> Num:
        return minimum(self.window_rows(tile_m), self.height.spread_dy)

    def dy_slab_bytes(self, tile_m: Num) -> Num:
        """What L1 reserves for one slab of dy, inserted zeros included."""
        return self.buffer_rows(tile_m) * (BLOCK_BYTES * self.width.dy * self.width.stride)
