"""The forward kernel's replay: every core's instructions, on the shared model of a core."""

from collections.abc import Sequence
from functools import partial
from typing import cast

from tilesat.models.chip import NOMINAL
from tilesat.models.conv3d.buffers import prefetch, slots
from tilesat.models.conv3d.geometry import Geometry
from tilesat.models.conv3d.replay_data import DataMover
from tilesat.models.conv3d.replay_instructions import (
    COUNTERS,
    PointwiseInstructions,
    WindowedInstructions,
)
from tilesat.models.conv3d.replay_nest import NestWalker
from tilesat.models.conv3d.replay_shapes import Cursor
from tilesat.models.conv3d.replay_tile import TileRunner
from tilesat.models.conv3d.split import CoreSlice, core_slices
from tilesat.models.conv3d.tiling import Tiling
from tilesat.models.replay.core import Core, Execution
from tilesat.models.replay.outcome import Replay, ReplayFault, ReplayMode
from tilesat.models.timing import Timing


def replay(geometry: Geometry, tiling: Tiling[int], mode: ReplayMode) -> Replay:
    busy = _busy_cores(geometry, tiling)
    timing = Timing(geometry.chip, len(busy))
    data = DataMover(geometry, tiling) if mode.data else None
    done = _execute(geometry, tiling, timing, busy, mode, data)
    counters = {}
    if mode.counters:
        nominal = Timing(geometry.chip.replace(**NOMINAL), len(busy))
        timeline = _execute(geometry, tiling, nominal, busy, ReplayMode(counters=False), None)
        counters = dict.fromkeys(COUNTERS, 0) | done.counters | _sizes(geometry, tiling)
        counters["timeline"] = timeline.cycles
        if geometry.slice is None:
            counters["busy_cores"] = len(busy)
    spilled = timing.spilled(geometry.footprint) if geometry.slice is None else 0
    cycles = cast("int", timing.on_chip(done.cycles, spilled))
    return Replay(cycles, counters, data.tensors.output_is_right() if data else None, done.events)


def _execute(
    geometry: Geometry,
    tiling: Tiling[int],
    timing: Timing,
    busy: Sequence[CoreSlice],
    mode: ReplayMode,
    data: DataMover | None,
) -> Execution:
    core = Core(mode, timing.chip.step_floor_cycles)
    path = PointwiseInstructions if geometry.pointwise else WindowedInstructions
    tiles = TileRunner(geometry, tiling, core, path(geometry, tiling, timing, core), data)
    walker = NestWalker(geometry, tiling, core, tiles, data.cursor if data else Cursor())
    return core.execute([partial(walker.run, work) for work in busy])


def _busy_cores(geometry: Geometry, tiling: Tiling[int]) -> list[CoreSlice]:
    launched = tiling.batch_dim * tiling.group_dim * tiling.depth_dim * tiling.n_dim * tiling.m_dim
    if launched > geometry.chip.cores:
        raise ReplayFault(f"{launched:,} cores are launched, of {geometry.chip.cores}")
    slices = list(core_slices(geometry, tiling))
    if not slices[-1].channels:
        raise ReplayFault("the last core's channels start beyond the output")
    return [work for work in slices if not _is_idle(geometry, work)]


def _is_idle(geometry: Geometry, work: CoreSlice) -> bool:
    """The core has only the short last group, and none of that group's channels."""
    short = geometry.short_group
    has_only_last = work.groups.start == geometry.merged_groups - 1
    return short is not None and has_only_last and work.channels.start >= short.cout


def _sizes(geometry: Geometry, tiling: Tiling[int]) -> dict[str, int]:
    names = ("al1_slot", "bl1_slot", "bias_slot", "l1_bytes", "l0c_bytes")
    input_only, both = map(bool, prefetch(geometry, tiling))
    sizes = dict(zip(names, cast("Sequence[int]", slots(geometry, tiling)), strict=True))
    return sizes | {"prefetch": input_only + 2 * both}
