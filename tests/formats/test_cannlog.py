from itertools import chain

import pytest
from reader_samples import log_lines

from support import shared_file
from tilesat.formats.read import read_records
from tilesat.models.errors import InputError
from tilesat.models.problem import Conv3d
from tilesat.verifying import heuristic, verify

STRIDED = Conv3d(
    cin=32, cout=64, input=(8, 20, 30), kernel=(1, 3, 5), stride=(1, 2, 3), dilation=(1, 2, 1),
    pad=(0, 0, 1, 2, 3, 4), dtype="float32", hf32=True, soc="Ascend910B3",
)  # fmt: skip
POINTWISE = Conv3d(cin=24, cout=32, input=(2, 8, 8), kernel=1, bias=True, bias_dtype="float32")


@pytest.fixture
def read_log(tmp_path):
    def read_log(lines, name="plog.log"):
        (tmp_path / name).write_text("\n".join(lines))
        return read_records(tmp_path / name)

    return read_log


def test_the_sample_log():
    records = read_records(shared_file("inputs/conv3d-plog.log"))
    biased = {"bias": True, "bias_dtype": "float32"}
    assert [record.problem for record in records] == [
        Conv3d(
            dtype="bfloat16",
            cin=192,
            cout=192,
            input=(6, 120, 208),
            kernel=3,
            pad=(0, 1, 1),
            **biased,
        ),
        Conv3d(
            batch=4,
            groups=108,
            cin=108,
            cout=108,
            input=(16, 56, 56),
            kernel=3,
            stride=(1, 2, 2),
            pad=1,
        ),
        Conv3d(batch=2, cin=384, cout=96, input=(8, 28, 28), kernel=1, **biased),
    ]
    assert [record.extras["bank_hit"] for record in records] == [False, False, True]
    for record in records:
        assert record.tiling.items() <= heuristic(record.problem).tiling.items()
        assert verify(record.problem, record.tiling, solve=False).to_json()["legal"]


@pytest.mark.parametrize("other", [{"thread": 9}, {"process": 9}])
def test_interleaved_calls_stay_apart(other, read_log):
    first, second = log_lines(STRIDED), log_lines(POINTWISE, bank_hit=True, **other)
    records = read_log(chain(*zip(first, second, strict=False), second[len(first) :]), "debug.txt")
    assert [(r.problem, r.extras["bank_hit"]) for r in records] == [
        (STRIDED, False),
        (POINTWISE, True),
    ]


def test_a_call_cut_anywhere_is_reported_and_the_next_is_read(read_log):
    lines = log_lines(STRIDED)
    pieces = [lines[:cut] for cut in range(1, len(lines))] + [lines[3:]]
    for piece in pieces:
        cut, whole = read_log([*piece, *log_lines(POINTWISE)])
        assert "cut short" in cut.message
        assert whole.problem == POINTWISE


def test_a_refusal_gives_canns_words(read_log):
    lines = log_lines(STRIDED)
    error = lines[1].replace("DEBUG", "ERROR").partition("OpName")[0] + "stride is out of range"
    [refused] = read_log([lines[0], error])
    assert refused.reason == "refused"
    assert refused.message.endswith("stride is out of range")


@pytest.mark.parametrize("left_out", ["scalarInfo", "no line"])
@pytest.mark.parametrize(("bank_hit", "broken"), [(False, []), (True, ["pointwise-cin"])])
def test_only_a_hit_is_judged_as_a_bank_entry(bank_hit, broken, left_out, read_log):
    [record] = read_log(line for line in log_lines(POINTWISE, bank_hit) if left_out not in line)
    verdict = verify(record.problem, record.tiling, solve=False)
    assert [violation.rule for violation in verdict.assessment.violations] == broken


def test_another_path_than_the_models_is_not_judged(read_log):
    [record] = read_log(line.replace("NCDHW", "NDC1HWC0") for line in log_lines(POINTWISE))
    assert record.reason == "not-covered"


def test_another_core_count_is_told(read_log, caplog):
    read_log(line.replace("core num: 20", "core num: 8") for line in log_lines(STRIDED))
    assert "--chip cores=8" in caplog.text


def test_a_log_without_calls_says_how_to_get_them(read_log):
    with pytest.raises(InputError, match="ASCEND_GLOBAL_LOG_LEVEL=0"):
        read_log(["[INFO] RUNTIME(1,python3):2026-01-01-00:00:00 [a.cc:1] 1 Synchronize"])
