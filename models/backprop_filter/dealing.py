"""How calls are dealt over cores, for CANN's tilings and ours alike.

As in the ops-nn operator, calls are numbered by row slice, then plane, then channel slices, and
each core takes a contiguous run. So the first core is the busiest, and its slices are full height.
"""

from tilesat.models.backprop_filter.nest import Nest
from tilesat.models.expr import Num, cdiv, ceil_div, maximum, minimum

# A core's share of the planes is a fixed-point number that is exact for most core counts.
_GRAIN = 120
_FINEST = 1024
_LARGEST_WORK = 2**42


class Share:
    """The busiest core's part of the work, in planes whose last row slice is made full."""

    def __init__(self, nest: Nest) -> None:
        geometry, dy, x = nest.geometry, nest.dy, nest.x
        cores = nest.tiling.cores
        self.busy_cores = maximum(minimum(cores, nest.calls), 1)
        self.calls = ceil_div(nest.calls, cores)
        planes, fractals = max(geometry.planes, 1), max(geometry.cube_macs // 4096, 1)
        self._unit = _GRAIN * max(min(cdiv(_FINEST, planes), _LARGEST_WORK // fractals), 1)

        # Calls beyond whole sweeps of the channels count by the channel blocks that they cover.
        whole, left = dy.blocks * x.blocks, self.calls % nest.channel_slices
        columns = left // x.slices.count * x.blocks + left % x.slices.count * x.slices.full
        blocks = self.calls // nest.channel_slices * whole + minimum(
            columns * dy.slices.full, whole
        )
        self._row_slices = nest.row_slices
        self._planes = maximum(
            ceil_div(self._unit * blocks, whole * nest.row_slices),
            ceil_div(self._unit * geometry.planes, cores),
        )

    def of_plane(self, amount: Num) -> Num:
        return amount * self._planes // self._unit

    def of_slice(self, amount: Num) -> Num:
        """For an amount of one row slice, over all channel slices."""
        return self.of_plane(amount * self._row_slices)
