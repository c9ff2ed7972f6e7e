"""The package works once installed, beside a user's own `models` package."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest

from support import ROOT

FOLDERS = {"app": "", "models": "models", "solver": "solver", "scenarios": "scenarios"}


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    copy = tmp_path / "source"
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, copy)
    return copy


def wheel(source):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", source.parent, source)
    return next(source.parent.glob("tilesat-*.whl"))


def git_url(source):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for words in (["init"], ["add", "."], [*identity, "commit", "-m", "Test"]):
        run("git", *words, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("packaged", [wheel, git_url])
def test_an_installed_copy_is_whole_and_runs(packaged, source, tmp_path):
    shipped = {
        os.path.join(installed, path.relative_to(source / folder))
        for folder, installed in FOLDERS.items()
        for path in (source / folder).rglob("*")
        if path.is_file()
    }
    environment = tmp_path / "environment"
    venv.create(environment)
    python = environment / "bin/python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", packaged(source))
    site = next(environment.glob("lib/*/site-packages"))
    # Borrow the dependencies. A plain path line does not activate the editable install there.
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    assert [name for name in shipped if not (site / "tilesat" / name).exists()] == []
    assert [path.name for path in site.iterdir() if path.name in FOLDERS] == []

    project = tmp_path / "project"
    for name in ("models", "solver"):
        (project / name).mkdir(parents=True)
        (project / name / "__init__.py").write_text("OWNER = 'user'")
    script = """
import models, tilesat
solution = tilesat.solve(tilesat.Conv3d(cin=16, cout=16, input=(2, 8, 8), kernel=3, pad=1))
print(models.OWNER, solution.status, tilesat.__file__)
"""
    owner, status, home = run(python, "-c", script, cwd=project).split()
    assert (owner, status) == ("user", "optimal")
    assert home.startswith(str(site))
    lines = run(environment / "bin/tilesat", "solve", "r3d18", "--json", cwd=project).splitlines()
    assert [json.loads(line)["status"] for line in lines] == ["optimal"] * 11
