import pytest

from tilesat.formats.cells import parse_value
from tilesat.models.errors import InputError


@pytest.mark.parametrize(
    "text",
    ["1x2x3", "1 X 2 X 3", "1\N{MULTIPLICATION SIGN}2\N{MULTIPLICATION SIGN}3", "1*2*3", "1,2,3",
     "[1, 2, 3]", "(1, 2, 3,)", "[1 2 3]", " 1.0, 2.0, 3.0 "],
)  # fmt: skip
def test_spellings_of_a_size(text):
    assert parse_value("kernel", text) == [1, 2, 3]


def test_three_digit_sizes_after_commas_are_a_list():
    assert parse_value("input", "16,112,112") == [16, 112, 112]


@pytest.mark.parametrize("text", ["64", "+64", "64.0", "64.00", "6.4E+01", "\uff16\uff14"])
def test_spellings_of_a_number(text):
    assert parse_value("cin", text) == 64


@pytest.mark.parametrize(
    ("text", "truth"), [("TRUE", True), ("Yes", True), ("1", True), ("False", False), ("0", False)]
)
def test_truth_values(text, truth):
    assert parse_value("bias", text) is truth


@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("cin", "1,024"),
        ("cin", "1.234"),
        ("cin", "2.000"),
        ("cin", "1\N{NO-BREAK SPACE}024"),
        ("input", "1,080"),
        ("input", "1,280, 720"),
        ("input", "9x1,080x1,920"),
    ],
)
def test_a_thousands_separator_is_named_not_guessed(key, text):
    with pytest.raises(InputError, match=f"^{key}: .* is ambiguous"):
        parse_value(key, text)


@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("cin", "3.5"),
        ("cin", "NaN"),
        ("cin", "#REF!"),
        ("cin", "1_0"),
        ("cin", "1e999999"),
        ("cin", "9" * 5000),
        ("cin", "3x3"),
        ("kernel", "3x"),
        ("kernel", "[]"),
        ("kernel", "[3, 3"),
        ("bias", "2"),
        ("single_core", "16x1"),
        ("single_core", "16x1x4x4"),
    ],
)
def test_bad_values_name_their_key(key, text):
    with pytest.raises(InputError, match=f"^{key}: "):
        parse_value(key, text)
