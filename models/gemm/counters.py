"""Exactly what the whole chip moves and computes with a legal tiling."""

from tilesat.models.expr import align, cdiv
from tilesat.models.gemm.geometry import Geometry
from tilesat.models.gemm.tiling import Tiling
from tilesat.models.notes import Macs
from tilesat.models.pieces import pieces
from tilesat.models.timing import FRACTAL_BYTES


def counters(geometry: Geometry, tiling: Tiling[int]) -> dict[str, int]:
    problem, a, b = geometry.problem, tiling.a, tiling.b
    rows, columns = cdiv(problem.m, a.tile), cdiv(problem.n, b.tile)
    tiles, steps = rows * columns, cdiv(problem.k, tiling.step_k)
    padded_m, padded_n = _padded(problem.m, a.tile), _padded(problem.n, b.tile)
    k_bytes = geometry.element_bytes * geometry.padded_k
    one_call = {
        "gm_a_bytes": geometry.a.size * columns,
        "gm_a_copies": tiles * cdiv(steps, a.chunk_steps),
        "gm_b_bytes": geometry.b.size * rows,
        "gm_b_copies": tiles * cdiv(steps, b.chunk_steps),
        "bias_bytes": geometry.bias_bytes * problem.n * rows,
        "bias_copies": tiles * problem.bias,
        "l0a_bytes": k_bytes * padded_m * columns,
        "l0a_loads": tiles * steps,
        "l0b_bytes": k_bytes * padded_n * rows,
        "l0b_loads": tiles * steps,
        "mmads": tiles * steps,
        "fractals": padded_m * padded_n * k_bytes // (16 * FRACTAL_BYTES),
        "out_bytes": geometry.c.size,
        "fixpipes": tiles,
    }
    counted = {name: problem.batch * amount for name, amount in one_call.items()}
    return counted | {"busy_cores": min(tiling.cores, tiles)}


def macs(geometry: Geometry) -> Macs:
    problem = geometry.problem
    results = problem.batch * align(problem.m, 16) * align(problem.n, 16)
    return Macs(problem.macs, results * geometry.padded_k)


def _padded(size: int, tile: int) -> int:
    """An axis with each of its tiles rounded up to whole fractals."""
    return sum(count * align(length, 16) for length, count in pieces(size, tile))
