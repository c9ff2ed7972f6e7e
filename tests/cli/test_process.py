"""What only a process of its own shows: signals, workers, and streams that fail."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest
from reader_samples import layer_file

import tilesat.cache
from support import run_cli
from tilesat.models.errors import InputError
from tilesat.parallel import ordered_map

TILESAT = [sys.executable, "-m", "tilesat"]
SMALL = {"cin": 32, "cout": 32, "input": [4, 16, 16], "kernel": 3, "pad": 1}
# Without the screen, this runs up to any time limit.
ENDLESS = {"op": "conv3d_backprop_filter", "cin": 1999, "cout": 2003, "input": [61, 241, 419]}
ENDLESS["kernel"] = 3
HANG_SECONDS = 120

needs_two_cores = pytest.mark.skipif(os.cpu_count() < 2, reason="--jobs is capped at the cores")


@contextmanager
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as stream:
        yield stream


def run(*words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **more):
    """Workers hold standard error too, so this returns only when all of them have ended."""
    command = [*TILESAT, *words]
    return subprocess.run(
        command, stdout=stdout, stderr=stderr, text=True, timeout=HANG_SECONDS, **more
    )


@pytest.fixture
def endless_jobs(tmp_path):
    """A command that prints a line for a bad record, with two workers in jobs that do not end."""
    path = layer_file(tmp_path, {"cin": 1}, ENDLESS, ENDLESS, ENDLESS)
    return ["solve", path, "--json", "--jobs", "2", "--no-screen", "--time-limit", "600"]


@needs_two_cores
def test_ctrl_c_does_not_wait_for_running_jobs(endless_jobs):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*TILESAT, *endless_jobs], **pipes, process_group=0) as child:
        try:
            assert json.loads(child.stdout.readline())["status"] == "invalid"
            os.killpg(child.pid, signal.SIGINT)
            _, err = child.communicate(timeout=HANG_SECONDS)
        finally:
            child.kill()
    assert (child.returncode, err) == (
        130,
        b"tilesat: interrupted; what was found so far is shown\n",
    )


@needs_two_cores
def test_nor_does_a_closed_pipe(endless_jobs):
    with closed_pipe() as stdout:
        done = run(*endless_jobs, stdout=stdout)
    assert (done.returncode, done.stderr) == (141, "")


@needs_two_cores
def test_a_lost_worker_is_an_error_with_a_reason():
    with pytest.raises(InputError) as caught:
        list(ordered_map(os._exit, [1, 1], jobs=2))
    assert caught.value.reason == "worker-lost"


@needs_two_cores
def test_a_read_only_cache_is_told_once_and_still_read(tmp_path):
    def solved(*layers):
        return run("solve", layer_file(tmp_path, *layers), "--json", "--jobs", "2")

    assert solved(SMALL).stderr == ""
    # File modes do not stop root, but SQLite never writes a file of a later write version.
    content = bytearray((file := tmp_path / "cache" / "answers.sqlite").read_bytes())
    content[18] = 3
    file.write_bytes(content)
    done = solved(*(SMALL | {"batch": batch} for batch in range(1, 5)))
    assert (done.returncode, done.stdout.count('"status": "optimal"')) == (0, 4)
    [line] = done.stderr.splitlines()
    assert line.startswith(f"tilesat: {file}: the cache keeps no new answers")
    assert file.read_bytes() == content
    with closing(sqlite3.connect(file)) as database:
        [(key,)] = database.execute("SELECT key FROM answers")
    tilesat.cache.probe(file.parent)
    assert tilesat.cache.load(file.parent, key) is not None


@needs_two_cores
def test_a_damaged_cache_is_told_once_and_left_as_it_is(tmp_path):
    (cache := tmp_path / "cache" / "answers.sqlite").parent.mkdir()
    cache.write_text("not a database")
    done = run("solve", layer_file(tmp_path, *[SMALL] * 4), "--json", "--jobs", "2")
    assert (done.returncode, done.stdout.count('"status": "optimal"')) == (0, 4)
    [line] = done.stderr.splitlines()
    assert line.startswith(f"tilesat: {cache}: the cache is not used")
    assert cache.read_text() == "not a database"


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_closed_pipe_is_quiet(flags):
    with closed_pipe() as stdout:
        done = run("heuristic", "r3d18", *flags, stdout=stdout)
    assert (done.returncode, done.stderr) == (141, "")


def test_a_closed_pipe_does_not_cost_the_report(tmp_path):
    with closed_pipe() as stdout:
        done = run("solve", layer_file(tmp_path, SMALL), "--report", stdout=stdout, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (141, "tilesat: wrote report.html\n")


def test_the_status_tells_of_bad_input_when_nobody_reads_the_message():
    with closed_pipe() as stderr:
        assert run("import", "absent.csv", stderr=stderr).returncode == 2


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("words", [["import", "r3d18"], ["chips"], ["--version"]])
def test_a_full_disk_under_standard_output(words):
    with open("/dev/full", "w") as stdout:
        done = run(*words, stdout=stdout)
    line = "tilesat: standard output: No space left on device\n"
    assert (done.returncode, done.stderr) == (2, line)


def test_ctrl_c_while_a_compiled_library_loads(capsys, monkeypatch):
    def load(_):
        # As pybind11 reports it.
        raise ImportError("initialization failed") from cause

    monkeypatch.setattr("tilesat.cli.main.import_module", load)
    cause = KeyboardInterrupt()
    assert run_cli(capsys, "solve") == (130, "", "tilesat: interrupted\n")
    cause = None
    with pytest.raises(ImportError):
        run_cli(capsys, "solve")


def test_a_name_that_the_terminal_cannot_show(tmp_path):
    path = layer_file(tmp_path, SMALL | {"name": "\u5377"})
    done = run("heuristic", path, env=os.environ | {"PYTHONIOENCODING": "latin-1"})
    assert (done.returncode, done.stdout.partition(":")[0]) == (0, "\\u5377")
