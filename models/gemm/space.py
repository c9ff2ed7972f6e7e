"""MatMulV3's variables. docs/operators/gemm.md argues why nothing left out can be better."""

from collections.abc import Mapping
from dataclasses import replace

from tilesat.models.chip import Chip
from tilesat.models.expr import Num, align, cdiv, ceil_div, eq, implies, limits, maximum, where
from tilesat.models.gemm import buffers
from tilesat.models.gemm.geometry import Geometry
from tilesat.models.gemm.tiling import A_NAMES, B_NAMES, SIDE_FIELDS, Side, Tiling
from tilesat.models.limits import MOST_GEMM_SIZE
from tilesat.models.space import Space
from tilesat.models.timing import Timing
from tilesat.models.units import ACCUMULATOR_BYTES

_Pair = tuple[Num, Num]
_DIGIT = 1024
_CHUNK_FIELDS = SIDE_FIELDS["chunk_steps"] + SIDE_FIELDS["depth"]


def declare(geometry: Geometry, space: Space) -> Tiling[Num]:
    problem, chip = geometry.problem, geometry.chip
    thinnest = geometry.element_bytes * geometry.k_granule
    widest = chip.l0c_bytes // (16 * ACCUMULATOR_BYTES)
    base_m, tile_m = _sizes(space, A_NAMES, problem.m, min(chip.l0a_bytes // thinnest, widest))
    base_n, tile_n = _sizes(space, B_NAMES, problem.n, min(chip.l0b_bytes // thinnest, widest))
    tiles = ceil_div(problem.m, tile_m), ceil_div(problem.n, tile_n)
    cores = _cores(space, chip, tiles[0] * tiles[1])
    l0_slots = _l0_slots(space)
    l1_double = space.flag("two slots of A"), space.flag("two slots of B")
    step_k = _step_k(geometry, space)
    chunk_steps = _chunk_steps(geometry, space, step_k)
    groups, group_tiles = _groups(geometry, space, tiles)
    if any(map(space.least, _CHUNK_FIELDS)):
        # Otherwise the screen would learn last that the chunks asked for do not fit.
        space.decide_first(base_m, base_n, *chunk_steps, *l1_double)
    elif _waits_for_hbm(geometry):
        space.decide_first(base_m, base_n, cores, *groups)

    def side(i: int, names: Mapping[str, str], base: Num, tile: Num) -> Side[Num]:
        chunk_bases = _lowest(space, names["chunk_bases"], 1, chip.l1_bytes)
        return Side(
            tile=tile,
            base=base,
            chunk_steps=chunk_steps[i],
            chunk_bases=chunk_bases,
            depth=(1 + l1_double[i]) * chunk_steps[i] * chunk_bases,
            l1_double=l1_double[i],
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
        reserved_l1_bytes=0,
        iterate_order=_lowest(space, "iterateOrder", 0, 1),
        tile_order=_lowest(space, "l2IterateOrder", 0, 2),
    )
    if space.may_prune("dbL0C"):
        return replace(tiling, l0c_slots=1 + (2 * buffers.l0c_bytes(tiling) <= chip.l0c_bytes))
    return replace(tiling, l0c_slots=space.choose("dbL0C", (1, 2)))


def _waits_for_hbm(geometry: Geometry) -> bool:
    """Roughly: reading each tensor once takes longer than the products."""
    problem, chip = geometry.problem, geometry.chip
    fractals = problem.batch * geometry.fractals(problem.m, problem.n, problem.k)
    return bool(geometry.footprint * chip.cores > fractals * Timing(chip, 1).hbm_rate)


def _lowest(space: Space, name: str, low: int, high: int) -> int:
    """For a field whose larger values gain nothing: the least that the user allows."""
    return min(max(space.least(name), low), high)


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


def _step_k(geometry: Geometry, space: Space) -> Num:
    chip = geometry.chip
    room = min(chip.l0a_bytes, chip.l0b_bytes) // (16 * geometry.element_bytes)
    useful = align(max(geometry.padded_k, space.least("baseK")), geometry.k_granule)
    return space.multiples("baseK", geometry.k_granule, min(useful, room))


def _chunk_steps(geometry: Geometry, space: Space, step_k: Num) -> _Pair:
    """stepKa and stepKb, as the smaller one and the whole number that gives the other."""
    k, room = geometry.problem.k, geometry.chip.l1_bytes // (16 * 16 * geometry.element_bytes)
    asked = min(max(map(space.least, _CHUNK_FIELDS)), room)
    most = min(max(cdiv(k, geometry.k_granule), asked), room)
    b_is_longer = space.flag("B's chunk is longer")
    shorter = space.multiples("steps of the shorter chunk", 1, most)
    ratio = space.multiples("shorter chunks in the longer", 1, most)
    space.require(implies(b_is_longer, ratio > 1))
    # A chunk that holds all of K grows no further, unless the user asks for it.
    enough = maximum(ceil_div(k, step_k), asked)
    space.require(shorter <= enough)
    space.require((ratio - 1) * shorter < enough)
    return shorter * where(b_is_longer, 1, ratio), shorter * where(b_is_longer, ratio, 1)


def _groups(geometry: Geometry, space: Space, tiles: _Pair) -> tuple[_Pair, _Pair]:
    """How many groups there are on each axis, and how many tiles each has."""
    fits_l2 = geometry.footprint <= Timing(geometry.chip, 1).usable_l2_bytes
    if fits_l2 and not _any_limited(space, "groups", "group_tiles"):
        return (1, 1), tiles
    most = [limits(count)[1] for count in tiles]
    m, n = (1 + _below(space, name, most[i]) for i, name in enumerate(SIDE_FIELDS["groups"]))
    if not _any_limited(space, "group_tiles"):
        return (m, n), (ceil_div(tiles[0], m), ceil_div(tiles[1], n))
    rows, columns = (
        _below(space, name, max(most[i], min(space.least(name), MOST_GEMM_SIZE)) + 1)
        for i, name in enumerate(SIDE_FIELDS["group_tiles"])
    )
    return (m, n), (rows, columns)


def _below(space: Space, name: str, limit: int) -> Num:
    """A number from 0 on, in two digits: one variable with a million options is slow to set up."""
    high = space.choose(f"{name}, high digit", range(0, limit, _DIGIT))
    return high + space.choose(name, range(min(limit, _DIGIT)))
