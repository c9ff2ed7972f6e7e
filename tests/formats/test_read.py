import io
import json
import subprocess
import sys

import pytest
from reader_samples import CONV, log_lines

from support import shared_file, shared_lines
from tilesat.formats import source
from tilesat.formats.jsontext import json_values
from tilesat.formats.read import read_records
from tilesat.models.errors import InputError
from tilesat.models.problem import Conv3d, Gemm, problem_from_record
from tilesat.records import BadRecord, Record

LAYERS = [
    Conv3d(name="stem", cin=3, cout=64, input=(16, 112, 112), kernel=(3, 7, 7), pad=1),
    Conv3d(name="mid", cin=64, cout=1024, input=(4, 7, 7), kernel=3, bias=True),
]
RECORDS = [layer.to_record() for layer in LAYERS]
FIRST, SECOND = map(json.dumps, RECORDS)
CSV = """\
name,cin,cout,input,kernel,pad,bias
stem,3,64,16x112x112,3x7x7,1,false
mid,64,1024,4x7x7,3,,true
"""
HEADER, STEM, MID = CSV.splitlines()
TOML = """\
# Two layers.
[[layer]]
name = "stem"
cin = 3
cout = 64
input = [16, 112, 112]
kernel = [3, 7, 7]
pad = 1

[[layer]]
name = "mid"
cin = 64
cout = 1024
input = [4, 7, 7]
kernel = 3
bias = true
"""
SAVED = {
    "lines.jsonl": f"{FIRST}\n\n  \n{SECOND}",
    "lines.json": f"{FIRST},\n{SECOND},\n",
    "array.json": json.dumps(RECORDS),
    "indented.json": json.dumps(RECORDS, indent=2),
    "flat.json": json.dumps(RECORDS, indent=0),
    "objects.json": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "listed.json": json.dumps({"layers": RECORDS}, indent=2),
    "layers.toml": TOML,
    "clean.CSV": CSV,
    "semicolons.csv": CSV.replace(",", ";").replace("3x7x7", "3,7,7"),
    "tabs.tsv": CSV.replace(",", "\t"),
    "case.csv": CSV.replace(HEADER, HEADER.upper()).replace("true", "TRUE"),
    "spaces.csv": CSV.replace(",", " , ").replace("3x7x7", '"(3, 7, 7)"'),
    "brackets.csv": CSV.replace("3x7x7", "[3, 7, 7]").replace("4x7x7", "(4,7,7)"),
    "titled.csv": f'sep=,\nMy 5" net,,,\n,,,\n{CSV}',
    "blank.csv": f"{HEADER}\n\n{STEM}\n,,,,,,\n  \n# second stage\n{MID}\n,,,,,,\n",
    "trailing.csv": CSV.replace("\n", ",\n"),
    "joined.csv": f"{HEADER}\n{STEM}\n{HEADER}\n{MID}\n",
    "pandas.csv": f",{HEADER}\n0,{STEM.replace(',1,', ',1.0,')}\n1,{MID}\n",
}


@pytest.fixture
def read_saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read_saved(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_records(name)

    return read_saved


def outline(records):
    return [(r.source, r.reason if isinstance(r, BadRecord) else r.problem.name) for r in records]


@pytest.mark.parametrize("name", SAVED)
def test_every_way_to_save_a_list_reads_the_same(name, read_saved, monkeypatch):
    text = SAVED[name]
    for content in (text, "\ufeff" + text.replace("\n", "\r\n"), text.replace("\n", "\r")):
        assert [record.problem for record in read_saved(name, content)] == LAYERS
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    assert [record.problem for record in read_records("-")] == LAYERS


@pytest.mark.parametrize(
    ("line", "words"),
    [
        *((FIRST[:cut], "not valid JSON") for cut in (1, 5, 8, 16, FIRST.index("[") + 1, -1)),
        ("hello", "'hello' in line 2"),
        (FIRST + " // stem", "Extra text"),
        ("3", "must be an object"),
        ("[1, 2]", "must be an object"),
        (FIRST.replace('"cin": 3', '"cin": 3, "cin": 4'), "cin is given twice"),
        (f'{{"problem": {FIRST}, "Problem": {SECOND}}}', "given twice"),
        (FIRST.replace('"cin": 3', '"cin": NaN'), "cin: the value is not a number"),
        (FIRST.replace('"cin": 3', '"cin": 1e999'), "cin: the value is too large"),
        (FIRST.replace('"cin": 3', f'"cin": {2**64}'), "cin: "),
        (FIRST.replace('"cin": 3', f'"cin": {"9" * 5000}'), "too many digits"),
        (FIRST.replace('"cin": 3', '"cin": true'), "cin: Expected `int`"),
        (FIRST.replace('"pad"', '"pads"'), "nearest known one is 'pad'"),
        (FIRST.replace("stem", "\\ud800"), "half a character"),
        (f'{{"problem": {FIRST}, "deep": {"[" * 50}{"]" * 50}}}', "deep: nested"),
        ("[" * 100_000 + "1", "nested too deeply"),
        (FIRST.replace("stem", "s" * 300_000), "a record of over"),
    ],
    ids=lambda text: text[:40],
)
def test_a_bad_line_is_one_record_and_the_run_goes_on(line, words, read_saved):
    before, bad, after = read_saved("a.jsonl", f"{FIRST}\n{line}\n{SECOND}\n")
    assert [before.problem, after.problem] == LAYERS
    assert (bad.source, after.source) == ("a.jsonl:2", "a.jsonl:3")
    assert words in bad.message


def test_a_fault_in_an_indented_array_costs_one_record(read_saved):
    text = json.dumps([RECORDS[0], *RECORDS], indent=2).replace('"cin": 3,', '"cin": 3', 1)
    assert [what for _, what in outline(read_saved("a.json", text))] == ["bad-json", "stem", "mid"]


def test_an_array_cut_between_records_is_reported(read_saved):
    assert outline(read_saved("a.json", f"[\n{FIRST},\n")) == [
        ("a.json:2", "stem"),
        ("a.json:2", "bad-json"),
    ]


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("x,3,64,16x112x112,3", "cut short"),
        ("x,3,64,16,112,112,3,1,false", "put sizes with commas in quotes"),
        ('x,"1,024",64,4x7x7,3,1,false', "x: cin: '1,024' is ambiguous"),
        ("Total,67,1088,,,,", "Total: conv3d needs input, kernel"),
    ],
)
def test_a_bad_row_is_one_record(row, words, read_saved):
    before, bad, after = read_saved("a.csv", f"Title\n{HEADER}\n{STEM}\n{row}\n{MID}\n")
    assert [before.problem, after.problem] == LAYERS
    assert bad.source == "a.csv:4"
    assert words in bad.message


@pytest.mark.parametrize("rest", ["", "\n4,5,6,next\n"])
def test_an_open_quote_swallows_nothing_silently(rest, read_saved):
    assert outline(read_saved("a.csv", f'm,n,k,name\n1,2,3,"first{rest}')) == [
        ("a.csv:2", "bad-row")
    ]


def test_a_quoted_name_keeps_its_text(read_saved):
    records = read_saved("a.csv", 'name,op,m,n,k\n"=a,""b""\nc",gemm,1,2,3\nd,GEMM,4,5,6\n')
    assert outline(records) == [("a.csv:2", '=a,"b"\nc'), ("a.csv:4", "d")]


def test_an_unknown_column_is_not_ignored(read_saved):
    stem, _ = read_saved("a.csv", CSV.replace("pad", "pads"))
    assert "nearest known one is 'pad'" in stem.message


def test_remarks_become_the_note(read_saved):
    [record] = read_saved("a.csv", f"{HEADER},Remarks,note\n{STEM},checked,slow\n")
    assert record.problem == LAYERS[0].replace(note="checked; slow")


def test_toml_takes_defaults_and_names_the_line(read_saved):
    stem, mid = read_saved("a.toml", 'dtype = "bf16"\n' + TOML.replace('"mid"', "2026-01-01"))
    assert stem.problem == LAYERS[0].replace(dtype="bfloat16")
    assert str(mid) == "a.toml:11: name: put a date or time in quotes"


def test_toml_holds_one_wrapper(read_saved):
    text = '[problem]\nop = "gemm"\nm = 1\nn = 2\nk = 3\n[tiling]\nbaseM = 16\n'
    [record] = read_saved("a.toml", text)
    assert (record.problem, record.tiling) == (Gemm(m=1, n=2, k=3), {"baseM": 16})


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("a.jsonl", "", "empty"),
        ("a.json", " \n", "empty"),
        ("a.csv", HEADER, "empty"),
        ("a.toml", "# nothing", "empty"),
        ("a.csv", STEM, "no-header"),
        ("a.csv", f"{HEADER},CIN\n", "repeated-key"),
        ("a.csv", CSV.encode("utf-16"), "bad-encoding"),
        ("a.toml", "cin = ", "bad-toml"),
        ("a.toml", "a = " + "[" * 5000, "bad-toml"),
        ("a.toml", "a." * 50_000 + "a = 1", "bad-toml"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unusable_file_is_one_error(name, content, reason, read_saved):
    with pytest.raises(InputError, match=f"^{name}: ") as caught:
        read_saved(name, content)
    assert caught.value.reason == reason


def test_missing_files_and_folders(tmp_path):
    with pytest.raises(InputError, match="did you mean 'resnet50'"):
        read_records("resnet-50")
    with pytest.raises(InputError, match="directory"):
        read_records(tmp_path)


def test_limits_on_size(read_saved, monkeypatch):
    monkeypatch.setattr(source, "MOST_RECORDS", 2)
    assert len(read_saved("a.csv", CSV)) == 2
    with pytest.raises(InputError, match="2 records at most"):
        read_saved("a.csv", CSV + STEM)
    monkeypatch.setattr(source, "LARGEST_TEXT", len(CSV) - 1)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CSV.encode())))
    for name in ("a.csv", "-"):
        with pytest.raises(InputError, match="up to"):
            read_records(name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", f"{FIRST}\n" * 4),
        ("a.json", json.dumps(RECORDS * 2, indent=1)),
        ("a.json", json.dumps({"layers": RECORDS * 2})),
        ("a.csv", CSV + STEM),
        ("a.csv", "Name,Type,Duration(us)\n" + "a,MatMulV3,1\n" * 3),
        ("a.log", "\n".join(log_lines(CONV) * 3)),
    ],
    ids=["lines", "array", "listed", "table", "profile", "log"],
)
def test_too_many_records_are_refused_before_any_is_built(name, content, read_saved, monkeypatch):
    monkeypatch.setattr(source, "MOST_RECORDS", 2)
    for kind in (Record, BadRecord):
        monkeypatch.setattr(kind, "__init__", lambda *_, **__: pytest.fail("a record was built"))
    with pytest.raises(InputError, match="2 records at most"):
        read_saved(name, content)


def test_a_fault_does_not_keep_the_text_around_it():
    [(_, fault)] = json_values("hello")
    assert (fault.reason, fault.__traceback__, fault.__context__) == ("bad-json", None, None)


def test_records_of_many_lines_are_read_whole(read_saved):
    padded = [{"problem": record, "numbers": list(range(1000))} for record in RECORDS]
    records = read_saved("a.json", json.dumps(padded, indent=1))
    assert [record.problem for record in records] == LAYERS


def test_a_file_goes_before_a_bundled_network(read_saved):
    assert len(read_records("R3D18")) == 11
    assert len(read_saved("r3d18", CSV)) == 2


def test_the_real_bank():
    records = read_records(shared_file("inputs/Ascend910B2_24_AiCore_Conv3D_runtime_kb.json"))
    expected = shared_lines("hardware/tuned-tilings.jsonl")[:3]
    for record, line in zip(records, expected, strict=True):
        assert record.problem == problem_from_record(line["problem"] | {"bias_dtype": None})
        assert line["tiling"].items() <= record.tiling.items()


def test_a_list_is_read_without_heavy_libraries():
    code = (
        "import sys; from tilesat.formats.read import read_records; read_records('r3d18');"
        "print({'onnx', 'torch', 'ortools', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
