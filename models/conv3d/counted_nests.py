"""The counters of the nests of one kind of channels.

A *nest* is the loop nest for one merged group of one image. Each count is a sum of products with
one factor for each axis, so the parts of the depth and M axes are summed first, and only nests
that differ in their channels are counted apart.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple, cast

from tilesat.models.conv3d.buffers import short_group_chunking
from tilesat.models.conv3d.counted_blocks import Block, depth_taps, live_chunks, m_blocks
from tilesat.models.conv3d.geometry import Geometry, Group
from tilesat.models.conv3d.split import parts
from tilesat.models.conv3d.tiling import Tiling
from tilesat.models.expr import align, cdiv
from tilesat.models.pieces import pieces
from tilesat.models.units import BLOCK_BYTES, LONGEST_BURST, LONGEST_GAP

_MOST_LOAD2D_CHANNELS = 255 * 16

Counts = Iterator[tuple[str, int]]


class Channels(NamedTuple):
    """What tells the nests of one image apart, besides their depths and positions."""

    group: Group
    width: int
    slow: bool = False
    """Near a short last group, the weight is loaded one fractal row at a time."""


class Plane:
    """The depths and positions of all cores together."""

    def __init__(self, geometry: Geometry, tiling: Tiling[int]) -> None:
        self.geometry, self.tiling = geometry, tiling
        part = geometry.slice
        self.depths = geometry.out_depth if part is None else part.dout
        self.m_parts = parts(geometry.m_extent if part is None else part.m, tiling.m_dim)
        self.cores = len(parts(self.depths, tiling.depth_dim)) * len(self.m_parts)
        self.taps = depth_taps(geometry.depth, self.depths)
        self.blocks = m_blocks(geometry, self.m_parts, tiling.block_m)
        # From here on, over all depths.
        sizes = [(block.positions, self.depths * count) for block, count in self.blocks.items()]
        self.block_count = sum(count for _, count in sizes)
        self.tiles = sum(count * cdiv(size, tiling.tile_m) for size, count in sizes)
        self.positions = sum(count * size for size, count in sizes)
        self.padded_positions = sum(count * align(size, 16) for size, count in sizes)


class _Nest:
    """The nests of one kind of channels over the whole plane: how often each operand is loaded."""

    def __init__(self, plane: Plane, channels: Channels) -> None:
        self.plane, self.geometry, self.tiling = plane, plane.geometry, plane.tiling
        self.group, self.width, self.slow = channels
        geometry, tiling = plane.geometry, plane.tiling
        sizes = tiling.step_k, tiling.input_chunk, tiling.weight_chunk
        if self.group is geometry.short_group:
            sizes = cast("tuple[int, int, int]", short_group_chunking(geometry, tiling))
        self.step, self.input_chunk, self.weight_chunk = sizes
        self.reduction = self.group.reduction
        self.element = geometry.element_bytes
        self.padded_width = align(self.width, 16)
        self.block_n = self.padded_width if tiling.bypass else tiling.block_n
        self.n_tiles = cdiv(self.width, tiling.tile_n)
        self.tiles = plane.tiles * self.n_tiles
        self.steps = cdiv(self.reduction, self.step)

    def input_fetches(self, positions: int) -> int:
        """Of one M block, for each depth."""
        if self.input_chunk != self.reduction:
            return cdiv(positions, self.tiling.tile_m) * self.n_tiles
        return 1 if self.tiling.n_first else cdiv(self.width, self.block_n)

    def weight_fetches(self, width: int) -> int:
        """Of one N block, in all."""
        if self.weight_chunk != self.reduction:
            return self.plane.tiles * cdiv(width, self.tiling.tile_n)
        return self.plane.block_count if self.tiling.n_first else self.plane.cores


class Load3dNest(_Nest):
    def counts(self) -> Counts:
        plane, geometry = self.plane, self.geometry
        k_blocks = self.reduction // geometry.block_channels
        yield from self._input()
        yield from self._bypassed_weight(k_blocks) if self.tiling.bypass else self._weight(k_blocks)
        if geometry.has_bias:
            yield from self._bias()
        yield "mmads", self.tiles * self.steps
        yield "fractals", plane.padded_positions // 16 * (self.padded_width // 16) * k_blocks
        written = align(self.width, geometry.out_granule)
        yield "out_bytes", geometry.out_bytes * plane.positions * written
        yield "fixpipes", self.tiles

    def _input(self) -> Counts:
        geometry, plane = self.geometry, self.plane
        live = live_chunks(geometry, self.group, plane.taps, self.input_chunk, self.step)
        blocks = self.group.channel_blocks
        slabs = blocks * live.real_taps
        loaded_bytes = loads = 0
        for block, count in plane.blocks.items():
            if area := BLOCK_BYTES * block.rows * block.columns:
                fetches = count * self.input_fetches(block.positions)
                yield "gm_a_bytes", fetches * slabs * area
                yield "gm_a_bursts", fetches * slabs * (block.rows if geometry.hw_mode else 1)
                yield "gm_a_copies", fetches * self._input_copies(block, slabs, live.copies)
                yield "l1_fill_bytes", fetches * blocks * live.padded_taps * area
                yield "l1_fills", fetches * live.fills
                loaded_bytes += count * self.element * live.length * align(block.positions, 16)
                loads += count * live.steps * cdiv(block.positions, self.tiling.tile_m)
        all_bytes = self.element * self.reduction * plane.padded_positions
        yield "l0a_bytes", self.n_tiles * loaded_bytes
        yield "l0a_loads", self.n_tiles * loads
        yield "l0a_fill_bytes", self.n_tiles * (all_bytes - loaded_bytes)
        yield "l0a_fills", self.n_tiles * (plane.tiles * self.steps - loads)

    def _input_copies(self, block: Block, slabs: int, strided_copies: int) -> int:
        """A copy is split into its bursts when the gap between them does not fit 16 bits."""
        height, width = self.geometry.height.size, self.geometry.width.size
        if self.geometry.hw_mode:
            return slabs * (block.rows if width - block.columns > LONGEST_GAP else 1)
        return slabs if (height - block.rows) * width > LONGEST_GAP else strided_copies

    def _weight(self, k_blocks: int) -> Counts:
        tiling, cout = self.tiling, self.geometry.group.cout
        grouped = self.geometry.problem.groups > 1
        chunks = cdiv(self.reduction, self.weight_chunk)
        for width, count in pieces(self.width, self.block_n):
            fetches, padded = count * self.weight_fetches(width), align(width, 16)
            one_run = (padded if grouped else self.block_n) >= cout and not self.slow
            one_tile = (width if grouped else self.block_n) <= tiling.tile_n
            copies = k_blocks * cdiv(padded, _MOST_LOAD2D_CHANNELS) if self.slow else chunks
            tiles = count * self.plane.tiles * cdiv(width, tiling.tile_n)
            yield "gm_b_bytes", fetches * self.element * self.reduction * padded
            yield "gm_b_copies", fetches * copies
            yield "gm_b_bursts", fetches * (chunks if one_run else k_blocks)
            yield "l0b_loads", tiles * (self.steps if one_tile else k_blocks)
        yield "l0b_bytes", self.element * self.reduction * self.padded_width * self.plane.tiles

    def _bypassed_weight(self, k_blocks: int) -> Counts:
        widest = min(self.tiling.tile_n, self.padded_width)
        one_run = widest >= self.geometry.group.cout and not self.slow
        yield "bypass_bytes", self.element * self.reduction * self.padded_width * self.plane.tiles
        yield "bypass_loads", self.tiles * (self.steps if one_run else k_blocks)

    def _bias(self) -> Counts:
        size, plane = self.geometry.bias_bytes, self.plane
        tiles = pieces(self.padded_width, self.tiling.tile_n)
        if self.tiling.bias_resident:
            copies = 1 + (self.width > LONGEST_BURST)
            passes, zeroed = plane.cores, self.padded_width
        else:
            passes, copies, zeroed = plane.tiles, self.n_tiles, tiles[-1][0]
        yield "bias_bytes", passes * size * self.width
        yield "bias_copies", passes * copies
        yield "bias_fill_bytes", passes * size * zeroed if self.width % 16 else 0
        yield "bt_bytes", plane.tiles * sum(count * align(size * n, 64) for n, count in tiles)


class PointwiseNest(_Nest):
    """The weight goes to L0A and the input to L0B; counters are named after the buffer."""

    def counts(self) -> Counts:
        plane, geometry = self.plane, self.geometry
        length, block = geometry.padded_reduction, geometry.block_channels
        m_fractals, has_bias = plane.padded_positions // 16, geometry.has_bias
        yield from self._input()
        yield from self._weight()
        if has_bias:
            yield from self._bias()
        yield "l0a_bytes", self.element * length * self.padded_width * plane.tiles
        yield "l0a_loads", self.tiles * length // block
        yield "l0b_bytes", self.element * length * plane.padded_positions * self.n_tiles
        by_rows = self.n_tiles * self.steps * m_fractals
        yield "l0b_loads", self.tiles * length // 16 if self.element == 4 else by_rows
        yield "mmads", self.tiles * (self.steps + has_bias)
        yield "fractals", m_fractals * (self.padded_width // 16) * (length // block + has_bias)
        yield "out_bytes", self.element * plane.positions * self.width
        yield "fixpipes", self.tiles

    def _input(self) -> Counts:
        cin, chunks = self.group.cin, cdiv(self.reduction, self.input_chunk)
        copies = self.geometry.padded_reduction // 16 if self.element == 4 else chunks
        for part, cores in Counter(map(len, self.plane.m_parts)).items():
            for positions, count, is_last in _blocks_and_last(part, self.tiling.block_m):
                fetches = cores * count * self.plane.depths * self.input_fetches(positions)
                yield "gm_a_bytes", fetches * self.element * cin * positions
                yield "gm_a_bursts", fetches * cin
                yield "gm_a_copies", fetches * copies
                yield from self._fills(fetches, positions, self.input_chunk, is_last)

    def _weight(self) -> Counts:
        cin, chunks = self.group.cin, cdiv(self.reduction, self.weight_chunk)
        for width, count, is_last in _blocks_and_last(self.width, self.block_n):
            fetches = count * self.weight_fetches(width)
            yield "gm_b_bytes", fetches * self.element * cin * width
            yield "gm_b_bursts", fetches * chunks * width
            yield "gm_b_copies", fetches * chunks * (width if cin > LONGEST_GAP else 1)
            yield from self._fills(fetches, width, self.weight_chunk, is_last)

    def _fills(self, fetches: int, side: int, chunk: int, is_last: bool) -> Counts:
        """The last chunk, and each chunk of the last block, is zeroed even if it has no padding."""
        chunks = cdiv(self.reduction, chunk)
        skipped = 0 if is_last else chunks - 1
        length = self.geometry.padded_reduction - skipped * chunk
        yield "l1_fill_bytes", fetches * self.element * align(side, 16) * length
        yield "l1_fills", fetches * (chunks - skipped)

    def _bias(self) -> Counts:
        """The bias is one more step: its values in L0A times ones in L0B."""
        plane, resident = self.plane, self.tiling.bias_resident
        passes = plane.cores if resident else plane.tiles
        yield (
            "bias_bytes",
            passes * self.geometry.bias_bytes * (self.width if resident else self.padded_width),
        )
        yield "bias_copies", passes if resident else self.tiles
        yield "bias_fill_bytes", passes * BLOCK_BYTES * self.padded_width
        yield "bt_bytes", plane.tiles * BLOCK_BYTES * self.padded_width
        yield "l0a_fills", self.tiles
        yield "l0a_fill_bytes", BLOCK_BYTES * plane.padded_positions * self.n_tiles


def _blocks_and_last(extent: int, size: int) -> Iterator[tuple[int, int, bool]]:
    """As `pieces`, but the last block is told apart even if it is full."""
    before = (extent - 1) // size
    yield size, before, False
    yield extent - before * size, 1, True
