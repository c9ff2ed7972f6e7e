import pytest

from support import shared_lines
from tilesat.models.chip import Chip, chip_named
from tilesat.models.conv3d.admission import require_runnable
from tilesat.models.conv3d.geometry import ASC_DEVKIT
from tilesat.models.conv3d.heuristic import heuristic
from tilesat.models.errors import InputError
from tilesat.models.problem import Conv3d, Slice, problem_from_record

LAYER = Conv3d(cin=32, cout=64, input=(4, 10, 10), kernel=3)
ONE_CORE = LAYER.replace(single_core=Slice(64, 2, 64))
INT8 = {"dtype": "int8", "quant_scale": True}
WIDE = {"input": (4, 10, 8000)}


@pytest.mark.parametrize(
    ("change", "reason", "words"),
    [
        ({"stride": (1, 0, 1)}, "non-positive-stride", "stride has a size of 0"),
        ({"dilation": -2}, "non-positive-dilation", "dilation has a size of -2"),
        ({"pad": -1}, "negative-pad", "pad has a size of -1"),
        ({"batch": 0}, "non-positive-shape", "batch is 0"),
        ({"cin": -3}, "non-positive-shape", "cin is -3"),
        ({"groups": 0}, "bad-groups", "groups is 0"),
        ({"groups": 64}, "bad-groups", "divide cin 32"),
        ({"dtype": "int32"}, "unsupported-dtype", "dtype is int32"),
        ({"out_dtype": "float32"}, "unsupported-dtype", "takes float16"),
        ({"bias": True, "bias_dtype": "float32"}, "unsupported-dtype", "bias_dtype is float32"),
        ({"quant_scale": True}, "unsupported-dtype", "with quant_scale the kernel takes int8"),
        ({"dilation": 2}, "kernel-exceeds-input", "5 in depth, but the padded input only 4"),
        ({"single_core": Slice(64, 2, 0)}, "non-positive-slice", "single_core.m is 0"),
        ({"single_core": Slice(65, 2, 64)}, "slice-cout-too-large", "64 channels"),
        ({"single_core": Slice(64, 3, 64)}, "slice-dout-too-large", "2 depths"),
        ({"single_core": Slice(64, 2, 65)}, "slice-m-too-large", "64 positions"),
        ({"single_core": Slice(64, 2, 64), "groups": 2}, "groups-unsupported", "groups is 2"),
        ({"dtype": "int8"}, "not-covered", "without quant_scale"),
        (INT8 | {"groups": 2}, "not-covered", "groups"),
        ({"soc": "Ascend310P3"}, "not-covered", "Ascend310P3"),
    ],
)
def test_what_the_kernel_cannot_be_set_up_for(change, reason, words):
    problem = LAYER.replace(**change)
    with pytest.raises(InputError, match=words) as raised:
        require_runnable(problem, chip_named(problem.soc))
    assert raised.value.reason == reason


@pytest.mark.parametrize("change", [{"groups": 2}, INT8])
def test_paths_that_only_the_operator_has(change):
    require_runnable(LAYER.replace(**change), Chip())
    with pytest.raises(InputError, match="asc-devkit kernel does not run") as raised:
        require_runnable(LAYER.replace(**change), Chip(), ASC_DEVKIT)
    assert raised.value.reason == "not-covered"


@pytest.mark.parametrize(
    ("problem", "reason"),
    [
        (ONE_CORE.replace(dtype="float32"), "unsupported-dtype"),
        (ONE_CORE.replace(hf32=True), "hf32-needs-float32"),
        (ONE_CORE.replace(**WIDE), "l1-too-small"),
        (LAYER.replace(stride=64), "load3d-stride"),
        (LAYER.replace(groups=2, **WIDE), "groups-need-m-mode"),
        (LAYER.replace(out_dtype="bfloat16", **INT8), "unsupported-dtype"),
    ],
)
def test_what_only_the_tiler_refuses(problem, reason):
    require_runnable(problem, Chip())
    assert heuristic(problem, Chip()).reason == reason


@pytest.mark.parametrize(
    ("change", "on_one_core", "on_the_chip"),
    [
        ({"pad": -1, "stride": 0}, "negative-pad", "non-positive-stride"),
        ({"pad": (0, 300, 300), "dilation": (1, 256, 1)}, "load3d-dilation", "load3d-pad"),
        ({"groups": 7, "stride": 64}, "groups-unsupported", "load3d-stride"),
        ({"soc": "Ascend910A", "cin": 0}, "unsupported-soc", "unsupported-soc"),
    ],
)
def test_the_tilers_test_in_different_orders(change, on_one_core, on_the_chip):
    chip = chip_named(change.get("soc", LAYER.soc))
    assert heuristic(ONE_CORE.replace(**change), chip).reason == on_one_core
    assert heuristic(LAYER.replace(**change), chip).reason == on_the_chip


def test_the_pointwise_path_takes_any_bias_type():
    problem = LAYER.replace(kernel=1, bias=True, bias_dtype="bfloat16")
    assert heuristic(problem, Chip()).accepted
    assert heuristic(problem.replace(stride=2), Chip()).reason == "unsupported-dtype"


@pytest.mark.parametrize("name", ["conv3d-trace", "conv3d-chip-trace"])
def test_every_traced_problem_is_runnable(name):
    for record in shared_lines(f"reference/{name}.jsonl"):
        problem = problem_from_record(record["problem"])
        require_runnable(problem, chip_named(problem.soc), record.get("target"))
