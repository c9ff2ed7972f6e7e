"""The bytes that a tiling takes in each on-chip memory."""

from tilesat.models.expr import Num, round_up
from tilesat.models.gemm.geometry import Geometry
from tilesat.models.gemm.tiling import Side, Tiling
from tilesat.models.units import ACCUMULATOR_BYTES


def l1_bytes(geometry: Geometry, tiling: Tiling[Num]) -> Num:
    a, b = tiling.a, tiling.b
    row = geometry.element_bytes * round_up(tiling.step_k, 16)
    return row * (a.base * a.depth + b.base * b.depth) + geometry.bias_bytes * b.base


def l0_bytes(geometry: Geometry, tiling: Tiling[Num], side: Side[Num]) -> Num:
    return geometry.element_bytes * tiling.step_k * side.base * (1 + tiling.l0_double)


def l0c_bytes(tiling: Tiling[Num]) -> Num:
    return ACCUMULATOR_BYTES * tiling.a.base * tiling.b.base * tiling.l0c_slots
