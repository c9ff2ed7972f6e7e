import csv
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from support import json_lines, run_cli
from tilesat import solving
from tilesat.models.conv3d.kernel import Conv3dKernel
from tilesat.models.errors import InputError
from tilesat.models.registry import kernel_for
from tilesat.study import cluster, folder
from tilesat.study.definition import read_study
from tilesat.study.folder import STORE
from tilesat.study.keys import FORMAT, Version
from tilesat.study.running import run_study

PROBLEM = "[problem]\ncin = 16\ncout = 16\ninput = [1, 4, 4]\nkernel = 1\n"


@pytest.fixture
def study(tmp_path):
    def write(sweep, base=PROBLEM):
        (tmp_path / "study.toml").write_text(f"{base}[sweep]\n{sweep}\n")
        return tmp_path / "study.toml"

    return write


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def table(out):
    with (out / "results.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def change_store(out, statement):
    with closing(sqlite3.connect(out / STORE)) as database, database:
        database.execute(statement)


def test_lines_are_those_of_solve_with_the_swept_values(study, out, capsys):
    file = study('batch = [1, 4]\n"chip.cores" = [2]')
    status, printed, _ = run_cli(capsys, "study", file, "--out", out, "--json", "--jobs", 1)
    flags = "--cin 16 --cout 16 --input 1x4x4 --kernel 1 --batch 4 --chip cores=2 --json"
    (solved,) = json_lines(run_cli(capsys, "solve", *flags.split())[1])
    first, second = json_lines(printed)
    assert status == 0
    assert first["sweep"] == {"batch": 1, "chip.cores": 2}
    assert second == solved | {"seconds": second["seconds"], "sweep": {"batch": 4, "chip.cores": 2}}
    assert [int(row["cycles"]) for row in table(out)] == [first["cycles"], second["cycles"]]


def test_bad_points_are_rows_and_the_run_goes_on(study, out, capsys):
    file = study('stride = [0, "x", 1]\n"chip.l0c_bytes" = [0, 64, 131072]')
    status, printed, _ = run_cli(capsys, "study", file, "--out", out, "--jobs", 1)
    assert [row["status"] for row in table(out)] == [*["invalid"] * 7, "infeasible", "optimal"]
    assert status == 2
    assert "9 points: 1 proved optimal, 1 with no legal tiling, 7 invalid" in printed


def test_a_bad_layer_in_a_folder_whose_name_is_not_unicode_is_a_row(tmp_path, out):
    home = tmp_path / os.fsdecode(b"caf\xe9")
    home.mkdir()
    (home / "layers.jsonl").write_text('{"cin": 1}')
    (home / "study.toml").write_text('workload = "layers.jsonl"')
    (point,) = run_study(home / "study.toml", out).points
    assert "layers.jsonl:1: conv3d needs cout" in point.to_json()["message"]


def test_an_infeasible_point_is_a_finding(study, out, capsys):
    assert run_cli(capsys, "study", study('"chip.l0c_bytes" = [64]'), "--out", out)[0] == 1


def test_flags_apply_to_every_point(study, out, capsys):
    file = study("batch = [8]", f'objective = "traffic"\n{PROBLEM}')
    words = ["study", file, "--out", out, "--json", "--soc", "ascend910b4", "--chip", "cores=1"]
    (line,) = json_lines(run_cli(capsys, *words)[1])
    assert (line["objective"], line["busy_cores"]) == ("traffic", 1)
    assert line["problem"]["soc"] == "Ascend910B4"
    (line,) = json_lines(run_cli(capsys, *words, "--objective", "cycles")[1])
    assert line["objective"] == "cycles"


def test_equal_problems_are_solved_once_and_keep_their_own_name_and_count(study, out):
    result = run_study(study('name = ["a", "b"]\ncount = [1, 10]\nbatch = [3]'), out)
    once, tenfold = result.sweep.totals[:2]
    assert result.solved == 1
    assert [point.to_json()["problem"]["name"] for point in result.points] == list("aabb")
    assert tenfold.time_us == pytest.approx(10 * once.time_us)


def test_only_answers_to_the_same_question_are_reused(study, out, tmp_path):
    chip = tmp_path / "chip.ini"
    chip.write_text("[tilesat]\ncores = 2\n")
    assert run_study(study('soc = "chip.ini"\nbatch = [1]'), out).solved == 1
    file = study('soc = "chip.ini"\nbatch = [2, 1]')
    assert run_study(file, out).solved == 1
    assert run_study(file, out, cache=tmp_path / "elsewhere").solved == 0
    assert run_study(file, out, fix={"batchDim": 1}).solved == 2
    chip.write_text("[tilesat]\ncores = 3\n")
    assert run_study(file, out).solved == 2


def test_another_version_solves_again_only_what_its_model_costs_differently(
    study, out, monkeypatch
):
    def upgrade(model):
        monkeypatch.setattr(folder, "this_version", lambda: Version(model, FORMAT, "9.0"))

    def slower_at_batch_2(kernel, tiling):
        return cost(kernel if kernel.problem.batch != 2 else slow(kernel), tiling)

    def slow(kernel):
        return kernel_for(kernel.problem, kernel.chip.replace(launch_us=9))

    file, cost = study("batch = [1, 2, 3]"), Conv3dKernel.cost
    first = table(run_study(file, out).folder)
    upgrade("same costs")
    assert (run_study(file, out).solved, table(out)) == (0, first)
    upgrade("other costs")
    with monkeypatch.context() as patch:
        patch.setattr(Conv3dKernel, "cost", slower_at_batch_2)
        result = run_study(file, out)
    assert [old == new for old, new in zip(first, table(out), strict=True)] == [True, False, True]
    assert (result.solved, table(result.earlier)) == (1, first)
    for text in (str(result), (out / "report.html").read_text(encoding="utf-8")):
        assert "Reused 2 answers" in text
        assert "Solved 1 problem again" in text
    upgrade("the first costs again")
    assert (run_study(file, out).solved, table(out)) == (0, first)


def test_nothing_in_the_folder_is_destroyed(study, out):
    out.mkdir()
    (out / "notes.txt").write_text("mine")
    (out / "results.csv").write_text("also mine")
    assert run_study(study("batch = [1]"), out).earlier == out / "earlier-1"
    first = table(out)
    assert run_study(study("batch = [1]"), out).earlier is None
    assert table(run_study(study("batch = [2]"), out).earlier) == first != table(out)
    assert (out / "notes.txt").read_text() == "mine"
    assert (out / "earlier-1" / "results.csv").read_text() == "also mine"


def test_a_damaged_answer_is_solved_again(study, out):
    run_study(study("batch = [1, 2]"), out)
    before = table(out)
    change_store(out, "UPDATE answers SET data = substr(data, 1, 99) WHERE rowid = 1")
    assert run_study(study("batch = [1, 2]"), out).solved == 1
    assert table(out) == before


def test_a_later_format_and_a_damaged_store_are_refused_untouched(study, out):
    run_study(study("batch = [1]"), out)
    change_store(out, "PRAGMA user_version = 99")
    with pytest.raises(InputError, match="format 99, from a later release"):
        run_study(study("batch = [1]"), out)
    (out / STORE).write_text("not a database")
    with pytest.raises(InputError, match="delete it to start afresh"):
        run_study(study("batch = [1]"), out)
    assert (out / STORE).read_text() == "not a database"


def contents(path):
    return {file.name: file.read_bytes() for file in path.iterdir()}


def refusal(capsys, file, out):
    """The one line with which a run stops, having changed nothing."""
    before = contents(out)
    status, _, error = run_cli(capsys, "study", file, "--out", out, "--jobs", 1)
    assert (status, error.count("\n"), contents(out) == before) == (2, 1, True)
    return error


def test_a_truncated_or_overwritten_store_gives_one_line(study, out, capsys):
    file = study("batch = [1, 2, 3, 4, 5, 6]")
    run_study(file, out)
    whole = (out / STORE).read_bytes()
    last_page_lost = whole[:-4096]
    for damaged in (whole[:50], whole[:5000], last_page_lost, last_page_lost + bytes(4096)):
        (out / STORE).write_bytes(damaged)
        assert f"{STORE} is damaged" in refusal(capsys, file, out)


@contextmanager
def without_root():
    """Root writes into any folder."""
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)


def test_a_read_only_folder_gives_one_line(study, out):
    definition = read_study(study("batch = [1]"))
    run_study(definition, out)
    # Unlike `tmp_path`, this is a folder that another user can be let into.
    with TemporaryDirectory() as name:
        locked = Path(shutil.copytree(out, name, dirs_exist_ok=True))
        locked.chmod(0o555)
        with without_root(), pytest.raises(InputError, match=f"{STORE} cannot be written"):
            run_study(definition, locked)
        assert contents(locked) == contents(out)


def test_a_sweep_past_the_limit_leaves_the_folder_as_it_was(study, out, capsys):
    run_study(study("batch = [1]"), out)
    file = study(f"batch = {list(range(501))}\ncin = {list(range(500))}")
    assert "250,500 points" in refusal(capsys, file, out)


def test_names_stay_text_in_the_table_and_the_terminal(study, out, capsys):
    names = ["=1+1", "+a", "-a", "@a", "\t=a", 'a,"b"\nc', "[red]\x1b[2J"]
    file = study(f"name = {json.dumps(names)}")
    _, printed, _ = run_cli(capsys, "study", file, "--out", out)
    assert [row["name"] for row in table(out)] == [f"'{name}" for name in names[:5]] + names[5:]
    assert r"[red]\x1b[2J" in printed


def test_ctrl_c_keeps_finished_points_but_no_unfinished_one(study, out, capsys, monkeypatch):
    search = solving.search

    def interrupted_at_the_second(kernel, *settings):
        return search(kernel, *settings)._replace(interrupted=kernel.problem.batch == 2)

    file = study("batch = [1, 2, 3]")
    with monkeypatch.context() as patch:
        patch.setattr(solving, "search", interrupted_at_the_second)
        status, _, error = run_cli(capsys, "study", file, "--out", out, "--jobs", 1)
    assert (status, "resumes" in error) == (130, True)
    assert run_study(file, out).solved == 2


def test_a_killed_run_resumes_with_no_row_lost_or_doubled(study, out):
    batches = list(range(1, 25))
    file = study(f"batch = {batches}")
    command = [sys.executable, "-m", "tilesat", "study", file, "--out", out, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        printed = [json.loads(process.stdout.readline()) for _ in range(5)]
        process.kill()
    assert not (out / "results.csv").exists()
    resumed = run_study(file, out)
    assert resumed.solved <= len(batches) - 5
    assert [point.to_json() for point in resumed.points[:5]] == printed
    assert [int(row["batch"]) for row in table(out)] == batches


def test_two_runs_can_share_a_folder_and_a_cache(study, out, tmp_path):
    file = study("batch = [1, 2, 3, 4]")
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(run_study, file, out, cache=tmp_path / "shared") for _ in range(2)]
    first, second = ([p.to_json()["tiling"] for p in run.result().points] for run in runs)
    assert first == second
    assert len(table(out)) == 4
    assert run_study(file, out).solved == 0


@pytest.fixture(scope="module")
def scheduler():
    distributed = pytest.importorskip("distributed")
    settings = {"host": "127.0.0.1", "dashboard_address": None, "processes": False}
    settings |= {"protocol": "tcp://", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **settings) as local:
        yield local.scheduler_address


def test_a_dask_cluster_gives_the_same_rows(study, out, tmp_path, scheduler, capsys):
    file = study("stride = [0, 1]\nbatch = [1, 2, 3]")
    assert run_cli(capsys, "study", file, "--out", out, "--scheduler", scheduler)[0] == 2
    run_study(file, tmp_path / "local")
    assert table(out) == table(tmp_path / "local")


def test_a_worker_with_another_model_is_refused(study, out, scheduler, monkeypatch):
    versions = iter(["of the client", "of the worker"])
    monkeypatch.setattr(cluster, "model_version", lambda: next(versions))
    with pytest.raises(InputError, match="another version of tilesat"):
        run_study(study("batch = [1]"), out, scheduler=scheduler)


def test_a_malformed_scheduler_address_gives_one_line(study, out, capsys):
    pytest.importorskip("distributed")
    words = ["study", study("batch = [1]"), "--out", out, "--scheduler", "nonsense://"]
    status, _, error = run_cli(capsys, *words)
    assert (status, error.count("\n")) == (2, 1)
    assert error.startswith("tilesat: scheduler nonsense://: ")
