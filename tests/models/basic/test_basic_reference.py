"""The basic API against what CANN's own tilers and loops did."""

import tilesat
from support import shared_lines
from tilesat.records import record_from_json


def test_heuristic_equals_every_record():
    for line in shared_lines("reference/conv2d-gemm-heuristic.jsonl"):
        answer = tilesat.heuristic(record_from_json(line).problem).to_json()
        assert answer == {key: line[key] for key in ("accepted", "tiling", "reason") if key in line}


def test_the_first_violation_of_canns_tiling_is_the_recorded_defect():
    for line in shared_lines("reference/conv2d-gemm-heuristic.jsonl"):
        if line["accepted"]:
            verdict = tilesat.verify(record_from_json(line).problem, solve=False)
            first = verdict.violations[0].rule if verdict.violations else None
            assert (verdict.legal, first) == (line["legal"], line.get("defect")), line


def test_verdict_rule_fields_and_counters_equal_every_trace():
    for line in shared_lines("reference/conv2d-gemm-trace.jsonl"):
        record = record_from_json(line)
        verdict = tilesat.verify(record.problem, record.tiling, solve=False)
        first = verdict.violations[0].rule if verdict.violations else None
        assert (verdict.legal, first) == (line["legal"], line.get("reason")), line
        assert verdict.counters == line["trace"], line
        costing = verdict.assessment.costing
        assert costing.kernel.all_fields(costing.tiling) == line["tiling"]


def test_solve_cures_every_defect_that_a_tiling_can_and_names_the_others():
    for line in shared_lines("reference/conv2d-gemm-heuristic.jsonl"):
        if line["accepted"]:
            solution = tilesat.solve(record_from_json(line).problem)
            if line.get("defect") in (None, "k-tail-misread"):
                assert solution.status == "optimal"
                assert solution.ours.legal
                assert not line["legal"] or solution.speedup >= 1
            else:
                assert (solution.status, solution.conflict) == ("infeasible", (line["defect"],))
