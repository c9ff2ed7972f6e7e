"""Outputs that cannot be written: one line, before any work, and nothing lost."""

import json
import os
import resource
import shutil
import stat
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from support import run_cli
from tilesat import solving
from tilesat.formats.files import require_writable, write_atomically

LAYER = {"cin": 32, "cout": 32, "input": [4, 16, 16], "kernel": 3, "pad": 1}
BANK = "Ascend910B2/unified_bank/Ascend910B2_24_AiCore_Conv3D_runtime_kb.json"
# Each command, the argument for its output, and the file that it then writes.
WRITERS = {
    "solve": ("solve --report", "out/a.html", "out/a.html"),
    "verify": ("verify --report", "out/a.html", "out/a.html"),
    "pareto": ("pareto --report", "out/a.html", "out/a.html"),
    "replay": ("replay --solve --trace", "out/a.json", "out/a.json"),
    "calibrate": ("calibrate --out", "out/a.ini", "out/a.ini"),
    "header": ("export --format cpp --out", "out/a.h", "out/a.h"),
    "bank": ("export --all --out", "out", f"out/{BANK}"),
    "export-report": ("export --out bank --report", "out/a.html", "out/a.html"),
}
NOBODY = 65534


@pytest.fixture(autouse=True)
def folder(monkeypatch):
    # Not `tmp_path`, which other users may not enter.
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        monkeypatch.chdir(name)
        Path("layer.jsonl").write_text(json.dumps(LAYER))
        yield


@pytest.fixture
def refusal(capsys, monkeypatch):
    """Runs a command that must fail before it searches, and returns its one line."""

    def run(command, *words):
        monkeypatch.setattr(solving, "search", lambda *_: pytest.fail("the search began"))
        status, out, err = run_cli(capsys, *command.split(), *words)
        assert (status, out, len(err.splitlines())) == (2, "", 1)
        return err

    return run


@contextmanager
def unprivileged():
    """Root may write anywhere."""
    user = os.geteuid()
    os.seteuid(user or NOBODY)
    try:
        yield
    finally:
        os.seteuid(user)


@pytest.mark.parametrize(("command", "out", "file"), WRITERS.values(), ids=WRITERS)
def test_a_folder_or_a_file_in_the_way(refusal, command, out, file):
    Path(file).mkdir(parents=True)
    assert refusal(command, out, "layer.jsonl") == f"tilesat: {file}: Is a directory\n"
    shutil.rmtree("out")
    Path("out").write_text("mine")
    assert refusal(command, out, "layer.jsonl") == f"tilesat: {file}: Not a directory\n"
    assert Path("out").read_text() == "mine"


@pytest.mark.parametrize("name", [name for name in WRITERS if name != "bank"])
def test_an_input_is_never_written_over(refusal, name):
    command, out, _ = WRITERS[name]
    Path("out").mkdir()
    os.link("layer.jsonl", out)
    assert "would write over an input" in refusal(command, out, "layer.jsonl")
    assert json.loads(Path(out).read_text()) == LAYER


@pytest.mark.parametrize("flag", ["--soc", "--profile"])
def test_nor_is_a_chip_file_or_a_profile(refusal, flag):
    Path("a.ini").write_text("[tilesat]\ncores = 2\n")
    assert "over an input" in refusal("calibrate layer.jsonl --out a.ini", flag, "./a.ini")


def test_a_damaged_bank_is_found_before_solving(refusal):
    Path(BANK).parent.mkdir(parents=True)
    Path(BANK).write_text('{"id": 1, "info_')
    assert f"{BANK}:1 is not a bank entry" in refusal("export layer.jsonl --out .")


@pytest.mark.parametrize("name", ["locked/a.html", "locked/new/a.html", "open/read-only.html"])
def test_what_is_read_only_is_refused(name):
    Path("locked").mkdir(0o555)
    Path("open").mkdir()
    Path("open").chmod(0o777)
    with unprivileged():
        write_atomically(kept := Path("open/read-only.html"), "mine")
        kept.chmod(0o444)
        for attempt in (require_writable, lambda path: write_atomically(path, "new")):
            with pytest.raises(PermissionError) as caught:
                attempt(Path(name))
            assert caught.value.filename == name
    assert kept.read_text() == "mine"


def test_asking_makes_no_folder_but_writing_does():
    require_writable(path := Path("new/deeper", "n" * 250))
    assert os.listdir() == ["layer.jsonl"]
    write_atomically(path, "text")
    assert path.read_text() == "text"


def test_a_link_that_leads_to_itself_is_one_line(refusal):
    os.symlink("loop.html", "loop.html")
    assert "loop.html: Too many levels" in refusal("solve layer.jsonl --report loop.html")


def test_a_full_disk_names_the_file_and_keeps_its_content(capsys):
    Path("a.html").write_text("earlier")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        status, out, err = run_cli(capsys, "solve", "layer.jsonl", "--report", "a.html")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (status, err) == (2, "tilesat: a.html: File too large\n")
    assert "proved optimal" in out
    assert Path("a.html").read_text() == "earlier"
    assert sorted(os.listdir()) == ["a.html", "layer.jsonl"]


def test_a_pipe_is_written_into_and_not_replaced():
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write_atomically(Path("pipe"), "text")
        assert reader.read() == "text"
    assert stat.S_ISFIFO(os.stat("pipe").st_mode)


def test_an_early_ctrl_c_keeps_the_earlier_report(capsys, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    Path("report.html").write_text("earlier")
    monkeypatch.setattr(solving, "search", interrupt)
    assert run_cli(capsys, "solve", "layer.jsonl", "--report")[0] == 130
    assert Path("report.html").read_text() == "earlier"


def test_a_study_says_that_it_needs_a_folder(refusal):
    Path("out").write_text("mine")
    assert "out is a file, but a study needs a folder" in refusal("study core-count --out out")
    assert Path("out").read_text() == "mine"


@pytest.mark.parametrize("command", ["solve", "verify", "export --out bank"])
def test_a_report_gets_the_measured_time(capsys, monkeypatch, command):
    Path("timed.jsonl").write_text(json.dumps({"problem": LAYER, "measured_us": 12.5}))
    monkeypatch.setattr(
        "tilesat.report.page.page", lambda sweep, _: str([row.measured_us for row in sweep.rows])
    )
    assert run_cli(capsys, *command.split(), "timed.jsonl", "--report")[0] == 0
    assert Path("report.html").read_text() == "[12.5]"
