import shlex

import pytest
from reader_samples import layer_file

import tilesat
from support import json_lines, run_cli
from tilesat.formats.read import read_records
from tilesat.models.registry import kernel_for

LAYER = {"batch": 16, "cin": 32, "cout": 64, "input": [2, 7, 7], "kernel": 3, "pad": 1}


def save_network(path):
    onnx = pytest.importorskip("onnx")
    helper, half = onnx.helper, onnx.TensorProto.FLOAT16
    shapes = {"x": [16, 32, 2, 7, 7], "w1": [64, 32, 3, 3, 3], "w2": [32, 64, 1, 1, 1]}
    shapes["w3"] = [32 * 2 * 7 * 7, 256]
    nodes = [
        helper.make_node("Conv", ["x", "w1"], ["a"], name="stem", pads=[1] * 6),
        helper.make_node("Conv", ["a", "w2"], ["b"], name="squeeze"),
        helper.make_node("Flatten", ["b"], ["c"]),
        helper.make_node("MatMul", ["c", "w3"], ["y"], name="head"),
    ]
    given = [helper.make_tensor_value_info(name, half, shape) for name, shape in shapes.items()]
    result = helper.make_tensor_value_info("y", half, None)
    onnx.save(helper.make_model(helper.make_graph(nodes, "network", given, [result])), path)


def test_one_command_takes_an_onnx_network_to_a_bank_and_a_report(tmp_path, capsys):
    save_network(model := tmp_path / "model.onnx")
    bank, report = tmp_path / "bank", tmp_path / "report.html"
    command = ("export", model, "--format", "bank", "--out", bank, "--report", report)
    status, out, _ = run_cli(capsys, *command)
    assert status == 0
    assert "stem: exported" in out
    assert all(name in report.read_text() for name in ("stem", "squeeze", "head"))

    lines = json_lines(run_cli(capsys, *command, "--all", "--json")[1])
    entries = [record for path in sorted(bank.rglob("*.json")) for record in read_records(path)]
    assert len(entries) == 3
    for line, entry in zip(lines, entries, strict=True):
        problem = tilesat.problem_from_record(line["problem"])
        assert entry.problem == problem.anonymous()
        assert entry.tiling.items() <= tilesat.solve(problem).tiling.items()
        assert kernel_for(problem).violations(entry.tiling) == []


def test_json_has_one_line_per_record_and_the_instructions_go_to_standard_error(tmp_path, capsys):
    records = (LAYER, {"cin": 3}, LAYER | {"dtype": "float32", "hf32": True}, LAYER)
    bank = tmp_path / "my bank; $(x)"
    status, out, err = run_cli(
        capsys, "export", layer_file(tmp_path, *records), "--out", bank, "--json"
    )
    answers = [(line["exported"], line.get("reason")) for line in json_lines(out)]
    assert answers == [(True, None), (False, "missing-key"), (False, "hf32"), (True, None)]
    assert status == 2
    [command] = [line for line in err.splitlines() if "TUNE_BANK_PATH" in line]
    assert shlex.split(command) == ["export", f"TUNE_BANK_PATH={bank}"]
    assert "knowledge_tiling" in err


def test_the_output_of_solve_goes_in_as_it_is(tmp_path, capsys):
    solved = json_lines(run_cli(capsys, "solve", layer_file(tmp_path, LAYER), "--json")[1])
    source = layer_file(tmp_path, *solved)
    report = tmp_path / "report.html"
    status, out, _ = run_cli(
        capsys, "export", source, "--out", tmp_path, "--json", "--report", report
    )
    [line] = json_lines(out)
    assert (status, line["tiling"], line["speedup"]) == (
        0,
        solved[0]["tiling"],
        solved[0]["speedup"],
    )
    assert report.exists()


def test_an_illegal_tiling_is_a_finding_but_a_small_gain_is_not(tmp_path, capsys):
    canns = tilesat.heuristic(tilesat.problem_from_record(LAYER)).tiling
    bank, report = tmp_path / "bank", tmp_path / "report.html"
    for change, expected, words in (({}, 0, "--all"), ({"kL0": 0}, 1, "field-range")):
        source = layer_file(tmp_path, {"problem": LAYER, "tiling": canns | change})
        status, out, _ = run_cli(capsys, "export", source, "--out", bank, "--report", report)
        assert (status, bank.exists()) == (expected, False)
        assert words in out
        assert "TUNE_BANK_PATH" not in out


def test_a_name_stays_text_in_the_terminal(tmp_path, capsys):
    source = layer_file(tmp_path, LAYER | {"name": "[bold]a\n\x1b[2J"})
    status, out, _ = run_cli(capsys, "export", source, "--format", "cpp", "--out", tmp_path)
    assert (status, out.split(": ")[0]) == (0, r"[bold]a\n\x1b[2J")
    assert (tmp_path / "tilesat_tilings.h").exists()


def test_a_name_typed_in_another_encoding_reaches_the_header(tmp_path, capsys):
    flags = ("--op", "gemm", "--m", 16, "--n", 16, "--k", 16, "--name", "a\udcff")
    assert run_cli(capsys, "export", *flags, "--format", "cpp", "--out", tmp_path)[0] == 0
    assert "struct layer_a_udcff " in (tmp_path / "tilesat_tilings.h").read_text()


@pytest.mark.parametrize("format", ["bank", "cpp"])
def test_an_output_that_cannot_be_written_is_one_line(tmp_path, capsys, format):
    source = layer_file(tmp_path, LAYER)
    before = source.read_bytes()
    status, out, err = run_cli(capsys, "export", source, "--format", format, "--out", source)
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert source.read_bytes() == before
