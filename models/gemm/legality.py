"""The rules, applied to a tiling."""

from collections.abc import Iterator

from tilesat.models.expr import Num, any_of, ceil_div, divides, eq
from tilesat.models.gemm import buffers, rules
from tilesat.models.gemm.dealing import cuts
from tilesat.models.gemm.geometry import Geometry
from tilesat.models.gemm.tiling import A_NAMES, B_NAMES, FREE_FIELDS, Tiling, completed
from tilesat.models.kernel import Fields
from tilesat.models.rules import FIELD_RANGE, Check, Rule
from tilesat.models.units import ACCUMULATOR_BYTES

_LARGEST_FIELD = 2**31 - 1
_RANGES = {
    **dict.fromkeys(("dbL0A", "dbL0B", "dbL0C"), (1, 2)),
    **dict.fromkeys(("l2MTileBlock", "l2NTileBlock"), (0, _LARGEST_FIELD)),
    **dict.fromkeys(("iterateOrder", "tilingEnable"), (0, 1)),
    "l2IterateOrder": (0, 2),
}


def range_checks(fields: Fields) -> Iterator[Check]:
    given = completed(fields)
    for name in (*FREE_FIELDS, "tilingEnable"):
        yield FIELD_RANGE.within(name, given[name], *_RANGES.get(name, (1, _LARGEST_FIELD)))


def checks(geometry: Geometry, tiling: Tiling[Num]) -> Iterator[Check]:
    yield rules.CORE_COUNT.at_most("usedCoreNum", tiling.cores, geometry.chip.cores)
    yield rules.L0_GRANULE.multiple("baseK", tiling.step_k, geometry.k_granule)
    yield from _capacities(geometry, tiling)
    a, b = tiling.a, tiling.b
    steps = ceil_div(geometry.problem.k, tiling.step_k)
    chunks = ceil_div(steps, a.chunk_steps), ceil_div(steps, b.chunk_steps)
    yield _nested(rules.CHUNK_COUNTS_NEST, "A has {a} chunks and B has {b}", *chunks)
    yield _nested(
        rules.CHUNK_STEPS_NEST, "stepKa is {a} and stepKb is {b}", a.chunk_steps, b.chunk_steps
    )
    for side, cut, names in zip(
        (a, b), cuts(geometry.problem, tiling), (A_NAMES, B_NAMES), strict=True
    ):
        yield rules.L0_GRANULE.multiple(names["base"], side.base, 16)
        chunk = side.chunk_steps * side.chunk_bases
        yield rules.L1_DEPTH.check(
            any_of(eq(side.depth, chunk), eq(side.depth, 2 * chunk)),
            names["depth"] + " is {depth}, but a chunk has {chunk} base blocks",
            depth=side.depth,
            chunk=chunk,
        )
        yield rules.WIDE_CHUNK.check(
            side.chunk_steps >= steps,
            names["chunk_bases"] + " is {bases}, but a chunk holds {held} of {steps} steps",
            when=side.chunk_bases > 1,
            bases=side.chunk_bases,
            held=side.chunk_steps,
            steps=steps,
        )
        yield rules.ONE_BASE_BLOCK.at_most(names["tile"], side.tile, side.base)
        yield rules.L2_GROUPS.check(
            cut.last_group_tiles > 0,
            names["groups"] + " is {groups}, but {tiles} tiles fill fewer groups of {each}",
            groups=cut.groups,
            tiles=cut.tiles,
            each=cut.group_tiles,
        )


def _nested(rule: Rule, numbers: str, a: Num, b: Num) -> Check:
    holds = any_of(divides(a, b), divides(b, a))
    return rule.check(holds, numbers + "; neither divides the other", a=a, b=b)


def _capacities(geometry: Geometry, tiling: Tiling[Num]) -> Iterator[Check]:
    chip = geometry.chip
    l0a, l0b = (buffers.l0_bytes(geometry, tiling, side) for side in (tiling.a, tiling.b))
    yield rules.L0A_CAPACITY.at_most("the L0A allocation in bytes", l0a, chip.l0a_bytes)
    yield rules.L0B_CAPACITY.at_most("the L0B allocation in bytes", l0b, chip.l0b_bytes)
    l0c = buffers.l0c_bytes(tiling)
    yield rules.L0C_CAPACITY.at_most("the L0C allocation in bytes", l0c, chip.l0c_bytes)
    l1 = buffers.l1_bytes(geometry, tiling)
    yield rules.L1_CAPACITY.at_most(
        "the L1 allocation in bytes", l1, chip.l1_bytes + tiling.reserved_l1_bytes
    )
    yield rules.BIAS_TABLE.at_most(
        "a tile's bias in bytes",
        ACCUMULATOR_BYTES * tiling.b.base,
        chip.bias_table_bytes,
        when=geometry.problem.bias,
    )
