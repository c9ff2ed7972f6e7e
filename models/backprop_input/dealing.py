"""How tasks are dealt to cores: as CANN's operator does it, whatever each task costs.

Tasks are numbered with their rows slowest, then image, plane and channels. Each core takes a run of
consecutive tasks, and the first few cores one more than the others.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilesat.models.backprop_input.geometry import Geometry
from tilesat.models.backprop_input.tiling import Tiling
from tilesat.models.expr import Num, Table

Counts = NDArray[np.int64]

# In picking the busiest run, a pass counts as this many times a task's writing out.
_PASS_WEIGHT = 8


class Share(NamedTuple):
    """A count over one run, split by whether a task takes a plane's last channels."""

    full: Num
    last: Num


class Run(NamedTuple):
    passes: Share
    live_tasks: Share


def busiest_run(geometry: Geometry, tiling: Tiling[Num]) -> Run:
    """The run with the most passes over the most channels. Its tasks count as having full rows."""
    deal = (tiling.cores, tiling.m_tasks, tiling.n_tasks)
    tables = [x for x in deal if isinstance(x, Table)]
    cores, m_tasks, n_tasks = (x.values if isinstance(x, Table) else np.array([x]) for x in deal)
    starts, stops = _busiest_ends(geometry, cores, m_tasks[:, None], n_tasks)

    def tabulated(values: Counts) -> Num:
        if not tables:
            return int(values.item())
        variables = [variable for table in tables for variable in table.variables]
        return tables[0].pool.table(variables, values.reshape([v.size for v in variables]))

    def share(of_plane: Counts) -> Share:
        (full_before, last_before), (full, last) = (
            _sums_before(task, n_tasks, of_plane) for task in (starts, stops)
        )
        return Share(tabulated(full - full_before), tabulated(last - last_before))

    return Run(share(geometry.taps), share(np.minimum(geometry.taps, 1)))


def _busiest_ends(
    geometry: Geometry, cores: Counts, m_tasks: Counts, n_tasks: Counts
) -> tuple[Counts, Counts]:
    """The run's first task and the one after its last, for each count of cores and of tasks."""
    tasks = (geometry.planes * m_tasks * n_tasks)[..., None]
    n_tasks = n_tasks[:, None]
    weights = _PASS_WEIGHT * geometry.taps + (geometry.taps > 0)
    full_blocks = -(-geometry.channel_blocks // n_tasks)
    # A little less, so that of two equal runs the one wins that larger tasks would lengthen.
    last_blocks = geometry.channel_blocks - (n_tasks - 1) * full_blocks - 2**-10
    busiest = []
    for count in cores.tolist():
        core = np.arange(count + 1)
        ends = core * (tasks // count) + np.minimum(core, tasks % count)
        full, last = (np.diff(sums) for sums in _sums_before(ends, n_tasks, weights))
        busiest.append((full * full_blocks + last * last_blocks).argmax(axis=-1))
    core = np.array(busiest)
    length, longer = np.divmod(tasks[..., 0], cores[:, None, None])
    starts = core * length + np.minimum(core, longer)
    return starts, starts + length + (core < longer)


def _sums_before(task: Counts, n_tasks: Counts, of_plane: Counts) -> tuple[Counts, Counts]:
    """The sum of a plane's value over all earlier tasks: those with full channels, and the last."""
    running = np.append(0, of_plane.cumsum())
    planes = task // n_tasks
    images = planes // len(of_plane)
    plane = planes - images * len(of_plane)
    last = images * running[-1] + running[plane]
    return last * (n_tasks - 1) + of_plane[plane] * (task - planes * n_tasks), last
