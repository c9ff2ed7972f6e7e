"""The weight gradient against what CANN's own tiler and kernel did."""

from pathlib import Path

import pytest

import tilesat
from support import json_lines, shared_lines
from tilesat.models.backprop_filter.kernel import BackpropFilterKernel
from tilesat.models.chip import chip_named
from tilesat.models.problem import problem_from_record
from tilesat.models.registry import kernel_for
from tilesat.models.replay.outcome import ReplayMode


@pytest.fixture(params=["sample", "all"])
def records(request):
    def of(kind):
        if request.param == "all":
            return shared_lines(f"reference/backprop-filter-{kind}.jsonl")
        return json_lines((Path(__file__).parent / f"{kind}-sample.jsonl").read_text())

    return of


def test_the_heuristic_equals_every_record(records):
    for record in records("heuristic"):
        answer = tilesat.heuristic(problem_from_record(record["problem"]))
        assert (answer.tiling, answer.reason) == (record.get("tiling"), record.get("reason"))


def test_canns_fields_agree_with_the_derived_ones(records):
    for record in records("heuristic"):
        if record["accepted"]:
            problem, fields = problem_from_record(record["problem"]), record["tiling"]
            kernel = BackpropFilterKernel(problem, chip_named(problem.soc))
            assert "derived-field" not in dict(kernel.violations(fields))
            assert kernel.all_fields(kernel.read(fields)).keys() == {*fields, "blockDim"}


def test_verdicts_counters_and_replay_equal_every_trace(records):
    for record in records("trace"):
        kernel = kernel_for(problem_from_record(record["problem"]))
        broken = [violation.rule for violation in kernel.violations(record["tiling"])]
        assert broken == ([] if record["legal"] else [record["reason"]])
        if record["legal"]:
            tiling = kernel.read(record["tiling"])
            assert kernel.counters(tiling) == record["trace"]
            assert kernel.replay(tiling, ReplayMode()).counters == record["trace"]
