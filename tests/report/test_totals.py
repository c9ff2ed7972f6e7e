import pytest

from tilesat import Gemm
from tilesat.report.findings import findings
from tilesat.report.summary import Figures, Row, Summary
from tilesat.report.totals import Axis, Sweep, Totals


def row(ours, baseline, layer=0, setting=0, count=1, keep=False):
    def figures(time):
        return time and Figures(time * 1800, time, 1024, 512, 24, "CUBE", 0.5)

    summary = Summary(
        status="optimal" if ours else "infeasible",
        message="",
        ours=figures(ours),
        baseline=figures(baseline),
        keep_baseline=keep,
    )
    return Row(f"layer {layer}", Gemm(m=1, n=1, k=1, count=count), summary, layer, setting)


def test_no_gain_is_claimed_where_the_baseline_is_kept_or_missing():
    totals = Totals.of([row(10, 30, count=2), row(10, 40, keep=True), row(7, None), row(None, 9)])
    assert (totals.compared_us, totals.saved_us, totals.time_us) == (100, 40, 67)
    assert totals.speedup == pytest.approx(100 / 60)


def test_the_answer_ranks_layers_by_time_saved_over_all_calls():
    answer = findings(Sweep((), [row(10, 30), row(10, 11, 1, count=50), row(5, None, 2)]))
    assert "saves 70.0 us of 580.0 us" in answer.headline
    assert [leader.label for leader in answer.leaders] == ["layer 1", "layer 0"]
    assert "These totals leave out 1 layer with no working baseline." in answer.remarks


def test_a_setting_that_lacks_a_layer_has_no_total():
    rows = [row(10, 20), row(10, 20, 1), row(10, 20, 0, 1), row(None, None, 1, 1)]
    rows += [row(None, None, 2, setting) for setting in (0, 1)]
    complete, partial = Sweep([Axis("batch", "12")], rows).totals
    assert (complete.time_us, partial) == (20, None)


def test_an_effect_compares_only_settings_that_differ_in_its_axis():
    times = [None, 100, 4, 50]
    rows = [row(time, time and 2 * time, setting=at) for at, time in enumerate(times)]
    sweep = Sweep([Axis("cores", "12"), Axis("batch", "ab")], rows)
    assert sweep.describe(2) == "cores = 2, batch = a"
    effects = sweep.effects()
    assert [effect.relative_time for effect in effects["cores"]] == pytest.approx([1, 0.5])
    assert [effect.relative_time for effect in effects["batch"]] == pytest.approx([1, 12.5])
    assert [effect.speedup for effect in effects["batch"]] == pytest.approx([2, 2])
