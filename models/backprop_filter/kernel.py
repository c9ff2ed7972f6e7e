"""Conv3DBackpropFilter as a `Kernel`."""

from collections.abc import Iterable
from typing import Any, cast

from tilesat.models.backprop_filter import legality
from tilesat.models.backprop_filter import tiling as fields_of
from tilesat.models.backprop_filter.admission import require_runnable
from tilesat.models.backprop_filter.cost import cost
from tilesat.models.backprop_filter.counters import counters
from tilesat.models.backprop_filter.dealing import Share
from tilesat.models.backprop_filter.geometry import Geometry
from tilesat.models.backprop_filter.heuristic import heuristic
from tilesat.models.backprop_filter.nest import Nest
from tilesat.models.backprop_filter.notes import notes
from tilesat.models.backprop_filter.replay import replay
from tilesat.models.backprop_filter.rules import RULES
from tilesat.models.backprop_filter.space import declare
from tilesat.models.backprop_filter.tiling import Tiling
from tilesat.models.chip import Chip
from tilesat.models.costgraph import Cost
from tilesat.models.expr import Num, ceil_div, minimum
from tilesat.models.kernel import Fields, HeuristicAnswer, Kernel, Loop, Operator
from tilesat.models.problem import Convolution
from tilesat.models.replay.outcome import Replay, ReplayMode
from tilesat.models.rules import Check
from tilesat.models.space import Limits, Space


class BackpropFilterKernel(Kernel[Tiling[Any]]):
    name = "Conv3DBackpropFilter"
    rules = RULES

    def __init__(self, problem: Convolution, chip: Chip, target: str | None = None) -> None:
        require_runnable(problem, chip, target)
        super().__init__(problem, chip)
        self.geometry = Geometry(problem, chip)

    def declare(self, space: Space) -> Tiling[Num]:
        return declare(self.geometry, space)

    def default_limits(self, objective: str) -> Limits:
        """Traffic is least with few, tall slices, which would leave cores idle."""
        if objective != "traffic" or (theirs := self.baseline().tiling) is None:
            return {}
        if self.violations(theirs):
            return {}
        busy = Share(Nest(self.geometry, self.read(theirs))).busy_cores
        return {"busy_cores": (cast("int", busy), None)}

    def free_fields(self, tiling: Tiling[Num]) -> dict[str, Num]:
        return fields_of.free_fields(tiling)

    def read(self, fields: Fields) -> Tiling[int]:
        return fields_of.read(self.geometry, fields)

    def all_fields(self, tiling: Tiling[int]) -> dict[str, int]:
        return fields_of.all_fields(self.geometry, tiling)

    def unread_fields(self, tiling: Tiling[int]) -> Iterable[str]:
        return fields_of.UNREAD_FIELDS

    def range_checks(self, fields: Fields) -> Iterable[Check]:
        return legality.range_checks(self.geometry, fields)

    def checks(self, tiling: Tiling[Num]) -> Iterable[Check]:
        return legality.checks(self.geometry, tiling)

    def walked_checks(self, tiling: Tiling[int]) -> Iterable[Check]:
        return legality.walked_checks(self.geometry, tiling)

    def cost(self, tiling: Tiling[Num]) -> Cost:
        return cost(self.geometry, tiling)

    def counters(self, tiling: Tiling[int]) -> dict[str, int]:
        return counters(self.geometry, tiling)

    def baseline(self) -> HeuristicAnswer:
        return heuristic(self.geometry.problem, self.chip)

    def replay(self, tiling: Tiling[int], mode: ReplayMode) -> Replay:
        return replay(self.geometry, tiling, mode)

    def loop_nest(self, tiling: Tiling[int]) -> list[Loop]:
        nest = Nest(self.geometry, tiling)
        operands = [
            ("dy", "output channels", nest.dy, tiling.dy_resident, tiling.dy_steps),
            ("x", "input channels and taps", nest.x, tiling.x_resident, tiling.x_steps),
        ]
        groups, tiles, streamed = [], [], []
        for name, over, axis, resident, steps in operands[:: -1 if tiling.x_is_outer else 1]:
            blocks = axis.slices.full
            groups.append((f"groups of {over}", axis.groups_in(blocks), resident * f"{name} to L1"))
            tiles.append((f"tiles of {over}", minimum(axis.group, axis.tiles_in(blocks)), ""))
            if not resident:
                streamed.append(f"{name} to L1 in {ceil_div(nest.steps.count, steps)} chunks")
        # The inner operand is loaded again for each tile of the outer one.
        tiles[0], groups[1] = (*tiles[0][:2], groups[1][2]), (*groups[1][:2], "")
        tiles[1] = (*tiles[1][:2], ", ".join([*streamed, "add the tile to the result"]))
        levels = [
            ("calls", Share(nest).calls, ""),
            *groups,
            *tiles,
            ("steps of positions", nest.steps.count, "dy to L0A, x to L0B, Mmad"),
        ]
        return [Loop(over, cast("int", trips), moves) for over, trips, moves in levels]

    @property
    def useful_macs(self) -> int:
        return self.geometry.useful_macs

    @property
    def cube_macs(self) -> int:
        return self.geometry.cube_macs

    def notes(self) -> list[str]:
        return list(notes(self.geometry))


OPERATOR = Operator(BackpropFilterKernel, heuristic, RULES)
