import pytest

from tilesat.models.expr import cdiv
from tilesat.models.pieces import divisors, even_cuts, largest_divisor, pieces, round_down


@pytest.mark.parametrize(
    ("extent", "expected"),
    [(0, []), (3, [(3, 1)]), (8, [(4, 2)]), (11, [(4, 2), (3, 1)])],
)
def test_pieces_lists_only_the_lengths_that_occur(extent, expected):
    assert pieces(extent, 4) == expected


@pytest.mark.parametrize("extent", [1, 2, 7, 24, 97])
def test_even_cuts_gives_each_part_count_with_its_least_size(extent):
    least = {cdiv(extent, size): size for size in range(extent, 0, -1)}
    assert list(even_cuts(extent)) == list(least.items())


@pytest.mark.parametrize("number", [1, 36, 97, 360])
def test_divisors_equal_their_definition(number):
    expected = [n for n in range(number, 0, -1) if number % n == 0]
    assert divisors(number) == expected
    for limit in range(1, number + 2):
        assert largest_divisor(number, limit) == next(n for n in expected if n <= limit)


def test_rounding_down_leaves_at_least_one_granule():
    assert [round_down(extent, 16) for extent in (0, 15, 31, 32)] == [16, 16, 16, 32]
