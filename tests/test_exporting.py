import json
from dataclasses import replace

import pytest

import tilesat
from support import shared_file, shared_lines
from tilesat import CHIPS, Conv2d, Conv3d, Conv3dBackpropFilter, Gemm, InputError, Slice
from tilesat.exporting import export
from tilesat.formats.read import read_records
from tilesat.models.registry import kernel_for
from tilesat.records import Record, record_from_json
from tilesat.results import SecondOpinion

LAYER = Conv3d(cin=32, cout=64, input=(8, 32, 32), kernel=3, pad=1)
POINTWISE = LAYER.replace(kernel=1, pad=0)
PRODUCT = Gemm(m=512, n=1024, k=768)


def reason_for(layer, folder, **options):
    [result] = export(layer, folder, **{"include_all": True} | options)
    assert result.exported == any(folder.rglob("*.*"))
    return result.reason


def assert_reads_back(layer):
    """The bank holds the layer's free fields, and they are legal for it."""
    [record] = read_records(layer.file)
    kernel = kernel_for(layer.solution.problem)
    assert kernel.violations(record.tiling) == []
    assert kernel.read(record.tiling) == kernel.read(layer.solution.tiling)


@pytest.mark.parametrize(
    "problem",
    [
        LAYER.replace(bias=True, batch=3, pad=(0, 1, 2, 0, 1, 2), stride=(1, 2, 1)),
        LAYER.replace(groups=8, dtype="float32"),
        POINTWISE.replace(dtype="bfloat16", bias=True),
        Conv2d(cin=16, cout=16, input=(4, 9000), kernel=3),
        PRODUCT.replace(m=500, n=1000, trans_b=True),
        PRODUCT.replace(dtype="float32", bias=True),
    ],
    ids=lambda problem: problem.shape,
)
def test_an_entry_reads_back_as_the_same_legal_tiling(tmp_path, problem):
    [layer] = export([problem], tmp_path, include_all=True)
    assert_reads_back(layer)


def test_folder_name_and_id_are_canns(tmp_path):
    layers = [LAYER, PRODUCT.replace(soc="ascend910b3")]
    conv, product = export(layers, tmp_path, include_all=True)
    assert conv.file == tmp_path / "Ascend910B2/unified_bank" / (
        "Ascend910B2_24_AiCore_Conv3D_runtime_kb.json"
    )
    assert product.file.name == "Ascend910B3_20_AiCore_MatMulV3_runtime_kb.json"
    entry = json.loads(conv.file.read_text())
    assert (entry["id"], entry["op"], entry["version"]) == (241840376, "Conv3D", 0)


def test_canns_own_entries_come_out_as_they_went_in(tmp_path):
    entries = shared_lines(name := "inputs/Ascend910B2_24_AiCore_Conv3D_runtime_kb.json")
    layers = export(read_records(shared_file(name)), tmp_path, include_all=True)
    for line, entry in zip(layers[0].file.read_text().splitlines(), entries, strict=True):
        # The kernel never reads these two, and CANN's tuner sets them by no rule.
        unread = dict.fromkeys(("al1FullLoad", "bl1FullLoad"))
        assert json.loads(line)["info_dict"] == entry["info_dict"]
        assert json.loads(line)["knowledge"] | unread == entry["knowledge"] | unread


def test_no_tiling_that_failed_on_canns_kernel_is_written(tmp_path):
    lines = shared_lines("reference/conv3d-chip-trace.jsonl")
    layers = export(map(record_from_json, lines), tmp_path, include_all=True, replay=False)
    for line, layer in zip(lines, layers, strict=True):
        allowed = (None, "misread-by-cann-8-1", "key-collision", "hash-collision", "hf32")
        assert layer.reason in (
            allowed if line["legal"] else ("illegal-tiling", "unaligned-pointwise")
        )


def test_bypass_is_written_with_the_sizes_that_the_host_divides_by(tmp_path):
    tiling = tilesat.solve(LAYER, fix={"bl1BypassFlag": 1}).tiling | {"kBL1": 0, "nBL1": 0}
    [layer] = export([Record(LAYER, tiling)], tmp_path, include_all=True)
    written = json.loads(layer.file.read_text())["knowledge"]
    assert (written["kBL1"], written["nBL1"]) == (tiling["kL0"], tiling["nL0"])


@pytest.mark.parametrize(
    ("layer", "reason"),
    [
        (LAYER.replace(dtype="float32", hf32=True), "hf32"),
        (PRODUCT.replace(dtype="float32", hf32=True), "hf32"),
        (LAYER.replace(dtype="int8", quant_scale=True), "quantised"),
        (POINTWISE.replace(cin=24), "unaligned-pointwise"),
        (POINTWISE.replace(cin=24, dtype="float32"), None),
        (LAYER.replace(single_core=Slice(64, 2, 256)), "single-core"),
        (Record(LAYER, target="ASC-devkit"), "asc-devkit"),
        (Conv3dBackpropFilter(cin=16, cout=16, input=(2, 8, 8), kernel=1), "no-bank"),
        (Gemm(api="basic", m=16, n=16, k=16), "no-bank"),
        (PRODUCT.replace(batch=2), "batched"),
        (PRODUCT.replace(k=770), "shared-key"),
        (
            Conv2d(cin=2, cout=2, groups=2, input=(17, 1000), kernel=1, stride=(8, 63)),
            "refused-by-cann",
        ),
        (LAYER.replace(stride=(1, 64, 64)), "infeasible"),
        (Record(LAYER, chip=CHIPS["Ascend910B2"].replace(name="../up")), "unknown-chip"),
    ],
)
def test_what_a_bank_cannot_express_is_left_out(tmp_path, layer, reason):
    assert reason_for(layer, tmp_path) == reason


def test_a_mode_that_cann_8_1_misreads_is_left_out(tmp_path):
    solution = tilesat.solve(LAYER, fix={"pBufferFlag": 0, "bl1BypassFlag": 0})
    assert reason_for(solution, tmp_path) == "misread-by-cann-8-1"


@pytest.mark.parametrize("format", ["bank", "cpp"])
def test_an_illegal_or_too_wide_tiling_is_never_written(tmp_path, format):
    kernel = kernel_for(LAYER)
    free = kernel.free_fields(kernel.read(tilesat.solve(LAYER, fix={"mDim": 24}).tiling))
    for change, reason in (({"nL0": 24}, "illegal-tiling"), ({"mAL1": 2**32}, "field-too-wide")):
        assert reason_for(Record(LAYER, free | change), tmp_path, format=format) == reason


def test_an_entry_is_judged_on_the_real_chip_of_its_name(tmp_path):
    larger = CHIPS["Ascend910B2"].replace(cores=32)
    solution = tilesat.solve(LAYER, larger, bounds={"busy_cores": (25, None)})
    assert reason_for(solution, tmp_path) == "illegal-on-real-chip"
    [layer] = export([tilesat.solve(LAYER, larger.replace(cores=8))], tmp_path, include_all=True)
    assert "_24_AiCore" in layer.file.name


def test_a_float16_entry_must_leave_room_for_bfloat16s_wider_bias(tmp_path):
    problem = Gemm(m=16, n=256, k=4096, bias=True)
    roomy = CHIPS["Ascend910B2"].replace(name="Ascend910B9")
    solution = tilesat.solve(problem, roomy, fix={"baseN": 256})
    exact = roomy.replace(l1_bytes=solution.costing.measures["l1_bytes"] - 256)
    assert reason_for(Record(problem, solution.tiling, chip=exact), tmp_path) == "shared-key"


def test_only_a_trusted_gain_goes_into_the_bank(tmp_path):
    canns = Record(LAYER, tilesat.heuristic(LAYER).tiling)
    assert reason_for(canns, tmp_path, include_all=False) == "gain-too-small"
    solution = tilesat.solve(LAYER.replace(batch=16, input=(2, 7, 7)))
    assert solution.worth_deploying
    doubted = replace(solution, second_opinion=SecondOpinion(cycles=2, baseline_cycles=1))
    assert reason_for(doubted, tmp_path, include_all=False) == "replay-disagrees"
    own = Record(solution.problem, solution.tiling)
    assert reason_for(own, tmp_path, include_all=False) is None


def test_a_line_of_solve_keeps_the_baseline_that_the_user_gave(tmp_path):
    line = tilesat.solve(PRODUCT, baseline=tilesat.solve(PRODUCT).tiling).to_json()
    assert reason_for(record_from_json(line), tmp_path, include_all=False) == "gain-too-small"


def test_a_bad_record_keeps_its_place_and_an_unknown_format_is_an_error(tmp_path):
    bad, good = export([LAYER.replace(stride=0), LAYER], tmp_path / "tilings.h", "cpp")
    assert (bad.reason, good.file) == ("non-positive-stride", tmp_path / "tilings.h")
    with pytest.raises(InputError, match="unknown format"):
        export([LAYER], tmp_path, "c++")
