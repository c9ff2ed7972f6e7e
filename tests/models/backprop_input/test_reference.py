"""CANN's own tiler and kernel, as recorded."""

from pathlib import Path

import pytest

import tilesat
from support import json_lines, shared_lines
from tilesat.models.problem import problem_from_record
from tilesat.models.registry import kernel_for
from tilesat.models.replay.outcome import ReplayFault, ReplayMode


@pytest.fixture(scope="module", params=["sample", "all"])
def reference(request):
    """Reads records: the sample beside this file, or all of them where they are at hand."""
    if request.param == "all":
        return lambda kind: shared_lines(f"reference/backprop-input-{kind}.jsonl")
    return lambda kind: json_lines((Path(__file__).parent / f"{kind}-sample.jsonl").read_text())


@pytest.fixture(scope="module")
def traces(reference):
    records = reference("trace")
    return [(kernel_for(problem_from_record(record["problem"])), record) for record in records]


@pytest.fixture(scope="module")
def legal_traces(traces):
    return [
        (kernel, kernel.read(r["tiling"]), {k: v for k, v in r["trace"].items() if k != "computed"})
        for kernel, r in traces
        if r["legal"]
    ]


def test_heuristic_equals_every_record_in_the_structs_order(reference):
    for record in reference("heuristic"):
        answer = tilesat.heuristic(problem_from_record(record["problem"]))
        assert answer.reason == record.get("reason"), record
        assert list((answer.tiling or {}).items()) == list(record.get("tiling", {}).items()), record


def test_first_broken_rule_equals_every_record(traces):
    for kernel, record in traces:
        first = next((violation.rule for violation in kernel.violations(record["tiling"])), None)
        assert first == record.get("reason"), record


def test_counters_equal_every_record(legal_traces):
    for kernel, tiling, trace in legal_traces:
        assert kernel.counters(tiling) == trace, kernel.problem


def test_replay_counts_as_every_record(legal_traces):
    for kernel, tiling, trace in legal_traces:
        assert kernel.replay(tiling, ReplayMode()).counters == trace, kernel.problem


def test_recorded_overflows_and_misalignments_fail_the_replay(traces):
    faults = ("overflow", "alignment", "task-rows", "task-channels")
    broken = [(k, record) for k, record in traces if record.get("reason", "").endswith(faults)]
    assert len({record["reason"] for _, record in broken}) == 9
    for kernel, record in broken:
        with pytest.raises(ReplayFault):
            kernel.replay(kernel.read(record["tiling"]), ReplayMode(counters=False))


def test_illegal_tilings_can_be_costed(traces):
    for kernel, record in traces:
        assert kernel.cost(kernel.read(record["tiling"])).cycles > 0, record
