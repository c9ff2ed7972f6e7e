"""The loop nest of the first core, for showing to a user."""

from tilesat.models.conv3d.geometry import Geometry
from tilesat.models.conv3d.tiling import Tiling
from tilesat.models.expr import cdiv
from tilesat.models.kernel import Loop


def loop_nest(geometry: Geometry, tiling: Tiling[int]) -> list[Loop]:
    reduction = geometry.group.reduction
    positions = geometry.out_width if geometry.hw_mode else tiling.core_m
    block_m = min(tiling.block_m, positions)
    block_n = tiling.core_cout if tiling.bypass else min(tiling.block_n, tiling.core_cout)
    input_stays = tiling.input_chunk == reduction
    weight_stays = tiling.weight_chunk == reduction and not tiling.bypass

    rows = [Loop("rows", tiling.core_m)] if geometry.hw_mode else []
    m_blocks = [
        Loop("depths", tiling.core_depth),
        *rows,
        Loop(f"M blocks of {block_m}", cdiv(positions, block_m), "input -> L1" * input_stays),
    ]
    n_blocks = [
        Loop(
            f"N blocks of {block_n}", cdiv(tiling.core_cout, block_n), "weight -> L1" * weight_stays
        )
    ]
    m_tiles = (f"M tiles of {tiling.tile_m}", cdiv(block_m, tiling.tile_m))
    n_tiles = (f"N tiles of {tiling.tile_n}", cdiv(block_n, tiling.tile_n))
    outer, inner = (m_tiles, n_tiles) if tiling.n_first else (n_tiles, m_tiles)

    streamed = [] if input_stays else [f"input -> L1 by {tiling.input_chunk}"]
    if tiling.bypass:
        streamed.append("weight -> L0")
    elif not weight_stays:
        streamed.append(f"weight -> L1 by {tiling.weight_chunk}")
    return [
        Loop("images", cdiv(geometry.images, tiling.batch_dim)),
        Loop("merged groups", cdiv(geometry.merged_groups, tiling.group_dim)),
        *(m_blocks + n_blocks if tiling.n_first else n_blocks + m_blocks),
        Loop(*outer),
        Loop(*inner, "L0C -> output"),
        Loop(
            f"K steps of {tiling.step_k}",
            cdiv(reduction, tiling.step_k),
            ", ".join([*streamed, "Mmad"]),
        ),
    ]
