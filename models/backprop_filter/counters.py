"""Exactly what the kernel moves and computes, in closed form over classes of equal slices."""

from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple, cast

from tilesat.models.backprop_filter.channels import Channels
from tilesat.models.backprop_filter.cuts import Cut, cut
from tilesat.models.backprop_filter.geometry import SMALL_MMAD, Geometry
from tilesat.models.backprop_filter.legality import is_row_wise
from tilesat.models.backprop_filter.nest import Nest
from tilesat.models.backprop_filter.rows import loads_by_slice
from tilesat.models.backprop_filter.tiling import Tiling
from tilesat.models.expr import Num, align, cdiv
from tilesat.models.notes import Macs
from tilesat.models.pieces import pieces
from tilesat.models.units import BLOCK_BYTES, LONGEST_GAP, MOST_BURSTS

COUNTERS = (
    "calls",
    *(f"{x}_{what}" for x in "ab" for what in ("loads", "pong_loads", "copies", "bursts", "bytes")),
    *("fill_count", "fill_bytes", "l0a_loads", "l0a_bytes", "l0b_loads", "l0b_bytes"),
    *("mmad_count", "mmad_fractals", "mmad_barriers"),
    *("fixpipe_count", "fixpipe_bytes", "atomic_bytes"),
)
"""Those that are sums. The sizes follow them."""


class _Passes(NamedTuple):
    """So many passes of groups of so many channel blocks, of which so many are odd groups."""

    total: int
    blocks: int
    odd: int


def counters(geometry: Geometry, tiling: Tiling[int]) -> dict[str, int]:
    nest = Nest(geometry, tiling)
    loads = loads_by_slice(geometry, tiling.slice_rows, tiling.x_steps * tiling.step_k)
    plane: Counter[str] = Counter()
    for height, slices in _sizes(nest.rows.slices):
        positions = height * geometry.out_width
        rows = {loaded: count for (of, loaded), count in loads.items() if of == height}
        for part in (_dy_loads(nest, tiling, positions), _products(nest, tiling.step_k, positions)):
            plane.update({name: slices * amount for name, amount in part.items()})
        plane.update(_x_loads(nest, tiling, positions, slices, rows))
    sizes = {"l1_bytes": nest.l1_bytes, "l0c_bytes": nest.l0c_bytes, "b_peak": nest.x_peak}
    sums = {name: geometry.planes * plane[name] for name in COUNTERS}
    return sums | cast("dict[str, int]", sizes)


def macs(geometry: Geometry) -> Macs:
    return Macs(geometry.useful_macs, geometry.cube_macs)


def _sizes(slices: Cut) -> list[tuple[int, int]]:
    """As `pieces`, for a cut that is already made."""
    count, full, last = cast("tuple[int, int, int]", (slices.count, slices.full, slices.last))
    return [(last, count)] if full == last else [(full, count - 1), (last, 1)]


def _passes(own: Channels, other: Channels, resident: bool, is_outer: bool) -> Iterator[_Passes]:
    repeats = other.slices.count if resident and is_outer else other.tiles
    for blocks, slices in _sizes(own.slices):
        covering, tiles = own.covering(blocks), cut(own.tiles_in(blocks), own.group)
        last = tiles.count - 1
        whole = last - covering.clipped
        in_last = covering.total - last * covering.each + covering.clipped
        for first, stop, held, in_group in (
            (0, whole, covering.each, own.group),
            (whole, last, covering.each - 1, own.group),
            (last, last + 1, in_last, tiles.last),
        ):
            each: Num = slices * repeats * (1 if resident else in_group)
            amounts = each * (stop - first), held, each * (stop // 2 - first // 2)
            yield _Passes(*cast("tuple[int, int, int]", amounts))


def _pong_loads(passes: _Passes, chunks: int, slots: int) -> int:
    """With an odd number of chunks, odd groups start in the second slot."""
    return (slots - 1) * (passes.total * (chunks // 2) + passes.odd * (chunks % 2))


def _dy_loads(nest: Nest, tiling: Tiling[int], positions: int) -> Counter[str]:
    geometry, length = nest.geometry, tiling.dy_steps * tiling.step_k
    chunks = cdiv(positions, length)
    split = sum(
        count
        for size, count in pieces(positions, length)
        if geometry.positions - size > LONGEST_GAP
    )
    counts: Counter[str] = Counter()
    for passes in _passes(nest.dy, nest.x, chunks <= tiling.dy_slots, not tiling.x_is_outer):
        filled = passes.total * (passes.blocks % 2) * (geometry.block_channels < 16)
        counts.update(
            a_loads=passes.total * chunks,
            a_pong_loads=_pong_loads(passes, chunks, tiling.dy_slots),
            a_copies=passes.total * (chunks - split + split * passes.blocks),
            a_bursts=passes.total * chunks * passes.blocks,
            a_bytes=passes.total * passes.blocks * positions * BLOCK_BYTES,
            fill_count=filled * chunks,
            fill_bytes=filled * positions * BLOCK_BYTES,
        )
    return counts


def _x_loads(
    nest: Nest, tiling: Tiling[int], positions: int, slices: int, rows: dict[int, int]
) -> Counter[str]:
    """For `slices` row slices of one height; `rows` counts their chunks by the rows loaded."""
    geometry, chunks = nest.geometry, cdiv(positions, tiling.x_steps * tiling.step_k)
    counts: Counter[str] = Counter()
    for passes in _passes(nest.x, nest.dy, chunks <= tiling.x_slots, bool(tiling.x_is_outer)):
        counts["b_pong_loads"] += slices * _pong_loads(passes, chunks, tiling.x_slots)
        for loaded, count in rows.items():
            loads, row_wise = passes.total * count, is_row_wise(geometry, loaded)
            counts.update(
                b_loads=loads,
                b_copies=loads * cdiv(passes.blocks, 1 if row_wise else MOST_BURSTS),
                b_bursts=loads * passes.blocks * (loaded if row_wise else 1),
                b_bytes=loads * passes.blocks * loaded * geometry.row_bytes,
            )
    return counts


def _tile_sizes(axis: Channels) -> list[tuple[int, int]]:
    """In elements."""
    return [
        (size * axis.block, slices * count)
        for blocks, slices in _sizes(axis.slices)
        for size, count in pieces(blocks * axis.taps, cast("int", axis.tile))
    ]


def _products(nest: Nest, step_k: int, positions: int) -> dict[str, int]:
    geometry, steps = nest.geometry, cdiv(positions, step_k)
    tiles = nest.dy.tiles * nest.x.tiles
    depth = sum(count * align(size, 16) for size, count in pieces(positions, step_k))
    line = 16 * geometry.element_bytes * depth
    pairs = product(_tile_sizes(nest.dy), _tile_sizes(nest.x))
    small = sum(of_m * of_n for (m, of_m), (n, of_n) in pairs if m * n < SMALL_MMAD)
    area = nest.dy.fractals * nest.x.fractals
    amounts = {
        "calls": nest.channel_slices,
        **dict.fromkeys(("l0a_loads", "l0b_loads", "mmad_count"), tiles * steps),
        "l0a_bytes": line * nest.dy.fractals * nest.x.tiles,
        "l0b_bytes": line * nest.x.fractals * nest.dy.tiles,
        "mmad_fractals": area * cdiv(positions, geometry.block_channels),
        "mmad_barriers": small * steps,
        "fixpipe_count": tiles,
        **dict.fromkeys(("fixpipe_bytes", "atomic_bytes"), nest.sum_bytes),
    }
    return cast("dict[str, int]", amounts)
