"""Reading bank entries, and their keys and hashes."""

import pytest

from support import shared_file, shared_lines
from tilesat import Conv2d, Conv3d, Gemm, InputError
from tilesat.formats import bank_conv3d, bank_matmul
from tilesat.formats.bank import record_from_entry, soc_of_bank
from tilesat.models.registry import kernel_for
from tilesat.records import record_from_json
from tilesat.verifying import heuristic

REAL_BANK = "inputs/Ascend910B2_24_AiCore_Conv3D_runtime_kb.json"
LAYER = Conv3d(cin=32, cout=64, input=(8, 32, 32), kernel=3, pad=1)


def conv_entry():
    fields = heuristic(LAYER).tiling
    knowledge = {name: fields[name] for name in bank_conv3d.KNOWLEDGE_FIELDS}
    return {"id": 1, "info_dict": bank_conv3d.key_of(LAYER), "knowledge": knowledge, "op": "Conv3D"}


def test_the_hash_is_canns():
    assert bank_conv3d.hash_of(bank_conv3d.key_of(LAYER)) == 241840376


def test_the_real_bank_reads_as_its_legal_tilings_and_gives_back_its_keys():
    tuned = [
        line for line in shared_lines("hardware/tuned-tilings.jsonl") if "cin" in line["problem"]
    ]
    soc = soc_of_bank(shared_file(REAL_BANK))
    for entry, line in zip(shared_lines(REAL_BANK), tuned[:3], strict=True):
        record = record_from_entry(entry, soc, "bank:1")
        assert record.problem == record_from_json(line).problem.replace(bias_dtype=None)
        assert record.tiling.items() >= line["tiling"].items()
        assert kernel_for(record.problem).violations(record.tiling) == []
        assert list(bank_conv3d.key_of(record.problem).items()) == list(entry["info_dict"].items())


@pytest.mark.parametrize(
    ("name", "soc"),
    [
        ("banks/Ascend910B2_24_AiCore_Conv3D_runtime_kb.json", "Ascend910B2"),
        ("Ascend910_9382_24_AiCore_MatMulV3_runtime_kb.json", "Ascend910_9382"),
        ("Ascend910B4-1_20_AiCore_Conv3D_runtime_kb (1).json", "Ascend910B4-1"),
        ("Ascend910B3_20_AiCore_/bank.json", None),
    ],
)
def test_the_chip_comes_from_the_file_name(name, soc):
    assert soc_of_bank(name) == soc


@pytest.mark.parametrize(
    ("keys", "bias_code", "weight_format"),
    [
        ({}, 0, 33),
        ({"bias": True}, 1, 33),
        ({"bias": True, "dtype": "bfloat16"}, 0, 33),
        ({"bias": True, "kernel": 1, "pad": 0}, 0, 30),
    ],
)
def test_the_key_has_the_types_and_layouts_of_the_path(keys, bias_code, weight_format):
    key = bank_conv3d.key_of(LAYER.replace(**keys))
    assert (key["biasDtype"], key["bFormat"]) == (bias_code, weight_format)


def test_a_2d_layer_has_the_key_of_depth_1():
    flat = Conv2d(cin=8, cout=8, input=(9, 7), kernel=3, pad=(1, 2, 3, 4), groups=2)
    deep = Conv3d(
        cin=8, cout=8, input=(1, 9, 7), kernel=(1, 3, 3), pad=(0, 0, 1, 2, 3, 4), groups=2
    )
    key = bank_conv3d.key_of(flat)
    assert key == bank_conv3d.key_of(deep)
    assert (key["bShapeC"], key["padBottom"], key["padLeft"]) == (8, 2, 3)


@pytest.mark.parametrize(
    ("part", "name", "value", "reason"),
    [
        ("knowledge", "kBL1", 0, "bad-value"),
        ("knowledge", "mDim", 256, "bad-value"),
        ("knowledge", "mL0", "16", "bad-value"),
        ("info_dict", "strideH", 0, "bad-value"),
        ("info_dict", "cShapeH", 31, "not-covered"),
        ("info_dict", "aFormat", 30, "not-covered"),
        ("info_dict", "aDtype", 2, "not-covered"),
    ],
)
def test_an_entry_that_the_host_cannot_use_names_its_field(part, name, value, reason):
    entry = conv_entry()
    entry[part][name] = value
    with pytest.raises(InputError, match=name.removesuffix("H")) as refusal:
        record_from_entry(entry, None, "")
    assert refusal.value.reason == reason


def test_a_missing_field_or_another_operator_is_refused():
    entry = conv_entry()
    del entry["knowledge"]["nL0"]
    with pytest.raises(InputError, match="lacks nL0"):
        record_from_entry(entry, None, "")
    with pytest.raises(InputError, match="Softmax"):
        record_from_entry({"op": "Softmax"}, None, "")


def test_a_shape_in_the_tiling_that_differs_from_the_key_is_a_violation():
    entry = conv_entry()
    entry["knowledge"]["orgHi"] += 1
    record = record_from_entry(entry, None, "")
    assert [rule for rule, _ in kernel_for(LAYER).violations(record.tiling)] == ["derived-field"]


def test_a_matmul_key_is_rounded_and_k_is_recovered_from_the_tiling():
    problem = Gemm(m=100, n=256, k=749, dtype="bfloat16", trans_b=True)
    key = bank_matmul.key_of(problem)
    assert [key[name] for name in ("m", "n", "k", "a_dtype")] == [112, 256, 752, 1]
    assert [key[f"{size}_align_flag"] for size in "mnk"] == [False, True, False]
    assert bank_matmul.key_of(problem.replace(dtype="float32", k=100))["k"] == 104
    knowledge = dict.fromkeys(bank_matmul.KNOWLEDGE_FIELDS, 1) | {"singleCoreK": 749}
    entry = {"info_dict": key, "knowledge": knowledge, "op": "MatMulV3"}
    record = record_from_entry(entry, "Ascend910B3", "")
    assert record.problem == Gemm(m=112, n=256, k=749, trans_b=True, soc="Ascend910B3")
    assert record.extras["layout"]["unaligned"] == ["m", "k"]


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_the_problems_that_share_a_matmul_key_are_its_extremes(dtype):
    problem = Gemm(m=100, n=32, k=21, dtype=dtype)
    key = bank_matmul.key_of(problem)
    others = list(bank_matmul.sharing_key(problem))
    assert all(bank_matmul.key_of(other) == key for other in others)
    for size in "mnk":
        hits = [n for n in range(1, 130) if bank_matmul.key_of(problem.replace(**{size: n})) == key]
        assert {getattr(other, size) for other in others} == {hits[0], hits[-1]}
