"""The variables. The tile comes before the task, since the mean load per core bounds it well."""

from math import gcd

from tilesat.models.backprop_input.buffers import Layout
from tilesat.models.backprop_input.geometry import L1_MARGIN, Geometry
from tilesat.models.backprop_input.legality import is_legal_step
from tilesat.models.backprop_input.tiling import Tiling
from tilesat.models.chip import Chip
from tilesat.models.expr import (
    Num,
    align,
    all_of,
    any_of,
    cdiv,
    ceil_div,
    eq,
    excess,
    implied,
    limits,
    maximum,
    minimum,
    tabulate,
    where,
)
from tilesat.models.space import Space


def declare(geometry: Geometry, chip: Chip, space: Space) -> Tiling[Num]:
    block, row = geometry.block_channels, geometry.width.dx
    most_tasks = geometry.planes * geometry.height.dx * geometry.channel_blocks
    cores = space.multiples("blockDim", 1, min(chip.cores, most_tasks))
    tile_n = _tile_side(geometry, chip, space, "baseN", geometry.channels)
    tile_m = _tile_side(geometry, chip, space, "baseM", geometry.positions + row)
    l0c_buffers = _l0c_buffers(geometry, chip, space, tile_m * tile_n * 4)
    l0a_buffers = l0b_buffers = space.choose("al0Pbuffer", (1, 2))
    if not space.may_prune("al0Pbuffer", "bl0Pbuffer"):
        l0b_buffers = space.choose("bl0Pbuffer", (1, 2))
    step_k = space.choose("baseK", _step_lengths(geometry, chip, space))

    def least_task(name: str, tile: Num, other_side: Num) -> Num:
        """A tile beyond its task only takes room, unless it pads a float32 L0C buffer."""
        pads_l0c = all_of(l0c_buffers > 1, other_side % 16)
        return where(any_of(pads_l0c, not space.may_prune(name)), 0, excess(tile, 15))

    least_n = least_task("baseN", tile_n, tile_m)
    # Growing to the end of a row can shrink a tile's window on dy.
    rounded_to_rows = tabulate(lambda tile: row * (tile % row == 0), tile_m)
    least_m = least_task("baseM", tile_m - rounded_to_rows, tile_n)
    n_tasks, task_n = _task_side(space, "singleCoreCin", geometry.channels, block, least_n, block)
    m_tasks, task_m = _task_side(space, "singleCoreM", geometry.positions, row, least_m, 1)

    dy_buffers = space.choose("al1Pbuffer", (1, 2))
    weight_buffers = space.choose("bl1Pbuffer", (1, 2))
    chunks = _Chunks(geometry, chip, space, step_k)
    dy_bytes = tabulate(geometry.dy_slab_bytes, tile_m) * dy_buffers
    weight_bytes = tile_n * weight_buffers * geometry.element_bytes
    tiling = Tiling(
        task_m=task_m,
        task_n=task_n,
        tile_m=tile_m,
        tile_n=tile_n,
        step_k=step_k,
        dy_steps=chunks.dy_steps(dy_bytes),
        weight_steps=chunks.weight_steps(weight_bytes),
        l0a_buffers=l0a_buffers,
        l0b_buffers=l0b_buffers,
        l0c_buffers=l0c_buffers,
        dy_buffers=dy_buffers,
        weight_buffers=weight_buffers,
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


def _tile_side(geometry: Geometry, chip: Chip, space: Space, name: str, extent: int) -> Num:
    block = geometry.block_channels
    most = chip.l0c_bytes // (4 * block)
    if space.may_prune(name) and not geometry.is_float32:
        most = min(most, align(extent, 16) + 16)
    return space.multiples(name, block, most)


def _l0c_buffers(geometry: Geometry, chip: Chip, space: Space, tile_bytes: Num) -> Num:
    if space.may_prune("cl0Pbuffer") and not geometry.is_float32:
        return 1 + (2 * tile_bytes <= chip.l0c_bytes)
    return space.choose("cl0Pbuffer", (1, 2))


def _step_lengths(geometry: Geometry, chip: Chip, space: Space) -> list[int]:
    """Steps beyond the whole pass all act alike, so they appear only if the user asks for one."""
    block, least = geometry.block_channels, space.least("baseK")
    if least > geometry.reduction:
        return list(range(align(least, block), align(least, geometry.slab_length) + 1, block))
    room = min(chip.l0a_bytes, chip.l0b_bytes) // (16 * geometry.element_bytes)
    lengths = range(block, max(min(geometry.reduction, room), block) + 1, block)
    return [length for length in lengths if is_legal_step(geometry, length)]


def _task_side(
    space: Space, name: str, extent: int, unit: int, least: Num, granule: int
) -> tuple[Num, Num]:
    """How many tasks cut `extent`, and their size: the even share of `unit`s, plus any extra."""
    units = extent // unit
    counts = [1]
    while (share := cdiv(units, counts[-1])) > 1:
        counts.append(cdiv(units, share - 1))
    tasks = space.choose(f"tasks for {name}", counts)
    spare = tabulate(lambda n: n > 1 and cdiv(units, n - 1) - 1 - cdiv(units, n), tasks)
    extra = space.choose(f"extra {name}", range(limits(spare)[1] + 1))
    space.require(extra <= spare)
    space.prefer(eq(extra, 0))

    # Tasks beyond the whole extent act alike too.
    whole = max(extent, align(space.least(name), granule))
    even = tabulate(lambda n: cdiv(units, n) * unit if n > 1 else whole, tasks)
    size = even + minimum(extra, spare) * unit
    space.require(size >= least)
    return tasks, implied(size, at_least=least)


class _Chunks:
    """A chunk is a number of *rounds*: the fewest steps that end on a slab's end."""

    def __init__(self, geometry: Geometry, chip: Chip, space: Space, step_k: Num) -> None:
        self.geometry, self.l1_bytes, self.space = geometry, chip.l1_bytes, space
        slab = geometry.slab_length
        self.step_k = step_k
        self.round_steps = tabulate(lambda step: slab // gcd(slab, step), step_k)
        self.round_slabs = tabulate(lambda step: step // gcd(slab, step), step_k)
        self.pass_steps = ceil_div(geometry.reduction, step_k)

    def dy_steps(self, slab_bytes: Num) -> Num:
        room = self.l1_bytes // (slab_bytes * self.round_slabs)
        rounds = self._rounds("stepKa", limits(room)[1], evenly=True)
        return implied(rounds, at_most=room) * self.round_steps

    def weight_steps(self, element_bytes: Num) -> Num:
        """`element_bytes` is what one element of the reduction takes, over all buffers."""
        geometry = self.geometry
        room = self.l1_bytes // (element_bytes * self.step_k)
        most = self.l1_bytes // (limits(element_bytes)[0] * geometry.slab_length) + 1
        # In float32 an uneven cut can avoid padding or a parity rule.
        steps = self._rounds("stepKb", most, evenly=not geometry.is_float32) * self.round_steps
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
