"""Forward Conv3D as a `Kernel`."""

from collections.abc import Iterable
from typing import Any

from tilesat.models.chip import Chip
from tilesat.models.conv3d import (
    cost,
    heuristic,
    legality,
    legality_instructions,
    loops,
    notes,
    replay,
    space,
    struct,
    tiling,
)
from tilesat.models.conv3d.admission import require_runnable
from tilesat.models.conv3d.counters import counters, macs
from tilesat.models.conv3d.geometry import ASC_DEVKIT, OPS_NN, Geometry, Path, target_named
from tilesat.models.conv3d.rules import POINTWISE_CIN, RULES
from tilesat.models.conv3d.tiling import Tiling
from tilesat.models.kernel import Fields, Kernel, Operator, on_geometry
from tilesat.models.problem import Convolution
from tilesat.models.rules import Check

_TARGET_NAMES = {OPS_NN: "Conv3DV2", ASC_DEVKIT: "Conv3D API"}
_PATH_NAMES = {
    Path.ORDINARY: "",
    Path.GROUPS: ", grouped",
    Path.POINTWISE: ", pointwise",
    Path.HW: ", HW mode",
}


class Conv3dKernel(Kernel[Tiling[Any]]):
    rules = RULES

    def __init__(self, problem: Convolution, chip: Chip, target: str | None = None) -> None:
        target = target_named(target or OPS_NN)
        require_runnable(problem, chip, target)
        super().__init__(problem, chip)
        self.geometry = Geometry(problem, chip, target)
        self.name = _TARGET_NAMES[target] + _PATH_NAMES[self.geometry.path]
        if problem.op == "conv2d":
            self.name += ", conv2d as conv3d of depth 1"

    declare = on_geometry(space.declare)
    free_fields = on_geometry(tiling.free_fields)
    read = on_geometry(tiling.read)
    all_fields = on_geometry(struct.struct_fields)
    unread_fields = on_geometry(struct.unread_fields)
    range_checks = on_geometry(legality.range_checks)
    checks = on_geometry(legality.checks)
    walked_checks = on_geometry(legality_instructions.walked_checks)
    cost = on_geometry(cost.cost)
    counters = on_geometry(counters)
    macs = on_geometry(macs)
    baseline = on_geometry(heuristic.baseline)
    loop_nest = on_geometry(loops.loop_nest)
    replay = on_geometry(replay.replay)
    notes = on_geometry(notes.notes)

    def derived_checks(self, fields: Fields, tiling: Tiling[int]) -> Iterable[Check]:
        # A tiling without tails is a bank entry, whose tails the host takes from the padded cin.
        geometry = self.geometry
        bank_entry = geometry.pointwise and "kAL1Tail" not in fields
        yield POINTWISE_CIN.multiple("cin", geometry.group.cin, geometry.block_channels, bank_entry)
        yield from super().derived_checks(fields, tiling)

    @property
    def cores(self) -> int:
        return self.chip.cores if self.geometry.slice is None else 1


OPERATOR = Operator(Conv3dKernel, heuristic.heuristic, RULES)
