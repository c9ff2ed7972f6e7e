"""A tiling applied to a problem: the sizes and counts that rules, costs and counters share."""

from functools import cached_property

from tilesat.models.backprop_filter.channels import Passes, channel_axes, passes
from tilesat.models.backprop_filter.cuts import cut
from tilesat.models.backprop_filter.geometry import Geometry
from tilesat.models.backprop_filter.rows import RowChunks
from tilesat.models.backprop_filter.tiling import Tiling
from tilesat.models.expr import (
    Num,
    any_of,
    ceil_div,
    excess,
    implied,
    maximum,
    minimum,
    not_,
    round_up,
    where,
)
from tilesat.models.units import ACCUMULATOR_BYTES, BLOCK_BYTES


class Nest:
    def __init__(self, geometry: Geometry, tiling: Tiling[Num]) -> None:
        self.geometry, self.tiling = geometry, tiling
        self.dy, self.x = channel_axes(geometry, tiling)
        self._height = minimum(tiling.slice_rows, geometry.out_height)
        self.dy_chunk = implied(tiling.dy_steps * tiling.step_k, at_most=self._dy_room())
        self.x_rows = self._x_room()
        """No chunk of x that fits L1 covers more output rows."""
        longest = self.x_rows * geometry.out_width + geometry.block_channels - 1
        x_chunk = implied(tiling.x_chunk, at_most=longest)
        self.rows = RowChunks(geometry, tiling.slice_rows, x_chunk)
        self.positions = self.rows.slices.full * geometry.out_width
        """Of a full slice."""
        self.steps = cut(self.positions, tiling.step_k)
        self.row_slices = implied(self.rows.slices.count, at_least=self._fewest_row_slices())
        self.plane_rows = maximum(
            self.rows.slices.count * self.rows.slices.full, geometry.out_height
        )
        """Output rows of a plane whose last slice is made full."""
        self.plane_positions = self.plane_rows * geometry.out_width
        self.channel_slices = self.dy.slices.count * self.x.slices.count
        self.calls = geometry.planes * self.row_slices * self.channel_slices

    def _dy_room(self) -> Num:
        """The longest chunk of dy that L1 allows."""
        geometry, tiling, height = self.geometry, self.tiling, self.geometry.height
        top = geometry.input_row(min(geometry.padded_rows, geometry.out_height - 1))
        one_window = max(min(top + height.window, height.size) - max(top, 0), 0)
        read = minimum(geometry.span(self._height), height.window * self._height)
        whole_slice = excess(read, height.pad_before + height.pad_after)
        rows = maximum(tiling.x_slots * one_window, tiling.x_resident * whole_slice)
        x_bytes = maximum(
            geometry.element_bytes * tiling.x_slots * tiling.x_slot_elements,
            geometry.row_bytes * rows * self.x.held,
        )
        left = excess(geometry.chip.l1_bytes, x_bytes) // geometry.element_bytes
        return left // (tiling.dy_slots * tiling.dy_group * tiling.tile_m)

    def _x_room(self) -> Num:
        geometry, tiling, height = self.geometry, self.tiling, self.geometry.height
        dy = tiling.dy_resident * tiling.tile_m * self._height * geometry.out_width
        left = excess(geometry.chip.l1_bytes, geometry.element_bytes * dy)
        room = left // geometry.row_bytes // (tiling.x_slots * self.x.held)
        inside, at_top = (
            excess(room + height.stride + pad, height.window) // height.stride
            for pad in (0, height.pad_before)
        )
        # In a tall image some chunk meets no padding, wherever the slices are cut.
        margin = 2 * geometry.padded_rows + ceil_div(height.pad_after, height.stride) + 3
        tall = 3 * at_top + margin <= geometry.out_height
        return where(room < height.size, where(tall, inside, at_top), geometry.out_height)

    def _fewest_row_slices(self) -> Num:
        geometry, tiling = self.geometry, self.tiling
        by_dy = ceil_div(geometry.positions, tiling.dy_slots * self._dy_room())
        by_x = ceil_div(geometry.out_height, tiling.x_slots * self.x_rows)
        return maximum(tiling.dy_resident * by_dy, tiling.x_resident * by_x)

    @cached_property
    def fewest_x_chunks(self) -> Num:
        """In a plane, for any legal tiling."""
        return maximum(ceil_div(self.geometry.out_height, self.x_rows), self.row_slices)

    def passes(self, dy_resident: Num, x_resident: Num) -> tuple[Passes, Passes]:
        """Those of dy and of x."""
        x_is_outer = self.tiling.x_is_outer
        return (
            passes(self.dy, self.x, dy_resident, not_(x_is_outer)),
            passes(self.x, self.dy, x_resident, x_is_outer),
        )

    @cached_property
    def full_passes(self) -> tuple[Passes, Passes]:
        return self.passes(self.tiling.dy_resident, self.tiling.x_resident)

    @cached_property
    def last_passes(self) -> tuple[Passes, Passes]:
        """The last row slice may be short enough to stay in L1 where the others are not."""
        tiling, positions = self.tiling, self.rows.slices.last * self.geometry.out_width
        shorter = self.rows.slices.last < self.rows.slices.full
        return self.passes(
            any_of(tiling.dy_resident, shorter * (positions <= tiling.dy_slots * self.dy_chunk)),
            any_of(tiling.x_resident, shorter * (positions <= tiling.x_slots * self.rows.length)),
        )

    @property
    def x_peak(self) -> Num:
        """Elements of the largest chunk of x: the best bl1Bound."""
        row = self.geometry.block_channels * self.geometry.width.size
        return row * self.x.held * self.rows.peak

    @property
    def l1_bytes(self) -> Num:
        geometry, tiling = self.geometry, self.tiling
        dy = tiling.dy_slots * tiling.dy_group * tiling.tile_m * tiling.dy_steps * tiling.step_k
        x = tiling.x_slots * round_up(tiling.x_slot_elements, geometry.block_channels)
        return geometry.element_bytes * (dy + x)

    @property
    def l0_bytes(self) -> tuple[Num, Num]:
        """Of L0A and L0B: the largest step that occurs, in both halves with ping-pong."""
        line = (1 + self.tiling.pingpong) * round_up(self.steps.full, 16)
        dy, x = (
            line * round_up(minimum(axis.tile, axis.slices.full * axis.taps), 16 // axis.block)
            for axis in (self.dy, self.x)
        )
        return BLOCK_BYTES * dy, BLOCK_BYTES * x

    @property
    def l0c_bytes(self) -> Num:
        return ACCUMULATOR_BYTES * self.tiling.l0c_slots * (self.tiling.tile_m * self.tiling.tile_n)

    @property
    def sum_bytes(self) -> int:
        """What each row slice of each plane adds to the result."""
        geometry = self.geometry
        return ACCUMULATOR_BYTES * geometry.padded_cout * geometry.padded_cin * geometry.taps
