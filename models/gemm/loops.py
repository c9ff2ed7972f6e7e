"""The loop nest of the first core, for showing to a user."""

from tilesat.models.expr import cdiv
from tilesat.models.gemm.geometry import Geometry
from tilesat.models.gemm.tiling import Tiling
from tilesat.models.kernel import Loop


def loop_nest(geometry: Geometry, tiling: Tiling[int]) -> list[Loop]:
    problem = geometry.problem
    tiles = cdiv(problem.m, tiling.a.tile) * cdiv(problem.n, tiling.b.tile)
    steps = cdiv(problem.k, tiling.step_k)
    chunks = {"A": min(tiling.a.chunk_steps, steps), "B": min(tiling.b.chunk_steps, steps)}
    loops = [Loop("products of the batch", problem.batch)] if problem.batch > 1 else []
    per_tile = "bias to L1; " * problem.bias + "L0C to global memory"
    loops.append(Loop("tiles", cdiv(tiles, tiling.cores), per_tile))
    for chunk in sorted(set(chunks.values()), reverse=True):
        fetched = " and ".join(name for name in chunks if chunks[name] == chunk)
        loops.append(Loop(f"chunks of {fetched}", cdiv(steps, chunk), f"{fetched} to L1"))
        steps = chunk
    return [*loops, Loop("K steps", steps, "A to L0A, B to L0B, Mmad")]
