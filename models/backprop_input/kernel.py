"""Conv3DBackpropInput as a `Kernel`. It serves Conv3DTranspose unchanged."""

from collections.abc import Iterable
from typing import Any

from tilesat.models.backprop_input import legality, notes
from tilesat.models.backprop_input import tiling as fields_of
from tilesat.models.backprop_input.admission import require_runnable
from tilesat.models.backprop_input.cost import cost
from tilesat.models.backprop_input.counters import counters
from tilesat.models.backprop_input.geometry import Geometry
from tilesat.models.backprop_input.heuristic import heuristic
from tilesat.models.backprop_input.loops import loop_nest
from tilesat.models.backprop_input.replay import replay
from tilesat.models.backprop_input.rules import RULES
from tilesat.models.backprop_input.space import declare
from tilesat.models.backprop_input.tiling import Tiling
from tilesat.models.chip import Chip
from tilesat.models.costgraph import Cost
from tilesat.models.expr import Num
from tilesat.models.kernel import Fields, HeuristicAnswer, Kernel, Loop, Operator
from tilesat.models.problem import Convolution
from tilesat.models.replay.outcome import Replay, ReplayMode
from tilesat.models.rules import Check
from tilesat.models.space import Space


class BackpropInputKernel(Kernel[Tiling[Any]]):
    name = "Conv3DBackpropInput"
    rules = RULES

    def __init__(self, problem: Convolution, chip: Chip, target: str | None = None) -> None:
        require_runnable(problem, chip, target)
        super().__init__(problem, chip)
        self.geometry = Geometry(problem)

    def declare(self, space: Space) -> Tiling[Num]:
        return declare(self.geometry, self.chip, space)

    def free_fields(self, tiling: Tiling[Num]) -> dict[str, Num]:
        return fields_of.free_fields(tiling)

    def read(self, fields: Fields) -> Tiling[int]:
        return fields_of.read(self.geometry, fields, self.chip.cores)

    def all_fields(self, tiling: Tiling[int]) -> dict[str, int]:
        free = fields_of.free_fields(tiling)
        return fields_of.struct_fields(self.geometry, free) | free

    def range_checks(self, fields: Fields) -> Iterable[Check]:
        return legality.range_checks(fields)

    def checks(self, tiling: Tiling[Num]) -> Iterable[Check]:
        return legality.checks(self.geometry, self.chip, tiling)

    def cost(self, tiling: Tiling[Num]) -> Cost:
        return cost(self.geometry, self.chip, tiling)

    def counters(self, tiling: Tiling[int]) -> dict[str, int]:
        return counters(self.geometry, tiling)

    def baseline(self) -> HeuristicAnswer:
        return heuristic(self.geometry.problem, self.chip.cores)

    def loop_nest(self, tiling: Tiling[int]) -> list[Loop]:
        return loop_nest(self.geometry, tiling)

    def replay(self, tiling: Tiling[int], mode: ReplayMode) -> Replay:
        return replay(self.geometry, self.chip, tiling, mode)

    @property
    def useful_macs(self) -> int:
        return notes.useful_macs(self.geometry)

    @property
    def cube_macs(self) -> int:
        return notes.cube_macs(self.geometry)

    def notes(self) -> list[str]:
        return notes.notes(self.geometry)


OPERATOR = Operator(BackpropInputKernel, lambda problem, _chip: heuristic(problem), RULES)
