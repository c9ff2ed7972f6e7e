"""CANN's `Conv3dBpFilterTiling`, faults included: an admitted problem always gets a tiling."""

from enum import Enum, auto

from tilesat.models.backprop_filter.admission import tiler_refusal
from tilesat.models.backprop_filter.geometry import Geometry
from tilesat.models.backprop_filter.tiling import problem_fields
from tilesat.models.chip import Chip
from tilesat.models.expr import align, cdiv
from tilesat.models.kernel import HeuristicAnswer
from tilesat.models.pieces import round_down
from tilesat.models.problem import Convolution


class _Mode(Enum):
    """The two axes of the matrix product that slices cut."""

    MN = auto()
    MK = auto()
    NK = auto()


# Steps of dy and of x in L1, over both slots, in the order in which they are tried.
_MK_DEPTHS = ((8, 8), (8, 4), (4, 4), (4, 2), (2, 2), (2, 1), (1, 1))
_DEPTHS = {
    _Mode.MN: tuple((depth, depth) for depth in (*range(16, 0, -2), 1)),
    _Mode.MK: _MK_DEPTHS,
    _Mode.NK: tuple((x, dy) for dy, x in _MK_DEPTHS),
}


def heuristic(problem: Convolution, chip: Chip) -> HeuristicAnswer:
    if reason := tiler_refusal(problem):
        return HeuristicAnswer(reason=reason)
    tiler = _Tiler(Geometry(problem, chip))
    if not tiler.choose_depths():
        tiler.repair()
    return HeuristicAnswer(tiler.fields())


def _uint32(x: int) -> int:
    return x % 2**32


class _Tiler:
    """The tiler's state. `m`, `n` and `k` are baseM, baseN and baseK."""

    def __init__(self, geometry: Geometry) -> None:
        self.geometry = geometry
        self.chip = geometry.chip
        self.element, self.block = geometry.element_bytes, geometry.block_channels
        self.whole_m = align(geometry.problem.cout, 16)
        self.whole_n = geometry.taps * geometry.padded_cin
        self.whole_k = align(geometry.positions, self.block)
        strided = geometry.height.stride * geometry.width.stride > 1
        if strided and (geometry.taps % 16 == 0 or 16 % geometry.taps == 0):
            self.mode = _Mode.MN
        else:
            self.mode = _Mode.NK if self.whole_m > self.whole_n else _Mode.MK
        self.m, self.n, self.k = self._base_block()
        self.dy_slots = self.x_slots = self.dy_group = self.x_group = 1
        self.dy_steps = self.x_steps = 1

    def _base_block(self) -> tuple[int, int, int]:
        usual_m, usual_n, usual_k = 128, 128, 256 // self.element
        if self.mode is _Mode.MN:
            usual_m, usual_n = (256, 128) if self.whole_m > 128 else (128, 256)
            usual_k //= 2
        m, n = min(usual_m, self.whole_m), min(usual_n, align(self.whole_n, 16))
        if self.whole_k < usual_k:
            return m, n, self.whole_k
        by_m = round_down(usual_k * usual_m // m, self.block)
        by_n = round_down(usual_k * usual_n // n, 16)
        return m, n, self._in_whole_rows(min(by_m, by_n, self.whole_k))

    def _in_whole_rows(self, k: int) -> int:
        width = self.geometry.out_width
        return k - k % width if width < k and width % self.block == 0 else k

    def _input_rows(self, positions: int) -> int:
        width = self.geometry.out_width
        even = positions % width == 0 or width % positions == 0
        return self.geometry.span(cdiv(positions, width) if even else positions // width + 2)

    def _channel_blocks(self, columns: int) -> int:
        taps = self.geometry.taps
        straddles = 2 * columns % taps != 0 or (columns < taps and taps % columns != 0)
        return cdiv(columns, taps) + straddles

    def _bound(self, k: int) -> int:
        """Elements of an x slot. It ignores the real height and channels, and float32's block."""
        blocks = self._channel_blocks(self.x_group * self.n // 16)
        return self._input_rows(self.x_steps * k) * self.geometry.width.size * blocks * 16

    def _fits(self, k: int) -> bool:
        """L0C is not looked at."""
        line = 2 * self.element * align(k, 16)
        dy = self.dy_slots * self.dy_group * self.m * self.dy_steps * k
        return (
            line * self.m <= self.chip.l0a_bytes
            and line * self.n <= self.chip.l0b_bytes
            and self.element * (dy + self.x_slots * self._bound(k)) <= self.chip.l1_bytes
        )

    def choose_depths(self) -> bool:
        """Whether any depths fit. If none do, the smallest stay."""
        steps = cdiv(self.whole_k, self.k)
        for dy_depth, x_depth in _DEPTHS[self.mode]:
            self.dy_slots, self.x_slots = min(dy_depth, 2), min(x_depth, 2)
            dy_share, x_share = dy_depth // self.dy_slots, x_depth // self.x_slots
            self.dy_steps, self.x_steps = min(dy_share, steps), min(x_share, steps)
            if self.mode is _Mode.MK:
                self.dy_group = min(dy_share // self.dy_steps, cdiv(self.whole_m, self.m))
                self.dy_steps = round_down(self.dy_steps, self.x_steps)
            elif self.mode is _Mode.NK:
                self.x_group = min(x_share // self.x_steps, cdiv(self.whole_n, self.n))
                self.x_steps = round_down(self.x_steps, self.dy_steps)
            if self._fits(self.k):
                return True
        return False

    def repair(self) -> None:
        if not self._shorten_k():
            self._shrink_tile()
            self._regrow_m()
            self._regrow_k()

    def _excess(self) -> int:
        needed = _uint32(self.element * (self.m * self.k + self._bound(self.k)))
        return max(needed - self.chip.l1_bytes, 0)

    def _shorten_k(self) -> bool:
        geometry, block, width = self.geometry, self.block, self.geometry.out_width
        row = geometry.row_bytes * geometry.height.stride * self._channel_blocks(self.n // block)
        saved_per_block = self.element * block * self.m + cdiv(block * row, width)
        estimate = self.k - block * cdiv(self._excess(), saved_per_block)
        self.k = max(estimate, block)
        if estimate < block:
            return False
        while not self._fits(self.k) and self.k > block:
            self.k -= block
            if self.k <= width and (width % self.k == 0 or width % block != 0):
                break
        return self._fits(self.k)

    def _shrink_tile(self) -> None:
        while not self._fits(self.k) and self.m != self.n:
            if self.m > self.n:
                self.m -= 16
            else:
                self.n -= 16
        if self._fits(self.k):
            return
        geometry, line = self.geometry, 16 * self.element
        patch = cdiv(line * geometry.width.size * self._input_rows(self.k), geometry.taps)
        self.m = self.n = max(self.m - 16 * cdiv(self._excess(), line * self.k + patch), 16)
        while self.m > 16 and not self._fits(self.k):
            by_m, by_n = (self._channel_blocks(size // self.block) for size in (self.m, self.n))
            if by_m < by_n:
                self.n = self.m
            else:
                self.m -= 16

    def _regrow_m(self) -> None:
        """It divides L0C by m where n is meant, and an over-full L1 wraps round to plenty."""
        used = sum(_uint32(self.element * x) for x in (self.m * self.k, self._bound(self.k)))
        limits = [
            self.whole_m,
            round_down(self.chip.l0c_bytes // (2 * self.element) // self.m, 16),
        ]
        if (spare := self.chip.l1_bytes - used) >= 0:
            limits.append(self.m + 16 * (spare // (16 * self.element * self.k)))
        self.m = min(limits)

    def _regrow_k(self) -> None:
        if self._fits(self.k):
            while self._fits(self.k + self.block):
                self.k += self.block
        if self.whole_k < self.k:
            self.k = self.whole_k
            return
        by_m = round_down(self.chip.l0a_bytes // 2 // self.element // self.m, 16)
        by_n = round_down(self.chip.l0b_bytes // 2 // self.element // self.n, 16)
        self.k = self._in_whole_rows(min(self.k, by_m, by_n))

    def _slice(self) -> tuple[int, int, int]:
        """It may exceed the problem."""
        geometry = self.geometry
        m = self.dy_group * self.m
        n = round_down(self.x_group * self.n, geometry.taps * self.block)
        k = round_down(max(self.dy_steps, self.x_steps) * self.k, geometry.out_width)
        return {
            _Mode.MN: (m, n, self.whole_k),
            _Mode.MK: (m, self.whole_n, k),
            _Mode.NK: (self.whole_m, n, k),
        }[self.mode]

    def fields(self) -> dict[str, int]:
        m, n, k = self._slice()
        return problem_fields(self.geometry) | {
            "al0Pbuffer": 2,
            "bl0Pbuffer": 2,
            "cl0Pbuffer": 1 if self.mode is _Mode.MN else 2,
            "al1Pbuffer": self.dy_slots,
            "bl1Pbuffer": self.x_slots,
            "baseM": self.m,
            "baseK": self.k,
            "baseN": self.n,
            "stepM": self.dy_group,
            "stepN": self.x_group,
            "stepKa": self.dy_steps,
            "stepKb": self.x_steps,
            "iterateOrder": int(self.whole_m > self.whole_n),
            "bl1Bound": _uint32(self._bound(self.k)),
            "singleCoreCout": m,
            "singleCoreHo": k // self.geometry.out_width,
            "singleCoreCin": n // self.geometry.taps,
            "singleCoreM": m,
            "singleCoreN": n,
            "singleCoreK": k,
        }
