"""Conv3DBackpropFilter as a `Kernel`."""

from collections.abc import Iterable
from typing import Any, cast

from tilesat.models.backprop_filter import (
    cost,
    legality,
    loops,
    notes,
    replay,
    space,
    tiling,
)
from tilesat.models.backprop_filter.admission import require_runnable
from tilesat.models.backprop_filter.counters import counters, macs
from tilesat.models.backprop_filter.dealing import Share
from tilesat.models.backprop_filter.geometry import Geometry
from tilesat.models.backprop_filter.heuristic import heuristic
from tilesat.models.backprop_filter.nest import Nest
from tilesat.models.backprop_filter.rules import RULES
from tilesat.models.backprop_filter.tiling import UNREAD_FIELDS, Tiling
from tilesat.models.chip import Chip
from tilesat.models.kernel import HeuristicAnswer, Kernel, Operator, on_geometry, without_targets
from tilesat.models.problem import Convolution
from tilesat.models.space import Limits


class BackpropFilterKernel(Kernel[Tiling[Any]]):
    name = "Conv3DBackpropFilter"
    rules = RULES

    def __init__(self, problem: Convolution, chip: Chip) -> None:
        require_runnable(problem, chip)
        super().__init__(problem, chip)
        self.geometry = Geometry(problem, chip)

    declare = on_geometry(space.declare)
    free_fields = staticmethod(tiling.free_fields)
    read = on_geometry(tiling.read)
    all_fields = on_geometry(tiling.all_fields)
    range_checks = on_geometry(legality.range_checks)
    checks = on_geometry(legality.checks)
    walked_checks = on_geometry(legality.walked_checks)
    cost = on_geometry(cost.cost)
    counters = on_geometry(counters)
    macs = on_geometry(macs)
    loop_nest = on_geometry(loops.loop_nest)
    replay = on_geometry(replay.replay)
    notes = on_geometry(notes.notes)

    def unread_fields(self, tiling: Tiling[int]) -> Iterable[str]:
        return UNREAD_FIELDS

    def baseline(self) -> HeuristicAnswer:
        return heuristic(self.geometry.problem, self.chip)

    def default_limits(self, objective: str) -> Limits:
        """Traffic is least with few, tall slices, which would leave cores idle."""
        if objective != "traffic" or (theirs := self.baseline().tiling) is None:
            return {}
        if self.violations(theirs):
            return {}
        busy = Share(Nest(self.geometry, self.read(theirs))).busy_cores
        return {"busy_cores": (cast("int", busy), None)}


OPERATOR = Operator(without_targets(BackpropFilterKernel), heuristic, RULES)
