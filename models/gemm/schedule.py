"""What the pipe model needs to know of a tiled GEMM, whichever kernel runs it."""

from typing import NamedTuple

from tilesat.models.expr import Num
from tilesat.models.gemm.spill import Reuse
from tilesat.models.gemm.transfers import Access


class Stream(NamedTuple):
    """One operand's way to the cube, in one round."""

    fetch: Access
    chunk: Num
    """The length along K of a whole fetch."""
    l1_double: Num
    l0_bytes: Num
    l0_loads: Num
    l0_double: Num
    chip_bytes: Num


class Schedule(NamedTuple):
    """The work of the busiest core: `calls` launches of `rounds` equal rounds each."""

    busy_cores: Num
    calls: Num
    rounds: Num
    tiles: Num
    """In one round, as are all amounts of work below."""
    k: Num
    tile_steps: Num
    a: Stream
    b: Stream
    bias_bytes: Num
    bias_loads: Num
    fractals: Num
    is_plain_float32: Num
    uses_library: Num
    output: Access
    output_chip_bytes: Num
    bias_chip_bytes: Num
    l0c_double: Num
    reuse: Reuse
