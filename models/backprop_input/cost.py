"""The objective: the pipes of the cost graph, combined by how the buffers let them overlap."""

from tilesat.models.backprop_input.geometry import Geometry
from tilesat.models.backprop_input.tiling import Tiling
from tilesat.models.backprop_input.transfers import Transfers
from tilesat.models.backprop_input.work import Work
from tilesat.models.chip import Chip
from tilesat.models.costgraph import Buffer, Cost, CostGraph, Place
from tilesat.models.expr import Num, all_of, ceil_div, excess, maximum, minimum, not_, where
from tilesat.models.timing import Timing


def cost(geometry: Geometry, chip: Chip, tiling: Tiling[Num]) -> Cost:
    work, timing = Work(geometry, tiling), Timing(chip, tiling.cores)
    graph = CostGraph(timing, spilled_bytes=timing.spilled(geometry.footprint))
    moved, layout = Transfers(work, graph), work.layout
    scalar = chip.step_floor_cycles * moved.steps
    buffers = (
        Buffer(Place.L1, layout.l1_bytes, chip.l1_bytes),
        Buffer(Place.L0A, layout.l0a_bytes * (1 + layout.pingpong), chip.l0a_bytes),
        Buffer(Place.L0B, layout.l0b_bytes * (1 + layout.pingpong), chip.l0b_bytes),
        Buffer(Place.L0C, layout.l0c_bytes * tiling.l0c_buffers, chip.l0c_bytes),
    )
    return Cost(graph, moved.clearing + _Overlap(work, moved, scalar).cycles(), buffers, scalar)


class _Overlap:
    """The busiest core's time is the longest of a few chains of waits."""

    def __init__(self, work: Work, moved: Transfers, scalar: Num) -> None:
        self.work, self.moved = work, moved
        self.tiling, self.layout = work.tiling, work.layout
        pingpong, cube = self.layout.pingpong, moved.cube
        self.feed = moved.dy_loads + moved.weight_loads
        self.fetching = moved.dy.cycles + moved.weights.cycles
        self.paced = maximum(self.feed + not_(pingpong) * cube, cube, scalar)
        """All steps, if no fetch or write ever held one up."""
        self.run = maximum(self.paced, self._with_short_tiles(scalar))
        self.slack = (
            maximum(where(pingpong, 2 * excess(cube, self.feed), cube), scalar - self.feed)
            // moved.steps
        )
        """How long a fetch may take between two steps without being felt."""
        self.dy_blocked, self.weights_blocked = self._blocked_passes()

    def cycles(self) -> Num:
        moved, layout, tiling = self.moved, self.layout, self.tiling
        last_write = ceil_div(moved.fixpipe, moved.tiles)
        first_fetch = moved.dy.each + moved.weights.each
        between_passes, within_passes = self._stalls_between_passes(), self._stalls_within_passes()

        step_end = minimum(moved.cube, self.feed) // moved.steps
        steps_lead = self.run + between_passes + within_passes + step_end + last_write

        # With one L0C buffer, a tile's first fetches and L0 loads hide behind the write before it.
        early_steps = minimum(moved.tiles * (1 + layout.pingpong), moved.steps)
        hidden = excess(self.paced, moved.cube) // moved.steps * early_steps
        later_passes = between_passes // moved.tile_passes * excess(moved.tile_passes, moved.tiles)
        in_turn = maximum(self.run - hidden, moved.cube) + later_passes + within_passes
        computing = where(tiling.l0c_buffers > 1, moved.cube // moved.tiles, in_turn)
        writes_lead = moved.fixpipe + computing + self.feed // moved.steps

        use = self.run // maximum(moved.dy.count, moved.weights.count)
        fetches_lead = self.fetching + self._drains() * excess(use, self.slack) + use + step_end
        return maximum(first_fetch + maximum(steps_lead, writes_lead), fetches_lead + last_write)

    def _with_short_tiles(self, scalar: Num) -> Num:
        """A task's last M tile multiplies less, but needs as many steps, weights and rows of dy."""
        moved, m = self.moved, self.work.m
        full_fractals = (m.tiles.full - 1) * ceil_div(m.tile, 16)
        of_full_tiles = moved.cube // m.fractals.full * full_fractals
        return of_full_tiles + maximum(scalar, moved.weight_loads) // m.tiles.full

    def _blocked_passes(self) -> tuple[Num, Num]:
        """For each operand, the passes whose first chunk goes to the buffer that is in use.

        A pass starts in the buffer that its tile's number picks, so after an odd number of chunks
        the buffers alternate only where that number does.
        """
        work, layout, tiling = self.work, self.layout, self.tiling
        rows, columns, tasks = work.m_tiles[0], work.n.tiles, work.run.live_tasks
        m_turns = rows // 2 * 2 * where(tiling.m_first, columns.over(tasks), work.tasks)
        n_turns = tasks.full * (columns.full // 2) + tasks.last * (columns.last // 2)
        n_turns = n_turns * 2 * where(tiling.m_first, 1, rows)
        passes = excess(self.moved.tile_passes, 1)

        def blocked(buffers: Num, chunks: Num, turns: Num) -> Num:
            return where(buffers > 1, chunks % 2 * excess(passes, turns), passes)

        weights = blocked(tiling.weight_buffers, layout.weight_chunks, n_turns)
        return (
            blocked(tiling.dy_buffers, layout.dy_chunks, m_turns),
            where(layout.weights_resident, work.tasks - 1, weights),
        )

    def _stalls_between_passes(self) -> Num:
        dy, weights, resident = self.moved.dy, self.moved.weights, self.layout.weights_resident
        # The weights queue behind dy, so they wait whenever it does.
        behind_dy = not_(resident) * self.dy_blocked
        with_dy = self.dy_blocked * excess(dy.each + not_(resident) * weights.each, self.slack)
        return with_dy + excess(self.weights_blocked, behind_dy) * excess(weights.each, self.slack)

    def _stalls_within_passes(self) -> Num:
        """Single buffers wait for each chunk. So may the rarer operand, in the shared queue."""
        moved, layout, tiling = self.moved, self.layout, self.tiling
        dy, weights = moved.dy, moved.weights
        dy_double, weights_double = tiling.dy_buffers > 1, tiling.weight_buffers > 1
        dy_use, weights_use = self.run // dy.count, self.run // weights.count
        dy_is_rarer = layout.dy_chunks < layout.weight_chunks
        weights_are_rarer = layout.weight_chunks < layout.dy_chunks

        behind_weights = where(weights_double, 2 * (weights.each - weights_use), 0 - weights_use)
        dy_wait = where(
            dy_double,
            dy_is_rarer * (dy.each + behind_weights),
            dy.each + all_of(weights_double, not_(weights_are_rarer)) * weights.each,
        )
        behind_dy = where(dy_double, 2 * (dy.each - dy_use), 0 - dy_use)
        weights_wait = where(
            weights_double, weights_are_rarer * (weights.each + behind_dy), weights.each
        )
        stalls = excess(dy.count, self.dy_blocked + 1) * excess(dy_wait, self.slack)
        return stalls + excess(weights.count, self.weights_blocked + 1) * excess(
            weights_wait, self.slack
        )

    def _drains(self) -> Num:
        """How often the fetch queue stands still until a chunk is used up."""
        moved, tiling = self.moved, self.tiling
        dy = where(tiling.dy_buffers > 1, self.dy_blocked, excess(moved.dy.count, 1))
        weights = where(
            tiling.weight_buffers > 1, self.weights_blocked, excess(moved.weights.count, 1)
        )
        return maximum(dy, weights)
