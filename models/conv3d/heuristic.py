"""CANN's two forward tilers: the operator's for the whole chip, and the API's for one core."""

from tilesat.models.chip import Chip
from tilesat.models.conv3d.admission import chip_tiler_refusal, core_tiler_refusal
from tilesat.models.conv3d.geometry import ASC_DEVKIT, Geometry
from tilesat.models.conv3d.heuristic_plan import Plan
from tilesat.models.conv3d.heuristic_split import Split, choose_split
from tilesat.models.conv3d.heuristic_tile import TiledSlice
from tilesat.models.conv3d.struct import spelling, struct_fields
from tilesat.models.conv3d.tiling import shares
from tilesat.models.kernel import HeuristicAnswer
from tilesat.models.problem import Convolution, Slice

_ZERO_UNDER_BYPASS = ("kBL1", "nBL1", "kBL1DivK0", "nBL1DivnL0")


def heuristic(problem: Convolution, chip: Chip) -> HeuristicAnswer:
    """The answer of the API's tiler if the problem has `single_core`, else of the operator's."""
    part: Slice | None = getattr(problem, "single_core", None)
    if part is not None:
        # The API has no such setting.
        problem = problem.replace(quant_scale=False) if problem.quant_scale else problem
        return _api_answer(problem, chip, part, Split())
    if reason := chip_tiler_refusal(problem, chip):
        return HeuristicAnswer(reason=reason)
    geometry = Geometry(problem, chip)
    split = choose_split(geometry)
    return _answer(TiledSlice(geometry, _first_slice(geometry, split), by_operator=True), split)


def baseline(geometry: Geometry) -> HeuristicAnswer:
    """CANN's choice for the target. The API splits nothing, so it borrows the operator's split."""
    if geometry.target != ASC_DEVKIT or geometry.slice is not None:
        return heuristic(geometry.problem, geometry.chip)
    split = choose_split(geometry)
    return _api_answer(geometry.problem, geometry.chip, _first_slice(geometry, split), split)


def _first_slice(geometry: Geometry, split: Split) -> Slice:
    return Slice(*shares(geometry, split.n_dim, split.depth_dim, split.m_dim))


def _api_answer(problem: Convolution, chip: Chip, part: Slice, split: Split) -> HeuristicAnswer:
    if reason := core_tiler_refusal(problem, chip, part):
        return HeuristicAnswer(reason=reason)
    return _answer(TiledSlice(Geometry(problem, chip, ASC_DEVKIT), part, by_operator=False), split)


def _answer(core: TiledSlice, split: Split) -> HeuristicAnswer:
    plan = Plan(core)
    fields = struct_fields(core.geometry, plan.tiling(split))
    # These record the plan that was taken, which the sizes alone do not tell.
    fields |= {"al1FullLoad": int(plan.input_resident), "bl1FullLoad": int(plan.weight_resident)}
    if plan.bypass:
        fields |= {spelling(core.geometry, name): 0 for name in _ZERO_UNDER_BYPASS}
    return HeuristicAnswer(fields)
