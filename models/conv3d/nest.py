"""The trip counts of one nest: one image of one merged group, on the first core."""

from tilesat.models.conv3d.buffers import Chunking
from tilesat.models.conv3d.geometry import Geometry, Group
from tilesat.models.conv3d.split import part_count
from tilesat.models.conv3d.tiling import Tiling
from tilesat.models.expr import Num, align, all_of, ceil_div, implied, minimum, tabulate, where


class Nest:
    """A *line* is what M blocks cut: the slice's positions, or in HW mode one output row."""

    def __init__(
        self, geometry: Geometry, tiling: Tiling[Num], group: Group, chunking: Chunking
    ) -> None:
        self.geometry, self.tiling, self.group, self.chunking = geometry, tiling, group, chunking
        self.is_short = group is not geometry.group
        self.channels = minimum(tiling.core_cout, group.cout) if self.is_short else tiling.core_cout
        self.plane_lines = tiling.core_m if geometry.hw_mode else 1
        self.line_length = geometry.out_width if geometry.hw_mode else tiling.core_m
        self.lines = tiling.core_depth * self.plane_lines
        self.reduction = align(group.reduction, geometry.step_granule)

        self.m_fractals = ceil_div(self.line_length, 16)
        self.n_fractals = ceil_div(self.channels, 16)
        self.k_fractals = self.reduction // geometry.block_channels
        self.tile_m = implied(tiling.tile_m, at_most=geometry.chip.l0c_bytes // 4 // tiling.tile_n)
        self.line_tiles = ceil_div(self.line_length, self.tile_m)
        self.line_blocks = ceil_div(self.line_length, tiling.block_m)
        self.m_tiles = self.lines * self.line_tiles
        self.n_tiles = ceil_div(self.channels, tiling.tile_n)
        self.n_blocks = where(tiling.bypass, 1, ceil_div(self.channels, self._block_n()))
        self.block_tiles = minimum(ceil_div(tiling.block_n, tiling.tile_n), self.n_tiles)
        self.tiles = self.m_tiles * self.n_tiles
        self.tile_steps = ceil_div(group.reduction, self._step_k())
        self.steps = self.tiles * self.tile_steps

        # For the traffic of the whole chip.
        self.chip_nests = geometry.images * geometry.merged_groups
        self.chip_depths = geometry.out_depth if geometry.slice is None else geometry.slice.dout
        self.depth_parts = tabulate(part_count, geometry.out_depth, tiling.depth_dim)
        self.m_parts = tabulate(part_count, geometry.m_extent, tiling.m_dim)
        n_parts = tabulate(part_count, align(geometry.group.cout, 16), tiling.n_dim)
        self.plane_parts = self.m_parts * n_parts

    def _block_n(self) -> Num:
        room = self.geometry.chip.l1_bytes // self.geometry.element_bytes
        widest = room // 16 // self.tiling.weight_chunk * 16
        return implied(self.tiling.block_n, at_most=where(self.tiling.bypass, room, widest))

    def _step_k(self) -> Num:
        geometry, tiling = self.geometry, self.tiling
        room = minimum(
            geometry.input_l0_bytes // geometry.element_bytes // tiling.tile_m,
            geometry.weight_l0_bytes // geometry.element_bytes // tiling.tile_n,
        )
        halved = all_of(tiling.l0a_pingpong, tiling.l0b_pingpong, room < self.group.reduction)
        granule = geometry.step_granule
        longest = room // where(halved, 2 * granule, granule) * granule
        return implied(self.chunking.step_k, at_most=longest)
