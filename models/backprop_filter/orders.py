"""In which order the screen decides the weight gradient's variables. No answer depends on it.

Its costs trade the deal over cores against what is fetched again, so no one order suits all layers.
"""

from tilesat.models.backprop_filter.geometry import Geometry
from tilesat.models.backprop_filter.tiling import Tiling
from tilesat.models.expr import Num
from tilesat.models.space import Space


def choose_orders(geometry: Geometry, space: Space, tiling: Tiling[Num], cramped: bool) -> None:
    """`cramped`: L1 holds so few rows of x that their chunk matters most."""
    l0 = tiling.l0a_slots, tiling.l0c_slots
    tile_m, tile_n, step = tiling.tile_m, tiling.tile_n, tiling.step_k
    rows, cores, cout, cin = tiling.slice_rows, tiling.cores, tiling.slice_cout, tiling.slice_cin
    slots, outer = (tiling.dy_slots, tiling.x_slots), tiling.x_is_outer
    resident = tiling.dy_resident, tiling.x_resident
    x_chunk = tiling.x_steps, tiling.x_chunk
    groups, chunks = (tiling.x_group, tiling.dy_group), (*x_chunk, tiling.dy_steps)

    if space.minds("traffic"):
        space.decide_first(outer, *resident, *slots, tile_m, tile_n, cin, rows, tiling.x_group)
        space.decide_first(tiling.x_chunk, cout, *l0, step, tiling.x_steps, tiling.dy_group)
        space.decide_first(tiling.dy_steps)
    elif cramped:
        space.decide_first(tiling.x_slots, tiling.x_resident, tiling.x_chunk, rows)
    elif geometry.positions <= geometry.block_channels:
        # With one step to a tile, nearly all the time goes into writing the result.
        space.decide_first(tiling.l0c_slots, rows, cores, cout, cin, tile_m, tile_n)

    # Where the core's pipes set the time: its buffers, then the deal.
    space.also_try(
        *(*l0, *slots, tiling.x_resident, step, step, tile_m, tile_n, outer, cores, rows),
        *(tiling.dy_resident, cin, cout, rows, *groups, cout, *chunks),
    )
    # Few planes for the cores: the deal, then the tile.
    space.also_try(
        *(rows, cores, *l0, cout, cin, tile_m, tile_n, tile_m, tiling.dy_slots),
        *(tiling.dy_resident, step, tile_n, outer, tiling.x_resident, tiling.x_group, *chunks),
    )
    # Fetches set the time: what stays in L1, then the slices.
    space.also_try(
        *(*l0, tile_m, tile_n, rows, cores, *resident, cout, rows, outer, cin, cout, cin),
        *(*slots, step, *groups, *chunks),
    )
    # Huge layers, on which hundreds of slices cost almost the same: those last.
    space.also_try(
        *(tile_n, step, rows, *resident, cores, *l0, tile_m, *slots, cin, step, tiling.x_group),
        *(outer, *x_chunk, tiling.dy_group, tiling.dy_steps, cout, cin, rows),
    )
    # Few channels: the chunk of x, before the rest of the core.
    space.also_try(
        *(cores, cout, *slots, tile_n, *resident, outer, cores, tile_m, rows, cout, step),
        *(*x_chunk, cin, *l0, step, *groups, tiling.dy_steps),
    )
