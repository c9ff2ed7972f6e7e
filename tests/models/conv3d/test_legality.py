import pytest

import tilesat
from support import shared_lines
from tilesat.records import record_from_json
from tilesat.verifying import verify_record

LAYER = tilesat.Conv3d(cin=64, cout=512, input=(4, 32, 32), kernel=3, pad=1, bias=True)
LEGAL = {
    "mL0": 128,
    "kL0": 48,
    "nL0": 128,
    "mAL1": 128,
    "nBL1": 128,
    "kAL1": 144,
    "kBL1": 144,
    "pBufferFlag": 31,
    "iterateMNOrder": 0,
    "bl1BypassFlag": 0,
    "biasFullLoadFlag": 1,
    "batchDim": 1,
    "doDim": 4,
    "nDim": 1,
    "mDim": 2,
}


def broken(problem=LAYER, chip=None, **changes):
    verdict = tilesat.verify(problem, LEGAL | changes, chip, solve=False)
    return [violation.rule for violation in verdict.violations]


@pytest.mark.parametrize("name", ["conv3d-trace", "conv3d-chip-trace"])
def test_verdicts_equal_the_traced_kernel(name):
    for line in shared_lines(f"reference/{name}.jsonl"):
        verdict = verify_record(record_from_json(line), None)
        expected = [] if line["legal"] else [line["reason"]]
        assert [violation.rule for violation in verdict.violations] == expected, line


@pytest.mark.parametrize(
    ("parameter", "needed", "rule"),
    [
        ("l0a_bytes", 2 * 2 * 128 * 48, "l0a-capacity"),
        ("l0b_bytes", 2 * 2 * 128 * 48, "l0b-capacity"),
        ("l0c_bytes", 2 * 4 * 128 * 128, "l0c-capacity"),
        ("l1_bytes", 2 * 32 * 32 * 8 + 2 * 2 * 144 * 128 + 2 * 512, "l1-capacity"),
        ("bias_table_bytes", 4 * 128, "bias-table"),
        ("cores", 8, "core-count"),
    ],
)
def test_capacities_bite_at_the_byte(parameter, needed, rule):
    assert broken(chip=tilesat.Chip().replace(**{parameter: needed})) == []
    assert broken(chip=tilesat.Chip().replace(**{parameter: needed - 1})) == [rule]


@pytest.mark.parametrize(
    ("key", "fits", "too_large", "rule"),
    [
        ("stride", (1, 1, 63), (1, 1, 64), "load3d-stride"),
        ("pad", (1, 1, 255), (1, 1, 256), "load3d-pad"),
        ("dilation", (1, 1, 255), (1, 1, 256), "load3d-dilation"),
        ("kernel", (1, 1, 511), (1, 1, 512), "load3d-kernel"),
        ("kernel", (1, 63, 65), (1, 64, 64), "load3d-kernel-area"),
    ],
)
def test_load3d_limits(key, fits, too_large, rule):
    layer = LAYER.replace(input=(4, 640, 600))
    assert rule not in broken(layer.replace(**{key: fits}))
    assert rule in broken(layer.replace(**{key: too_large}))


@pytest.mark.parametrize(
    "changes",
    [{"mL0": 0}, {"kL0": -16}, {"pBufferFlag": 32}, {"iterateMNOrder": 2}, {"kAL1": 10**18}],
)
def test_a_field_out_of_range_is_a_violation(changes):
    assert broken(**changes) == ["field-range"]


def test_derived_fields_are_checked_only_where_the_kernel_reads_them():
    assert broken(kAL1Tail=144, al1FullLoad=1) == []
    assert broken(kAL1Tail=16) == ["derived-field"]


def test_a_violation_gives_its_numbers():
    verdict = tilesat.verify(LAYER, LEGAL | {"mL0": 256, "mAL1": 256}, solve=False)
    assert verdict.violations[0].message.endswith("is 262144, above the limit of 131072")
