import pytest

from support import shared_lines
from tilesat.models.chip import Chip, chip_named
from tilesat.models.conv3d.geometry import ASC_DEVKIT, OPS_NN, Geometry
from tilesat.models.conv3d.heuristic import heuristic
from tilesat.models.conv3d.struct import struct_fields, unread_fields
from tilesat.models.conv3d.tiling import DIM_FIELDS, read
from tilesat.models.problem import Conv3d, Slice, problem_from_record
from tilesat.models.registry import kernel_for

LAYER = Conv3d(cin=80, cout=128, input=(9, 64, 64), kernel=3, pad=1)
FREE = (
    {"mL0": 128, "kL0": 48, "nL0": 64, "mAL1": 256, "nBL1": 128, "kAL1": 1440, "kBL1": 480}
    | {"pBufferFlag": 7, "iterateMNOrder": 0, "bl1BypassFlag": 0, "biasFullLoadFlag": 0}
    | {"batchDim": 1, "groupDim": 1, "doDim": 3, "nDim": 1, "mDim": 8}
)


def fields_for(problem, target=OPS_NN, **changes):
    geometry = Geometry(problem, Chip(), target)
    return struct_fields(geometry, read(geometry, FREE | changes))


@pytest.mark.parametrize(
    "name",
    [
        "reference/conv3d-heuristic.jsonl",
        "reference/conv3d-chip-heuristic.jsonl",
        "reference/conv3d-trace.jsonl",
        "reference/conv3d-chip-trace.jsonl",
        "hardware/tuned-tilings.jsonl",
    ],
)
def test_canns_tilings_have_the_derived_fields_that_we_give_them(name):
    records = [r for r in shared_lines(name) if "tiling" in r and "cin" in r["problem"]]
    assert records
    for record in records:
        problem = problem_from_record(record["problem"])
        geometry = Geometry(problem, chip_named(problem.soc), record.get("target", OPS_NN))
        tiling = read(geometry, record["tiling"])
        ours, theirs = struct_fields(geometry, tiling), record["tiling"]
        overridden = {"kBL1", "nBL1", "bl1BypassFlag", "pBufferFlag"} if tiling.bypass else set()
        for field in theirs.keys() - unread_fields(geometry, tiling) - overridden:
            assert ours[field] == theirs[field], (field, record)


def test_free_fields_are_kept_and_the_others_follow():
    derived = {"kAL1Tail": 720, "kBL1Tail": 240, "cin1InAL1": 10, "mAL1DivmL0": 2, "nL0xk0": 1024}
    shares = {"singleCoreCo": 128, "singleCoreDo": 3, "singleCoreM": 512}
    assert fields_for(LAYER).items() >= (FREE | derived | shares).items()


def test_each_caller_gets_its_own_struct():
    one_core = LAYER.replace(single_core=Slice(128, 3, 512))
    api_names = heuristic(one_core, Chip()).tiling.keys()
    assert {"padUp", "kBL1DivK0"} <= api_names
    assert fields_for(one_core).keys() == api_names
    assert fields_for(LAYER, ASC_DEVKIT).keys() == api_names | DIM_FIELDS.keys()
    assert fields_for(LAYER).keys() - api_names >= {"padTop", "KBL1Divk0", "outputOrder", "mUB"}


def test_a_bypassed_weight_keeps_a_chunk_that_a_bank_can_divide_by():
    fields = fields_for(LAYER, bl1BypassFlag=1, kBL1=0, nBL1=0)
    assert (fields["kBL1"], fields["nBL1"]) == (FREE["kL0"], FREE["nL0"])


def test_pointwise_tails_are_those_of_cin():
    fields = fields_for(LAYER.replace(cin=70, kernel=1, pad=0), kL0=16, kAL1=32, kBL1=48)
    assert (fields["kAL1Tail"], fields["kBL1Tail"]) == (6, 22)


@pytest.mark.parametrize(
    ("field", "bypass", "is_read"),
    [
        ("kAL1Tail", 1, True),
        ("kBL1Tail", 0, True),
        ("kBL1Tail", 1, False),
        ("nBL1DivnL0", 0, True),
        ("oriWixk0", 0, True),
        ("KBL1Divk0", 0, False),
        ("al1FullLoad", 0, False),
        ("orgHoxWo", 0, False),
    ],
)
def test_a_wrong_field_is_a_violation_only_if_the_kernel_reads_it(field, bypass, is_read):
    fields = fields_for(LAYER, bl1BypassFlag=bypass, kAL1=720)
    fields[field] += 1
    broken = [violation.rule for violation in kernel_for(LAYER).violations(fields)]
    assert broken == (["derived-field"] if is_read else [])


@pytest.mark.parametrize(("tile_m", "piece_m"), [(1024, 1024), (2032, 2032), (2048, 2032)])
def test_a_vector_piece_fits_the_unified_buffer_however_tall_the_tile(tile_m, piece_m):
    problem = LAYER.replace(dtype="int8", quant_scale=True, bias=True)
    fields = fields_for(problem, mL0=tile_m, mAL1=tile_m, nL0=16, mDim=1)
    assert (fields["mUB"], fields["nUB"]) == (piece_m, 16)
    assert 6 * fields["mUB"] * fields["nUB"] + 8 * fields["singleCoreCo"] <= Chip().ub_bytes


def test_a_vector_piece_that_overflows_the_unified_buffer_is_a_violation():
    kernel = kernel_for(LAYER.replace(cin=32, cout=16, kernel=1, dtype="int8", quant_scale=True))
    sizes = {"mL0": 2048, "mAL1": 2048, "nL0": 16, "nBL1": 16, "kL0": 32, "kAL1": 32, "kBL1": 32}
    fields = FREE | sizes | {"pBufferFlag": 0, "mDim": 1}
    assert kernel.violations(fields) == []
    assert [v.rule for v in kernel.violations(fields | {"mUB": 2048})] == ["derived-field"]


def test_the_rule_on_a_bank_entrys_tails_is_listed_in_its_place():
    kernel = kernel_for(
        LAYER.replace(cin=70, cout=120, kernel=1, pad=0, input=(9, 8, 8), bias=True)
    )
    sizes = {"mL0": 64, "mAL1": 64, "kL0": 16, "kAL1": 32, "kBL1": 32, "mDim": 1}
    broken = [violation.rule for violation in kernel.violations(FREE | sizes)]
    assert broken == ["pointwise-cin", "pointwise-bias"]
