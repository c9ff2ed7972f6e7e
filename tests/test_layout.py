"""Imports run one way: app, solver, models."""

import ast
import re

import pytest

from support import ROOT
from tilesat.models.registry import FOLDERS

OPERATORS = sorted(set(FOLDERS.values()))


def imports(folder):
    """Each file of the folder with each module that it imports."""
    found = []
    for path in sorted((ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                found += [(path, alias.name) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path} has a relative import"
                found += [(path, f"{node.module}.{alias.name}") for alias in node.names]
    assert found
    return found


def offenders(folder, forbidden):
    return [(path.name, name) for path, name in imports(folder) if re.match(forbidden, name)]


def test_models_import_neither_a_solver_nor_the_app():
    assert offenders("models", r"ortools|tilesat(?!\.models\.)") == []


def test_the_solver_does_not_import_the_app():
    assert offenders("solver", r"tilesat(?!\.(models|solver)\.)") == []


def test_the_solver_knows_no_operator():
    assert offenders("solver", rf"tilesat\.models\.({'|'.join(OPERATORS)}|registry|problem)") == []


@pytest.mark.parametrize("operator", OPERATORS)
def test_operators_do_not_import_each_other(operator):
    others = "|".join(other for other in OPERATORS if other != operator)
    assert offenders(f"models/{operator}", rf"tilesat\.models\.({others})\.") == []


def test_only_the_command_line_imports_the_command_line():
    outside = [
        (p, name) for p, name in imports("app") if "cli" not in p.parts and p.stem != "__main__"
    ]
    assert [(path.name, name) for path, name in outside if name.startswith("tilesat.cli")] == []
