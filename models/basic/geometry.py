"""What follows from a problem alone: the matrix product that one call computes, in blocks."""

from tilesat.models.chip import Chip
from tilesat.models.expr import cdiv
from tilesat.models.problem import Conv2d, Gemm, dtype_bytes
from tilesat.models.timing import FRACTAL_BYTES
from tilesat.models.units import block_channels

BasicProblem = Conv2d | Gemm

BLOCK_SIDE = 16
A2_FAMILY = "Ascend910B"
# By family: how much more of L1 this API may use than the platform layer reports.
EXTRA_L1_BYTES = {"Ascend910": 256, "Ascend310P": 256, A2_FAMILY: 128}
# For each type of operand; the first is the default.
RESULT_TYPES = {"float16": ("float32", "float16"), "int8": ("int32",)}


class Geometry:
    """Needs a supported chip and type, and sizes that give an output.

    A *block* of an operand is one fractal: 16 rows by `block_channels` of the reduction.
    """

    def __init__(self, problem: BasicProblem, chip: Chip) -> None:
        self.problem = problem
        self.chip = chip
        self.conv = problem if isinstance(problem, Conv2d) else None
        self.on_a2 = chip.family == A2_FAMILY
        self.l1_bytes = chip.l1_bytes + EXTRA_L1_BYTES[chip.family]
        self.element_bytes = dtype_bytes(problem.dtype)
        self.block_channels = block_channels(problem.dtype)
        self.out_dtype = problem.out_dtype or RESULT_TYPES[problem.dtype][0]
        self.result_block_bytes = BLOCK_SIDE**2 * dtype_bytes(self.out_dtype)
        if isinstance(problem, Conv2d):
            _, height, width = problem.axes
            self.m, self.n = height.out * width.out, problem.cout
            self.k = problem.cin * height.kernel * width.kernel
        else:
            self.m, self.n, self.k = problem.m, problem.n, problem.k
        self.m_blocks, self.n_blocks = cdiv(self.m, BLOCK_SIDE), cdiv(self.n, BLOCK_SIDE)
        self.k_blocks = cdiv(self.k, self.block_channels)

    @property
    def multiplied_k(self) -> int:
        """Conv2D multiplies whole blocks; Gemm's last Mmad takes only the elements that remain."""
        return self.k_blocks * self.block_channels if self.conv else self.k

    @property
    def result_bytes(self) -> int:
        return self.result_block_bytes * self.m_blocks * self.n_blocks

    @property
    def matrix_bytes(self) -> int:
        """Both operands as matrices; a convolution never stores its unfolded one."""
        return FRACTAL_BYTES * self.k_blocks * (self.m_blocks + self.n_blocks)

    @property
    def operand_bytes(self) -> int:
        """What the caller has to put in L1."""
        if self.conv is None:
            return self.matrix_bytes
        _, height, width = self.conv.axes
        image = self.element_bytes * self.conv.cin * height.size * width.size
        return image + FRACTAL_BYTES * self.n_blocks * self.k_blocks

    @property
    def l0a_blocks(self) -> int:
        return self.chip.l0a_bytes // FRACTAL_BYTES

    @property
    def l0b_blocks(self) -> int:
        return self.chip.l0b_bytes // FRACTAL_BYTES

    @property
    def longest_step(self) -> int:
        """The most blocks of the reduction that L0A and L0B hold, with all of M and N."""
        return min(self.l0a_blocks // self.m_blocks, self.l0b_blocks // self.n_blocks)
