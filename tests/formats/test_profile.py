import pytest
from reader_samples import CONV, PROFILE_HEADER, profile_row

from support import shared_file, shared_lines
from tilesat.formats.measured import with_measured_times
from tilesat.formats.read import read_records
from tilesat.models.errors import InputError
from tilesat.models.problem import Conv3d, Conv3dTranspose, Gemm, problem_from_record
from tilesat.records import BadRecord, Record
from tilesat.training import gradients

X, W, Y = "1,4,2,8,8,16", "54,3,16,16", "1,2,3,4,4,16"
IMAGE, WEIGHT = "NDC1HWC0", "FRACTAL_Z_3D"
CONV_ROW = profile_row("Conv3DV2", 10, [(X, IMAGE), (W, WEIGHT)], (Y, IMAGE))


def alexnet(level):
    return shared_file(f"inputs/kernel_details-alexnet-level{level}.csv")


@pytest.fixture
def saved(tmp_path):
    def saved(*rows):
        path = tmp_path / "kernel_details.csv"
        path.write_text("\n".join([PROFILE_HEADER, *rows]))
        return path

    return saved


def times(problems, path):
    records = with_measured_times([Record(problem) for problem in problems], path)
    return [record.extras.get("measured_us") for record in records]


@pytest.mark.parametrize("level", [1, 2])
def test_a_profile_alone_gives_its_matmuls_and_no_convolution(level, caplog):
    records = read_records(alexnet(level))
    bad = [record for record in records if isinstance(record, BadRecord)]
    assert [record.reason for record in bad] == ["missing-attribute"] * 11
    assert "32x1x224x224x8" in bad[0].message
    products = [record.problem for record in records if isinstance(record, Record)]
    assert len(products) == 9
    assert products[0] == Gemm(dtype="float32", bias=True, m=32, n=4096, k=9216, trans_b=True)
    assert products[-1] == Gemm(dtype="float32", m=4096, n=9216, k=32, trans_a=True)
    assert "does not show trans_b" in products[1].note
    assert "square operands (2," in caplog.text


def test_level_0_says_that_it_has_no_shapes():
    assert [record.reason for record in read_records(alexnet(0))] == ["missing-shapes"] * 20
    with pytest.raises(InputError, match="level 0"):
        times([CONV], alexnet(0))


@pytest.mark.parametrize("level", [1, 2])
def test_alexnets_convolutions_get_their_measured_times(level):
    lines = [x for x in shared_lines("hardware/conv-measured.jsonl") if "alexnet" in x["source"]]
    found = times([problem_from_record(line["problem"]) for line in lines], alexnet(level))
    assert found == pytest.approx([line["time_us"] for line in lines], rel=0.04)


def test_a_square_linear_layer_is_told_from_its_gradients(caplog):
    linear = Gemm(dtype="float32", bias=True, m=32, n=4096, k=4096, trans_b=True)
    assert times([linear, *gradients(linear)], alexnet(1)) == [114.922, 45.921, 30.661]
    assert times([linear], alexnet(1)) == [114.922]
    assert "gradients need --training (19)" in caplog.text


def test_gradients_and_transposes_match_their_own_rows(saved):
    size = ("5", "ND", "INT32")
    path = saved(
        CONV_ROW,
        CONV_ROW,
        profile_row("Conv3DBackpropInputV2", 30, [size, (W, WEIGHT), (Y, IMAGE)], (X, IMAGE)),
        profile_row("Conv3DBackpropFilterV2", 40, [(X, IMAGE), size, (Y, IMAGE)], (W, WEIGHT)),
    )
    assert times([CONV, *gradients(CONV)], path) == [20, 30, 40]
    up = Conv3dTranspose(
        cin=40, cout=24, input=(2, 4, 4), kernel=3, stride=2, pad=1, output_padding=1
    )
    assert times([up, *gradients(up)], path) == [30, 20, 40]


def test_a_depthwise_layer_is_told_from_a_dense_one(saved):
    dense = Conv3d(cin=32, cout=32, input=(4, 8, 8), kernel=3, pad=1)
    path = saved(profile_row("Conv3DV2", 7, [(X, IMAGE), ("54,1,16,16", WEIGHT)], (X, IMAGE)))
    assert times([dense, dense.replace(groups=32)], path) == [None, 7]


def test_an_ambiguous_row_counts_for_no_layer(saved, caplog):
    product = profile_row("MatMulV3", 5, [("8,32", "ND"), ("32,64", "ND")], ("8,64", "ND"))
    layers = [CONV, CONV.replace(name="twin", pad=(1, 0) * 3), Gemm(m=8, n=64, k=32)]
    assert times(layers, saved(CONV_ROW, product)) == [None, None, 5]
    assert "fits 'conv' and 'twin'" in caplog.text


def test_equal_layers_share_their_rows_by_count(saved):
    assert times([CONV, CONV.replace(name="again", count=3)], saved(*[CONV_ROW] * 4)) == [10, 30]


def test_another_type_and_missing_rows_are_told(saved, caplog):
    assert times([CONV.replace(dtype="float32", count=2)], saved(CONV_ROW, "cut,short")) == [10]
    for words in ("ran in 'float16'", "no multiple of their count", "rows that cannot be read"):
        assert words in caplog.text


def test_a_profile_of_another_model_is_refused(saved):
    with pytest.raises(InputError, match="no row matches"):
        times([CONV.replace(batch=2)], saved(CONV_ROW))


def test_a_weight_in_fractals_takes_its_sizes_from_the_other_tensors(saved):
    operands = [("8,100", "ND"), ("7,3,16,16", "FRACTAL_NZ")]
    [record] = read_records(saved(profile_row("MatMulV2", 5, operands, ("8,40", "ND"))))
    assert record.problem == Gemm(m=8, n=40, k=100, trans_b=True)
    assert record.extras == {"measured_us": 5}
