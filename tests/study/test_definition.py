import pytest

from tilesat.models.errors import InputError
from tilesat.records import Record
from tilesat.scenarios import studies
from tilesat.study.definition import MOST_POINTS, read_study
from tilesat.study.points import points

PROBLEM = "[problem]\ncin = 16\ncout = 16\ninput = [2, 8, 8]\nkernel = 1\n"
CLEAN = PROBLEM + '[sweep]\nbatch = [1, 2]\nsoc = ["Ascend910B3"]\n"chip.cores" = [4, 8]\n'


@pytest.fixture
def planned(tmp_path):
    def plan(text):
        (tmp_path / "study.toml").write_bytes(text.encode())
        return list(points(read_study(tmp_path / "study.toml")))

    return plan


def test_axes_are_crossed_with_the_last_changing_fastest(planned):
    found = [(p.record.problem.batch, p.record.chip.cores) for p in planned(CLEAN)]
    assert found == [(1, 4), (1, 8), (2, 4), (2, 8)]


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.upper(),
        CLEAN.replace('"chip.cores"', "chip.cores"),
        CLEAN.replace('"chip.cores"', "[sweep.chip]\ncores"),
        CLEAN.replace('["Ascend910B3"]', '"Ascend910B3"'),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_points(planned, saved):
    assert [p.record for p in planned(saved)] == [p.record for p in planned(CLEAN)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("[sweep]", "[sweeps]"), "nearest known one is 'sweep'"),
        (CLEAN.replace("batch", "bacth"), "nearest known one is 'batch'"),
        (CLEAN.replace("chip.cores", "l1_bytes"), "nearest known one is 'chip.l1_bytes'"),
        (CLEAN.replace("kernel", "kernal"), "nearest known one is 'kernel'"),
        (CLEAN + "[chip]\nl1_byte = 4", "nearest known one is 'l1_bytes'"),
        ('workload = "resnet5"', "nearest known one is 'resnet50'"),
        ('workload = "absent.csv"', "absent.csv: no such file"),
        ('workload = "r3d18"\n' + CLEAN, "either a workload or"),
        ("[sweep]\nbatch = [1]", "either a workload or"),
        ("training = 1\n" + CLEAN, "training: Expected `bool`"),
        (CLEAN + "Batch = [3]", "batch is given twice"),
        (CLEAN + "[chip]\ncores = 4", "chip.cores is both fixed and swept"),
        (CLEAN + "groups = []", "groups has no values"),
        (CLEAN + "groups = [nan]", "groups holds a date, inf or nan"),
        (CLEAN[:-3], "not valid TOML"),
    ],
)
def test_a_fault_in_the_file_is_named(planned, text, message):
    with pytest.raises(InputError, match=r"study\.toml: ") as raised:
        planned(text)
    assert message in str(raised.value)


def test_too_large_a_sweep_is_refused_before_it_is_crossed(planned):
    axes = "".join(f"{key} = {list(range(1, 1001))}\n" for key in ("batch", "cin", "cout", "pad"))
    with pytest.raises(InputError, match=f"1,000,000,000,000 points.*{MOST_POINTS:,}"):
        planned(f"{PROBLEM}[sweep]\n{axes}")


def test_workload_and_chip_files_are_found_beside_the_study(planned, tmp_path):
    (tmp_path / "net.csv").write_text("name,cin,cout,input,kernel\nstem,16,32,2x8x8,1\n")
    (tmp_path / "mine.ini").write_text("[tilesat]\nname = Mine\ncores = 7\n")
    text = 'workload = "net.csv"\n[chip]\nl0c_bytes = 4096\n[sweep]\nsoc = ["mine.ini"]'
    (record,) = (point.record for point in planned(text))
    assert (record.problem.name, record.problem.soc) == ("stem", "Mine")
    assert (record.chip.cores, record.chip.l0c_bytes) == (7, 4096)


def test_gradients_follow_the_swept_layer(planned):
    found = planned(f"training = true\n{PROBLEM}[sweep]\nbatch = [3, 5]")
    assert [point.record.problem.batch for point in found] == [3, 3, 3, 5, 5, 5]
    assert [point.layer for point in found] == [0, 1, 2, 0, 1, 2]
    assert len({point.record.problem.op for point in found}) == 3


def test_another_dtype_drops_the_types_that_a_workload_tied_to_its_own(planned, tmp_path):
    (tmp_path / "net.csv").write_text("cin,cout,input,kernel,out_dtype\n16,32,2x8x8,1,float16\n")
    found = planned('workload = "net.csv"\n[sweep]\ndtype = ["fp16", "float32"]')
    assert [point.record.problem.out_dtype for point in found] == ["float16", None]


@pytest.mark.parametrize("name", studies())
def test_bundled_studies_are_small_and_have_only_sound_points(name):
    planned = list(points(read_study(name.upper())))
    assert 1 < len(planned) <= 400
    assert all(isinstance(point.record, Record) for point in planned)
