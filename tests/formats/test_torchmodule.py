import pytest

from tilesat.formats.read import from_torch, read_records
from tilesat.models.errors import InputError
from tilesat.models.problem import Conv2d, Conv3d, Conv3dTranspose, Gemm

torch = pytest.importorskip("torch")
nn, functional = torch.nn, torch.nn.functional


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.Sequential(*(nn.Conv3d(8, 8, 3, padding=1, groups=2) for _ in range(2)))
        self.norm = nn.BatchNorm3d(8)
        self.up = nn.ConvTranspose3d(8, 4, 3, stride=2, padding=1, output_padding=1, bias=False)
        self.blur = torch.ones(4, 4, 1, 3, 3)
        self.head = nn.Linear(4, 10)
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        x = self.up(self.norm(self.blocks(x)) + torch.ones(8, 1, 1, 1))
        x = functional.conv3d(functional.pad(x, (1, 1, 1, 1)), self.blur)
        x = functional.interpolate(x, size=(x.shape[2], x.shape[3] // 2, x.shape[4] // 2))
        return self.head(self.blocks(torch.cat([x, x], 1))[:, :4].mean((2, 3, 4)))


def test_layers_of_a_module():
    net = Net()
    block = Conv3d(
        name="blocks.0", dtype="float32", bias=True, batch=2, groups=2, count=2,
        cin=8, cout=8, input=(3, 5, 7), kernel=3, pad=1,
    )  # fmt: skip
    common = {"dtype": "float32", "batch": 2}
    assert from_torch(net, torch.ones(2, 8, 3, 5, 7)) == [
        block,
        Conv3dTranspose(
            name="up",
            cin=8,
            cout=4,
            input=(3, 5, 7),
            kernel=3,
            stride=2,
            pad=1,
            output_padding=1,
            **common,
        ),
        Conv3d(name="Net", cin=4, cout=4, input=(6, 12, 16), kernel=(1, 3, 3), **common),
        block.replace(name="blocks.0#2", input=(6, 5, 7)),
        Gemm(name="head", dtype="float32", bias=True, m=2, n=10, k=4, trans_b=True),
    ]
    assert (net.calls, net.norm.num_batches_tracked.item()) == (0, 0)
    assert not any(parameter.is_meta for parameter in net.parameters())
    assert not any(part._forward_hooks or part._forward_pre_hooks for part in net.modules())


@pytest.mark.filterwarnings("ignore")
def test_a_real_export_reads_as_its_module(tmp_path):
    pytest.importorskip("onnx")
    net, path = Net().eval(), tmp_path / "net.onnx"
    axes = {"x": {0: "batch", 3: "height"}}
    example = (torch.ones(1, 8, 3, 5, 7),)
    torch.onnx.export(net, example, path, dynamo=False, input_names=["x"], dynamic_axes=axes)
    exported = [record.problem for record in read_records(path, {"batch": 4, "height": 64})]
    traced = from_torch(net, torch.empty(4, 8, 3, 64, 7))
    assert [p.replace(name=None) for p in exported] == [p.replace(name=None) for p in traced]


def test_huge_inputs_take_no_memory_and_inference_mode_hides_nothing():
    example = torch.empty(65536, 3, 10**6, device="meta", dtype=torch.float16)
    with torch.inference_mode():
        [layer] = from_torch(nn.Conv1d(3, 8, 5, padding="same", bias=False).half(), example)
    assert layer == Conv2d(
        name="Conv1d", batch=65536, cin=3, cout=8, input=(1, 10**6), kernel=(1, 5), pad=(0, 2)
    )


def test_attention_with_keyword_arguments():
    attention = nn.MultiheadAttention(32, 4, batch_first=True).to(torch.bfloat16).eval()
    query, memory = (torch.empty(2, length, 32, dtype=torch.bfloat16) for length in (5, 7))
    layers = from_torch(
        attention, {"query": query, "key": memory, "value": memory, "need_weights": False}
    )
    assert {layer.dtype for layer in layers} == {"bfloat16"}
    projections, products = (2 * 10 + 2 * 14) * 32 * 32, 2 * 2 * 5 * 7 * 32
    assert sum(layer.count * layer.macs for layer in layers) == projections + products


def test_a_module_that_needs_data_is_one_error():
    class Branching(nn.Module):
        def forward(self, x):
            return x if x.sum().item() else -x

    with pytest.raises(InputError, match="does not run without data"):
        from_torch(Branching(), torch.ones(3))
