"""Cutting a length into equal pieces and a remainder, and what such pieces load."""

from collections.abc import Callable
from dataclasses import dataclass

from tilesat.models.expr import Num, ceil_div, divides, excess, minimum, not_, where


@dataclass(slots=True)
class Cut:
    """All pieces but the last are `full`."""

    count: Num
    full: Num
    last: Num

    def total(self, of_piece: Callable[[Num], Num]) -> Num:
        return (self.count - 1) * of_piece(self.full) + of_piece(self.last)


def cut(length: Num, piece: Num) -> Cut:
    return Cut(ceil_div(length, piece), minimum(piece, length), (length - 1) % piece + 1)


def cover(length: Num, line: int) -> Num:
    """The lines that the kernel loads for a piece: one to spare unless pieces and lines nest.

    A line is an output row of positions, or a channel block of taps.
    """
    if line == 1:
        return length
    nested = where(length < line, divides(length, line), divides(line, 2 * length))
    return ceil_div(length, line) + not_(nested)


class Covering:
    """Pieces that run through `lines` lines, each loading its `cover` or what is left."""

    def __init__(self, lines: Num, line: int, piece: Num) -> None:
        self._line, self._piece = line, piece
        self.count = ceil_div(lines * line, piece)
        self.each = cover(piece, line)
        self.last = lines - (self.count - 1) * piece // line
        """Lines that the last piece loads."""
        self.total = lines
        """Lines that all pieces load."""
        self.clipped: Num = 0
        """The pieces before the last whose spare line would lie past the end."""
        if line > 1:
            self.clipped = excess(self.count - 1, self.before(excess(lines + 1, self.each)))
            self.total = (self.count - 1) * self.each - self.clipped + self.last

    def before(self, line: Num) -> Num:
        """How many pieces start before a line, which is also the number of the next piece."""
        return ceil_div(line * self._line, self._piece)
