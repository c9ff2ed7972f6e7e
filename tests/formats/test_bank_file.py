"""Merging into a bank that is already there."""

import json
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import msgspec
import pytest

from tilesat import Conv3d, Gemm, InputError
from tilesat.formats import bank_conv3d, bank_matmul
from tilesat.formats.bank_entry import Entry
from tilesat.formats.bank_file import merge

CONV_BANK, MATMUL_BANK = Path("chip/conv.json"), Path("chip/matmul.json")
KEY = bank_conv3d.key_of(Conv3d(cin=16, cout=16, input=(4, 8, 8), kernel=3))


def conv(batch, tile=16, **key):
    return Entry(CONV_BANK, "Conv3D", KEY | {"aShapeN": batch, **key}, {"mL0": tile})


def matmul(m):
    return Entry(MATMUL_BANK, "MatMulV3", bank_matmul.key_of(Gemm(m=m, n=16, k=16)), {"baseM": 16})


def existing(root, place, content):
    (root / place).parent.mkdir(exist_ok=True)
    (root / place).write_bytes(content)
    return root / place


def entries(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_other_entries_stay_byte_for_byte_and_the_same_key_is_replaced(tmp_path):
    other = conv(1).line(10039).replace(", ", " ,\t").replace("{", '{"café": 1,', 1).encode()
    stale = conv(2, tile=32).line(5).encode()
    path = existing(tmp_path, CONV_BANK, b"\n".join([stale, other + b"\r", stale]))
    path.chmod(0o640)
    outcomes = merge(tmp_path, [conv(2), conv(3)])
    assert [outcome.replaced for outcome in outcomes] == [True, False]
    assert path.read_bytes().startswith(other + b"\r\n")
    assert [entry["knowledge"]["mL0"] for entry in entries(path)] == [16, 16, 16]
    assert path.stat().st_mode & 0o777 == 0o640
    assert list(path.parent.iterdir()) == [path]


def test_a_byte_order_mark_and_blank_lines_are_dropped_as_cann_reads_neither(tmp_path):
    line = conv(1).line(7)
    path = existing(tmp_path, CONV_BANK, f"\ufeff{line}\n\n \n".encode())
    [stored] = merge(tmp_path, [conv(2)])
    assert path.read_text() == f"{line}\n{conv(2).line(stored.id)}\n"


def test_exporting_again_changes_nothing(tmp_path):
    new = [conv(1), conv(2), matmul(16), matmul(32)]
    first = merge(tmp_path, new)
    before = [outcome.path.read_bytes() for outcome in first]
    assert merge(tmp_path, new) == first
    assert [outcome.path.read_bytes() for outcome in first] == before


@pytest.mark.parametrize(
    "damage",
    [conv(1).line(1)[:-9].encode(), b"[]", b"\xff\xfe", b"[" * 10**5, conv(-1).line(1).encode()],
    ids=["cut short", "no object", "no text", "nested", "negative"],
)
def test_a_damaged_bank_stops_the_export_and_loses_nothing(tmp_path, damage):
    content = conv(9).line(1).encode() + b"\n" + damage
    path = existing(tmp_path, CONV_BANK, content)
    with pytest.raises(InputError, match=r"conv\.json:2 "):
        merge(tmp_path, [matmul(16), conv(2)])
    assert path.read_bytes() == content
    assert list(path.parent.iterdir()) == [path]


def test_equal_layers_share_an_entry_but_another_tiling_for_the_key_is_left_out(tmp_path):
    first, again, rival = merge(tmp_path, [conv(1), conv(1), conv(1, tile=32)])
    assert (again, rival.reason) == (first, "key-collision")
    assert [entry["knowledge"] for entry in entries(first.path)] == [{"mL0": 16}]


def test_a_second_key_with_the_same_hash_is_left_out(tmp_path):
    first, second = conv(98, padLeft=9, padRight=9), conv(1, padLeft=19, padRight=6)
    assert merge(tmp_path / "together", [first, second])[1].reason == "hash-collision"
    # The loader ignores the id and hashes the key again.
    path = existing(tmp_path, CONV_BANK, first.line(10039).encode())
    assert merge(tmp_path, [second])[0].reason == "hash-collision"
    assert path.read_text() == first.line(10039)


def test_matmul_ids_differ_from_those_in_the_file(tmp_path):
    wanted = zlib.crc32(msgspec.json.encode(matmul(48).key))
    lines = f"{matmul(16).line(wanted)}\n{matmul(32).line(wanted + 1)}\n"
    path = existing(tmp_path, MATMUL_BANK, lines.encode())
    merge(tmp_path, [matmul(48), replace(matmul(16), knowledge={"baseM": 32})])
    ids = [entry["id"] for entry in entries(path)]
    assert sorted(ids) == [wanted, wanted + 1, wanted + 2]


def test_concurrent_exports_lose_no_entry(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda batch: merge(tmp_path, [conv(batch)]), range(1, 41)))
    batches = [entry["info_dict"]["aShapeN"] for entry in entries(tmp_path / CONV_BANK)]
    assert sorted(batches) == list(range(1, 41))
