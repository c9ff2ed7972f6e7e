"""MatMulV3's objective: a tiling as a schedule of the GEMM pipe model."""

from tilesat.models.chip import RESERVED_BYTES
from tilesat.models.costgraph import Buffer, Cost, Place
from tilesat.models.expr import Num, ceil_div, excess, floor_div, implied, minimum, round_up
from tilesat.models.gemm import buffers, pipes
from tilesat.models.gemm.dealing import cuts
from tilesat.models.gemm.geometry import Geometry, Matrix
from tilesat.models.gemm.schedule import Schedule, Stream
from tilesat.models.gemm.spill import Reuse
from tilesat.models.gemm.tiling import Side, Tiling


def cost(geometry: Geometry, tiling: Tiling[Num]) -> Cost:
    chip = geometry.chip
    occupied = (
        Buffer(Place.L1, buffers.l1_bytes(geometry, tiling), chip.l1_bytes + RESERVED_BYTES),
        Buffer(Place.L0A, buffers.l0_bytes(geometry, tiling, tiling.a), chip.l0a_bytes),
        Buffer(Place.L0B, buffers.l0_bytes(geometry, tiling, tiling.b), chip.l0b_bytes),
        Buffer(Place.L0C, buffers.l0c_bytes(tiling), chip.l0c_bytes),
    )
    return pipes.cost(chip, _schedule(geometry, tiling), occupied)


def _schedule(geometry: Geometry, tiling: Tiling[Num]) -> Schedule:
    """A round is one tile. Which core gets the smaller tiles at the edges is left out."""
    problem, a, b = geometry.problem, geometry.a, geometry.b
    rows, columns = cuts(problem, tiling)
    tiles = rows.tiles * columns.tiles
    m, n = a.whole_fractals(tiling.a.tile), b.whole_fractals(tiling.b.tile)
    steps = ceil_div(problem.k, _step_k(geometry, tiling))

    def stream(matrix: Matrix, side: Side[Num], width: Num, reads: Num) -> Stream:
        chunk = minimum(_chunk(geometry, tiling, side), problem.k)
        return Stream(
            fetch=matrix.access(width, problem.k, chunk),
            chunk=chunk,
            l1_double=side.l1_double,
            l0_bytes=geometry.element_bytes * geometry.padded_k * round_up(width, 16),
            l0_loads=steps,
            l0_double=tiling.l0_double,
            chip_bytes=problem.batch * matrix.size * reads,
        )

    return Schedule(
        busy_cores=minimum(tiling.cores, tiles),
        calls=problem.batch,
        rounds=ceil_div(tiles, tiling.cores),
        tiles=1,
        k=problem.k,
        tile_steps=steps,
        a=stream(a, tiling.a, m, columns.tiles),
        b=stream(b, tiling.b, n, rows.tiles),
        bias_bytes=geometry.bias_bytes * n,
        bias_loads=int(problem.bias),
        fractals=geometry.fractals(m, n, geometry.padded_k),
        is_plain_float32=geometry.is_plain_float32,
        uses_library=True,
        output=geometry.c.access(m, n, n)._replace(instructions=1, rows=m),
        output_chip_bytes=problem.batch * geometry.c.size,
        bias_chip_bytes=problem.batch * geometry.bias_bytes * problem.n * rows.tiles,
        l0c_double=tiling.l0c_slots > 1,
        reuse=reuse(geometry, tiling),
    )


def _step_k(geometry: Geometry, tiling: Tiling[Num]) -> Num:
    """baseK, and for the screen how long L0A and L0B let it be."""
    chip, row = geometry.chip, geometry.element_bytes * (1 + tiling.l0_double)
    room = minimum(chip.l0a_bytes // (row * tiling.a.base), chip.l0b_bytes // (row * tiling.b.base))
    return implied(tiling.step_k, at_most=room // geometry.k_granule * geometry.k_granule)


def _chunk(geometry: Geometry, tiling: Tiling[Num], side: Side[Num]) -> Num:
    """A chunk's length along K, and for the screen how long L1 lets it be."""
    other = tiling.b if side is tiling.a else tiling.a
    elements = geometry.chip.l1_bytes // geometry.element_bytes
    left = excess(elements, other.base * other.depth * tiling.step_k)
    room = floor_div(left, side.base * (1 + side.l1_double))
    return implied(side.chunk_steps * tiling.step_k, at_most=room)


def reuse(geometry: Geometry, tiling: Tiling[Num]) -> Reuse:
    problem, a, b, c = geometry.problem, geometry.a, geometry.b, geometry.c
    rows, columns = cuts(problem, tiling)
    m, n = (
        minimum(cut.largest_group_tiles * matrix.whole_fractals(side.tile), matrix.width)
        for cut, matrix, side in ((rows, a, tiling.a), (columns, b, tiling.b))
    )
    return Reuse(
        footprint=geometry.footprint,
        working_set=geometry.element_bytes * problem.k * (m + n) + c.element_bytes * m * n,
        group_rereads=problem.batch * (a.size * (columns.groups - 1) + b.size * (rows.groups - 1)),
        reads=problem.batch * (a.size * columns.tiles + b.size * rows.tiles),
    )
