"""What follows from a forward problem alone: its path through the kernel, and its sizes."""

from dataclasses import dataclass
from enum import StrEnum
from math import gcd, lcm

from tilesat.models.chip import Chip
from tilesat.models.errors import known_name
from tilesat.models.expr import Num, align, cdiv, minimum
from tilesat.models.problem import Convolution, Slice, dtype_bytes
from tilesat.models.units import BLOCK_BYTES, block_channels

OPS_NN, ASC_DEVKIT = "ops-nn", "asc-devkit"
_MOST_POINTWISE_POSITIONS = 65535


def target_named(name: str) -> str:
    return known_name(name, (OPS_NN, ASC_DEVKIT), "target")


class Path(StrEnum):
    ORDINARY = "ordinary"
    GROUPS = "groups"
    POINTWISE = "pointwise"
    HW = "hw"


@dataclass(frozen=True)
class Group:
    """The channels of one merged group; without groups, of the whole convolution."""

    cin: int
    cout: int
    channel_blocks: int
    tap_length: int
    """The reduction length of one depth tap."""
    slabs: int
    reduction: int


def is_pointwise(problem: Convolution) -> bool:
    """Whether the operator takes NCDHW tensors as they are, without the image-to-column load."""
    depth, height, width = problem.axes
    return (
        all(axis[1:] == (1, 1, 1, 0, 0) for axis in problem.axes)
        and problem.groups == 1
        and depth.size * height.size * width.size <= _MOST_POINTWISE_POSITIONS
        and problem.dtype != "int8"
        and not problem.quant_scale
    )


class Geometry:
    """Needs positive sizes, a supported type and groups that divide the channels.

    A *slab* is one depth tap of one channel block: the unit in which input enters L1.
    """

    def __init__(self, problem: Convolution, chip: Chip, target: str = OPS_NN) -> None:
        self.problem = problem
        self.chip = chip
        self.target = target
        self.slice: Slice | None = getattr(problem, "single_core", None)
        self.depth, self.height, self.width = problem.axes
        self.out_depth, self.out_height, self.out_width = (axis.out for axis in problem.axes)
        self.element_bytes = dtype_bytes(problem.dtype)
        self.block_channels = block_channels(problem.dtype)
        self.slab_length = self.height.kernel * self.width.kernel * self.block_channels

        cin, cout = problem.cin // problem.groups, problem.cout // problem.groups
        to_align = lcm(self.block_channels // gcd(cin, self.block_channels), 16 // gcd(cout, 16))
        merged = min(problem.groups, to_align)
        self.merged_groups = cdiv(problem.groups, merged)
        self.group = self._group(merged * cin, merged * cout)
        left = problem.groups % merged
        self.short_group = self._group(left * cin, left * cout) if left else None

        has_paths = self.slice is None and target == OPS_NN
        self.pointwise = has_paths and is_pointwise(problem)
        # With `quant_scale` the vector cores add the bias, and the cube never sees it.
        self.has_bias = problem.bias and not problem.quant_scale
        self.bias_element_bytes = 2 if problem.dtype == "float16" and not self.pointwise else 4
        self.bias_bytes = self.bias_element_bytes if self.has_bias else 0
        """Per channel; 0 without a bias."""
        self.hw_mode = (
            has_paths and not self.rows_fit_l1 and problem.groups == 1 and not self.pointwise
        )

    def _group(self, cin: int, cout: int) -> Group:
        blocks = cdiv(cin, self.block_channels)
        tap, taps = blocks * self.slab_length, self.depth.kernel
        return Group(cin, cout, blocks, tap, taps * blocks, taps * tap)

    @property
    def rows_fit_l1(self) -> bool:
        """The host's test for M mode: whole input rows for 16 positions, and 16 bias values."""
        return bool(self.row_slab_bytes(16) + 16 * self.given_bias_bytes <= self.chip.l1_bytes)

    @property
    def given_bias_bytes(self) -> int:
        """One value of the bias tensor as the host sees it, also with `quant_scale`; 0 without."""
        if self.problem.bias and self.problem.quant_scale:
            return dtype_bytes(self.problem.bias_dtype or "float32")
        return self.bias_bytes

    @property
    def path(self) -> Path:
        if self.pointwise:
            return Path.POINTWISE
        if self.hw_mode:
            return Path.HW
        return Path.GROUPS if self.problem.groups > 1 else Path.ORDINARY

    @property
    def m_extent(self) -> int:
        """What `mDim` cuts: output rows in HW mode, else the positions of a plane."""
        return self.out_height if self.hw_mode else self.out_height * self.out_width

    @property
    def images(self) -> int:
        """A `single_core` slice is that of one image."""
        return self.problem.batch if self.slice is None else 1

    @property
    def split_extents(self) -> tuple[int, ...]:
        """What the five dims cut: images, merged groups, depths, padded channels, positions."""
        channels = align(self.group.cout, 16)
        return self.images, self.merged_groups, self.out_depth, channels, self.m_extent

    @property
    def out_granule(self) -> int:
        """The output's channels are written in multiples of this."""
        return 1 if self.pointwise else min(self.block_channels, 16)

    @property
    def out_bytes(self) -> int:
        """Per element that the Fixpipe writes; int8 goes to a workspace as int32."""
        return 4 if self.problem.dtype == "int8" else self.element_bytes

    @property
    def step_granule(self) -> int:
        return 16 if self.pointwise else self.block_channels

    @property
    def padded_reduction(self) -> int:
        return align(self.group.reduction, self.step_granule)

    @property
    def input_l0_bytes(self) -> int:
        """The pointwise kernel sends the input to L0B and the weight to L0A."""
        return self.chip.l0b_bytes if self.pointwise else self.chip.l0a_bytes

    @property
    def weight_l0_bytes(self) -> int:
        return self.chip.l0a_bytes if self.pointwise else self.chip.l0b_bytes

    @property
    def output_bytes(self) -> int:
        """What the Fixpipes of all cores write."""
        positions = self.problem.batch * self.out_depth * self.out_height * self.out_width
        return self.out_bytes * positions * align(self.problem.cout, self.out_granule)

    @property
    def footprint(self) -> int:
        """Bytes of the input, the weight and the output together."""
        pixels = self.problem.batch * self.depth.size * self.height.size * self.width.size
        weight = self.element_bytes * self.group.reduction * align(self.group.cout, 16)
        per_group = BLOCK_BYTES * pixels * self.group.channel_blocks + weight
        return self.merged_groups * per_group + self.output_bytes

    def row_slab_bytes(self, positions: Num) -> Num:
        """What L1 reserves for one slab of a block of `positions`, in whole input rows."""
        rows = (positions // self.out_width + 1) * self.height.stride + self.height.window
        return BLOCK_BYTES * self.width.size * minimum(self.height.size, rows)

    def patch_slab_bytes(self, rows: int, positions: Num) -> Num:
        """The same in HW mode, for `rows` output rows of `positions` each."""
        height = min(self.height.size, (rows - 1) * self.height.stride + self.height.window)
        columns = (positions - 1) * self.width.stride + self.width.window
        return BLOCK_BYTES * height * minimum(self.width.size, columns)
