"""What an instruction costs on each path. The objective and the replay both take it from here."""

from enum import StrEnum
from math import gcd
from typing import NamedTuple

from tilesat.models.chip import Chip
from tilesat.models.expr import Num, ceil_div, floor_div, maximum, minimum

FRACTAL_BYTES = 512


class Pipe(StrEnum):
    """A core's in-order instruction queues."""

    MTE2 = "MTE2"
    MTE1 = "MTE1"
    CUBE = "CUBE"
    FIX = "FIX"


class Link(NamedTuple):
    """A path that instructions of one pipe move data over."""

    pipe: Pipe
    rate: Num
    """Bytes per cycle."""
    instruction_cycles: int
    burst_bytes: int = 0
    shared_rate: Num | None = None
    """A second limit, on the bytes alone: the core's share of L2 where `rate` leaves it out."""

    def cycles(self, size: Num, instructions: Num, bursts: Num = 0) -> Num:
        streaming = ceil_div(size + self.burst_bytes * bursts, self.rate)
        alone = streaming + self.instruction_cycles * instructions
        if self.shared_rate is None:
            return alone
        return maximum(alone, ceil_div(size, self.shared_rate))


class Timing:
    """The links of one core of `chip` while `busy_cores` of them share L2."""

    def __init__(self, chip: Chip, busy_cores: Num) -> None:
        self.chip = chip
        self.busy_cores = busy_cores
        self.l2_share = maximum(floor_div(self._per_cycle(chip.l2_gb_s), busy_cores), 1)
        crowding = 1000 + chip.crowding_permille * (busy_cores - 1)
        read_rate = maximum(minimum(1000 * chip.gm_read_rate // crowding, self.l2_share), 1)
        write_rate = minimum(chip.fixpipe_rate, self.l2_share)
        self.gm_read = Link(Pipe.MTE2, read_rate, chip.gm_read_cycles, chip.burst_bytes)
        self.l1_fill = Link(Pipe.MTE2, chip.fill_rate, chip.gm_read_cycles)
        self.l0_fill = Link(Pipe.MTE1, chip.fill_rate, chip.load2d_cycles)
        self.load_l0a = Link(Pipe.MTE1, chip.l0a_rate, chip.load2d_cycles)
        self.load_l0b = Link(Pipe.MTE1, chip.l0b_rate, chip.load2d_cycles)
        self.bias_table = Link(Pipe.MTE1, chip.bias_table_rate, chip.load2d_cycles)
        # The cube's "bytes" are cycles: fractals times `fractal_cycles`.
        self.cube = Link(Pipe.CUBE, 1, chip.mmad_cycles)
        self.fixpipe = Link(Pipe.FIX, write_rate, chip.fixpipe_cycles)

    def _per_cycle(self, gb_s: int) -> int:
        return max(gb_s * 1000 // self.chip.clock_mhz, 1)

    @property
    def atomic_add(self) -> Link:
        rate = floor_div(100 * self.fixpipe.rate, 100 + self.chip.atomic_percent)
        return self.fixpipe._replace(rate=maximum(rate, 1))

    def fractal_cycles(self, dtype: str, hf32: bool) -> int:
        return self.chip.float32_fractal_cycles if dtype == "float32" and not hf32 else 1

    def load3d(self, stride: int, row_length: int, to_l0b: bool = False) -> Link:
        """Load3D for a window that moves by `stride`, over output rows of `row_length` positions.

        The datasheet gives 2 cycles a fractal per unit of stride (1, 2, 4 or 8; else 16), plus one
        for each output row if the fractal spans several. This is the mean over a plane.
        """
        row_ends = (16 - gcd(16, row_length)) / row_length
        spanning = (row_ends + min(row_ends, 1)) * self.chip.load3d_row_percent / 100
        datasheet = min(2 * stride + spanning, 16) if stride in (1, 2, 4, 8) else 16
        slowdown = (datasheet - 2) * self.chip.load3d_stride_percent / 100
        plain = FRACTAL_BYTES / (self.chip.l0b_rate if to_l0b else self.chip.l0a_rate)
        rate = max(round(FRACTAL_BYTES / (plain + slowdown)), 1)
        return Link(Pipe.MTE1, rate, self.chip.load3d_cycles)

    @property
    def usable_l2_bytes(self) -> int:
        return max(self.chip.l2_bytes * self.chip.l2_usable_percent // 100, 1)

    def spilled(self, footprint: int) -> int:
        """The bytes of a working set that miss L2: none within one usable L2, all beyond two."""
        usable = self.usable_l2_bytes
        return footprint * min(max(footprint - usable, 0), usable) // usable

    def clearing(self, size: int) -> int:
        """Cycles that the whole chip takes to zero a tensor before the kernel starts."""
        rate = min(self.chip.cores * self.chip.fixpipe_rate, self._per_cycle(self.chip.l2_gb_s))
        return -(-size // rate)

    @property
    def hbm_rate(self) -> int:
        """Bytes per cycle for the whole chip."""
        return self._per_cycle(self.chip.hbm_gb_s)

    @property
    def launch_cycles(self) -> Num:
        chip = self.chip
        per_core = round(chip.launch_core_us * chip.clock_mhz)
        return per_core * self.busy_cores + round(chip.launch_us * chip.clock_mhz)

    def on_chip(self, core_cycles: Num, spilled_bytes: Num) -> Num:
        """The operator's time: launch, then its slowest core overlapped with the HBM traffic."""
        hbm_cycles = ceil_div(spilled_bytes, self.hbm_rate)
        exposed = ceil_div(minimum(core_cycles, hbm_cycles) * self.chip.hbm_exposed_percent, 100)
        return self.launch_cycles + maximum(core_cycles, hbm_cycles) + exposed
