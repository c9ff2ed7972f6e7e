"""The M blocks and depth taps of a slice, counted by kind so that no tile has to be visited."""

from collections import Counter
from collections.abc import Iterable, Iterator
from math import gcd
from typing import NamedTuple

from tilesat.models.conv3d.geometry import Geometry, Group
from tilesat.models.expr import cdiv
from tilesat.models.pieces import pieces
from tilesat.models.problem import Axis


class Block(NamedTuple):
    """An M block, and the part of a real input plane that it reads."""

    positions: int
    rows: int
    columns: int


class Taps(NamedTuple):
    """The depth taps from `first` up to `stop` read real planes; the others read padding."""

    first: int
    stop: int


class LiveChunks(NamedTuple):
    """Sums over the input chunks that are fetched; the others lie wholly in the depth padding."""

    real_taps: int = 0
    padded_taps: int = 0
    copies: int = 0
    """One for each real tap of each chunk."""
    fills: int = 0
    length: int = 0
    steps: int = 0


def _runs(extent: int, size: int) -> Iterator[tuple[int, int, int]]:
    """The `pieces`, each after the start of the first one of its length."""
    start = 0
    for length, count in pieces(extent, size):
        yield start, length, count
        start += length * count


def m_blocks(geometry: Geometry, parts: Iterable[range], size: int) -> Counter[Block]:
    """The blocks of one output depth on the cores that hold `parts` of the M axis."""
    height, width = geometry.height, geometry.width
    blocks: Counter[Block] = Counter()
    for part in parts:
        if geometry.hw_mode:
            by_rows = _lines_read(height, 1, part.start, 1, len(part))
            for start, positions, count in _runs(geometry.out_width, size):
                for columns, across in _lines_read(width, 1, start, positions, count).items():
                    for rows, down in by_rows.items():
                        blocks[Block(positions, rows, columns)] += across * down
        else:
            for start, positions, count in _runs(len(part), size):
                read = _lines_read(height, geometry.out_width, part.start + start, positions, count)
                for rows, alike in read.items():
                    blocks[Block(positions, rows, width.size)] += alike
    return blocks


def _lines_read(axis: Axis, per_line: int, start: int, size: int, count: int) -> Counter[int]:
    """How many of `count` blocks, laid end to end from `start`, read each number of input lines.

    `per_line` positions make one output line of `axis`. Runs that touch the padding are halved.
    """
    first, last = start // per_line, (start + count * size - 1) // per_line
    top = first * axis.stride - axis.pad_before
    bottom = last * axis.stride - axis.pad_before + axis.window
    if count == 1 or first == last or bottom <= 0 or top >= axis.size:
        return Counter({max(min(bottom, axis.size) - max(top, 0), 0): count})
    if top < 0 or bottom > axis.size:
        half = count // 2
        lines = _lines_read(axis, per_line, start, size, half)
        lines.update(_lines_read(axis, per_line, start + half * size, size, count - half))
        return lines
    # A block crosses either `fewest` ends of output lines or one more.
    fewest = (size - 1) // per_line
    crossed = last - first - _blocks_starting_a_line(per_line, start + size, size, count - 1)
    taller, shortest = crossed - fewest * count, fewest * axis.stride + axis.window
    return +Counter({shortest: count - taller, shortest + axis.stride: taller})


def _blocks_starting_a_line(per_line: int, start: int, size: int, count: int) -> int:
    common = gcd(size, per_line)
    if start % common:
        return 0
    period = per_line // common
    first = -start // common * pow(size // common, -1, period) % period
    return len(range(first, count, period))


def depth_taps(depth: Axis, outputs: int) -> Counter[Taps]:
    """The real taps of the first `outputs` output depths."""

    def tap_reaching(distance: int) -> int:
        return min(max(cdiv(distance, depth.dilation), 0), depth.kernel)

    origins = range(-depth.pad_before, outputs * depth.stride - depth.pad_before, depth.stride)
    first_inner = min(cdiv(depth.pad_before, depth.stride), outputs)
    inner = range(
        origins.start + first_inner * depth.stride, depth.size - depth.window + 1, depth.stride
    )
    inner_count = min(len(inner), outputs - first_inner)
    edges = (*origins[:first_inner], *origins[first_inner + inner_count :])
    taps = Counter(Taps(tap_reaching(-plane), tap_reaching(depth.size - plane)) for plane in edges)
    taps[Taps(0, depth.kernel)] += inner_count
    return taps


def live_chunks(
    geometry: Geometry, group: Group, depths: Counter[Taps], chunk: int, step: int
) -> LiveChunks:
    """Summed over `depths`, for chunks that keep rule `kal1-depth`."""
    totals = LiveChunks()
    for taps, count in depths.items():
        one_depth = _live_chunks_of(geometry, group, taps, chunk, step)
        totals = LiveChunks(
            *(total + count * x for total, x in zip(totals, one_depth, strict=True))
        )
    return totals


def _live_chunks_of(
    geometry: Geometry, group: Group, taps: Taps, chunk: int, step: int
) -> LiveChunks:
    tap, real = group.tap_length, taps.stop - taps.first
    first, stop = taps.first * tap // chunk, cdiv(taps.stop * tap, chunk)
    if taps.first == geometry.depth.kernel or first == stop:
        return LiveChunks()
    start, end = first * chunk, min(stop * chunk, group.reduction)
    return LiveChunks(
        real_taps=real,
        padded_taps=(end - start) // tap - real,
        copies=stop - first if chunk < tap else real,
        fills=(start < taps.first * tap) + (end > taps.stop * tap),
        length=end - start,
        steps=sum(count * cdiv(length, step) for length, count in pieces(end - start, chunk)),
    )
