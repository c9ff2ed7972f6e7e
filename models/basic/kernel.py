"""The basic API's Conv2D and Gemm as a `Kernel`: one core, operands in L1, the result in L0C."""

from collections.abc import Iterable
from typing import Any

from tilesat.models.basic import legality
from tilesat.models.basic.cost import cost
from tilesat.models.basic.counters import counters
from tilesat.models.basic.geometry import BLOCK_SIDE, BasicProblem, Geometry
from tilesat.models.basic.heuristic import heuristic
from tilesat.models.basic.rules import RULES
from tilesat.models.basic.space import declare
from tilesat.models.basic.tiling import FREE_FIELDS, MODE_NM, Tiling, all_fields
from tilesat.models.chip import Chip
from tilesat.models.costgraph import Cost
from tilesat.models.errors import InputError
from tilesat.models.expr import Num, cdiv
from tilesat.models.kernel import Fields, HeuristicAnswer, Kernel, Loop, Operator, require_fields
from tilesat.models.rules import Check
from tilesat.models.space import Space


class BasicKernel(Kernel[Tiling[Any]]):
    rules = RULES
    counts_illegal_tilings = True

    def __init__(self, problem: BasicProblem, chip: Chip, target: str | None = None) -> None:
        if target is not None:
            raise InputError("bad-value", "target: the basic API has only one kernel")
        legality.require_well_formed(problem, chip)
        super().__init__(problem, chip)
        self.geometry = Geometry(problem, chip)
        self.name = "basic API Conv2D" if self.geometry.conv else "basic API Gemm"

    def declare(self, space: Space) -> Tiling[Num]:
        return declare(self.geometry, space)

    def free_fields(self, tiling: Tiling[Num]) -> dict[str, Num]:
        return dict(zip(FREE_FIELDS, tiling, strict=True))

    def read(self, fields: Fields) -> Tiling[int]:
        require_fields(fields, FREE_FIELDS)
        return Tiling(*(int(fields[name]) for name in FREE_FIELDS))

    def all_fields(self, tiling: Tiling[int]) -> dict[str, int]:
        return all_fields(self.geometry, tiling)

    def range_checks(self, fields: Fields) -> Iterable[Check]:
        return legality.range_checks(fields)

    def checks(self, tiling: Tiling[Num]) -> Iterable[Check]:
        return legality.checks(self.geometry, tiling)

    def unread_fields(self, tiling: Tiling[int]) -> Iterable[str]:
        return ("mTailBlock", "nTailBlock")

    def cost(self, tiling: Tiling[Num]) -> Cost:
        return cost(self.geometry, tiling)

    def counters(self, tiling: Tiling[int]) -> dict[str, int]:
        return counters(self.geometry, tiling)

    def baseline(self) -> HeuristicAnswer:
        return heuristic(self.geometry.problem, self.chip)

    def loop_nest(self, tiling: Tiling[int]) -> list[Loop]:
        geometry = self.geometry
        over_m = Loop("M tiles", cdiv(geometry.m_blocks, tiling.tile_m), "A to L0A")
        over_n = Loop("N tiles", cdiv(geometry.n_blocks, tiling.tile_n), "B to L0B")
        tiles = (over_n, over_m) if tiling.loop_mode == MODE_NM else (over_m, over_n)
        return [Loop("K steps", cdiv(geometry.k_blocks, tiling.step_k)), *tiles]

    @property
    def cores(self) -> int:
        return 1

    @property
    def cube_macs(self) -> int:
        geometry = self.geometry
        blocks = geometry.m_blocks * geometry.n_blocks * geometry.k_blocks
        return BLOCK_SIDE**2 * geometry.block_channels * blocks

    def notes(self) -> list[str]:
        notes = [
            "The basic API is deprecated. The time covers one core from L1 to L0C: the caller "
            "fetches the operands and moves the result out."
        ]
        if self.geometry.on_a2:
            notes.append("CANN documents this API as unsupported on the 910B, though it compiles.")
        else:
            notes.append("The timing constants are the 910B's; none was measured on this chip.")
        if reason := self.baseline().reason:
            notes.append(
                f"In a CPU debug build CANN's check ({reason}) makes this call return at once, "
                "whatever the tiling. Device builds have no such check."
            )
        return notes


OPERATOR = Operator(BasicKernel, heuristic, RULES)
