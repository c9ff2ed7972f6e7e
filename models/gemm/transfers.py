"""What moving a matrix to or from global memory costs, for the pipe model and the replay alike."""

from typing import NamedTuple

from tilesat.models.expr import Num, all_of, any_of, ceil_div, floor_div, maximum, where
from tilesat.models.timing import Link, Pipe, Timing

LINE_BYTES = 128
_NARROW_BYTES = 32


class Access(NamedTuple):
    """One or more instructions on one matrix. Rows and pitch are 0 if it is stored in fractals."""

    size: Num
    instructions: Num
    rows: Num
    row_bytes: Num
    """The part of a row that one instruction moves."""
    pitch_bytes: Num
    """From one row to the next."""

    @property
    def has_odd_pitch(self) -> Num:
        return self.pitch_bytes % LINE_BYTES > 0

    @property
    def has_partial_rows(self) -> Num:
        """Whether rows end, or with an odd pitch also start, within a line."""
        return any_of(self.row_bytes % LINE_BYTES > 0, self.has_odd_pitch)


class Charge(NamedTuple):
    """An access on its link, and the cycles that the layout adds."""

    access: Access
    link: Link
    extra_cycles: Num

    @property
    def cycles(self) -> Num:
        access = self.access
        return self.link.cycles(access.size, access.instructions, access.rows) + self.extra_cycles


def read(timing: Timing, access: Access) -> Charge:
    """A fetch into L1, which cuts rows into fractals on the way."""
    chip = timing.chip
    slowed = maximum(floor_div(100 * chip.gm_read_rate, 100 + chip.odd_pitch_percent), 1)
    rate = where(access.has_odd_pitch, slowed, chip.gm_read_rate)
    link = Link(Pipe.MTE2, rate, chip.gm_read_cycles, chip.burst_bytes, timing.l2_share)
    narrow = all_of(access.pitch_bytes > 0, access.pitch_bytes <= _NARROW_BYTES)
    per_row = chip.partial_row_bytes * access.has_partial_rows + chip.narrow_row_bytes * narrow
    return Charge(access, link, ceil_div(access.rows * per_row, chip.gm_read_rate))


def write(timing: Timing, access: Access) -> Charge:
    """A Fixpipe. It starts beside its tile's last Mmad, which hides the instruction's own cost."""
    chip = timing.chip
    link = Link(Pipe.FIX, chip.fixpipe_rate, 0, chip.burst_bytes, timing.l2_share)
    partial_writes = access.has_partial_rows * access.instructions
    return Charge(access, link, chip.partial_write_cycles * partial_writes)


def start_cycles(timing: Timing, a: Access, b: Access) -> Num:
    """What a kernel loses once for each operand with an odd pitch."""
    return (a.has_odd_pitch + b.has_odd_pitch) * timing.chip.odd_pitch_cycles * timing.busy_cores
