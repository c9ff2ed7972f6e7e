"""Provably optimal tilings for convolutions on Huawei Ascend NPUs.

Names are imported on first use, so that `tilesat --help` does not wait for a solver to load.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tilesat.models.chip import Chip as Chip

_HOMES = {
    "formats.chipfile": ["load_chip"],
    "formats.read": ["read_records"],
    "models.chip": ["CHIPS", "YARDSTICK", "Chip"],
    "models.errors": ["InputError"],
    "models.problem": [
        "Conv2d",
        "Conv3d",
        "Conv3dBackpropFilter",
        "Conv3dBackpropInput",
        "Conv3dTranspose",
        "Gemm",
        "Problem",
        "Slice",
        "problem_from_record",
    ],
    "results": ["Solution", "Verdict"],
    "solving": ["cpsat_model", "solve"],
    "verifying": ["heuristic", "verify"],
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'tilesat' has no attribute {name!r}")
    return getattr(import_module(f"tilesat.{_MODULES[name]}"), name)
