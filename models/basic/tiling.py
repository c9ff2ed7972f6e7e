"""The four free fields, and the whole of CANN's `Conv2dTilling` and `GemmTiling`."""

from typing import Generic, NamedTuple

from tilesat.models.basic.geometry import BLOCK_SIDE, Geometry
from tilesat.models.expr import cdiv
from tilesat.models.fields import N
from tilesat.models.kernel import Fields, require_fields

MODE_NM, MODE_MN = 0, 1
TILE_FIELDS = ("mTileBlock", "nTileBlock", "kTileBlock")
FREE_FIELDS = ("loopMode", *TILE_FIELDS)
UNREAD_FIELDS = ("mTailBlock", "nTailBlock")
# The kernel turns a tile's blocks into elements in 32 bits.
MOST_TILE_BLOCKS = 2**27 - 1


class Tiling(NamedTuple, Generic[N]):
    """In the order of `FREE_FIELDS`. Sizes are in blocks; a *step* is one Mmad's share of K."""

    loop_mode: N
    tile_m: N
    tile_n: N
    step_k: N


def free_fields(tiling: Tiling[N]) -> dict[str, N]:
    return dict(zip(FREE_FIELDS, tiling, strict=True))


def read(fields: Fields) -> Tiling[int]:
    require_fields(fields, FREE_FIELDS)
    return Tiling(*(int(fields[name]) for name in FREE_FIELDS))


def all_fields(geometry: Geometry, tiling: Tiling[int]) -> dict[str, int]:
    channels = geometry.block_channels
    fields = {"blockSize": BLOCK_SIDE, "loopMode": tiling.loop_mode, "c0Size": channels}
    fields |= _axis_fields("m", geometry.m, BLOCK_SIDE, tiling.tile_m)
    fields |= _axis_fields("n", geometry.n, BLOCK_SIDE, tiling.tile_n)
    fields |= _axis_fields("k", geometry.k, channels, tiling.step_k)
    # Unlike the other two, this flag counts rows that only pad a block.
    tile_rows = BLOCK_SIDE * tiling.tile_m
    fields["mHasTail"] = geometry.m % tile_rows != 0
    if geometry.conv is None:
        return fields | {
            "dtypeSize": geometry.element_bytes,
            "kHasTailEle": geometry.k % channels != 0,
            "kTailEle": geometry.k % (tiling.step_k * channels),
        }
    _, height, width = geometry.conv.axes
    return fields | {
        "dTypeSize": geometry.element_bytes,
        "strideH": height.stride,
        "strideW": width.stride,
        "dilationH": height.dilation,
        "dilationW": width.dilation,
        "hi": height.size,
        "wi": width.size,
        "ho": height.out,
        "wo": width.out,
        "height": height.kernel,
        "width": width.kernel,
        "howo": geometry.m,
        "mTileNums": tile_rows,
        "mTailNums": (geometry.m - 1) % tile_rows + 1,
    }


def _axis_fields(axis: str, size: int, block: int, tile: int) -> dict[str, int]:
    blocks = cdiv(size, block)
    return {
        f"{axis}Num": size,
        f"round{axis.upper()}": blocks * block,
        f"{axis}BlockNum": blocks,
        f"{axis}TileBlock": tile,
        f"{axis}IterNum": cdiv(blocks, tile),
        f"{axis}TailBlock": (blocks - 1) % tile + 1,
        f"{axis}HasTail": blocks % tile != 0,
    }
