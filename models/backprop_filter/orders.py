"""In which order the screen decides the weight gradient's variables. No answer depends on it.

Its costs trade the deal over cores against what is fetched again, so no one order suits all layers.
"""

from tilesat.models.backprop_filter.geometry import Geometry
from tilesat.models.backprop_filter.tiling import Tiling
from tilesat.models.expr import Num
from tilesat.models.space import Space


def choose_orders(geometry: Geometry, space: Space, tiling: Tiling[Num], cramped: bool) -> None:
    """`cramped`: L1 holds so few rows of x that their chunk matters most."""
    pingpong, l0c = tiling.l0a_slots, tiling.l0c_slots
    tile_m, tile_n, step = tiling.tile_m, tiling.tile_n, tiling.step_k
    rows, cores, cout, cin = tiling.slice_rows, tiling.cores, tiling.slice_cout, tiling.slice_cin
    slots, outer = (tiling.dy_slots, tiling.x_slots), tiling.x_is_outer
    resident = tiling.dy_resident, tiling.x_resident
    x_group, x_chunk = tiling.x_group, (tiling.x_steps, tiling.x_chunk)

    # A slice that is named twice has the number of slices chosen first, and their size later.
    if space.minds("traffic"):
        space.decide_first(outer, *resident, *slots, tile_m, tile_n, cin, rows, x_group)
        space.decide_first(tiling.x_chunk, cout, pingpong, l0c, step, tiling.x_steps)
        space.decide_first(tiling.dy_group, tiling.dy_steps)
    elif cramped:
        space.decide_first(tiling.x_slots, tiling.x_resident, tiling.x_chunk, rows)
    elif geometry.positions <= geometry.block_channels:
        # With one step to a tile, nearly all the time goes into writing the result.
        space.decide_first(l0c, rows, cores, cout, cin, tile_m, tile_n, cout, cin)
    else:
        space.decide_first(pingpong, l0c, tile_m, tile_n, rows, cores, cout, cin, rows, cout, cin)

    # Few planes for the cores: the deal comes first.
    space.also_try(pingpong, l0c, cores, rows, cout, cin, tile_m, tile_n, rows, cout, step, cin)
    # The pipes within the core set the time.
    space.also_try(
        *(pingpong, *slots, step, tile_m, tile_m, l0c, tiling.x_resident, tile_n, step, outer),
        *(cores, rows, tiling.dy_resident, cin, cout, rows, cin, cout),
    )
    # Hundreds of slices cost almost the same, so their sizes come last.
    space.also_try(
        *(pingpong, tile_n, tile_m, cores, outer, *slots, *resident, cin, l0c, rows, step, x_group),
        *(*x_chunk, tiling.dy_steps, rows, tiling.dy_steps, cout, cin),
    )
    # Fetches set the time.
    space.also_try(
        *(*slots, cores, cout, tile_m, outer, tile_n, *resident, cores, rows, step, cout, rows),
        *(*x_chunk, pingpong, step, *x_chunk, cin),
    )
