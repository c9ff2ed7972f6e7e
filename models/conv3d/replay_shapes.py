"""The pieces that the forward replay walks, by their shape alone: equal shapes take equal time."""

from dataclasses import dataclass
from typing import NamedTuple, cast

from tilesat.models.conv3d.buffers import prefetch, short_group_chunking
from tilesat.models.conv3d.geometry import Geometry, Group
from tilesat.models.conv3d.tiling import Tiling
from tilesat.models.expr import align, cdiv
from tilesat.models.problem import Axis
from tilesat.models.replay.memory import require_multiple


class Stream(NamedTuple):
    """How one operand passes through L1."""

    chunk: int
    chunks: int
    steps: int
    """In a full chunk."""
    resident: bool
    prefetched: bool


@dataclass(frozen=True, eq=False)
class Plan:
    """The reduction of one kind of merged group, as the kernel cuts it."""

    group: Group
    length: int
    """Of the reduction, padded to whole steps of the cube."""
    step: int
    steps: int
    input: Stream
    weight: Stream | None
    """None under bypass."""
    slow: bool
    """The weight is fetched in runs of one fractal's depth."""

    def step_length(self, index: int) -> int:
        return min(self.step, self.length - index * self.step)

    def weight_length(self, index: int) -> int:
        assert self.weight is not None
        return min(self.weight.chunk, self.length - index * self.weight.chunk)


class Taps(NamedTuple):
    """The depth taps that meet input. Those before meet the head pad, those after the tail pad."""

    first: int
    stop: int


class InputBlock(NamedTuple):
    taps: Taps
    positions: int
    rows: int
    columns: int
    """With `rows`, the input that the positions need. The pointwise kernel has one row."""
    last: bool = False
    """Set on the pointwise path only, which zeroes the chunks of its last blocks."""


class WeightBlock(NamedTuple):
    channels: int
    last: bool


class Tile(NamedTuple):
    """What the steps of a tile depend on, apart from where its input comes from."""

    plan: Plan
    weight: WeightBlock
    positions: int
    channels: int


class InputChunk(NamedTuple):
    """Slabs of a live chunk: zeros for the head pad, then input, then zeros for the tail pad."""

    zeros_before: int
    slabs: int
    zeros_after: int
    last: bool
    """Set on the pointwise path only, which also zeroes the last chunk of any block."""


@dataclass
class Cursor:
    """Where the walk stands. Only the moving of data looks at it."""

    image: int = 0
    group: int = 0
    depth: int = 0
    channels: range = range(0)
    """The core's, within the merged group."""
    positions: range = range(0)
    """The core's; in HW mode its rows."""
    block_position: int = 0
    block_channel: int = 0
    tile_position: int = 0
    tile_channel: int = 0
    """The tile's start within its block, as is `tile_position`."""


def plan_for(geometry: Geometry, tiling: Tiling[int], short: bool, slow: bool) -> Plan:
    group, sizes = geometry.group, (tiling.step_k, tiling.input_chunk, tiling.weight_chunk)
    input_only, both = map(bool, prefetch(geometry, tiling))
    require_multiple("kAL1", tiling.input_chunk, geometry.slab_length)
    if short and geometry.short_group is not None:
        group, input_only, both = geometry.short_group, False, False
        sizes = cast("tuple[int, int, int]", short_group_chunking(geometry, tiling))
    step, input_chunk, weight_chunk = sizes

    def stream(chunk: int, prefetched: bool) -> Stream:
        chunk_steps = cdiv(chunk, step)
        return Stream(
            chunk, cdiv(steps, chunk_steps), chunk_steps, chunk == group.reduction, prefetched
        )

    length = align(group.reduction, geometry.step_granule)
    steps = cdiv(length, step)
    weight = None if tiling.bypass else stream(weight_chunk, both)
    return Plan(group, length, step, steps, stream(input_chunk, input_only or both), weight, slow)


def reach(axis: Axis, first: int, last: int) -> range:
    """The input along `axis` that the outputs from `first` to `last` need, without padding."""
    stop = last * axis.stride - axis.pad_before + axis.window
    return range(max(first * axis.stride - axis.pad_before, 0), min(stop, axis.size))


def unpadded(axis: Axis) -> range:
    """The outputs whose window meets no padding."""
    last = (axis.size + axis.pad_before - axis.window) // axis.stride
    return range(cdiv(axis.pad_before, axis.stride), last + 1)


def real_taps(axis: Axis, output: int) -> Taps:
    origin = output * axis.stride - axis.pad_before
    first, stop = cdiv(-origin, axis.dilation), cdiv(axis.size - origin, axis.dilation)
    return Taps(min(max(first, 0), axis.kernel), min(max(stop, 0), axis.kernel))


def input_chunk(geometry: Geometry, plan: Plan, block: InputBlock, index: int) -> InputChunk | None:
    """None for a chunk that is all padding on one side, which the kernel does not fetch."""
    taps = block.taps
    blocks, size = plan.group.channel_blocks, plan.input.chunk // geometry.slab_length
    slabs = min(size, plan.group.slabs - index * size)
    first_tap, count = index * size // blocks, max(slabs // blocks, 1)
    before, after = max(taps.first - first_tap, 0), max(first_tap + count - taps.stop, 0)
    if count <= max(before, after) or not block.rows * block.columns:
        return None
    last = geometry.pointwise and index == plan.input.chunks - 1
    return InputChunk(before * blocks, slabs - (before + after) * blocks, after * blocks, last)
