"""MatMulV3's variables. docs/operators/gemm.md argues why nothing left out can be better."""

from collections.abc import Mapping
from dataclasses import replace

from tilesat.models.chip import Chip
from tilesat.models.expr import Num, align, cdiv, ceil_div, eq, limits, minimum
from tilesat.models.gemm import buffers
from tilesat.models.gemm.geometry import ACCUMULATOR_BYTES, Geometry
from tilesat.models.gemm.tiling import A_NAMES, B_NAMES, SIDE_FIELDS, Side, Tiling
from tilesat.models.space import Space
from tilesat.models.timing import Timing

_Pair = tuple[Num, Num]


def declare(geometry: Geometry, chip: Chip, space: Space) -> Tiling[Num]:
    problem = geometry.problem
    thinnest = geometry.element_bytes * geometry.k_granule
    widest = chip.l0c_bytes // (16 * ACCUMULATOR_BYTES)
    base_m, tile_m = _sizes(space, A_NAMES, problem.m, min(chip.l0a_bytes // thinnest, widest))
    base_n, tile_n = _sizes(space, B_NAMES, problem.n, min(chip.l0b_bytes // thinnest, widest))
    tiles = ceil_div(problem.m, tile_m), ceil_div(problem.n, tile_n)
    cores = _cores(space, chip, tiles[0] * tiles[1])
    l0_slots = _l0_slots(space)
    step_k = _step_k(geometry, chip, space)
    l1_slots = space.choose("slots of A", (1, 2)), space.choose("slots of B", (1, 2))
    chunk_steps = _chunk_steps(geometry, chip, space, step_k)
    groups, group_tiles = _groups(geometry, chip, space, tiles)

    def side(i: int, names: Mapping[str, str], base: Num, tile: Num) -> Side[Num]:
        chunk_bases = max(space.least(names["chunk_bases"]), 1)
        return Side(
            tile=tile,
            base=base,
            chunk_steps=chunk_steps[i],
            chunk_bases=chunk_bases,
            depth=l1_slots[i] * chunk_steps[i] * chunk_bases,
            l0_slots=l0_slots[i],
            groups=groups[i],
            group_tiles=group_tiles[i],
        )

    tiling = Tiling(
        cores=cores,
        a=side(0, A_NAMES, base_m, tile_m),
        b=side(1, B_NAMES, base_n, tile_n),
        step_k=step_k,
        l0c_slots=1,
        iterate_order=min(max(space.least("iterateOrder"), 0), 1),
        tile_order=min(max(space.least("l2IterateOrder"), 0), 2),
    )
    space.require(buffers.l1_bytes(geometry, tiling) <= chip.l1_bytes)
    if space.may_prune("dbL0C"):
        return replace(tiling, l0c_slots=1 + (2 * buffers.l0c_bytes(tiling) <= chip.l0c_bytes))
    return replace(tiling, l0c_slots=space.choose("dbL0C", (1, 2)))


def _any_limited(space: Space, *members: str) -> bool:
    return any(space.is_limited(name) for member in members for name in SIDE_FIELDS[member])


def _sizes(space: Space, names: Mapping[str, str], size: int, room: int) -> _Pair:
    """The base block and the tile on one axis."""
    base_name, tile_name = names["base"], names["tile"]
    most = min(align(max(size, space.least(base_name), space.least(tile_name)), 16), room)
    base = space.multiples(base_name, 16, most)
    if space.may_prune(base_name, tile_name):
        return base, base
    return base, space.multiples(tile_name, 1 if space.is_limited(tile_name) else 16, most)


def _cores(space: Space, chip: Chip, tiles: Num) -> Num:
    cores = space.multiples("usedCoreNum", 1, chip.cores)
    if space.may_prune("usedCoreNum", "busy_cores"):
        # Of the counts that leave the busiest core equally many tiles, the smallest is best.
        space.require(eq(cores, ceil_div(tiles, ceil_div(tiles, cores))))
    return cores


def _l0_slots(space: Space) -> _Pair:
    slots = space.choose("dbL0A", (1, 2))
    return slots, space.choose("dbL0B", (1, 2)) if _any_limited(space, "l0_slots") else slots


def _step_k(geometry: Geometry, chip: Chip, space: Space) -> Num:
    room = min(chip.l0a_bytes, chip.l0b_bytes) // (16 * geometry.element_bytes)
    useful = align(max(geometry.padded_k, space.least("baseK")), geometry.k_granule)
    return space.multiples("baseK", geometry.k_granule, min(useful, room))


def _chunk_steps(geometry: Geometry, chip: Chip, space: Space, step_k: Num) -> _Pair:
    room = chip.l1_bytes // (16 * 16 * geometry.element_bytes)
    if _any_limited(space, "chunk_steps", "depth"):
        return space.multiples("stepKa", 1, room), space.multiples("stepKb", 1, room)
    # A chunk that holds all of K grows further only to become a multiple of the other.
    steps = ceil_div(geometry.problem.k, step_k)
    most = min(2 * cdiv(geometry.problem.k, geometry.k_granule) - 1, room)
    a, b = space.multiples("stepKa", 1, most), space.multiples("stepKb", 1, most)
    for condition in (a < 2 * steps, a < b + steps, b < a + steps, minimum(a, b) <= steps):
        space.require(condition)
    return a, b


def _groups(geometry: Geometry, chip: Chip, space: Space, tiles: _Pair) -> tuple[_Pair, _Pair]:
    """How many groups there are on each axis, and how many tiles each has."""
    fits_l2 = geometry.footprint <= Timing(chip, 1).usable_l2_bytes
    if fits_l2 and not _any_limited(space, "groups", "group_tiles"):
        return (1, 1), tiles
    most = [limits(count)[1] for count in tiles]
    m, n = (space.multiples(name, 1, most[i]) for i, name in enumerate(SIDE_FIELDS["groups"]))
    if not _any_limited(space, "group_tiles"):
        return (m, n), (ceil_div(tiles[0], m), ceil_div(tiles[1], n))
    rows, columns = (
        space.choose(name, range(max(most[i], min(space.least(name), 2**20)) + 1))
        for i, name in enumerate(SIDE_FIELDS["group_tiles"])
    )
    return (m, n), (rows, columns)
