import html
import json
import re
import runpy

import pytest

import tilesat
from support import ROOT, run_cli
from tilesat.pareto import pareto_front
from tilesat.records import BadRecord
from tilesat.report.fronts import write_front_report
from tilesat.report.page import write_report
from tilesat.study.running import run_study

BROWSER = runpy.run_path(str(ROOT / "benchmarks" / "browser.py"))
seen = BROWSER["seen"]
in_browser = pytest.mark.skipif(BROWSER["CHROMIUM"] is None, reason="no Chromium on PATH")

MARKUP = "</script><img src=x><b>\"q\" &amp; <a href='x'>%{x}</a><!--{{7*7}}"
LAYER = tilesat.Conv3d(cin=32, cout=32, input=(2, 12, 12), kernel=(1, 3, 3), bias=True)


def headline(path):
    return html.unescape(re.search("<h1>(.*)</h1>", path.read_text(encoding="utf-8"))[1])


@pytest.fixture
def report(tmp_path):
    return tmp_path / "report.html"


@pytest.fixture(scope="module")
def solution():
    return tilesat.solve(LAYER.replace(name=MARKUP, count=3))


def test_solve_opens_with_the_time_saved(report, solution):
    write_report(report, solution)
    assert solution.saved_us > 0
    assert f"saves {solution.saved_us:.1f} us" in headline(report)
    assert "All times are modelled" in report.read_text(encoding="utf-8")


def test_verify_opens_with_what_is_illegal(report, solution, tmp_path, capsys):
    tilings = [solution.tiling, solution.tiling | {"mL0": 7}, solution.tiling | {"kL0": 4096}]
    lines = [json.dumps({"problem": LAYER.to_record(), "tiling": tiling}) for tiling in tilings]
    (tmp_path / "given.jsonl").write_text("\n".join(lines))
    assert run_cli(capsys, "verify", tmp_path / "given.jsonl", "--report", report)[0] == 1
    assert headline(report) == "2 of 3 tilings are illegal."


@pytest.mark.parametrize("results", [[], [BadRecord("bad-value", "cin: not a number")]])
def test_a_report_without_a_tiling_says_so(report, results):
    write_report(report, results)
    assert headline(report) == "No tiling was found."


@in_browser
def test_a_reader_can_sort_page_and_open_layers(report, solution):
    verdict = tilesat.verify(
        LAYER.replace(name="broken"), solution.tiling | {"mL0": 7}, solve=False
    )
    bad = [BadRecord("bad-value", MARKUP, f"file:{line}") for line in range(220)]
    write_report(report, [*bad, solution, verdict], MARKUP)
    steps = """
      const opening = texts("#layer .advice");
      all("#rows [data-row]")[0].click();
      await until(() => texts("#layer .advice")[0] !== opening[0]);
      const layer = { sides: texts("#layer h3"), graphs: texts("#layer .graph"),
                      bars: texts("#layer .ours .bars tr"), title: texts("#layer h2") };
      Plotly.Fx.hover("roofline", [{ curveNumber: 3, pointNumber: 0 }]);
      await until(() => all("#roofline .hovertext").length);
      const hovered = texts("#roofline .hovertext tspan.line");
      click("#rows button", "layer"); click("#rows button", "layer");
      click("#pager button", "next");
      return { opening, layer, hovered, names: texts("#rows td.name"),
               titles: texts("#rows th"), title: document.title,
               markup: all("main img, main a").length };
    """
    page = seen(report, steps)
    assert verdict.violations[0].rule in page["opening"][0]
    ours, theirs = page["layer"]["sides"]
    assert f"{solution.cycles:,} cycles" in ours
    assert f"{solution.baseline_costing.cycles:,} cycles" in theirs
    assert [("L0A" in graph, "KiB" in graph) for graph in page["layer"]["graphs"]] == [(1, 1)] * 2
    assert len(page["layer"]["bars"]) == 1 + len(solution.costing.pipes) + len(
        solution.costing.buffers
    )
    assert "measured" not in page["titles"]
    assert page["names"][:2] == ["file:204", "file:203"]
    assert all(text.startswith(MARKUP) for text in (page["title"], page["layer"]["title"][0]))
    assert (page["hovered"][0], page["markup"]) == (MARKUP, 0)


@in_browser
def test_a_study_draws_curves_and_a_heat_map(tmp_path, report):
    axes = f"cin = [16, 32, 0]\nnote = {json.dumps(['b', MARKUP])}\nbatch = [1, 4]"
    study = tmp_path / "study.toml"
    study.write_text(f"[problem]\ncout = 16\ninput = [2, 8, 8]\nkernel = 1\n[sweep]\n{axes}")
    totals = run_study(study, tmp_path).sweep.totals
    steps = """
      const [, , batch] = all("#sweep-controls select");
      batch.selectedIndex = 1; batch.dispatchEvent(new Event("change"));
      const [gains] = all("#gains");
      gains.emit("plotly_click", { points: [{ x: 1, y: 1 }] });
      return { z: gains.data[0].z[0], ticks: texts("#gains .ytick"),
               legend: texts("#curves .legendtext"),
               listed: all("#rows [data-row]").map((row) => row.dataset.row) };
    """
    page = seen(report, steps)
    assert page["z"] == [*(pytest.approx(totals[at].speedup, rel=1e-4) for at in (1, 5)), None]
    assert page["ticks"] == page["legend"] == ["b", MARKUP]
    assert page["listed"] == ["7"]


@in_browser
def test_a_profiled_network_is_listed_by_measured_time(report, solution):
    extras = [{"measured_us": 12.5}, {}, {"measured_us": 4200}]
    write_report(report, [(tilesat.Record(LAYER, extras=each), solution) for each in extras])
    steps = """
      const column = texts("#rows th").indexOf("measured");
      return all("#rows [data-row]").map((row) => row.children[column].textContent);
    """
    assert seen(report, steps) == ["4.20 ms", "12.5 us", "\N{EN DASH}"]


@in_browser
def test_a_front_is_drawn_point_by_point(report):
    front = pareto_front(LAYER, "l1_bytes")
    write_front_report(report, [front])
    drawn = seen(report, 'return all("#front")[0].data[0].x')
    assert len(drawn) > 1
    assert [1024 * kib for kib in drawn] == [used for _, used in front.pairs]
