"""Forward Conv3D as a `Kernel`."""

from collections.abc import Iterable
from typing import cast

from tilesat.models.chip import Chip
from tilesat.models.conv3d import legality, notes, struct
from tilesat.models.conv3d import tiling as translation
from tilesat.models.conv3d.admission import require_runnable
from tilesat.models.conv3d.cost import cost
from tilesat.models.conv3d.counters import counters
from tilesat.models.conv3d.geometry import ASC_DEVKIT, OPS_NN, Geometry, Path
from tilesat.models.conv3d.heuristic import baseline, heuristic
from tilesat.models.conv3d.legality_instructions import walked_checks
from tilesat.models.conv3d.loops import loop_nest
from tilesat.models.conv3d.replay import replay
from tilesat.models.conv3d.rules import POINTWISE_CIN, RULES
from tilesat.models.conv3d.space import declare
from tilesat.models.conv3d.tiling import Tiling
from tilesat.models.costgraph import Cost
from tilesat.models.errors import known_name
from tilesat.models.expr import Num
from tilesat.models.kernel import Fields, HeuristicAnswer, Kernel, Loop, Operator
from tilesat.models.problem import Convolution
from tilesat.models.replay.outcome import Replay, ReplayMode
from tilesat.models.rules import Check
from tilesat.models.space import Space

_PATH_NAMES = {
    Path.ORDINARY: "",
    Path.GROUPS: ", grouped",
    Path.POINTWISE: ", pointwise",
    Path.HW: ", HW mode",
}


def _plain(tiling: Tiling[Num]) -> Tiling[int]:
    return cast("Tiling[int]", tiling)


class Conv3dKernel(Kernel[Tiling[Num]]):
    rules = RULES

    def __init__(self, problem: Convolution, chip: Chip, target: str | None) -> None:
        super().__init__(problem, chip)
        target = known_name(target or OPS_NN, (OPS_NN, ASC_DEVKIT), "target")
        require_runnable(problem, chip, target)
        self.geometry = Geometry(problem, chip, target)
        self.name = ("Conv3DV2" if target == OPS_NN else "Conv3D API") + _PATH_NAMES[
            self.geometry.path
        ]
        if problem.op == "conv2d":
            self.name += ", conv2d as conv3d of depth 1"

    def declare(self, space: Space) -> Tiling[Num]:
        return declare(self.geometry, space)

    def free_fields(self, tiling: Tiling[Num]) -> dict[str, Num]:
        return translation.free_fields(self.geometry, tiling)

    def read(self, fields: Fields) -> Tiling[int]:
        return translation.read(self.geometry, fields)

    def all_fields(self, tiling: Tiling[Num]) -> dict[str, int]:
        return struct.struct_fields(self.geometry, _plain(tiling))

    def unread_fields(self, tiling: Tiling[Num]) -> Iterable[str]:
        return struct.unread_fields(self.geometry, _plain(tiling))

    def range_checks(self, fields: Fields) -> Iterable[Check]:
        return legality.range_checks(self.geometry, fields)

    def checks(self, tiling: Tiling[Num]) -> Iterable[Check]:
        return legality.checks(self.geometry, tiling)

    def walked_checks(self, tiling: Tiling[Num]) -> Iterable[Check]:
        return walked_checks(self.geometry, _plain(tiling))

    def derived_checks(self, fields: Fields, tiling: Tiling[Num]) -> Iterable[Check]:
        # A tiling without tails is a bank entry, whose tails the host takes from the padded cin.
        geometry = self.geometry
        bank_entry = geometry.pointwise and "kAL1Tail" not in fields
        yield POINTWISE_CIN.multiple("cin", geometry.group.cin, geometry.block_channels, bank_entry)
        yield from super().derived_checks(fields, tiling)

    def cost(self, tiling: Tiling[Num]) -> Cost:
        return cost(self.geometry, tiling)

    def counters(self, tiling: Tiling[Num]) -> dict[str, int]:
        return counters(self.geometry, _plain(tiling))

    def baseline(self) -> HeuristicAnswer:
        return baseline(self.geometry)

    def loop_nest(self, tiling: Tiling[Num]) -> list[Loop]:
        return loop_nest(self.geometry, _plain(tiling))

    def replay(self, tiling: Tiling[Num], mode: ReplayMode) -> Replay:
        return replay(self.geometry, _plain(tiling), mode)

    @property
    def cores(self) -> int:
        return self.chip.cores if self.geometry.slice is None else 1

    @property
    def useful_macs(self) -> int:
        return notes.useful_macs(self.geometry)

    @property
    def cube_macs(self) -> int:
        return notes.cube_macs(self.geometry)

    def notes(self) -> list[str]:
        return notes.notes(self.geometry)


OPERATOR = Operator(Conv3dKernel, heuristic, RULES)
