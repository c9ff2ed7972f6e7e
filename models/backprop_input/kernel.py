"""Conv3DBackpropInput as a `Kernel`. It serves Conv3DTranspose unchanged."""

from typing import Any

from tilesat.models.backprop_input import (
    cost,
    heuristic,
    legality,
    loops,
    notes,
    replay,
    space,
    tiling,
)
from tilesat.models.backprop_input.admission import require_runnable
from tilesat.models.backprop_input.counters import counters, macs
from tilesat.models.backprop_input.geometry import Geometry
from tilesat.models.backprop_input.rules import RULES
from tilesat.models.backprop_input.tiling import Tiling
from tilesat.models.chip import Chip
from tilesat.models.kernel import Kernel, Operator, on_geometry, without_targets
from tilesat.models.problem import Convolution


class BackpropInputKernel(Kernel[Tiling[Any]]):
    name = "Conv3DBackpropInput"
    rules = RULES

    def __init__(self, problem: Convolution, chip: Chip) -> None:
        require_runnable(problem, chip)
        super().__init__(problem, chip)
        self.geometry = Geometry(problem, chip)

    declare = on_geometry(space.declare)
    free_fields = staticmethod(tiling.free_fields)
    read = on_geometry(tiling.read)
    all_fields = on_geometry(tiling.all_fields)
    range_checks = staticmethod(legality.range_checks)
    checks = on_geometry(legality.checks)
    cost = on_geometry(cost.cost)
    counters = on_geometry(counters)
    macs = on_geometry(macs)
    baseline = on_geometry(heuristic.baseline)
    loop_nest = on_geometry(loops.loop_nest)
    replay = on_geometry(replay.replay)
    notes = on_geometry(notes.notes)


OPERATOR = Operator(without_targets(BackpropInputKernel), heuristic.heuristic, RULES)
