"""The variables. The tile comes before the task, since the mean load per core bounds it well."""

from math import gcd, lcm

from tilesat.models.backprop_input.buffers import Layout
from tilesat.models.backprop_input.geometry import L1_MARGIN, Geometry
from tilesat.models.backprop_input.legality import is_legal_step
from tilesat.models.backprop_input.tiling import Tiling
from tilesat.models.expr import (
    Num,
    align,
    all_of,
    any_of,
    cdiv,
    ceil_div,
    divides,
    eq,
    excess,
    implied,
    implies,
    limits,
    maximum,
    minimum,
    tabulate,
    where,
)
from tilesat.models.pieces import even_cuts
from tilesat.models.space import Space
from tilesat.models.units import ACCUMULATOR_BYTES

_MANY_TASK_SHAPES = 30_000


def declare(geometry: Geometry, space: Space) -> Tiling[Num]:
    chip, row = geometry.chip, geometry.width.dx
    most_tasks = geometry.planes * geometry.height.dx * geometry.channel_blocks
    cores = space.multiples("blockDim", 1, min(chip.cores, most_tasks))
    tile_n = _tile_side(geometry, space, "baseN", geometry.channels, 1)
    tile_m = _tile_side(geometry, space, "baseM", geometry.positions, row)
    l0c_buffers = _l0c_buffers(geometry, space, tile_m, tile_n)
    l0a_buffers = l0b_buffers = space.choose("al0Pbuffer", (1, 2))
    if not space.may_prune("al0Pbuffer", "bl0Pbuffer"):
        l0b_buffers = space.choose("bl0Pbuffer", (1, 2))
    step_k = space.choose("baseK", _step_lengths(geometry, space))

    least_n = space.may_prune("baseN") * _least_task(tile_n, tile_m, l0c_buffers, 1)
    least_m = space.may_prune("baseM") * _least_task(tile_m, tile_n, l0c_buffers, row)

    # Among very many task shapes near ties abound, so the L1 buffers are then decided first.
    chunks = None
    if geometry.channel_blocks * geometry.height.dx > _MANY_TASK_SHAPES:
        chunks = _Chunks(geometry, space, tile_m, tile_n, step_k)
    m_tasks, n_tasks, task_m, task_n = _tasks(geometry, space, least_m, least_n)
    chunks = chunks or _Chunks(geometry, space, tile_m, tile_n, step_k)

    tiling = Tiling(
        task_m=task_m,
        task_n=task_n,
        tile_m=tile_m,
        tile_n=tile_n,
        step_k=step_k,
        dy_steps=chunks.dy_steps(),
        weight_steps=chunks.weight_steps(),
        l0a_buffers=l0a_buffers,
        l0b_buffers=l0b_buffers,
        l0c_buffers=l0c_buffers,
        dy_buffers=chunks.dy_buffers,
        weight_buffers=chunks.weight_buffers,
        m_first=space.choose("iterateOrder", (0, 1)),
        block_tiles_m=1,
        block_tiles_n=1,
        cores=cores,
        m_tasks=m_tasks,
        n_tasks=n_tasks,
    )
    # The platform's figure is a little below the kernel's own limit, and the safer one. Where no
    # tiling fits it, the rule is left to say so.
    used = Layout(geometry, tiling).l1_bytes
    space.require(any_of(used <= chip.l1_bytes, used > chip.l1_bytes + L1_MARGIN))
    return tiling


def _tile_side(geometry: Geometry, space: Space, name: str, extent: int, row: int) -> Num:
    most = geometry.chip.l0c_bytes // (ACCUMULATOR_BYTES * geometry.block_channels)
    if space.may_prune(name):
        # Beyond this, `_least_task` exceeds the extent.
        padded = align(extent, 16)
        most = min(most, 2 * padded + lcm(32, row) if geometry.is_float32 else padded + row)
    return space.multiples(name, geometry.block_channels, most)


def _least_task(tile: Num, other_side: Num, l0c_buffers: Num, row: int) -> Num:
    """In a smaller task, a smaller tile does the same work in less room.

    A tile may exceed its task to end with a row, which can shrink its window on dy. In float32 it
    may also do so to make up for the half fractal of its other side in a second L0C buffer.
    """
    plain = tabulate(lambda size: size - (row if row > 1 and size % row == 0 else 0) - 15, tile)
    next_smaller = tabulate(lambda size: size - (32 if size % row else lcm(32, row)), tile)
    padding = excess(next_smaller, 0) * other_side // (other_side + 8) - 15
    return excess(where(all_of(l0c_buffers > 1, other_side % 16), padding, plain), 0)


def _l0c_buffers(geometry: Geometry, space: Space, tile_m: Num, tile_n: Num) -> Num:
    has_room = 2 * ACCUMULATOR_BYTES * tile_m * tile_n <= geometry.chip.l0c_bytes
    two_fit = all_of(has_room, divides(16, tile_m), divides(16, tile_n))
    if space.may_prune("cl0Pbuffer") and not geometry.is_float32:
        return 1 + two_fit
    buffers = space.choose("cl0Pbuffer", (1, 2))
    if space.may_prune("cl0Pbuffer"):
        space.require(implies(two_fit, buffers > 1))
    return buffers


def _step_lengths(geometry: Geometry, space: Space) -> list[int]:
    """Steps beyond the whole pass all act alike, so they appear only if the user asks for one."""
    chip, block, least = geometry.chip, geometry.block_channels, space.least("baseK")
    if least > geometry.reduction:
        return list(range(align(least, block), align(least, geometry.slab_length) + 1, block))
    room = min(chip.l0a_bytes, chip.l0b_bytes) // (16 * geometry.element_bytes)
    lengths = range(block, max(min(geometry.reduction, room), block) + 1, block)
    return [length for length in lengths if is_legal_step(geometry, length)]


def _tasks(geometry: Geometry, space: Space, least_m: Num, least_n: Num) -> tuple[Num, ...]:
    """The numbers of tasks along M and N, which settle the deal, and then their sizes."""
    rows, blocks, block = geometry.height.dx, geometry.channel_blocks, geometry.block_channels
    n_tasks = space.choose("tasks along N", [parts for parts, _ in even_cuts(blocks)])
    m_tasks = space.choose("tasks along M", [parts for parts, _ in even_cuts(rows)])

    def size(name: str, tasks: Num, units: int, unit: int, granule: int, least: Num) -> Num:
        """The even share in whole units, plus any extra that leaves as many tasks."""
        spare = tabulate(lambda n: cdiv(units, n - 1) - 1 - cdiv(units, n) if n > 1 else 0, tasks)
        extra = space.choose(f"extra {name}", range(limits(spare)[1] + 1))
        space.require(extra <= spare)
        space.prefer(eq(extra, 0))
        # A task beyond the whole extent gains nothing, so it appears only on request.
        whole = max(units * unit, align(space.least(name), granule))
        even = tabulate(lambda n: cdiv(units, n) * unit if n > 1 else whole, tasks)
        chosen = even + minimum(extra, spare) * unit
        space.require(chosen >= least)
        return implied(chosen, at_least=least)

    task_n = size("singleCoreCin", n_tasks, blocks, block, block, least_n)
    task_m = size("singleCoreM", m_tasks, rows, geometry.width.dx, 1, least_m)
    return m_tasks, n_tasks, task_m, task_n


class _Chunks:
    """What L1 holds. A chunk is a number of *rounds*: the fewest steps that end with a slab."""

    def __init__(
        self, geometry: Geometry, space: Space, tile_m: Num, tile_n: Num, step_k: Num
    ) -> None:
        self.geometry, self.l1_bytes, self.space = geometry, geometry.chip.l1_bytes, space
        slab = geometry.slab_length
        self.pass_steps = ceil_div(geometry.reduction, step_k)
        self.round_steps = tabulate(lambda step: slab // gcd(slab, step), step_k)
        round_slabs = tabulate(lambda step: step // gcd(slab, step), step_k)
        self.dy_round_bytes = tabulate(geometry.dy_slab_bytes, tile_m) * round_slabs
        self.weight_step_bytes = tile_n * geometry.element_bytes * step_k
        self.least_weight_bytes = tile_n * (16 * geometry.kernel_area * geometry.element_bytes)

        dy_fit = excess(self.l1_bytes, self.least_weight_bytes) // self.dy_round_bytes
        weights_fit = excess(self.l1_bytes, self.dy_round_bytes) // self.least_weight_bytes
        self.dy_buffers = implied(space.choose("al1Pbuffer", (1, 2)), at_most=dy_fit)
        self.weight_buffers = implied(space.choose("bl1Pbuffer", (1, 2)), at_most=weights_fit)

    def dy_steps(self) -> Num:
        left = excess(self.l1_bytes, self.least_weight_bytes * self.weight_buffers)
        room = left // (self.dy_round_bytes * self.dy_buffers)
        rounds = self._rounds("stepKa", limits(room)[1], evenly=True)
        return implied(rounds, at_most=room) * self.round_steps

    def weight_steps(self) -> Num:
        left = excess(self.l1_bytes, self.dy_round_bytes * self.dy_buffers)
        room = left // (self.weight_step_bytes * self.weight_buffers)
        # In float32 an uneven cut can avoid padding or a parity rule.
        rounds = self._rounds("stepKb", limits(room)[1], evenly=not self.geometry.is_float32)
        steps = rounds * self.round_steps
        whole = maximum(self.pass_steps, self.space.least("stepKb"))
        if self.space.is_limited("stepKb"):
            return where(steps < self.pass_steps, steps, whole)
        return implied(minimum(steps, whole), at_most=room)

    def _rounds(self, name: str, most: int, evenly: bool) -> Num:
        space, least = self.space, self.space.least(name)
        rounds = space.multiples(name, 1, min(max(self.geometry.slabs, least), most))
        enough = ceil_div(maximum(self.pass_steps, least), self.round_steps)
        space.require(rounds <= enough)
        if evenly and space.may_prune(name):
            # Of the chunks that cut a pass into equally many, the shortest takes the least room.
            space.require((rounds - 1) * ceil_div(enough, rounds) < enough)
        return implied(rounds, at_most=enough)
