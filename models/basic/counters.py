"""Exactly what one call does, with a legal tiling or an illegal one."""

from typing import cast

from tilesat.models.basic.geometry import BLOCK_SIDE, Geometry
from tilesat.models.basic.steps import Steps
from tilesat.models.basic.tiling import MODE_MN, MODE_NM, Tiling
from tilesat.models.notes import Macs


def counters(geometry: Geometry, tiling: Tiling[int]) -> dict[str, int]:
    steps = Steps(geometry, tiling)
    total, tile_blocks = steps.total, tiling.tile_m * tiling.tile_n
    covered = BLOCK_SIDE**2 * steps.m_tiles * steps.n_tiles * tile_blocks
    # Gemm sends every tile to the start of L0C.
    last_tile_start = (steps.n_tiles - 1) * geometry.m_blocks * tiling.tile_n
    last_tile_start += (steps.m_tiles - 1) * tiling.tile_m
    result_end = tile_blocks + (last_tile_start if geometry.conv else 0)
    leaks = not geometry.conv and not geometry.on_a2 and tiling.loop_mode == MODE_NM
    counted = cast(
        "dict[str, int]",
        {
            "double_buffer": steps.double_buffered,
            "load_a_calls": total.a_loads,
            "load_a_bytes": total.a_bytes,
            "load_b_calls": total.b_loads,
            "load_b_bytes": total.b_bytes,
            "mmad_calls": total.mmads,
            "mmad_blocks": total.block_products,
            "mmad_macs": covered * geometry.multiplied_k,
            "l0a_peak_bytes": steps.l0a_bytes,
            "l0b_peak_bytes": steps.l0b_bytes,
            "l0c_out_bytes": geometry.result_block_bytes * result_end,
            "events_leaked": 2 if leaks and steps.double_buffered else 0,
        },
    )
    if tiling.loop_mode not in (MODE_NM, MODE_MN):
        return dict.fromkeys(counted, 0) | {"double_buffer": False}
    return counted


def macs(geometry: Geometry) -> Macs:
    blocks = geometry.m_blocks * geometry.n_blocks * geometry.k_blocks
    return Macs(geometry.problem.macs, BLOCK_SIDE**2 * geometry.block_channels * blocks)
