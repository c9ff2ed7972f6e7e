"""One tile of the forward kernel: its steps, the changes of chunk between them, and every wait."""

from collections.abc import Hashable
from math import gcd

from tilesat.models.conv3d.buffers import prefetch
from tilesat.models.conv3d.geometry import Geometry
from tilesat.models.conv3d.replay_data import DataMover
from tilesat.models.conv3d.replay_instructions import Instructions
from tilesat.models.conv3d.replay_shapes import InputBlock, Tile, input_chunk
from tilesat.models.conv3d.tiling import Tiling
from tilesat.models.expr import cdiv
from tilesat.models.replay.core import CUBE, FIX, MTE1, MTE2, Core, Ring

# What a tile has to do because it is the first of something. They combine as bits.
LOADS_INPUT, LOADS_WEIGHT, FINDS_L1_RELEASED = 1, 2, 4


class TileRunner:
    def __init__(
        self,
        geometry: Geometry,
        tiling: Tiling[int],
        core: Core,
        issue: Instructions,
        data: DataMover | None,
    ) -> None:
        self._geometry = geometry
        self._tiling = tiling
        self._core = core
        self._issue = issue
        self._data = data
        self._input_slots = Ring(core, 1 + tiling.input_double)
        self._weight_slots = Ring(core, 0 if tiling.bypass else 1 + tiling.weight_double)
        self._l0c = Ring(core, 1 + tiling.l0c_double)
        self._last_mmad = core.mark()
        # The ends of the fetches that are to be opened next. Unless they run ahead, that is MTE2's
        # clock. Each mark slows the folding, so none is made without need.
        input_only, both = prefetch(geometry, tiling)
        self._input_ahead = core.mark() if input_only or both else MTE2
        self._weight_ahead = core.mark() if both else MTE2
        self._bias_free = core.mark() if geometry.has_bias else MTE2
        # The last Mmad on the half of L0 that the next step uses, and on the other half.
        self._this_half, self._other_half = core.mark(), core.mark()
        alternates = (tiling.l0a_pingpong, tiling.l0b_pingpong)
        if not tiling.bypass:
            alternates = (min(alternates), min(alternates))
        self._input_free, self._weight_free = (
            self._this_half if flag else self._last_mmad for flag in alternates
        )

    @property
    def _mover(self) -> DataMover | None:
        return self._data if self._core.moves_data else None

    def begin_nest(self, channels: int) -> None:
        if self._geometry.has_bias and self._tiling.bias_resident:
            self._fetch_bias(channels)

    def end_nest(self) -> None:
        if self._geometry.has_bias and self._tiling.bias_resident:
            self._core.signal(self._bias_free, MTE1)

    def end_image(self) -> None:
        self._input_slots.release(MTE1)
        self._weight_slots.release(MTE1)
        self._core.wait(MTE2, MTE1)
        self._core.wait(CUBE, FIX)

    def run(self, tile: Tile, block: InputBlock, duties: int) -> None:
        core = self._core
        self._l0c.acquire(CUBE)
        if mover := self._mover:
            mover.begin_tile(tile, block)
        if self._geometry.has_bias:
            self._add_bias(tile)
        self._open_first_chunks(tile, block, duties)
        if self._tiling.bypass:
            core.wait(MTE2, CUBE)
        core.once(("reduction", tile, block), lambda: self._reduce(tile, block))
        self._finish(tile)

    def _fetch_bias(self, channels: int) -> None:
        self._core.wait(MTE2, self._bias_free)
        self._issue.fetch_bias(channels, bool(self._tiling.bias_resident))
        self._core.wait(MTE1, MTE2)
        if mover := self._mover:
            mover.fetch_bias(channels)

    def _add_bias(self, tile: Tile) -> None:
        core, pointwise = self._core, self._geometry.pointwise
        if not self._tiling.bias_resident:
            self._fetch_bias(tile.channels)
        core.wait(MTE1, self._input_free if pointwise else self._last_mmad)
        self._issue.load_bias(tile)
        core.wait(CUBE, MTE1)
        if pointwise:
            self._issue.multiply(tile, self._geometry.block_channels)
            core.signal(self._last_mmad, CUBE)
            core.signal(self._this_half, CUBE)
        if mover := self._mover:
            mover.load_bias()

    def _open_first_chunks(self, tile: Tile, block: InputBlock, duties: int) -> None:
        core, inputs, weights = self._core, tile.plan.input, tile.plan.weight
        holds_slots = not duties & FINDS_L1_RELEASED
        both_ahead = weights is not None and weights.prefetched
        if holds_slots and both_ahead:
            self._weight_slots.release(MTE1)
        if duties & LOADS_INPUT or not inputs.resident:
            if holds_slots:
                self._input_slots.release(MTE1)
            self._fetch_input(tile, block, 0)
            core.wait(MTE1, MTE2)
        if inputs.prefetched and not both_ahead:
            self._fetch_input(tile, block, 1)
        if weights is not None and (duties & LOADS_WEIGHT or not weights.resident):
            if holds_slots and not both_ahead:
                self._weight_slots.release(MTE1)
            self._fetch_weight(tile, 0)
            core.wait(MTE1, MTE2)
        if both_ahead:
            self._fetch_input(tile, block, 1)
            self._fetch_weight(tile, 1)

    def _fetch_input(self, tile: Tile, block: InputBlock, index: int) -> None:
        plan = tile.plan
        self._input_slots.acquire(MTE2, held=plan.input.prefetched and index > 0)
        if chunk := input_chunk(self._geometry, plan, block, index):
            self._issue.fetch_input(plan, block, chunk)
        self._core.signal(self._input_ahead, MTE2)
        if mover := self._mover:
            mover.fetch_input(index, chunk)

    def _fetch_weight(self, tile: Tile, index: int) -> None:
        assert tile.plan.weight is not None
        self._weight_slots.acquire(MTE2, held=tile.plan.weight.prefetched and index > 0)
        self._issue.fetch_weight(tile.plan, tile.weight, index)
        self._core.signal(self._weight_ahead, MTE2)
        if mover := self._mover:
            mover.fetch_weight(index)

    def _change_input(self, tile: Tile, block: InputBlock, index: int) -> None:
        stream = tile.plan.input
        self._input_slots.release(MTE1)
        if not stream.prefetched:
            self._fetch_input(tile, block, index)
        self._core.wait(MTE1, self._input_ahead)
        if stream.prefetched and index + 1 < stream.chunks:
            self._fetch_input(tile, block, index + 1)

    def _change_weight(self, tile: Tile, index: int) -> None:
        stream = tile.plan.weight
        assert stream is not None
        self._weight_slots.release(MTE1)
        if not stream.prefetched:
            self._fetch_weight(tile, index)
        self._core.wait(MTE1, self._weight_ahead)
        if stream.prefetched and index + 1 < stream.chunks:
            self._fetch_weight(tile, index + 1)

    def _reduce(self, tile: Tile, block: InputBlock) -> None:
        """For each input chunk: its steps, then the change to the next chunk."""
        geometry, plan, core = self._geometry, tile.plan, self._core
        inputs, weights = plan.input, plan.weight
        last, lead = inputs.chunks - 1, 1 + inputs.prefetched
        period, unusual = 1, {last}
        if weights is not None and weights.chunks > 1:
            period = weights.steps // gcd(weights.steps, inputs.steps)
            final_fetches = (weights.chunks - 1, weights.chunks - 1 - weights.prefetched)
            unusual |= {0, *(index * weights.steps // inputs.steps for index in final_fetches)}

        def steps_kind(index: int) -> Hashable:
            live = input_chunk(geometry, plan, block, index) is not None
            place = -1 - index if index in unusual else index % period
            return "input chunk's steps", tile, live, place

        def change_kind(index: int) -> Hashable:
            if index + lead > last:
                return "no fetch", index == last
            return input_chunk(geometry, plan, block, index + lead), block[1:]

        def chunk(index: int) -> None:
            live = input_chunk(geometry, plan, block, index) is not None
            steps = range(index * inputs.steps, min((index + 1) * inputs.steps, plan.steps))
            core.once(steps_kind(index), lambda: self._steps_of_input_chunk(tile, steps, live))
            if index < last:
                self._change_input(tile, block, index + 1)

        breaks = {*unusual, *(index + 1 for index in unusual), last - lead, last - lead + 1}
        size = inputs.chunk // geometry.slab_length
        for tap in set(block.taps) - {0, geometry.depth.kernel}:
            edge = tap * plan.group.channel_blocks
            breaks |= {edge // size - 1, edge // size, cdiv(edge, size) - 1, cdiv(edge, size)}
        core.loop(
            inputs.chunks,
            chunk,
            lambda index: (steps_kind(index), change_kind(index)),
            period=period,
            breaks=breaks,
        )

    def _steps_of_input_chunk(self, tile: Tile, steps: range, live: bool) -> None:
        stream = tile.plan.weight
        if stream is None or stream.chunks == 1:
            self._steps(tile, steps, live)
            return
        starts = range(max(cdiv(steps.start, stream.steps), 1) * stream.steps, steps.stop)
        starts = starts[:: stream.steps]
        self._steps(tile, range(steps.start, min(starts.start, steps.stop)), live)

        def chunk(index: int) -> None:
            start = starts[index]
            self._change_weight(tile, start // stream.steps)
            self._steps(tile, range(start, min(start + stream.steps, steps.stop)), live)

        def kind(index: int) -> Hashable:
            start = starts[index]
            to_come = min(stream.chunks - 1 - start // stream.steps, 1 + stream.prefetched)
            return "weight chunk", tile, live, to_come, min(stream.steps, steps.stop - start)

        self._core.loop(len(starts), chunk, kind, breaks=(len(starts) - 2, len(starts) - 1))

    def _steps(self, tile: Tile, steps: range, live: bool) -> None:
        plan = tile.plan
        ends_short = steps.stop * plan.step > plan.length
        self._core.loop(
            len(steps),
            lambda index: self._step(tile, steps[index], live),
            lambda index: ("step", tile, live, plan.step_length(steps[index])),
            breaks=[len(steps) - ends_short],
        )

    def _step(self, tile: Tile, index: int, live: bool) -> None:
        core, length = self._core, tile.plan.step_length(index)
        core.wait(MTE1, self._input_free)
        core.begin_step()
        self._issue.load_input(tile, length, live)
        if self._tiling.bypass:
            core.wait(MTE2, self._weight_free)
        self._issue.load_weight(tile, length)
        core.wait(CUBE, MTE1)
        if self._tiling.bypass:
            core.wait(CUBE, MTE2)
        self._issue.multiply(tile, length)
        core.signal(self._last_mmad, CUBE)
        core.signal(self._this_half, self._other_half)
        core.signal(self._other_half, CUBE)
        if mover := self._mover:
            mover.step(index, live)

    def _finish(self, tile: Tile) -> None:
        core, has_bias = self._core, self._geometry.has_bias
        if tile.plan.steps % 2:
            # Every tile starts on the first half, which the last step has just used.
            core.signal(self._other_half, self._this_half)
            core.signal(self._this_half, CUBE)
        if self._tiling.bypass:
            core.wait(MTE2, CUBE)
        core.wait(FIX, CUBE)
        self._issue.write(tile)
        self._l0c.release(FIX)
        if has_bias and not self._tiling.bias_resident:
            core.signal(self._bias_free, MTE1)
        if has_bias and not self._geometry.pointwise:
            core.wait(MTE1, CUBE)
        if mover := self._mover:
            mover.write()
