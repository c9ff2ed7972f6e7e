"""The later steps of CANN's tiling of one core: what L1 holds, the K step and the buffering."""

from copy import copy
from math import gcd

from tilesat.models.conv3d.heuristic_ladder import Ladder
from tilesat.models.conv3d.heuristic_split import Split
from tilesat.models.conv3d.heuristic_tile import TiledSlice
from tilesat.models.conv3d.tiling import Tiling
from tilesat.models.expr import cdiv
from tilesat.models.units import ACCUMULATOR_BYTES, MOST_MMAD_K


class Plan:
    """The tiler's state. It changes one size at a time, so the order of the steps matters."""

    def __init__(self, core: TiledSlice) -> None:
        self.core = core
        self.geometry = core.geometry
        self.input_chunk, self.weight_chunk = core.input_chunks.first, core.weight_chunks.first
        self.block_m, self.block_n = core.tile_m, core.tile_n
        self.input_slots, self.weight_slots = core.input_slots, core.weight_slots
        self.input_resident = self.weight_resident = self.bias_resident = False
        self.bypass = self.n_first = False
        self.l0a_pingpong = self.l0b_pingpong = True

        self._fill_l1()
        self._try_resident_bias()
        self.step_k = self._choose_step()
        if (self.weight_chunk, self.block_n) == (self.step_k, core.tile_n):
            self.bypass = not self.geometry.pointwise
        if self.bypass:
            self._use_room_of_weight()
        elif not self.weight_resident:
            self._try_two_weight_slots()

    def tiling(self, split: Split) -> Tiling[int]:
        core, geometry = self.core, self.geometry
        whole_m = geometry.out_width if geometry.hw_mode else core.padded_positions
        tile_bytes = ACCUMULATOR_BYTES * core.tile_m * core.tile_n
        return Tiling(
            tile_m=core.tile_m,
            tile_n=core.tile_n,
            step_k=self.step_k,
            block_m=whole_m if self.input_resident else self.block_m,
            block_n=core.padded_channels if self.weight_resident else self.block_n,
            input_chunk=self.input_chunk,
            weight_chunk=self.weight_chunk,
            l0a_pingpong=int(self.l0a_pingpong),
            l0b_pingpong=int(self.l0b_pingpong),
            l0c_double=int(2 * tile_bytes <= geometry.chip.l0c_bytes),
            input_double=self.input_slots - 1,
            weight_double=self.weight_slots - 1,
            n_first=int(self.n_first),
            bypass=int(self.bypass),
            bias_resident=int(self.bias_resident),
            core_cout=core.part.cout,
            core_depth=core.part.dout,
            core_m=core.part.m,
            **split._asdict(),
        )

    def _fill_l1(self) -> None:
        core, geometry = self.core, self.geometry
        inputs, weights = core.input, core.weight
        room = geometry.chip.l1_bytes - core.bias_bytes * core.tile_n
        may_hold_input = not geometry.hw_mode or geometry.out_width % 16 == 0
        weight_leads = core.by_operator and inputs.whole <= weights.whole
        beside_input = weights.least if weight_leads or geometry.pointwise else 0
        input_fits = may_hold_input and inputs.whole + beside_input <= room
        weight_fits = inputs.least + weights.whole <= room
        input_strip_fits = inputs.strip + weights.least <= room
        weight_strip_fits = inputs.least + weights.strip <= room
        if input_strip_fits and weight_strip_fits:
            passes = cdiv(core.positions, core.tile_m), cdiv(core.part.cout, core.tile_n)
            input_strip_fits = core.prefers_n_first(*passes)

        if may_hold_input and inputs.whole + weights.whole <= room:
            self._hold_input()
            self._hold_weight()
        elif input_fits and not (weight_leads and weight_fits):
            self._stream_weight_past_input(bypass=inputs.whole + weights.least > room)
        elif weight_fits:
            self._hold_weight()
            self._grow_input()
        elif inputs.strip + weights.strip <= room:
            self._keep_both_strips()
        elif input_strip_fits:
            self._keep_input_strip()
        elif weight_strip_fits:
            self._keep_weight_strip()
        elif inputs.least + weights.least <= room or geometry.pointwise:
            self._stream_both()
        else:
            self.bypass = True

    def _hold_input(self) -> None:
        self.input_resident, self.input_slots = True, 1
        self.input_chunk, self.block_m = self.core.input_chunks.last, self.core.blocks_m.last

    def _hold_weight(self) -> None:
        self.weight_resident, self.weight_slots = True, 1
        self.weight_chunk, self.block_n = self.core.weight_chunks.last, self.core.blocks_n.last

    def _stream_weight_past_input(self, bypass: bool) -> None:
        self._hold_input()
        self.n_first, self.bypass = True, bypass
        if not bypass:
            self.weight_chunk = self._longest_weight_chunk()
            if self.weight_chunk == self.core.weight_chunks.last:
                self.block_n = self._widest_block()

    def _grow_input(self, multiple_of: int = 1) -> None:
        chunks, known = self.core.input_chunks, self.input_chunk
        self.input_chunk = max(self._longest_input_chunk(), known)
        while self.input_chunk > known and self.input_chunk % multiple_of:
            self.input_chunk = chunks.at_most(self.input_chunk - 1)
        if self.input_chunk == chunks.last:
            self.block_m = self._tallest_block()

    def _keep_both_strips(self) -> None:
        core, geometry = self.core, self.geometry
        self.input_chunk, self.weight_chunk = core.input_chunks.last, core.weight_chunks.last
        tallest, widest = self._tallest_block(), self._widest_block()
        m_passes = cdiv(core.positions, tallest)
        if geometry.hw_mode:
            m_passes = core.part.m * cdiv(geometry.out_width, tallest)
        self.n_first = core.prefers_n_first(m_passes, cdiv(core.part.cout, widest))
        if self.n_first:
            self.block_m = tallest
        else:
            self.block_n = widest
        if geometry.hw_mode:
            # Only the size that was not chosen can still grow.
            self.block_m, self.block_n = self._tallest_block(), self._widest_block()

    def _keep_input_strip(self) -> None:
        self.n_first, self.input_chunk = True, self.core.input_chunks.last
        self._try_two_weight_slots()
        self.weight_chunk = self._longest_weight_chunk()
        self.block_m = self._tallest_block()

    def _keep_weight_strip(self) -> None:
        self.weight_chunk = self.core.weight_chunks.last
        self.input_chunk = self._longest_input_chunk()
        self.block_n = self._widest_block()

    def _stream_both(self) -> None:
        self._try_two_weight_slots()
        self.input_chunk = self.weight_chunk = self._largest(
            self.core.input_chunks, "input_chunk", "weight_chunk"
        )

    def _choose_step(self) -> int:
        core, geometry, chip = self.core, self.geometry, self.geometry.chip
        reduction, element = geometry.group.reduction, geometry.element_bytes
        common = self.input_chunk if self.bypass else gcd(self.input_chunk, self.weight_chunk)
        longest_a = chip.l0a_bytes // (element * core.tile_m)
        longest_b = chip.l0b_bytes // (element * core.tile_n)
        one_step = common == reduction <= min(longest_a, longest_b)
        if one_step and (reduction <= MOST_MMAD_K or not core.by_operator):
            # An operand that is one tile is loaded once, and needs no second half.
            whole_m = core.tile_m == core.padded_positions
            whole_n = core.tile_n == core.padded_channels
            input_fits = whole_m or 2 * reduction <= longest_a
            weight_fits = whole_n or 2 * reduction <= longest_b
            if (whole_m or whole_n) and input_fits and weight_fits:
                self.l0a_pingpong, self.l0b_pingpong = not whole_m, not whole_n
                return reduction
        steps = Ladder(geometry.step_granule, common // geometry.step_granule)
        return steps.at_most(min(longest_a, longest_b) // 2)

    def _use_room_of_weight(self) -> None:
        self.weight_slots = 1
        self._grow_input(multiple_of=self.step_k)
        self._try_resident_bias()

    def _try_resident_bias(self) -> None:
        self.bias_resident = self.geometry.has_bias and self._fits(bias_resident=True)

    def _try_two_weight_slots(self) -> None:
        if not self.core.by_operator:
            self.weight_slots = 2 if self._fits(weight_slots=2) else 1

    def _longest_input_chunk(self) -> int:
        return self._largest(self.core.input_chunks, "input_chunk")

    def _longest_weight_chunk(self) -> int:
        return self._largest(self.core.weight_chunks, "weight_chunk")

    def _tallest_block(self) -> int:
        return self._largest(self.core.blocks_m, "block_m")

    def _widest_block(self) -> int:
        return self._largest(self.core.blocks_n, "block_n")

    def _largest(self, sizes: Ladder, *members: str) -> int:
        return sizes.largest(lambda size: self._fits(**dict.fromkeys(members, size)))

    def _fits(self, **changes: int) -> bool:
        """Whether L1 would hold the plan if these members were changed."""
        trial = copy(self)
        vars(trial).update(changes)
        return trial._occupied_bytes() <= self.geometry.chip.l1_bytes

    def _occupied_bytes(self) -> int:
        core, geometry = self.core, self.geometry
        slabs = self.input_slots * (self.input_chunk // geometry.slab_length)
        inputs = core.input.whole if self.input_resident else slabs * core.slab_bytes(self.block_m)
        weights = self.weight_slots * geometry.element_bytes * self.weight_chunk * self.block_n
        if self.weight_resident:
            weights = core.weight.whole
        biases = core.bias_bytes * (core.padded_channels if self.bias_resident else core.tile_n)
        return inputs + (0 if self.bypass else weights) + biases
