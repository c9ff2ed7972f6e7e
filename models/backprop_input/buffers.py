"""What a tiling implies for the buffers: shared by the rules, the cost and the counters."""

from tilesat.models.backprop_input.geometry import Geometry
from tilesat.models.backprop_input.tiling import Tiling
from tilesat.models.expr import Num, all_of, ceil_div, minimum, round_up, tabulate
from tilesat.models.units import ACCUMULATOR_BYTES


class Layout:
    """Lengths count elements of the reduction.

    An operand's or a tile's bytes are those of one buffer, and a memory's those of all it holds.
    """

    def __init__(self, geometry: Geometry, tiling: Tiling[Num]) -> None:
        element, slab = geometry.element_bytes, geometry.slab_length
        self.tasks = tiling.m_tasks * tiling.n_tasks * geometry.planes
        self.task_m = minimum(tiling.task_m, geometry.positions)
        self.task_n = minimum(tiling.task_n, geometry.channels)
        self.pass_steps = ceil_div(geometry.reduction, tiling.step_k)
        self.pingpong = all_of(tiling.l0a_buffers > 1, tiling.l0b_buffers > 1)

        self.dy_length = tiling.dy_steps * tiling.step_k
        self.dy_chunks = ceil_div(self.pass_steps, tiling.dy_steps)
        self.dy_slabs = ceil_div(self.dy_length, slab)
        self.dy_slab_bytes = tabulate(geometry.dy_slab_bytes, tiling.tile_m)
        self.dy_bytes = self.dy_slab_bytes * self.dy_slabs

        self.weight_length = tiling.weight_steps * tiling.step_k
        self.weight_chunks = ceil_div(self.pass_steps, tiling.weight_steps)
        self.weight_slabs = self.weight_length // slab
        # float32 weights come in blocks of 16 output channels, which are two slabs.
        held = round_up(self.weight_slabs, 2) * slab if geometry.is_float32 else self.weight_length
        self.weight_bytes = tiling.tile_n * element * held
        self.weights_resident = all_of(
            geometry.depth.kernel == 1,
            tiling.weight_buffers < 2,
            self.weight_chunks < 2,
            tiling.tile_n >= tiling.task_n,
        )
        self.l1_bytes = (
            tiling.dy_buffers * self.dy_bytes + tiling.weight_buffers * self.weight_bytes
        )

        self.padded_m = _padded_side(tiling.tile_m, self.task_m)
        self.padded_n = _padded_side(tiling.tile_n, self.task_n)
        step, halves = minimum(tiling.step_k, geometry.reduction), 1 + self.pingpong
        self.l0a_bytes = self.padded_m * (step * element) * halves
        # A float32 load writes 16 rows to use 8, so the last one overshoots.
        self.l0b_bytes = self.padded_n * ((step + 8 * geometry.is_float32) * element) * halves
        self.tile_bytes = tiling.tile_m * tiling.tile_n * ACCUMULATOR_BYTES
        self.l0c_bytes = self.tile_bytes * tiling.l0c_buffers


def _padded_side(tile: Num, task: Num) -> Num:
    """A side of the largest tile that a task really has, in whole fractals."""
    return minimum(round_up(tile, 16), round_up(task, 16))
