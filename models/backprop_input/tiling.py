"""The kernel's free fields, and their translation to and from CANN's names."""

from dataclasses import dataclass
from typing import Generic

from tilesat.models.backprop_input.geometry import Geometry, GradientAxis
from tilesat.models.expr import cdiv
from tilesat.models.fields import N, fields_from, gradient_shape_fields, members_from
from tilesat.models.kernel import Fields
from tilesat.models.load3d import MOST_PAD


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

_STRUCT = (
    *("batch", "cin", "cout", "cout1", "cin1", "cout1G", "cin1G", "c0", "c0Bits"),
    *("dout", "ho", "wo", "di", "hi", "wi", "dk", "hk", "wk", "group"),
    *("strideD", "strideH", "strideW"),
    *("padFront", "padBack", "padUp", "padDown", "padLeft", "padRight", "backpropPadTail"),
    *("backpropPadUp", "backpropPadDown", "backpropPadLeft", "backpropPadRight"),
    *("dilationD", "dilationH", "dilationW", *BUFFER_FIELDS),
    *("singleCoreGroup", "singleCoreCout", "singleCoreCout1", "singleCoreCin1"),
    *("singleCoreDin", "singleCoreHo", "baseM", "baseK", "baseN", "baseD", "baseBatch"),
    *("baseGroup", "stepM", "stepN", "stepKa", "stepKb", "stepBatch", "stepGroup", "iterateOrder"),
    *("hf32Flag", "initOutputFlag", "reserved", "singleCoreBatch", "singleCoreM", "singleCoreCin"),
)
_ALWAYS_ONE = (
    *("group", "singleCoreBatch", "singleCoreGroup", "singleCoreDin", "singleCoreHo"),
    *("baseD", "baseBatch", "baseGroup", "stepBatch", "stepGroup"),
)


def free_fields(tiling: Tiling[N]) -> dict[str, N]:
    return fields_from(tiling, STRUCT_FREE_FIELDS | {CORES_FIELD: "cores"})


def read(geometry: Geometry, fields: Fields) -> Tiling[int]:
    """Without `blockDim`, the launch takes every core that can get a task, as CANN's does."""
    members = members_from(fields, STRUCT_FREE_FIELDS)
    m_tasks = cdiv(geometry.positions, members["task_m"])
    n_tasks = cdiv(geometry.channels, members["task_n"])
    cores = fields.get(CORES_FIELD, min(geometry.planes * m_tasks * n_tasks, geometry.chip.cores))
    return Tiling(**members, cores=cores, m_tasks=m_tasks, n_tasks=n_tasks)


def all_fields(geometry: Geometry, tiling: Tiling[int]) -> dict[str, int]:
    return struct_fields(geometry, free_fields(tiling)) | {CORES_FIELD: tiling.cores}


def struct_fields(geometry: Geometry, free: Fields) -> dict[str, int]:
    """All of CANN's struct in its order, given the free fields."""
    problem, axes, block = geometry.problem, geometry.axes, geometry.block_channels
    depth, height, width = axes
    fields = {
        **free,
        **gradient_shape_fields(problem, [axis.dx for axis in axes], [axis.dy for axis in axes]),
        **dict.fromkeys(_ALWAYS_ONE, 1),
        **dict.fromkeys(("cin1", "cin1G"), geometry.channel_blocks),
        **dict.fromkeys(("cout1", "cout1G", "singleCoreCout1"), geometry.slabs),
        "batch": problem.batch,
        "cin": geometry.cin,
        "cout": geometry.cout,
        "c0": block,
        "c0Bits": block.bit_length() - 1,
        "backpropPadTail": _stored_trail(depth),
        "backpropPadUp": height.lead,
        "backpropPadDown": _stored_trail(height),
        "backpropPadLeft": width.lead,
        "backpropPadRight": _stored_trail(width),
        "singleCoreCout": geometry.slabs * block,
        "singleCoreCin1": free["singleCoreCin"] // block,
        "hf32Flag": int(problem.hf32),
        "initOutputFlag": int(geometry.clears_output),
        "reserved": 0,
    }
    return {name: fields[name] for name in _STRUCT}


def _stored_trail(axis: GradientAxis) -> int:
    """CANN shortens a pad that Load3D cannot take by the zeros after dy's last element."""
    return axis.trail if axis.trail <= MOST_PAD else axis.trail - (axis.stride - 1)
