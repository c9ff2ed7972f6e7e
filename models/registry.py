"""Which operator serves a problem. A new operator is one folder and one line here."""

from importlib import import_module
from typing import Any

from tilesat.models.chip import Chip, chip_named
from tilesat.models.kernel import Kernel, Operator
from tilesat.models.limits import require_within_limits
from tilesat.models.problem import Problem

# By `op` and `api`. Folders are imported on first use, which keeps start-up short.
FOLDERS = {
    ("conv3d", None): "conv3d",
    ("conv2d", None): "conv3d",
    ("conv3d_backprop_input", None): "backprop_input",
    ("conv3d_transpose", None): "backprop_input",
    ("conv3d_backprop_filter", None): "backprop_filter",
    ("gemm", None): "gemm",
    ("conv2d", "basic"): "basic",
    ("gemm", "basic"): "basic",
}


def operator_in(folder: str) -> Operator:
    operator: Operator = import_module(f"tilesat.models.{folder}.kernel").OPERATOR
    return operator


def operator_for(problem: Problem) -> Operator:
    return operator_in(FOLDERS[problem.op, problem.api])


def kernel_for(
    problem: Problem, chip: Chip | None = None, target: str | None = None
) -> Kernel[Any]:
    """The kernel that runs `problem`, on the chip that it names unless one is given."""
    require_within_limits(problem)
    return operator_for(problem).kernel(problem, chip or chip_named(problem.soc), target)
