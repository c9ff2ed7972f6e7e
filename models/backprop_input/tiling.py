"""The kernel's free fields, and their translation to and from CANN's names."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from tilesat.models.backprop_input.admission import MOST_PAD
from tilesat.models.backprop_input.geometry import Geometry, GradientAxis
from tilesat.models.expr import Num, cdiv
from tilesat.models.kernel import Fields

N = TypeVar("N", bound=Num, covariant=True)


@dataclass(frozen=True, kw_only=True)
class Tiling(Generic[N]):
    """A `Tiling[int]` is one tiling; a `Tiling[Num]` may stand for all of them.

    A *task* is one call of the kernel: some rows and channels of one plane of dx. A *tile* is what
    L0C holds, a *step* one Mmad's share of a pass, and a *chunk* the steps that L1 holds.
    """

    task_m: N
    task_n: N
    tile_m: N
    tile_n: N
    step_k: N
    dy_steps: N
    weight_steps: N
    l0a_buffers: N
    l0b_buffers: N
    l0c_buffers: N
    dy_buffers: N
    weight_buffers: N
    m_first: N
    block_tiles_m: N
    block_tiles_n: N
    cores: N
    m_tasks: N
    """Tasks along a plane's positions. This and `n_tasks` follow from the task's size."""
    n_tasks: N


SIZE_FIELDS = {
    "singleCoreM": "task_m",
    "singleCoreCin": "task_n",
    "baseM": "tile_m",
    "baseK": "step_k",
    "baseN": "tile_n",
    "stepM": "block_tiles_m",
    "stepN": "block_tiles_n",
    "stepKa": "dy_steps",
    "stepKb": "weight_steps",
}
BUFFER_FIELDS = {
    "al0Pbuffer": "l0a_buffers",
    "bl0Pbuffer": "l0b_buffers",
    "cl0Pbuffer": "l0c_buffers",
    "al1Pbuffer": "dy_buffers",
    "bl1Pbuffer": "weight_buffers",
}
STRUCT_FREE_FIELDS = SIZE_FIELDS | BUFFER_FIELDS | {"iterateOrder": "m_first"}
CORES_FIELD = "blockDim"
"""The cores that the launch asks for. It is no member of CANN's struct."""


def free_fields(tiling: Tiling[N]) -> dict[str, N]:
    fields = {name: getattr(tiling, member) for name, member in STRUCT_FREE_FIELDS.items()}
    return fields | {CORES_FIELD: tiling.cores}


def read(geometry: Geometry, fields: Fields, chip_cores: int) -> Tiling[int]:
    """Without `blockDim`, the launch takes every core that can get a task, as CANN's does."""
    members = {member: fields[name] for name, member in STRUCT_FREE_FIELDS.items()}
    m_tasks = cdiv(geometry.positions, members["task_m"])
    n_tasks = cdiv(geometry.channels, members["task_n"])
    cores = fields.get(CORES_FIELD, min(geometry.planes * m_tasks * n_tasks, chip_cores))
    return Tiling(**members, cores=cores, m_tasks=m_tasks, n_tasks=n_tasks)


def struct_fields(geometry: Geometry, free: Fields) -> dict[str, int]:
    """All of CANN's struct in its order, given the free fields."""
    problem, axes = geometry.problem, geometry.axes
    depth, height, width = axes

    def named(names: str, *values: int) -> dict[str, int]:
        return dict(zip(names.split(), values, strict=True))

    def chosen(names: str) -> dict[str, int]:
        return {name: free[name] for name in names.split()}

    def ones(names: str) -> dict[str, int]:
        return dict.fromkeys(names.split(), 1)

    return {
        **named("batch cin cout", problem.batch, geometry.cin, geometry.cout),
        **named("cout1 cin1 cout1G cin1G", *[geometry.slabs, geometry.channel_blocks] * 2),
        "c0": geometry.block_channels,
        "c0Bits": geometry.block_channels.bit_length() - 1,
        **named("dout ho wo", *(axis.dy for axis in axes)),
        **named("di hi wi", *(axis.dx for axis in axes)),
        **named("dk hk wk", *problem.sizes("kernel")),
        "group": 1,
        **named("strideD strideH strideW", *problem.sizes("stride")),
        **named("padFront padBack padUp padDown padLeft padRight", *problem.sizes("pad")),
        "backpropPadTail": _stored_trail(depth),
        **named("backpropPadUp backpropPadDown", height.lead, _stored_trail(height)),
        **named("backpropPadLeft backpropPadRight", width.lead, _stored_trail(width)),
        **named("dilationD dilationH dilationW", *problem.sizes("dilation")),
        **chosen("al0Pbuffer bl0Pbuffer cl0Pbuffer al1Pbuffer bl1Pbuffer"),
        "singleCoreGroup": 1,
        "singleCoreCout": geometry.slabs * geometry.block_channels,
        "singleCoreCout1": geometry.slabs,
        "singleCoreCin1": free["singleCoreCin"] // geometry.block_channels,
        **ones("singleCoreDin singleCoreHo"),
        **chosen("baseM baseK baseN"),
        **ones("baseD baseBatch baseGroup"),
        **chosen("stepM stepN stepKa stepKb"),
        **ones("stepBatch stepGroup"),
        **chosen("iterateOrder"),
        "hf32Flag": int(problem.hf32),
        "initOutputFlag": int(geometry.clears_output),
        "reserved": 0,
        "singleCoreBatch": 1,
        **chosen("singleCoreM singleCoreCin"),
    }


def _stored_trail(axis: GradientAxis) -> int:
    """CANN shortens a pad that Load3D cannot take by the zeros after dy's last element."""
    return axis.trail if axis.trail <= MOST_PAD else axis.trail - (axis.stride - 1)
