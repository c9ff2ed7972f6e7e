"""The largest problems that tilesat tiles. All lie well above any real layer."""

from tilesat.models.errors import InputError
from tilesat.models.problem import Convolution, Gemm, Problem

MOST_BATCH = 2**20
MOST_CHANNELS = 2**18
MOST_DEPTH = 2**14
MOST_EXTENT = 2**20
MOST_PLANE = 2**27
MOST_KERNEL_VOLUME = 2**16
MOST_GEMM_SIZE = 2**24
# The input gradient's model holds a table of every cut of these two into tasks.
MOST_ROWS_BY_CHANNELS = 2**30
# With channels padded to 16. Near this, the solver may yet find a term too large to be exact.
MOST_MACS = 2**56


def require_within_limits(problem: Problem) -> None:
    _at_most("batch", problem.batch, MOST_BATCH)
    if isinstance(problem, Gemm):
        macs = problem.batch
        for key in "mnk":
            _at_most(key, getattr(problem, key), MOST_GEMM_SIZE)
            macs *= max(getattr(problem, key), 16)
    else:
        assert isinstance(problem, Convolution)
        macs = _padded_macs(problem)
    _at_most("the number of multiply-adds", macs, MOST_MACS)


def _padded_macs(problem: Convolution) -> int:
    _at_most("cin", problem.cin, MOST_CHANNELS)
    _at_most("cout", problem.cout, MOST_CHANNELS)
    extents, volume = [], 1
    for axis, most in zip(problem.axes, (MOST_DEPTH, MOST_EXTENT, MOST_EXTENT), strict=True):
        extent = axis.size + max(axis.pad_before, 0) + max(axis.pad_after, 0)
        if problem.op == "conv3d_transpose":
            extent = axis.size * axis.stride + axis.window
        _at_most("an axis of input, with its pad,", extent, most)
        _at_most("stride", axis.stride, MOST_EXTENT)
        _at_most("dilation", axis.dilation, MOST_EXTENT)
        extents.append(max(extent, 1))
        volume *= max(axis.kernel, 1)
    if problem.op == "conv3d_transpose":
        _at_most("output_padding", max(problem.sizes("output_padding")), MOST_DEPTH)
    depth, height, width = extents
    _at_most("the height times the width of input", height * width, MOST_PLANE)
    written = {"conv3d_backprop_input": problem.cin, "conv3d_transpose": problem.cout}
    by_channels = height * written.get(problem.op, 0)
    _at_most("the height times the channels of the result", by_channels, MOST_ROWS_BY_CHANNELS)
    _at_most("the volume of kernel", volume, MOST_KERNEL_VOLUME)
    channels = max(problem.cin // max(problem.groups, 1), 16) * max(problem.cout, 16)
    return problem.batch * depth * max(height * width, 16) * volume * channels


def _at_most(what: str, value: int, limit: int) -> None:
    if value > limit:
        raise InputError("too-large", f"{what} is {value:,}; tilesat's limit is {limit:,}")
