"""MatMulV3's base kernel as a `Kernel`."""

from collections.abc import Iterable
from typing import Any

from tilesat.models.chip import Chip
from tilesat.models.errors import not_covered
from tilesat.models.gemm import cost, legality, loops, notes, replay, space, tiling
from tilesat.models.gemm.admission import require_runnable
from tilesat.models.gemm.counters import counters, macs
from tilesat.models.gemm.geometry import Geometry
from tilesat.models.gemm.rules import RULES
from tilesat.models.gemm.tiling import UNREAD_FIELDS, Tiling
from tilesat.models.kernel import HeuristicAnswer, Kernel, Operator, on_geometry, without_targets
from tilesat.models.problem import Gemm


class GemmKernel(Kernel[Tiling[Any]]):
    name = "MatMulV3"
    rules = RULES

    def __init__(self, problem: Gemm, chip: Chip) -> None:
        require_runnable(problem, chip)
        super().__init__(problem, chip)
        self.geometry = Geometry(problem, chip)

    declare = on_geometry(space.declare)
    free_fields = staticmethod(tiling.free_fields)
    read = staticmethod(tiling.read)
    all_fields = on_geometry(tiling.all_fields)
    range_checks = staticmethod(legality.range_checks)
    checks = on_geometry(legality.checks)
    cost = on_geometry(cost.cost)
    counters = on_geometry(counters)
    macs = on_geometry(macs)
    loop_nest = on_geometry(loops.loop_nest)
    replay = on_geometry(replay.replay)
    notes = on_geometry(notes.notes)

    def unread_fields(self, tiling: Tiling[int]) -> Iterable[str]:
        return UNREAD_FIELDS

    def baseline(self) -> None:
        return None


def _heuristic(problem: Gemm, chip: Chip) -> HeuristicAnswer:
    raise not_covered("CANN's heuristic for MatMulV3 is not modelled; solve needs none")


OPERATOR = Operator(without_targets(GemmKernel), _heuristic, RULES)
