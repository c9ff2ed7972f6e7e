"""MatMulV3's base kernel as a `Kernel`."""

from collections.abc import Iterable
from typing import cast

from tilesat.models.chip import Chip
from tilesat.models.costgraph import Cost
from tilesat.models.errors import InputError, not_covered
from tilesat.models.expr import Num, align, cdiv
from tilesat.models.gemm import legality
from tilesat.models.gemm import tiling as fields_of
from tilesat.models.gemm.cost import cost
from tilesat.models.gemm.counters import counters
from tilesat.models.gemm.geometry import Geometry
from tilesat.models.gemm.notes import notes
from tilesat.models.gemm.replay import replay
from tilesat.models.gemm.rules import RULES
from tilesat.models.gemm.space import declare
from tilesat.models.gemm.tiling import Tiling
from tilesat.models.kernel import Fields, HeuristicAnswer, Kernel, Loop, Operator
from tilesat.models.problem import Gemm
from tilesat.models.replay.outcome import Replay, ReplayMode
from tilesat.models.rules import Check
from tilesat.models.space import Space

_DTYPES = ("float16", "bfloat16", "float32")


class MatMulV3(Kernel[Tiling[Num]]):
    name = "MatMulV3"
    rules = RULES

    def __init__(self, problem: Gemm, chip: Chip, target: str | None = None) -> None:
        super().__init__(problem, chip)
        _require_runnable(problem, chip, target)
        self.geometry = Geometry(problem)

    def declare(self, space: Space) -> Tiling[Num]:
        return declare(self.geometry, self.chip, space)

    def free_fields(self, tiling: Tiling[Num]) -> dict[str, Num]:
        return fields_of.free_fields(tiling)

    def read(self, fields: Fields) -> Tiling[int]:
        return fields_of.read(fields)

    def all_fields(self, tiling: Tiling[Num]) -> dict[str, int]:
        return fields_of.all_fields(self.geometry.problem, _plain(tiling))

    def unread_fields(self, tiling: Tiling[Num]) -> Iterable[str]:
        # Both values that pass `read` pick this kernel.
        return ["tilingEnable"]

    def range_checks(self, fields: Fields) -> Iterable[Check]:
        return legality.range_checks(fields)

    def checks(self, tiling: Tiling[Num]) -> Iterable[Check]:
        return legality.checks(self.geometry, self.chip, tiling)

    def cost(self, tiling: Tiling[Num]) -> Cost:
        return cost(self.geometry, self.chip, tiling)

    def counters(self, tiling: Tiling[Num]) -> dict[str, int]:
        return counters(self.geometry, _plain(tiling))

    def baseline(self) -> None:
        return None

    def loop_nest(self, tiling: Tiling[Num]) -> list[Loop]:
        return _loop_nest(self.geometry.problem, _plain(tiling))

    def replay(self, tiling: Tiling[Num], mode: ReplayMode) -> Replay:
        return replay(self.geometry, self.chip, _plain(tiling), mode)

    @property
    def cube_macs(self) -> int:
        problem = self.geometry.problem
        return problem.batch * align(problem.m, 16) * align(problem.n, 16) * self.geometry.padded_k

    def notes(self) -> list[str]:
        return notes(self.geometry, self.useful_macs / self.cube_macs)


def _plain(tiling: Tiling[Num]) -> Tiling[int]:
    return cast("Tiling[int]", tiling)


def _require_runnable(problem: Gemm, chip: Chip, target: str | None) -> None:
    if target is not None:
        raise InputError("bad-value", f"target: a gemm has none, so leave out {target!r:.40}")
    if problem.groups != 1:
        raise InputError("bad-groups", f"groups is {problem.groups}; a gemm has none")
    if not chip.runs_a2_kernels:
        raise not_covered(f"MatMulV3 is modelled for the 910B and 910_93 chips, not {chip.name}")
    if problem.dtype == "int8" or problem.quant_scale:
        raise not_covered("MatMulV3 runs no int8 or quantised product; another operator does")
    for key, allowed in (
        ("dtype", _DTYPES),
        ("out_dtype", (problem.dtype, "float32")),
        ("bias_dtype", (problem.dtype, "float32")),
    ):
        if (given := getattr(problem, key)) not in (None, *allowed):
            names = " or ".join(dict.fromkeys(allowed))
            raise InputError("unsupported-dtype", f"{key} is {given}; MatMulV3 takes {names}")


def _loop_nest(problem: Gemm, tiling: Tiling[int]) -> list[Loop]:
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


def _heuristic(problem: Gemm, chip: Chip) -> HeuristicAnswer:
    raise not_covered("CANN's heuristic for MatMulV3 is not modelled; solve needs none")


OPERATOR = Operator(MatMulV3, _heuristic, RULES)
