"""The first steps of CANN's tiling of one core: the L0 tile, and the sizes that follow from it."""

from typing import NamedTuple, cast

from tilesat.models.conv3d.geometry import Geometry
from tilesat.models.conv3d.heuristic_ladder import Ladder
from tilesat.models.expr import align, cdiv
from tilesat.models.problem import Slice
from tilesat.models.units import ACCUMULATOR_BYTES, BLOCK_BYTES, UINT16

_MOST_TILE_BLOCKS = 64


class Footprints(NamedTuple):
    """An operand's bytes in L1, as the tiler estimates them before it plans."""

    whole: int
    strip: int
    """All of the reduction for one tile."""
    least: int


class TiledSlice:
    """One core's slice with its L0 tile. `part.m` counts rows in HW mode.

    `by_operator` selects the operator's variant of the tiler over the high-level API's.
    """

    def __init__(self, geometry: Geometry, part: Slice, by_operator: bool) -> None:
        self.geometry = geometry
        self.part = part
        self.by_operator = by_operator
        self.positions = part.m * geometry.out_width if geometry.hw_mode else part.m
        self.padded_positions = align(self.positions, 16)
        self.padded_channels = align(part.cout, 16)
        self.bias_bytes = (
            BLOCK_BYTES * geometry.has_bias if geometry.pointwise else geometry.bias_bytes
        )
        doubled = 2 * self.slab_bytes(16) + 16 * self.bias_bytes
        self.input_slots = 2 if doubled <= geometry.chip.l1_bytes else 1
        self.weight_slots = 2 if by_operator else 1
        self.tile_m, self.tile_n = self._walk()
        self.input, self.weight = self._footprints()
        self.input_chunks, self.weight_chunks = self._chunks()
        self.blocks_m = Ladder(self.tile_m, self._tiles_along_m(self.tile_m))
        self.blocks_n = Ladder(self.tile_n, cdiv(self.padded_channels, self.tile_n))

    def slab_bytes(self, positions: int) -> int:
        if self.geometry.pointwise:
            return BLOCK_BYTES * positions
        if self.geometry.hw_mode:
            return cast("int", self.geometry.patch_slab_bytes(1, positions))
        return cast("int", self.geometry.row_slab_bytes(positions))

    def prefers_n_first(self, m_passes: int, n_passes: int) -> bool:
        """The tiler's estimate of traffic. The API's compares elements with bytes of one strip."""
        if self.by_operator:
            inputs, weights = self.input.whole, self.weight.whole
        else:
            inputs, weights = self.input.whole // self.geometry.element_bytes, self.weight.strip
        depths = self.part.dout
        return (inputs + weights * m_passes) * depths < inputs * depths * n_passes + weights

    def _tiles_along_m(self, tile: int) -> int:
        if self.geometry.hw_mode:
            return max(self.geometry.out_width // tile, 1)
        return cdiv(self.padded_positions, tile)

    def _walk(self) -> tuple[int, int]:
        """Grow the shorter side, and stop for good at the first step that is not possible."""
        heights, widths = _sides(self._tiles_along_m(16)), _sides(self.padded_channels // 16)
        while True:
            tile = heights[-1], widths[-1]
            side = heights if tile[0] <= tile[1] or len(widths) == 1 else widths
            side.pop()
            if not side or not self._is_feasible(heights[-1], widths[-1]):
                return tile

    def _is_feasible(self, tile_m: int, tile_n: int) -> bool:
        geometry, chip = self.geometry, self.geometry.chip
        two_steps = 2 * 16 * geometry.element_bytes
        uses_table = geometry.has_bias and not geometry.pointwise
        return (
            two_steps * tile_m <= chip.l0a_bytes
            and two_steps * tile_n <= chip.l0b_bytes
            and ACCUMULATOR_BYTES * tile_m * tile_n <= chip.l0c_bytes
            and ACCUMULATOR_BYTES * tile_n * uses_table <= chip.bias_table_bytes
            and self.input_slots * self.slab_bytes(tile_m) + self.bias_bytes * tile_n
            <= chip.l1_bytes
        )

    def _footprints(self) -> tuple[Footprints, Footprints]:
        geometry, group, element = self.geometry, self.geometry.group, self.geometry.element_bytes
        slab, row = self.input_slots * self.slab_bytes(self.tile_m), element * self.tile_n
        least_input, least_weight = slab, self.weight_slots * row * geometry.slab_length
        if geometry.pointwise:
            whole_input = element * self.padded_positions * geometry.padded_reduction
            least_input, least_weight = 2 * 16 * element * self.tile_m, 2 * 16 * row
        elif geometry.hw_mode:
            patch = geometry.patch_slab_bytes(self.part.m, geometry.out_width)
            whole_input = group.slabs * cast("int", patch)
        else:
            whole_input = group.slabs * self.slab_bytes(self.positions)
        whole_weight = element * group.reduction * self.padded_channels
        return (
            Footprints(whole_input, group.slabs * slab, least_input),
            Footprints(whole_weight, self.weight_slots * row * group.reduction, least_weight),
        )

    def _chunks(self) -> tuple[Ladder, Ladder]:
        geometry, blocks = self.geometry, self.geometry.group.channel_blocks
        if geometry.pointwise and geometry.element_bytes == 4:
            chunks = Ladder(16, 1, max(blocks // 2, 1))
        else:
            chunks = Ladder(geometry.slab_length, blocks, geometry.depth.kernel)
        if geometry.pointwise:
            return chunks, chunks
        # The API's cap is one block too high for the 16-bit field that it guards.
        cap = UINT16 if self.by_operator else UINT16 + geometry.block_channels
        return chunks._replace(cap=cap), chunks


def _sides(blocks: int) -> list[int]:
    """The lengths that a side of the tile may take, longest first."""
    counts = range(min(blocks, _MOST_TILE_BLOCKS), 0, -1)
    return [16 * count for count in counts if blocks % count == 0 or count.bit_count() == 1]
