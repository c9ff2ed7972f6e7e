"""The busiest core's time: the longest of a few chains of waits.

The search space drops tilings that only fetch more, so no chain may fall as a fetch grows.
"""

from collections.abc import Callable

from tilesat.models.backprop_input.transfers import Fetches, Transfers
from tilesat.models.backprop_input.work import Measure, Side, Work
from tilesat.models.expr import Num, all_of, ceil_div, excess, maximum, minimum, not_, where


class Overlap:
    def __init__(self, work: Work, moved: Transfers, scalar: Num) -> None:
        self.work, self.moved, self.scalar = work, moved, scalar
        self.tiling, self.layout = work.tiling, work.layout
        pingpong, cube = self.layout.pingpong, moved.cube
        self.feed = moved.dy_loads.cycles + moved.weight_loads.cycles
        self.run = maximum(self.feed + not_(pingpong) * cube, cube, scalar)
        """All steps, if no fetch or write ever held one up."""
        lead = where(pingpong, 2 * excess(cube, self.feed), cube)
        self.slack = maximum(lead, scalar - self.feed) // moved.steps
        """How long a fetch may take between two steps without being felt."""
        self.fetching = moved.dy.cycles + moved.weights.cycles
        self.chunks = maximum(moved.dy.chunks, moved.weights.chunks)
        self.dy_blocked, self.weights_blocked = self._blocked_passes()
        self.dy_waits = where(self.tiling.dy_buffers > 1, self.dy_blocked, moved.dy.chunks - 1)
        weight_waits = where(
            self.tiling.weight_buffers > 1, self.weights_blocked, moved.weights.chunks - 1
        )
        self.waits = maximum(self.dy_waits, weight_waits)
        """Steps before which a fetch of either operand waits for its buffer."""

    def cycles(self) -> Num:
        moved = self.moved
        step_end = minimum(moved.cube, self.feed) // moved.steps
        tile_end = step_end + ceil_div(moved.fixpipe, moved.tiles)
        stalls, stalls_within_tiles = self._stalls()
        stepping, starved = self._with_short_tiles()
        steps_lead = maximum(stepping + stalls, starved) + tile_end
        writes_lead = self._writing(maximum(stepping + stalls_within_tiles, starved))
        first_fetch = moved.dy.each + moved.weights.each

        use = self.run // self.chunks
        fetches_lead = maximum(self._waiting_for_buffers(use), self._waiting_for_writes(use)) + use
        return maximum(
            first_fetch + maximum(steps_lead, writes_lead),
            maximum(fetches_lead, self._taking_turns()) + tile_end,
        )

    def _stalls(self) -> tuple[Num, Num]:
        """How long the steps wait for fetches: in all, and apart from each tile's first."""
        passes = self.moved.tile_passes
        between, within = self._stalls_between_passes(), self._stalls_within_passes()
        after_short = self._stall_after_short_chunk()
        later_passes = excess(passes, self.moved.tiles)
        return (
            maximum(between + within, after_short * excess(passes, 1)),
            maximum(between // passes * later_passes + within, after_short * later_passes),
        )

    def _writing(self, stepping: Num) -> Num:
        """With one L0C buffer, only a tile's first fetches and L0 loads overlap the last write."""
        moved = self.moved
        early_steps = minimum(moved.tiles * (1 + self.layout.pingpong), moved.steps)
        hidden = excess(self.run, moved.cube) // moved.steps * early_steps
        in_turn = maximum(stepping - hidden, moved.cube)
        computing = where(self.tiling.l0c_buffers > 1, moved.cube // moved.tiles, in_turn)
        return self.feed // moved.steps + computing + moved.fixpipe

    def _taking_turns(self) -> Num:
        """L0 is not loaded during a fetch that had to wait, nor during one queued behind it."""
        moved, tiling = self.moved, self.tiling

        def felt(fetches: Fetches, buffers: Num, waits: Num) -> Num:
            some = fetches.cycles // fetches.chunks * minimum(waits, fetches.chunks)
            return where(buffers > 1, some, fetches.cycles)

        dy = felt(moved.dy, tiling.dy_buffers, self.dy_waits)
        return self.feed + dy + felt(moved.weights, tiling.weight_buffers, self.waits)

    def _waiting_for_buffers(self, use: Num) -> Num:
        """The fetch queue stands still while the chunk that it would overwrite is in use."""
        dy, weights, waits = self.moved.dy, self.moved.weights, self.waits
        idle = excess(use, self.slack)
        # Where only the weights wait, the fetch of dy before them goes ahead meanwhile.
        shared = minimum(excess(waits, self.dy_waits), dy.chunks)
        other_dy = dy.cycles // dy.chunks * excess(dy.chunks, shared)
        return maximum(
            self.fetching + excess(waits, shared) * idle, other_dy + weights.cycles + waits * idle
        )

    def _waiting_for_writes(self, use: Num) -> Num:
        """While a lone L0C buffer is written out, the queue can only fill L1 and L0."""
        moved = self.moved
        writes = (self.tiling.l0c_buffers < 2) * (moved.tiles - 1)
        ahead = minimum(writes * (2 + 2 * self.chunks // moved.steps), self.chunks)
        rest = self.fetching // self.chunks * excess(self.chunks, ahead)
        writing = writes * excess(moved.fixpipe // moved.tiles, self.slack)
        return writing + minimum(self.fetching, rest + ahead * use)

    def _with_short_tiles(self) -> tuple[Num, Num]:
        """A task's last tile multiplies less, but needs as many steps and all of one operand.

        Returns the time of all steps, and their time if the short tiles wait for their fetches.
        """
        moved, work = self.moved, self.work
        not_prefetched = excess(self.chunks, 2 * moved.tiles)

        def chains(
            side: Side, count: Callable[[Measure], Num], scaling: Num, fetching: Num
        ) -> tuple[Num, Num]:
            """`scaling` is the part of the L0 loads that shrinks with the side."""
            tiles, fractals, whole = map(count, (side.tiles, side.fractals, side.whole_tiles))
            short, in_whole = excess(tiles, whole), whole * ceil_div(side.tile, 16)
            loads = excess(self.feed, scaling) // tiles * short
            loads += scaling // fractals * excess(fractals, in_whole)
            of_whole = maximum(moved.cube // fractals * in_whole, self.feed - loads)
            fetches = fetching // self.chunks * not_prefetched // tiles * short
            return of_whole + maximum(loads, self.scalar // tiles * short), of_whole + fetches

        m = chains(work.m, lambda along: along.full, moved.dy_loads.streaming, self.fetching)
        n = chains(
            work.n,
            lambda along: along.over(work.run.passes),
            moved.weight_loads.streaming,
            moved.dy.cycles,
        )
        return maximum(self.run, m[0], n[0]), maximum(m[1], n[1])

    def _blocked_passes(self) -> tuple[Num, Num]:
        """For each operand, the passes whose first chunk goes to the buffer that is in use.

        A pass starts in the buffer that its tile's number picks, so after an odd number of chunks
        the buffers alternate only where that number does.
        """
        work, layout, tiling = self.work, self.layout, self.tiling
        rows, columns, tasks = work.m_tiles.task, work.n.tiles, work.run.live_tasks
        m_turns = rows // 2 * 2 * where(tiling.m_first, columns.over(tasks), work.tasks)
        # Between skipped tiles, the numbers need not alternate.
        m_turns *= work.live_rows >= work.geometry.height.stride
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

    def _stall_after_short_chunk(self) -> Num:
        """A pass that ends in a short chunk hides less of the fetches for the next one."""
        moved, layout, tiling = self.moved, self.layout, self.tiling
        dy = moved.dy.cycles // moved.steps * minimum(tiling.dy_steps, layout.pass_steps)
        weights = moved.weights.cycles // moved.steps * tiling.weight_steps
        weights *= not_(layout.weights_resident)

        def stall(fetch: Num, chunk_steps: Num, chunks: Num) -> Num:
            left = (chunks > 1) * (layout.pass_steps % chunk_steps)
            return (left > 0) * excess(fetch, self.run // moved.steps * left + self.slack)

        return maximum(
            stall(dy + weights, tiling.dy_steps, layout.dy_chunks),
            stall(weights, tiling.weight_steps, layout.weight_chunks),
        )

    def _stalls_within_passes(self) -> Num:
        """Single buffers wait for each chunk. So may the rarer operand, in the shared queue."""
        moved, layout, tiling = self.moved, self.layout, self.tiling
        dy, weights = moved.dy, moved.weights
        dy_double, weights_double = tiling.dy_buffers > 1, tiling.weight_buffers > 1
        dy_use, weights_use = self.run // dy.chunks, self.run // weights.chunks
        dy_is_rarer = layout.dy_chunks < layout.weight_chunks
        weights_are_rarer = layout.weight_chunks < layout.dy_chunks

        behind_weights = where(weights_double, 2 * (weights.each - weights_use), 0 - weights_use)
        dy_wait = where(
            dy_double,
            dy_is_rarer * (dy.each + behind_weights),
            dy.each + all_of(weights_double, not_(weights_are_rarer)) * weights.each,
        )
        behind_dy = dy_double * (dy.each - dy_use)
        weights_wait = where(
            weights_double, weights_are_rarer * (weights.each + behind_dy), weights.each
        )
        for_dy = excess(dy.chunks, self.dy_blocked + 1) * excess(dy_wait, self.slack)
        later_weights = excess(weights.chunks, self.weights_blocked + 1)
        return for_dy + later_weights * excess(weights_wait, self.slack)
