"""Imports run one way: app, solver, models."""

import ast
import re

import pytest

from support import ROOT
from tilesat.models.registry import FOLDERS

OPERATORS = sorted(set(FOLDERS.values()))


def one_of(*names):
    return rf"({'|'.join(names)})\b"


def others(operator):
    return one_of(*(other for other in OPERATORS if other != operator))


# For each rule: the paths that it is about, and what they may not import.
RULES = {
    "models import neither a solver nor the app": ("models/", r"ortools|tilesat(?!\.models\b)"),
    "the solver does not import the app": ("solver/", r"tilesat(?!\.(models|solver)\b)"),
    "the solver knows no operator": (
        "solver/",
        r"tilesat\.models\." + one_of(*OPERATORS, "registry", "problem"),
    ),
    "only the command line imports itself": (r"app/(?!cli/|__main__)", r"tilesat\.cli\b"),
    "no import is relative": ("", r"\."),
    **{
        f"{operator} imports no other operator": (
            f"models/{operator}/",
            r"tilesat\.models\." + others(operator),
        )
        for operator in OPERATORS
    },
}


def imports(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            yield from (f"{module}.{alias.name}" for alias in node.names)


def offences(path, source):
    return [
        f"{path} imports {name}, but {rule}"
        for name in imports(source)
        for rule, (paths, forbidden) in RULES.items()
        if re.match(paths, path) and re.match(forbidden, name)
    ]


@pytest.mark.parametrize("folder", ["app", "solver", "models"])
def test_imports_run_one_way(folder):
    files = {p.relative_to(ROOT).as_posix(): p.read_text() for p in (ROOT / folder).rglob("*.py")}
    assert files
    assert [line for path, source in files.items() for line in offences(path, source)] == []


@pytest.mark.parametrize(
    ("path", "source"),
    [
        ("models/chip.py", "import tilesat"),
        ("models/chip.py", "from tilesat import solve"),
        ("models/chip.py", "from ortools.sat.python import cp_model"),
        ("models/gemm/cost.py", "def cost():\n    import tilesat.solver.search"),
        ("models/gemm/cost.py", "from tilesat.models.conv3d.cost import cost"),
        ("models/gemm/cost.py", "from tilesat.models import conv3d"),
        ("models/gemm/cost.py", "import tilesat.models.conv3d"),
        ("models/gemm/cost.py", "from ..conv3d import cost"),
        ("solver/search.py", "from tilesat.results import Solution"),
        ("solver/search.py", "from tilesat.models import registry"),
        ("solver/search.py", "from tilesat.models.gemm import cost"),
        ("app/study/view.py", "from tilesat.cli.main import complain"),
        ("app/solving.py", "from . import cli"),
    ],
)
def test_an_import_in_the_wrong_direction_is_found(path, source):
    assert len(offences(path, source)) == 1
