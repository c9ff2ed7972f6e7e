"""The instructions behind each move of the forward kernel: what they cost and how they count."""

from abc import ABC, abstractmethod

from tilesat.models.conv3d.geometry import Geometry
from tilesat.models.conv3d.replay_shapes import InputBlock, InputChunk, Plan, Tile, WeightBlock
from tilesat.models.conv3d.tiling import Tiling
from tilesat.models.expr import align, cdiv
from tilesat.models.replay.core import Core
from tilesat.models.timing import Timing
from tilesat.models.units import BLOCK_BYTES, LONGEST_BURST, LONGEST_GAP

COUNTERS = (
    *("gm_a_bytes", "gm_a_copies", "gm_a_bursts", "gm_b_bytes", "gm_b_copies", "gm_b_bursts"),
    *("bypass_bytes", "bypass_loads", "bias_bytes", "bias_copies", "bias_fill_bytes", "bt_bytes"),
    *("l1_fill_bytes", "l1_fills", "l0a_bytes", "l0a_loads", "l0a_fill_bytes", "l0a_fills"),
    *("l0b_bytes", "l0b_loads", "mmads", "fractals", "out_bytes", "fixpipes"),
)

_MOST_CHANNELS_IN_A_SLOW_COPY = 4080
_BIAS_TABLE_UNIT_BYTES = 64


class Instructions(ABC):
    def __init__(self, geometry: Geometry, tiling: Tiling[int], timing: Timing, core: Core) -> None:
        self._geometry = geometry
        self._tiling = tiling
        self._timing = timing
        self._core = core
        self._element = geometry.element_bytes
        self._fractal_depth = geometry.block_channels
        self._fractal_cycles = timing.fractal_cycles(geometry.problem.dtype, geometry.problem.hf32)

    @abstractmethod
    def fetch_input(self, plan: Plan, block: InputBlock, chunk: InputChunk) -> None: ...

    @abstractmethod
    def fetch_weight(self, plan: Plan, block: WeightBlock, index: int) -> None: ...

    @abstractmethod
    def fetch_bias(self, channels: int, resident: bool) -> None: ...

    @abstractmethod
    def load_bias(self, tile: Tile) -> None: ...

    @abstractmethod
    def load_input(self, tile: Tile, length: int, live: bool) -> None: ...

    @abstractmethod
    def load_weight(self, tile: Tile, length: int) -> None: ...

    @abstractmethod
    def written_channels(self, tile: Tile) -> int: ...

    def multiply(self, tile: Tile, length: int) -> None:
        fractals = cdiv(tile.positions, 16) * cdiv(tile.channels, 16)
        fractals *= cdiv(length, self._fractal_depth)
        self._core.run("Mmad", self._timing.cube, fractals * self._fractal_cycles)
        self._core.count(mmads=1, fractals=fractals)

    def write(self, tile: Tile) -> None:
        size = self._geometry.out_bytes * tile.positions * self.written_channels(tile)
        self._core.run("Fixpipe", self._timing.fixpipe, size)
        self._core.count(out_bytes=size, fixpipes=1)

    def _read_input(self, size: int, copies: int, bursts: int) -> None:
        self._core.run("input to L1", self._timing.gm_read, size, copies, bursts)
        self._core.count(gm_a_bytes=size, gm_a_copies=copies, gm_a_bursts=bursts)

    def _read_weight(self, size: int, copies: int, bursts: int) -> None:
        self._core.run("weight to L1", self._timing.gm_read, size, copies, bursts)
        self._core.count(gm_b_bytes=size, gm_b_copies=copies, gm_b_bursts=bursts)

    def _read_bias(self, size: int, zeroed: int) -> None:
        if zeroed:
            self._core.run("zero the bias slot", self._timing.l1_fill, zeroed)
        self._core.run("bias to L1", self._timing.gm_read, size, bursts=1)
        self._core.count(bias_bytes=size, bias_copies=1, bias_fill_bytes=zeroed)

    def _zero_l1(self, size: int) -> None:
        self._core.run("zero L1", self._timing.l1_fill, size)
        self._core.count(l1_fill_bytes=size, l1_fills=1)

    def _fill_l0(self, name: str, size: int) -> None:
        self._core.run(name, self._timing.l0_fill, size)
        self._core.count(l0a_fill_bytes=size, l0a_fills=1)


class WindowedInstructions(Instructions):
    """The paths that keep rows of input in L1 and unfold them with Load3D."""

    def __init__(self, geometry: Geometry, tiling: Tiling[int], timing: Timing, core: Core) -> None:
        super().__init__(geometry, tiling, timing, core)
        row_length = 16 if geometry.hw_mode else geometry.out_width
        self._load3d = timing.load3d(geometry.width.stride, row_length)
        self._grouped = geometry.problem.groups > 1

    def fetch_input(self, plan: Plan, block: InputBlock, chunk: InputChunk) -> None:
        geometry, slabs = self._geometry, chunk.slabs
        slab_bytes = BLOCK_BYTES * block.rows * block.columns
        for zeros in (chunk.zeros_before, chunk.zeros_after):
            if zeros:
                self._zero_l1(zeros * slab_bytes)
        if geometry.hw_mode:
            bursts = slabs * block.rows
            copies = bursts if geometry.width.size - block.columns > LONGEST_GAP else slabs
        else:
            bursts, gap = slabs, (geometry.height.size - block.rows) * block.columns
            copies = bursts if gap > LONGEST_GAP else cdiv(slabs, plan.group.channel_blocks)
        self._read_input(slabs * slab_bytes, copies, bursts)

    def fetch_weight(self, plan: Plan, block: WeightBlock, index: int) -> None:
        length, width = plan.weight_length(index), align(block.channels, 16)
        bursts = self._weight_runs(plan, length, width if self._grouped else self._tiling.block_n)
        copies = bursts * cdiv(width, _MOST_CHANNELS_IN_A_SLOW_COPY) if plan.slow else 1
        self._read_weight(self._element * length * width, copies, bursts)

    def _weight_runs(self, plan: Plan, length: int, width: int) -> int:
        whole_rows = width >= self._geometry.group.cout and not plan.slow
        return 1 if whole_rows else cdiv(length, self._fractal_depth)

    def fetch_bias(self, channels: int, resident: bool) -> None:
        element = self._geometry.bias_bytes
        zeroed = element * align(channels, 16) if channels % 16 else 0
        for start in range(0, channels, LONGEST_BURST):
            self._read_bias(element * min(LONGEST_BURST, channels - start), 0 if start else zeroed)

    def load_bias(self, tile: Tile) -> None:
        size = align(self._geometry.bias_bytes * align(tile.channels, 16), _BIAS_TABLE_UNIT_BYTES)
        self._core.run("bias to its table", self._timing.bias_table, size)
        self._core.count(bt_bytes=size)

    def load_input(self, tile: Tile, length: int, live: bool) -> None:
        size = self._element * align(tile.positions, 16) * length
        if live:
            self._core.run("input to L0A", self._load3d, size)
            self._core.count(l0a_bytes=size, l0a_loads=1)
        else:
            self._fill_l0("zero L0A", size)

    def load_weight(self, tile: Tile, length: int) -> None:
        tiling, size = self._tiling, self._element * align(tile.channels, 16) * length
        if tiling.bypass:
            width = align(tile.weight.channels, 16) if self._grouped else tiling.tile_n
            loads = self._weight_runs(tile.plan, length, min(tiling.tile_n, width))
            self._core.run("weight to L0B", self._timing.gm_read, size, loads, loads)
            self._core.count(bypass_bytes=size, bypass_loads=loads)
        else:
            width = tile.weight.channels if self._grouped else tiling.block_n
            loads = 1 if width <= tiling.tile_n else cdiv(length, self._fractal_depth)
            self._core.run("weight to L0B", self._timing.load_l0b, size, loads)
            self._core.count(l0b_bytes=size, l0b_loads=loads)

    def written_channels(self, tile: Tile) -> int:
        return align(tile.channels, min(self._fractal_depth, 16))


class PointwiseInstructions(Instructions):
    """NCDHW tensors become fractals on their way to L1. Weight goes to L0A, and input to L0B."""

    def fetch_input(self, plan: Plan, block: InputBlock, chunk: InputChunk) -> None:
        length = channels = chunk.slabs * self._fractal_depth
        if chunk.last:
            start = (plan.input.chunks - 1) * plan.input.chunk
            length, channels = plan.length - start, plan.group.cin - start
        if block.last or chunk.last:
            self._zero_l1(self._element * align(block.positions, 16) * length)
        copies = cdiv(length, 16) if self._element == 4 else 1
        self._read_input(self._element * block.positions * channels, copies, channels)

    def fetch_weight(self, plan: Plan, block: WeightBlock, index: int) -> None:
        assert plan.weight is not None
        length, cin = plan.weight_length(index), plan.group.cin
        if block.last or index == plan.weight.chunks - 1:
            self._zero_l1(self._element * align(block.channels, 16) * length)
        size = self._element * block.channels * min(length, cin - index * plan.weight.chunk)
        self._read_weight(size, block.channels if cin > LONGEST_GAP else 1, block.channels)

    def fetch_bias(self, channels: int, resident: bool) -> None:
        padded = align(channels, 16)
        size = self._geometry.bias_bytes * (channels if resident else padded)
        self._read_bias(size, BLOCK_BYTES * padded)

    def load_bias(self, tile: Tile) -> None:
        """As one more step, which multiplies the bias by ones."""
        size = BLOCK_BYTES * align(tile.channels, 16)
        # The traced kernel's timeline gives this load the slower of the two rates into L0.
        self._core.run("bias to L0A", self._timing.load_l0b, size)
        self._core.count(bt_bytes=size)
        self._fill_l0("ones to L0B", BLOCK_BYTES * align(tile.positions, 16))

    def load_input(self, tile: Tile, length: int, live: bool) -> None:
        size = self._element * align(tile.positions, 16) * length
        loads = cdiv(length if self._element == 4 else tile.positions, 16)
        self._core.run("input to L0B", self._timing.load_l0b, size, loads)
        self._core.count(l0b_bytes=size, l0b_loads=loads)

    def load_weight(self, tile: Tile, length: int) -> None:
        size = self._element * align(tile.channels, 16) * length
        loads = cdiv(length, self._fractal_depth)
        self._core.run("weight to L0A", self._timing.load_l0a, size, loads)
        self._core.count(l0a_bytes=size, l0a_loads=loads)

    def written_channels(self, tile: Tile) -> int:
        return tile.channels
