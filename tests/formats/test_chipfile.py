import pytest

from tilesat.formats.chipfile import LARGEST_CHIP_FILE, load_chip
from tilesat.models.chip import CHIPS
from tilesat.models.errors import InputError


def test_a_name_in_any_letter_case_picks_the_chip_to_start_from(tmp_path):
    (path := tmp_path / "a.ini").write_text("\ufeff[TileSat]\r\nName = ascend910b4\r\nCores = 7")
    assert load_chip(path) == CHIPS["Ascend910B4"].replace(cores=7)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b"[tiles", "no section headers"),
        (b"[tilsat]\ncores = 2", "a [tilesat] section alone"),
        (b"[tilesat]\ncores", "line 2"),
        (b"[tilesat]\ncores = many", "cores = 'many'"),
        (b"[tilesat]\ncore = 2", "'cores'"),
        (b"[tilesat]\nname = \xff", "line 2 is not UTF-8"),
        (b"#" * (LARGEST_CHIP_FILE + 1), "up to 1 MiB"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, content, words):
    (path := tmp_path / "a.ini").write_bytes(content)
    with pytest.raises(InputError) as caught:
        load_chip(path)
    assert str(caught.value).startswith(f"{path}: ")
    assert words in str(caught.value)
