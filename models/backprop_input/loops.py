"""The loop nest of the first core, for showing to a user."""

from typing import cast

from tilesat.models.backprop_input.buffers import Layout
from tilesat.models.backprop_input.geometry import Geometry
from tilesat.models.backprop_input.tiling import Tiling
from tilesat.models.expr import cdiv
from tilesat.models.kernel import Loop


def loop_nest(geometry: Geometry, tiling: Tiling[int]) -> list[Loop]:
    layout = Layout(geometry, tiling)
    tasks, task_m, task_n = (cast("int", x) for x in (layout.tasks, layout.task_m, layout.task_n))
    m_tiles = (f"M tiles of {tiling.tile_m}", cdiv(task_m, tiling.tile_m))
    n_tiles = (f"N tiles of {tiling.tile_n}", cdiv(task_n, tiling.tile_n))
    outer, inner = (n_tiles, m_tiles) if tiling.m_first else (m_tiles, n_tiles)
    streamed = [f"dy -> L1 by {layout.dy_length}"]
    if not layout.weights_resident:
        streamed.append(f"weight -> L1 by {layout.weight_length}")
    return [
        Loop(
            f"tasks of {task_m} x {task_n}",
            cdiv(tasks, tiling.cores),
            "weight -> L1" if layout.weights_resident else "",
        ),
        Loop(*outer),
        Loop(*inner, "L0C -> dx"),
        Loop("depth taps", int(geometry.taps.max())),
        Loop(
            f"K steps of {tiling.step_k}",
            cdiv(geometry.reduction, tiling.step_k),
            ", ".join([*streamed, "Mmad"]),
        ),
    ]
