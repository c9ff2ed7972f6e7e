"""What follows from a GEMM problem alone: its types, and how its matrices lie in memory."""

from typing import NamedTuple

from tilesat.models.chip import Chip
from tilesat.models.expr import Num, align, ceil_div, minimum, round_up
from tilesat.models.gemm.admission import require_positive_sizes
from tilesat.models.gemm.transfers import Access
from tilesat.models.problem import Gemm, dtype_bytes
from tilesat.models.units import BLOCK_BYTES, block_channels


class Matrix(NamedTuple):
    """A, B or C. `width` is the extent other than K; for C it is M, and `length` is N."""

    width: int
    length: int
    element_bytes: int
    rows_run_along_length: bool
    row_major: bool = True

    @property
    def size(self) -> int:
        return self.width * self.length * self.element_bytes

    @property
    def pitch(self) -> int:
        """Elements from one row to the next."""
        return self.length if self.rows_run_along_length else self.width

    def whole_fractals(self, width: Num) -> Num:
        """The width on which a tile is timed: rounded up, but not beyond the matrix."""
        return minimum(round_up(width, 16), self.width)

    def access(self, width: Num, length: Num, piece: Num) -> Access:
        """`width` x `length` elements, moved `piece` of the length at a time."""
        instructions = ceil_div(length, piece)
        size = self.element_bytes * length * width
        if not self.row_major:
            return Access(size, instructions, 0, 0, 0)
        rows, row = (width * instructions, piece) if self.rows_run_along_length else (length, width)
        element = self.element_bytes
        return Access(size, instructions, rows, element * row, element * self.pitch)


class Product:
    """The part that needs no chip, since `calibrate` varies the chip. Refuses a size below 1."""

    def __init__(self, problem: Gemm) -> None:
        require_positive_sizes(problem)
        self.problem = problem
        self.element_bytes = element = dtype_bytes(problem.dtype)
        self.is_plain_float32 = problem.dtype == "float32" and not problem.hf32
        usual_output = "int32" if element == 1 else problem.dtype
        usual_bias = "float16" if problem.dtype == "float16" else "float32"
        self.bias_bytes = dtype_bytes(problem.bias_dtype or usual_bias) if problem.bias else 0
        """Per column; 0 without a bias."""
        self.a = Matrix(problem.m, problem.k, element, not problem.trans_a)
        self.b = Matrix(problem.n, problem.k, element, problem.trans_b)
        self.c = Matrix(problem.m, problem.n, dtype_bytes(problem.out_dtype or usual_output), True)
        self.footprint = problem.batch * (self.a.size + self.b.size + self.c.size)
        # A float32 fractal is 16 x 8, so turning one over takes two of them.
        only_b_transposed = problem.trans_b and not problem.trans_a
        block = block_channels(problem.dtype)
        self.k_granule = block if only_b_transposed else max(block, 16)
        self.padded_k = align(problem.k, self.k_granule)

    def fractals(self, m: Num, n: Num, k: Num) -> Num:
        """Products of two fractals in m x n x k."""
        return ceil_div(m, 16) * ceil_div(n, 16) * ceil_div(k * self.element_bytes, BLOCK_BYTES)


class Geometry(Product):
    def __init__(self, problem: Gemm, chip: Chip) -> None:
        super().__init__(problem)
        self.chip = chip
