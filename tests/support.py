"""What the tests of several parts share."""

import json
from pathlib import Path

import pytest

from tilesat.cli.main import main
from tilesat.solver.exhaustive import exhaustive_optimum
from tilesat.solver.search import search

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"


def shared_file(name):
    """A file of the reference folder beside the project. The test is skipped without it."""
    if not (SHARED / name).exists():
        pytest.skip(f"../shared/{name} is absent")
    return SHARED / name


def shared_lines(name):
    return [json.loads(line) for line in shared_file(name).read_text().splitlines()]


def run_cli(capsys, *words):
    """Run a command in this process; returns its status, standard output and standard error."""
    try:
        status = main([str(word) for word in words])
    except SystemExit as stop:
        status = stop.code
    captured = capsys.readouterr()
    return status, captured.out, captured.err


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def assert_solvers_agree(kernel, objective="cycles", cpsat_alone=True):
    """The screened solver, CP-SAT alone and the exhaustive search reach one objective."""
    expected = exhaustive_optimum(kernel, objective)
    for screen in (True, False) if cpsat_alone else (True,):
        outcome = search(kernel, objective, screen=screen)
        wanted = ("infeasible", 0) if expected is None else ("optimal", expected)
        assert (outcome.status, outcome.bound) == wanted, (kernel.problem, screen)
    return expected
