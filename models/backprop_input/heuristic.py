"""CANN's tiler for the input gradient and the transpose. It ignores the platform's sizes."""

from collections.abc import Iterator
from math import gcd
from typing import NamedTuple, cast

from tilesat.models.backprop_input.admission import refusal
from tilesat.models.backprop_input.geometry import Geometry
from tilesat.models.backprop_input.tiling import struct_fields
from tilesat.models.chip import Chip
from tilesat.models.expr import align, cdiv
from tilesat.models.kernel import HeuristicAnswer
from tilesat.models.pieces import divisors, even_cuts, largest_divisor, round_down
from tilesat.models.problem import Convolution
from tilesat.models.units import UINT16

_L1_BYTES = 524160
_HALF_L0_BYTES = 32768
_L0C_ELEMENTS = 32768
_L2_BYTES = 150994944


def heuristic(problem: Convolution, chip: Chip) -> HeuristicAnswer:
    """The public tiler, which assumes one core."""
    if (refused := refusal(problem)) is not None:
        return HeuristicAnswer(reason=refused.reason)
    return _answer(Geometry(problem, chip), cores=1)


def baseline(geometry: Geometry) -> HeuristicAnswer:
    """CANN's operator applies the same task rule with the chip's cores."""
    return _answer(geometry, geometry.chip.cores)


def _answer(geometry: Geometry, cores: int) -> HeuristicAnswer:
    plan = _Planner(geometry).plan()
    if plan is None:
        return HeuristicAnswer(reason="l1-overflow")
    free = {
        "singleCoreM": _task_positions(geometry, plan, cores),
        "singleCoreCin": plan.tile_n,
        "baseM": plan.tile_m,
        "baseK": plan.step_k,
        "baseN": plan.tile_n,
        "stepM": 1,
        "stepN": 1,
        "stepKa": plan.dy_steps,
        "stepKb": plan.weight_steps,
        "al0Pbuffer": 2,
        "bl0Pbuffer": 2,
        "cl0Pbuffer": 1,
        "al1Pbuffer": plan.dy_buffers,
        "bl1Pbuffer": plan.weight_buffers,
        "iterateOrder": 1,
    }
    return HeuristicAnswer(struct_fields(geometry, free))


class _Plan(NamedTuple):
    tile_m: int
    tile_n: int
    step_k: int
    dy_steps: int = 1
    weight_steps: int = 1
    dy_buffers: int = 2
    weight_buffers: int = 2

    def with_steps(self, dy_steps: int, weight_steps: int) -> "_Plan":
        return self._replace(dy_steps=dy_steps, weight_steps=weight_steps)


class _Planner:
    """Chooses the base block, and how much of the reduction L1 holds."""

    def __init__(self, geometry: Geometry) -> None:
        self.geometry = geometry
        self.block = geometry.block_channels
        self.l0_elements = _HALF_L0_BYTES // geometry.element_bytes

    def plan(self) -> _Plan | None:
        plan = self._base_block()
        if (resident := self._with_resident_weights(plan)) is not None:
            return resident
        halves, ladder = self._halves(plan), self._ladder(plan)
        longer = halves.dy_steps + halves.weight_steps > ladder.dy_steps + ladder.weight_steps
        plan = self._shrunk(halves if longer and self._fits(halves) else ladder)
        if self._fits(plan):
            return plan
        # CANN goes through all three even after a success, and so ends with single buffers.
        for dy_buffers, weight_buffers in ((2, 1), (1, 2), (1, 1)):
            plan = self._shrunk(plan._replace(dy_buffers=dy_buffers, weight_buffers=weight_buffers))
        return plan if self._fits(plan) else None

    def _room(self, capacity: int, other_side: int) -> int:
        return round_down(capacity // other_side, self.block)

    def _steps_down_from(self, longest: int) -> Iterator[int]:
        return filter(self.geometry.fits_slabs, range(longest, 0, -self.block))

    def _longest_step(self, tile_m: int, tile_n: int) -> int:
        return min(self._room(self.l0_elements, max(tile_m, tile_n)), self.geometry.reduction)

    def _base_block(self) -> _Plan:
        geometry = self.geometry
        whole_m, whole_n = align(geometry.positions, self.block), geometry.channels
        tile_m, tile_n = (256, 128) if whole_m >= whole_n else (128, 256)
        tile_m, tile_n = min(tile_m, whole_m), min(tile_n, whole_n)
        usual_step = 128 // geometry.element_bytes
        step = next(self._steps_down_from(min(usual_step, geometry.reduction)))
        if step < usual_step:
            side = self._room(self.l0_elements, step)
            if tile_n < 256:
                tile_m = min(side, self._room(_L0C_ELEMENTS, tile_n), whole_m)
            if tile_m < 256:
                tile_n = min(side, self._room(_L0C_ELEMENTS, tile_m), whole_n)
        step = next(self._steps_down_from(self._longest_step(tile_m, tile_n)))
        return _Plan(tile_m, tile_n, step)

    def _slab_bytes(self, plan: _Plan) -> tuple[int, int]:
        """What one slab of dy and one of the weights take of L1, over all their buffers."""
        geometry = self.geometry
        dy = cast("int", geometry.dy_slab_bytes(plan.tile_m))
        weights = geometry.element_bytes * geometry.slab_length * plan.tile_n
        return plan.dy_buffers * dy, plan.weight_buffers * weights

    def _fits(self, plan: _Plan) -> bool:
        dy_slabs, dy_rest = divmod(plan.dy_steps * plan.step_k, self.geometry.slab_length)
        slabs, rest = divmod(plan.weight_steps * plan.step_k, self.geometry.slab_length)
        dy, weights = self._slab_bytes(plan)
        return not dy_rest and not rest and dy_slabs * dy + slabs * weights <= _L1_BYTES

    def _with_resident_weights(self, plan: _Plan) -> _Plan | None:
        steps = cdiv(self.geometry.reduction, plan.step_k)
        plan = plan._replace(weight_steps=steps, weight_buffers=1)
        if self.geometry.depth.kernel > 1 or not self._fits(plan):
            return None
        return next(filter(self._fits, (plan.with_steps(n, steps) for n in divisors(steps))))

    def _ladder(self, plan: _Plan) -> _Plan:
        """The longest equal chunks that fit, of at most as many steps as the kernel has area."""
        geometry, slab = self.geometry, self.geometry.slab_length
        room = _L1_BYTES // sum(self._slab_bytes(plan)) * slab // plan.step_k
        most = min(cdiv(geometry.reduction, plan.step_k), geometry.kernel_area, room)
        steps = max(most - most % (slab // gcd(slab, plan.step_k)), 1)
        return plan.with_steps(steps, steps)

    def _halves(self, plan: _Plan) -> _Plan:
        """Half of L1 for each operand, cut down so that one chunk divides the other."""
        geometry = self.geometry
        dy, weights = (
            min(max(_L1_BYTES // 2 // size, 1), geometry.slabs) for size in self._slab_bytes(plan)
        )
        common = largest_divisor(max(dy, weights), min(dy, weights))
        dy, weights = (common, weights) if dy < weights else (dy, common)
        dy_steps = min(cdiv(dy * geometry.slab_length, plan.step_k), UINT16 // plan.step_k)
        weight_steps = cdiv(weights * geometry.slab_length, plan.step_k)
        fewer = min(dy_steps, weight_steps)
        return plan.with_steps(dy_steps // fewer * fewer, weight_steps // fewer * fewer)

    def _tried(self, plan: _Plan) -> _Plan:
        ladder = self._ladder(plan)
        return ladder if self._fits(ladder) else self._halves(plan)

    def _shrunk(self, start: _Plan) -> _Plan:
        """`start` if it fits; else a smaller tile and then, needed or not, a shorter step."""
        plan, block = start, self.block
        if self._fits(plan):
            return plan
        least_m = max(self.geometry.width.dx, block)
        while plan.tile_m > least_m or plan.tile_n > block:
            if plan.tile_m > max(least_m, plan.tile_n):
                plan = plan._replace(tile_m=plan.tile_m - block)
            else:
                plan = plan._replace(tile_n=max(plan.tile_n - block, block))
            plan = self._tried(plan)
            if self._fits(plan):
                break
        for step in self._steps_down_from(self._longest_step(plan.tile_m, plan.tile_n) - block):
            plan = self._tried(plan._replace(step_k=step))
            if self._fits(plan):
                return plan
        return start.with_steps(plan.dy_steps, plan.weight_steps)


def _task_positions(geometry: Geometry, plan: _Plan, cores: int) -> int:
    """The most rows whose operands stay in L2 and whose tasks spread well over the cores."""
    height, row, tile_m = geometry.height.dx, geometry.width.dx, plan.tile_m
    tile_rows = max(tile_m // row, 1)

    def spreads_well(rows: int) -> bool:
        tasks = geometry.planes * cdiv(height, rows) * cdiv(geometry.channels, plan.tile_n)
        return tasks % cores == 0 or tasks >= cores**2

    def ends_a_run_of_tiles(rows: int) -> bool:
        tiles = 2 if rows == 1 else max(cdiv(rows * row, tile_m), 2)
        return min(max(tiles * tile_m // row, 1), height) == rows

    candidates: Iterator[int] = iter(())
    if row > 64 and row % tile_m and tile_m % row:
        most_parts = cdiv(geometry.positions, tile_m)
        shares = (rows for parts, rows in even_cuts(height) if parts <= most_parts)
        candidates = filter(spreads_well, shares)
    elif tile_rows < height and geometry.planes % cores == 0:
        candidates = filter(ends_a_run_of_tiles, divisors(height))
    cached = (n for n in candidates if cores * _task_bytes(geometry, plan, n * row) <= _L2_BYTES)
    return next(cached, tile_rows) * row


def _task_bytes(geometry: Geometry, plan: _Plan, positions: int) -> int:
    taps = geometry.depth.kernel // geometry.depth.stride
    rows = max(cast("int", geometry.buffer_rows(positions)) // geometry.height.stride, 1)
    dy = rows * geometry.width.dy * taps * geometry.slabs * geometry.block_channels
    others = plan.tile_n * (geometry.reduction * taps + positions + plan.tile_m)
    return geometry.element_bytes * (dy + others)
