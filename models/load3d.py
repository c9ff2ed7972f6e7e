"""The limits of Load3D on a convolution's window, for every kernel that unrolls an image."""

from collections.abc import Iterator

from tilesat.models.problem import Convolution
from tilesat.models.rules import Check, Rulebook

MOST_STRIDE, MOST_PAD, MOST_DILATION, MOST_KERNEL = 63, 255, 255, 511
LAST_POSITION = 32767
"""The furthest into a chunk that a load can start."""

SMALLER_STRIDE = "slice the input so that a smaller stride is left"
PAD_BEFOREHAND = "pad the input beforehand"
SMALLER_WINDOW = "split the layer into ones with a smaller window"

WINDOW_RULES = Rulebook()
_STRIDE = WINDOW_RULES.add(
    "load3d-stride", "Load3D takes height and width strides up to 63.", SMALLER_STRIDE
)
_PAD = WINDOW_RULES.add("load3d-pad", "Load3D pads height and width by up to 255.", PAD_BEFOREHAND)
_DILATION = WINDOW_RULES.add(
    "load3d-dilation", "Load3D takes height and width dilations up to 255.", SMALLER_WINDOW
)
_KERNEL = WINDOW_RULES.add("load3d-kernel", "Load3D takes kernel sides up to 511.", SMALLER_WINDOW)


def window_checks(problem: Convolution) -> Iterator[Check]:
    _, height, width = problem.axes
    pad = max(height.pad_before, height.pad_after, width.pad_before, width.pad_after)
    yield _STRIDE.at_most("the stride", max(height.stride, width.stride), MOST_STRIDE)
    yield _PAD.at_most("the pad", pad, MOST_PAD)
    yield _DILATION.at_most("the dilation", max(height.dilation, width.dilation), MOST_DILATION)
    yield _KERNEL.at_most("a kernel side", max(height.kernel, width.kernel), MOST_KERNEL)
