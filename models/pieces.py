"""Cutting an extent into pieces, in plain integers."""

from collections.abc import Iterator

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
