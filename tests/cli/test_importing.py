import pytest
from reader_samples import text_samples

from support import json_lines, run_cli, shared_file

FLAGS = ["--cin", "8", "--cout", "16", "--input", "(4, 8, 8)", "--kernel", "1x3x3", "--bias"]


def imported(capsys, *words):
    status, out, _ = run_cli(capsys, "import", *words, "--json")
    return status, json_lines(out)


@pytest.mark.parametrize("name", text_samples())
def test_the_output_reads_back_the_same(name, tmp_path, capsys):
    (tmp_path / name).write_text(text_samples()[name])
    first = run_cli(capsys, "import", tmp_path / name, "--json")
    (tmp_path / "again.jsonl").write_text(first[1])
    assert any("status" not in line for line in json_lines(first[1]))
    assert run_cli(capsys, "import", tmp_path / "again.jsonl", "--json")[:2] == first[:2]


def test_a_bad_record_goes_to_standard_error_without_json(tmp_path, capsys):
    (tmp_path / "a.csv").write_text("op,m,n,k\ngemm,1,2,x\ngemm,1,2,3\n")
    status, out, err = run_cli(capsys, "import", tmp_path / "a.csv")
    assert (status, json_lines(out)) == (2, [{"op": "gemm", "m": 1, "n": 2, "k": 3}])
    assert err.endswith("a.csv:2: k: 'x' is not a whole number\n")


def test_flags_are_read_as_cells_are(capsys):
    _, [line] = imported(capsys, *FLAGS, "--single-core", "16x1x36")
    assert (line["input"], line["kernel"], line["bias"]) == ([4, 8, 8], [1, 3, 3], True)
    assert line["single_core"] == {"cout": 16, "dout": 1, "m": 36}
    status, [line] = imported(capsys, *FLAGS, "--batch", "1,024")
    assert (status, line["reason"]) == (2, "ambiguous-value")


def test_type_and_batch_change_every_record(capsys):
    status, lines = imported(capsys, "r3d18", "--dtype", "FP32", "--hf32", "--batch", "3")
    assert status == 0
    assert {(x["dtype"], x["hf32"], x["batch"]) for x in lines} == {("float32", True, 3)}


def test_a_new_type_drops_what_belonged_to_the_old_one(tmp_path, capsys):
    (tmp_path / "a.csv").write_text("op,m,n,k,dtype,out_dtype\ngemm,1,2,3,int8,int32\n")
    _, [line] = imported(capsys, tmp_path / "a.csv", "--dtype", "bfloat16")
    assert line == {"op": "gemm", "dtype": "bfloat16", "m": 1, "n": 2, "k": 3}


@pytest.mark.parametrize(
    ("words", "told"),
    [
        (["r3d18", "--cin", "3"], "--cin describes one problem"),
        (["r3d18", "--dtype", "flaot16"], "'float16'"),
        (["r3d18", "--target", "gpu"], "tilesat: unknown target 'gpu'"),
        (["r3d18", "--dim", "batch=2"], "ONNX"),
        (["llama-gemm", "--batch", "2"], "which size of a gemm"),
        (["r3d18", "--profile", "absent.csv"], "absent.csv: No such file"),
        ([], "give a file"),
    ],
)
def test_flags_that_do_not_fit_are_refused(words, told, capsys):
    status, out, err = run_cli(capsys, "import", *words)
    assert (status, out) == (2, "")
    assert told in err


def test_a_profile_times_a_layer_and_its_gradients(capsys):
    layer = "--op conv2d --dtype float32 --batch 32 --cin 256 --cout 256 --input 13x13 --kernel 3"
    profile = shared_file("inputs/kernel_details-alexnet-level1.csv")
    _, lines = imported(capsys, *layer.split(), "--pad", 1, "--training", "--profile", profile)
    assert [line["measured_us"] for line in lines] == [69.261, 79.642, 61.281]


def test_networks_lists_each_with_its_origin(capsys):
    lines = {x["name"]: x for x in json_lines(run_cli(capsys, "networks", "--json")[1])}
    assert all(line["origin"] for line in lines.values())
    assert [lines["wan21-vae-decoder"][key] for key in ("layers", "calls", "gmac")] == [
        25,
        797,
        137048,
    ]
    assert all(name in run_cli(capsys, "networks")[1] for name in lines)
