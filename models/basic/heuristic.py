"""CANN's `GetConv2dTiling` and `GetGemmTiling`, behind the checks of its CPU debug build."""

from tilesat.models.basic.admission import tiler_refusal
from tilesat.models.basic.geometry import BasicProblem, Geometry
from tilesat.models.basic.tiling import MODE_NM, Tiling, all_fields
from tilesat.models.chip import Chip
from tilesat.models.kernel import HeuristicAnswer


def heuristic(problem: BasicProblem, chip: Chip) -> HeuristicAnswer:
    if reason := tiler_refusal(problem, chip):
        return HeuristicAnswer(reason=reason)
    geometry = Geometry(problem, chip)
    step = max(min(geometry.longest_step // 2, geometry.k // geometry.block_channels), 1)
    tiling = Tiling(MODE_NM, geometry.m_blocks, geometry.n_blocks, step)
    return HeuristicAnswer(all_fields(geometry, tiling))
