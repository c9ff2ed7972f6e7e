import pytest

from tilesat.models.chip import Chip
from tilesat.models.conv3d.counters import counters, macs
from tilesat.models.conv3d.geometry import ASC_DEVKIT, OPS_NN, Geometry
from tilesat.models.conv3d.heuristic import baseline
from tilesat.models.conv3d.notes import notes
from tilesat.models.conv3d.tiling import read
from tilesat.models.problem import Conv2d, Conv3d, Slice

LAYER = Conv3d(cin=64, cout=64, input=(8, 32, 32), kernel=3, pad=1)
FLAT = Conv2d(cin=64, cout=64, input=(56, 56), kernel=3, pad=1)
WIDE = FLAT.replace(input=(56, 8000))
PATCHES = Conv3d(batch=1024, cin=3, cout=1280, input=(2, 14, 14), kernel=(2, 14, 14))


def text(problem, target=OPS_NN):
    return " ".join(notes(Geometry(problem, Chip(), target)))


def test_an_ordinary_layer_needs_no_note():
    assert text(LAYER) == text(LAYER.replace(cin=60, cout=60)) == ""


def test_a_kernel_as_large_as_the_input_goes_to_a_matmul():
    assert "gemm with m 1024, n 1280 and k 1176" in text(PATCHES)
    assert "matmul" in text(FLAT.replace(kernel=56, pad=0))
    assert "matmul" not in text(PATCHES.replace(pad=1))
    assert "matmul" not in text(PATCHES.replace(cin=2, groups=2))
    assert "matmul" not in text(PATCHES, ASC_DEVKIT)


@pytest.mark.parametrize(
    ("problem", "route"),
    [
        (FLAT, "the older Conv2D operator, which"),
        (FLAT.replace(dtype="bfloat16"), "the older Conv2D operator (unless"),
        (FLAT.replace(dtype="bfloat16", stride=3), "the older Conv2D operator, which"),
        (WIDE, "Conv3DV2"),
        (WIDE.replace(dtype="bfloat16", cin=3), "the older Conv2D operator with a 4-channel"),
        (WIDE.replace(cin=3), "Conv3DV2"),
        (WIDE.replace(pad=(1, 0, 1, 1)), "the older"),
        (WIDE.replace(stride=(6, 1)), "the older"),
        (WIDE.replace(groups=2), "the older"),
        (WIDE.replace(input=(1, 20000), kernel=(1, 3), pad=(0, 1)), "the older"),
        (WIDE.replace(input=(56, 9000), kernel=1, pad=0), "Conv3DV2"),
        (WIDE.replace(input=(56, 9000), kernel=1, pad=0, dtype="bfloat16"), "the older"),
        (WIDE.replace(input=(56, 4096)), "the older"),
        (WIDE.replace(input=(56, 4097)), "Conv3DV2"),
    ],
)
def test_the_route_of_a_2d_layer(problem, route):
    assert "conv3d of depth 1" in text(problem)
    assert f"CANN runs it on {route}" in text(problem)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"cin": 3}, "19% of the cube's work is useful: 3 input channels are padded to 16."),
        ({"cin": 3, "dtype": "float32"}, "38% of the cube's work is useful: 3 input channels are"),
        ({"cout": 1}, "1 output channel is padded to 16"),
        ({"groups": 64}, "6.2% of the cube's work is useful: 16 groups share one block-diagonal"),
        ({"input": (8, 2, 2)}, "25% of the cube's work is useful: 4 output positions are padded"),
        ({"cin": 16, "kernel": 1, "pad": 0, "bias": True}, "50% of the cube's work is useful: the"),
    ],
)
def test_waste_beyond_tiling(change, words):
    assert words in text(LAYER.replace(**change))


def test_caveats():
    assert "does not officially support hand-made tilings" in text(LAYER, ASC_DEVKIT)
    quantised = LAYER.replace(dtype="int8", quant_scale=True, bias=True)
    assert "vector cores" in text(quantised)
    assert "bank cannot hold" in text(quantised)
    assert "reads a bias" not in text(quantised)
    assert "reads a bias" in text(quantised.replace(bias=False))


@pytest.mark.parametrize(
    "change",
    [
        {"cin": 3, "cout": 40, "input": (3, 7, 7), "batch": 3},
        {"cin": 33, "cout": 132, "groups": 33, "dtype": "float32"},
        {"cin": 20, "kernel": 1, "pad": 0, "bias": True, "dtype": "float32"},
        {"input": (2, 6, 5001)},
        {"dtype": "int8", "quant_scale": True, "cin": 40},
        {"single_core": Slice(32, 3, 100), "batch": 5},
    ],
)
def test_cube_work_equals_the_fractals_of_one_core(change):
    geometry = Geometry(LAYER.replace(**change), Chip(cores=1))
    fractals = counters(geometry, read(geometry, baseline(geometry).tiling))["fractals"]
    useful, cube = macs(geometry)
    assert useful < cube == fractals * 256 * geometry.block_channels


def test_useful_work_is_that_of_the_slice():
    geometry = Geometry(LAYER.replace(single_core=Slice(32, 4, 256)), Chip())
    assert macs(geometry).useful == LAYER.macs // (2 * 2 * 4)
