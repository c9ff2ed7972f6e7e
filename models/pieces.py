"""Cutting an extent into pieces, in plain integers."""

from collections.abc import Iterator
from math import isqrt

from tilesat.models.expr import cdiv


def pieces(extent: int, size: int) -> list[tuple[int, int]]:
    """The lengths that `extent` falls into, the full one first, each with how often it occurs."""
    full, rest = divmod(extent, size)
    return [(length, count) for length, count in ((size, full), (rest, 1)) if length and count]


def even_cuts(extent: int) -> Iterator[tuple[int, int]]:
    """Each number of parts that a part size can give, with the least such size; fewest first."""
    yield 1, (size := extent)
    while size > 1:
        parts = cdiv(extent, size - 1)
        yield parts, (size := cdiv(extent, parts))


def round_down(extent: int, granule: int) -> int:
    """As CANN's tilers round: to whole granules, but never to none."""
    return max(extent // granule, 1) * granule


def divisors(number: int) -> list[int]:
    """Largest first."""
    small = [n for n in range(1, isqrt(number) + 1) if number % n == 0]
    return sorted({*small, *(number // n for n in small)}, reverse=True)


def largest_divisor(number: int, limit: int) -> int:
    """Takes about `limit` trials at worst, and the tilers' limits come from a buffer's size."""
    root = isqrt(number)
    if limit > root:
        for cofactor in range(cdiv(number, limit), root + 1):
            if number % cofactor == 0:
                return number // cofactor
    return next(divisor for divisor in range(min(limit, root), 0, -1) if number % divisor == 0)
