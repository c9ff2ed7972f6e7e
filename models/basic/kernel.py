"""The basic API's Conv2D and Gemm as a `Kernel`: one core, operands in L1, the result in L0C."""

from collections.abc import Iterable
from typing import Any

from tilesat.models.basic import cost, legality, loops, notes, space, tiling
from tilesat.models.basic.admission import require_runnable
from tilesat.models.basic.counters import counters, macs
from tilesat.models.basic.geometry import BasicProblem, Geometry
from tilesat.models.basic.heuristic import heuristic
from tilesat.models.basic.rules import RULES
from tilesat.models.basic.tiling import UNREAD_FIELDS, Tiling
from tilesat.models.chip import Chip
from tilesat.models.kernel import HeuristicAnswer, Kernel, Operator, on_geometry, without_targets


class BasicKernel(Kernel[Tiling[Any]]):
    rules = RULES
    counts_illegal_tilings = True

    def __init__(self, problem: BasicProblem, chip: Chip) -> None:
        require_runnable(problem, chip)
        super().__init__(problem, chip)
        self.geometry = Geometry(problem, chip)
        self.name = "basic API Conv2D" if self.geometry.conv else "basic API Gemm"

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
    notes = on_geometry(notes.notes)

    def unread_fields(self, tiling: Tiling[int]) -> Iterable[str]:
        return UNREAD_FIELDS

    def baseline(self) -> HeuristicAnswer:
        return heuristic(self.geometry.problem, self.chip)

    @property
    def cores(self) -> int:
        return 1


OPERATOR = Operator(without_targets(BasicKernel), heuristic, RULES)
