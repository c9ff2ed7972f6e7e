from collections import Counter
from statistics import median

import pytest
from gemm_samples import PLAIN

from support import shared_lines
from tilesat.formats.bank_matmul import KNOWLEDGE_FIELDS
from tilesat.models.errors import InputError
from tilesat.models.problem import Gemm
from tilesat.models.registry import kernel_for
from tilesat.records import record_from_json
from tilesat.solving import solve
from tilesat.verifying import heuristic, verify

SQUARE = Gemm(m=1024, n=1024, k=1024)
FULL_L1 = {"stepKa": 8, "depthA1": 16}
NARROW = {"baseM": 16, "baseK": 16}


def broken(problem, **changes):
    return [violation.rule for violation in kernel_for(problem).violations(PLAIN | changes)]


@pytest.mark.parametrize(
    ("rule", "kept", "breaking"),
    [
        ("field-range", {"dbL0C": 1}, {"dbL0C": 3}),
        ("field-range", {"l2MTileBlock": 0}, {"l2MTileBlock": -1}),
        ("field-range", {"tilingEnable": 1}, {"tilingEnable": -1}),
        ("core-count", {"usedCoreNum": 24}, {"usedCoreNum": 25}),
        ("l0-granule", {"baseM": 112}, {"baseM": 120}),
        ("l0-granule", {"baseK": 48}, {"baseK": 56}),
        ("l0a-capacity", {"baseM": 256, "baseN": 64}, {"baseM": 272, "baseN": 64}),
        ("l0b-capacity", {"baseM": 64, "baseN": 272, "dbL0A": 1}, {"baseM": 64, "baseN": 272}),
        ("l0c-capacity", {"baseM": 64, "dbL0C": 2}, {"baseM": 80, "dbL0C": 2}),
        ("l1-depth", {"depthA1": 4}, {"depthA1": 12}),
        ("l1-capacity", FULL_L1, {"stepKb": 8, "depthB1": 16}),
        ("wide-chunk", {"stepKa": 16, "stepM": 2, "depthA1": 32, "baseM": 16}, {"stepM": 2}),
        (
            "chunk-counts-nest",
            {"stepKa": 8},
            {"stepKa": 6, "depthA1": 6, "stepKb": 2, "depthB1": 2},
        ),
        ("chunk-steps-nest", {"stepKa": 8}, {"stepKa": 5, "depthA1": 5}),
        ("one-base-block", {"singleCoreM": 100}, {"singleCoreM": 129}),
        ("l2-groups", {"l2MTileCnt": 4}, {"l2MTileCnt": 5}),
        (
            "l2-groups",
            {"l2NTileCnt": 2, "l2NTileBlock": 3, "l2MTileBlock": 9},
            {"l2NTileCnt": 2, "l2NTileBlock": 4, "l2MTileBlock": 9},
        ),
        ("derived-field", {"singleCoreK": 1024}, {"singleCoreK": 1023}),
    ],
)
def test_each_rule_at_its_boundary(rule, kept, breaking):
    assert broken(SQUARE, **kept) == []
    assert broken(SQUARE, **breaking) == [rule]


def test_a_bias_takes_room_in_l1_and_in_its_table():
    biased = SQUARE.replace(bias=True)
    assert broken(biased) == []
    assert broken(biased, **FULL_L1) == ["l1-capacity"]
    assert broken(SQUARE, baseN=272, **NARROW) == []
    assert broken(biased, baseN=272, **NARROW) == ["bias-table"]


@pytest.mark.parametrize(
    ("trans_a", "trans_b", "allowed"),
    [(False, True, True), (False, False, False), (True, True, False)],
)
def test_a_step_of_8_needs_float32_with_only_b_transposed(trans_a, trans_b, allowed):
    problem = SQUARE.replace(trans_a=trans_a, trans_b=trans_b)
    assert broken(problem.replace(dtype="float32"), baseK=8) == ([] if allowed else ["l0-granule"])
    assert broken(problem, baseK=8) == ["l0-granule"]


def test_all_fields_are_those_of_a_bank_entry():
    kernel = kernel_for(SQUARE)
    fields = kernel.all_fields(kernel.read(PLAIN))
    assert set(fields) == set(KNOWLEDGE_FIELDS)
    assert PLAIN.items() <= fields.items()
    assert kernel.violations(fields) == []


@pytest.mark.parametrize(
    ("action", "reason"),
    [
        (lambda: verify(SQUARE, PLAIN | {"tilingEnable": 2}), "not-covered"),
        (lambda: verify(SQUARE, {"baseM": 128}), "missing-field"),
        (lambda: verify(SQUARE), "no-tiling"),
        (lambda: heuristic(SQUARE), "not-covered"),
        (lambda: solve(SQUARE.replace(dtype="int8")), "not-covered"),
        (lambda: solve(SQUARE.replace(soc="Ascend310P3")), "not-covered"),
        (lambda: solve(SQUARE.replace(dtype="float64")), "unsupported-dtype"),
        (lambda: solve(SQUARE.replace(out_dtype="int32")), "unsupported-dtype"),
        (lambda: solve(SQUARE.replace(k=0)), "non-positive-size"),
        (lambda: solve(SQUARE.replace(groups=2)), "bad-groups"),
        (lambda: solve(SQUARE, target="ops-nn"), "bad-value"),
    ],
)
def test_refusals(action, reason):
    with pytest.raises(InputError) as error:
        action()
    assert error.value.reason == reason


def test_there_is_a_baseline_only_if_the_user_gives_one():
    assert solve(SQUARE).baseline is None
    assert solve(SQUARE, baseline=PLAIN).speedup >= 1


def test_notes_name_what_is_not_modelled():
    (routing,) = kernel_for(SQUARE).notes()
    assert "MatMulV2" in routing
    _, batch, conversion, waste = kernel_for(Gemm(m=1, n=100, k=128, batch=3)).notes()
    assert "3 calls" in batch
    assert "rows of B are" in conversion
    assert "6%" in waste


def test_bank_entries_are_judged_and_close_to_our_optimum():
    rules, gaps = Counter(), []
    for line in shared_lines("hardware/tuned-tilings.jsonl"):
        if line["tiling"].get("tilingEnable", 2) <= 1:
            record = record_from_json(line)
            verdict = verify(record.problem, record.tiling)
            rules.update(violation.rule for violation in verdict.violations)
            gaps += [verdict.gap] if verdict.legal else []
    assert rules == {"l1-depth": 2, "l0c-capacity": 1}
    assert len(gaps) == 47
    assert median(gaps) <= 0.10
