"""A GEMM as files of measurements describe it: a grid of cores, each with one block of C."""

from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

import msgspec

from tilesat.models.expr import Num, align, cdiv
from tilesat.models.gemm.geometry import Matrix, Product
from tilesat.models.gemm.schedule import Schedule, Stream
from tilesat.models.gemm.spill import Reuse
from tilesat.models.gemm.transfers import Access
from tilesat.models.problem import Gemm
from tilesat.models.values import checked

_Size = Annotated[int, msgspec.Meta(ge=1, le=2**31)]
_Buffers = Annotated[int, msgspec.Meta(ge=1, le=2)]


class GridTiling(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Sizes are elements. Without an L1 size, the core's whole share stays in L1."""

    m_l0: _Size
    k_l0: _Size
    n_l0: _Size
    batch_cores: _Size = 1
    m_cores: _Size = 1
    n_cores: _Size = 1
    a_l1_m: _Size | None = None
    a_l1_k: _Size | None = None
    b_l1_n: _Size | None = None
    b_l1_k: _Size | None = None
    a_l1_batch: _Size = 1
    b_l1_batch: _Size = 1
    a_l1_buffers: _Buffers = 1
    b_l1_buffers: _Buffers = 1
    a_l0_buffers: _Buffers = 2
    b_l0_buffers: _Buffers = 2
    c_l0_buffers: _Buffers = 1
    b_l0_resident: bool | int = False
    l2_m_passes: _Size = 1
    # These three are accepted and play no part: the grid gives the shares.
    single_core_m: _Size | None = None
    single_core_n: _Size | None = None
    unit_flag: bool | int = True


class Layout(msgspec.Struct, frozen=True):
    """A matrix is row-major if its format is "ND" or is left out; null counts as fractal."""

    a: str | None = "ND"
    b: str | None = "ND"
    c: str | None = "ND"
    b_batched: bool = True


def is_grid_tiling(fields: Mapping[str, int]) -> bool:
    return not fields.keys().isdisjoint(GridTiling.__struct_fields__)


class _Side(NamedTuple):
    """An operand's share on the busiest core, and the part of it that L1 holds."""

    matrix: Matrix
    share: int
    tiles: int
    block: int
    chunk: int

    @classmethod
    def of(
        cls, matrix: Matrix, cores: int, tile: int, block: int | None, chunk: int | None
    ) -> "_Side":
        share, k = align(cdiv(matrix.width, cores), 16), matrix.length
        return cls(matrix, share, cdiv(share, tile), min(block or share, share), min(chunk or k, k))

    @property
    def blocks(self) -> int:
        return cdiv(self.share, self.block)

    @property
    def holds_whole_k(self) -> bool:
        return self.chunk == self.matrix.length

    def fetch(self, sweeps: int, entries: int, entries_per_fetch: int) -> Access:
        """The share of `entries` batch entries, each read `sweeps` times."""
        one = self.matrix.access(self.block, self.matrix.length, self.chunk)
        width = sweeps * entries * self.share
        return one._replace(
            size=one.size * width // self.block,
            rows=one.rows * width // self.block,
            instructions=one.instructions * self.blocks * sweeps * cdiv(entries, entries_per_fetch),
        )


def _sweeps(a: _Side, b: _Side) -> tuple[int, int]:
    """An operand is read again for each tile of the other, unless L1 holds its whole K."""
    if not (a.holds_whole_k and b.holds_whole_k):
        return 1 if a.holds_whole_k else b.tiles, 1 if b.holds_whole_k else a.tiles
    # One of the two must be the inner loop. Take the order that reads less.
    a_is_inner = a.share * (b.blocks - 1) < b.share * (a.blocks - 1)
    return (b.blocks, 1) if a_is_inner else (1, a.blocks)


def grid_schedule(
    problem: Gemm, fields: Mapping[str, int], described: Mapping[str, Any]
) -> Schedule:
    """`described` may hold a `layout`, and a `kernel` name, which tells of the Matmul library."""
    tiling: GridTiling = checked("tiling", fields, GridTiling)
    layout: Layout = checked("layout", described.get("layout") or {}, Layout)
    product = Product(problem)
    a_matrix, b_matrix, c = (
        matrix._replace(row_major=(form or "").upper() == "ND")
        for matrix, form in ((product.a, layout.a), (product.b, layout.b), (product.c, layout.c))
    )
    a = _Side.of(a_matrix, tiling.m_cores, tiling.m_l0, tiling.a_l1_m, tiling.a_l1_k)
    b = _Side.of(b_matrix, tiling.n_cores, tiling.n_l0, tiling.b_l1_n, tiling.b_l1_k)
    entries = cdiv(problem.batch, tiling.batch_cores)
    cores = cdiv(problem.batch, entries) * cdiv(problem.m, a.share) * cdiv(problem.n, b.share)
    tile_steps = cdiv(problem.k, tiling.k_l0)
    b_entries = entries if layout.b_batched else 1

    def stream(side: _Side, fetch: Access, l1_buffers: int, loads: int, l0_double: Num) -> Stream:
        """`loads` counts how often the whole share goes to L0."""
        l0_bytes = loads * side.share * product.padded_k * product.element_bytes
        l0_loads = loads * side.tiles * tile_steps
        moved = cores * fetch.size
        return Stream(fetch, side.chunk, l1_buffers == 2, l0_bytes, l0_loads, l0_double, moved)

    a_sweeps, b_sweeps = _sweeps(a, b)
    b_stays = b.holds_whole_k and b.blocks == 1
    a_fetch = a.fetch(a_sweeps, entries, tiling.a_l1_batch)
    b_fetch = b.fetch(b_sweeps, b_entries if b_stays else entries, tiling.b_l1_batch)
    a_loads = entries * (1 if tile_steps == 1 else b.tiles)
    b_loads = b_entries if tiling.b_l0_resident else entries * a.tiles
    b_l0_hidden = tiling.b_l0_buffers == 2 or bool(tiling.b_l0_resident)

    output = c.access(entries * a.share, b.share, min(tiling.n_l0, b.share))
    tiles = entries * a.tiles * b.tiles
    b_size = b_matrix.size * (problem.batch if layout.b_batched else 1)
    others = problem.batch * (a_matrix.size + c.size)
    passes = tiling.l2_m_passes
    reads = cores * (a_fetch.size + b_fetch.size)
    return Schedule(
        busy_cores=cores,
        calls=1,
        rounds=1,
        tiles=tiles,
        k=problem.k,
        tile_steps=tile_steps,
        a=stream(a, a_fetch, tiling.a_l1_buffers, a_loads, tiling.a_l0_buffers == 2),
        b=stream(b, b_fetch, tiling.b_l1_buffers, b_loads, b_l0_hidden),
        bias_bytes=product.bias_bytes * b.share,
        bias_loads=problem.bias * b.tiles,
        fractals=entries * product.fractals(a.share, b.share, product.padded_k),
        is_plain_float32=product.is_plain_float32,
        uses_library=str(described.get("kernel")).lower().startswith("matmul"),
        output=output._replace(instructions=tiles),
        output_chip_bytes=problem.batch * c.size,
        bias_chip_bytes=cores * product.bias_bytes * b.share,
        l0c_double=tiling.c_l0_buffers == 2,
        reuse=Reuse(others + b_size, others // passes + b_size, (passes - 1) * b_size, reads),
    )
