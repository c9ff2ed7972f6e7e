"""Every `sh` and `python` block of the docs runs, page by page, in an empty folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import reference_tables

from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def page_id(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=page_id)
def test_the_examples_run(page, tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script = "import subprocess\n"
    for language, code in BLOCK.findall(page.read_text()):
        shell = f"subprocess.run(['bash', '-eo', 'pipefail', '-c', {code!r}], check=True)\n"
        script += code if language == "python" else shell
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", reference_tables.PAGES)
def test_the_generated_pages_are_current(name):
    expected = reference_tables.PAGES[name]()
    assert (ROOT / "docs" / name).read_text() == expected, "run `make docs`"
