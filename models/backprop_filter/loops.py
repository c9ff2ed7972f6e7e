"""The loop nest of the first core, for showing to a user."""

from typing import NamedTuple, cast

from tilesat.models.backprop_filter.channels import Channels
from tilesat.models.backprop_filter.dealing import Share
from tilesat.models.backprop_filter.geometry import Geometry
from tilesat.models.backprop_filter.nest import Nest
from tilesat.models.backprop_filter.tiling import Tiling
from tilesat.models.expr import cdiv, minimum
from tilesat.models.kernel import Loop


class _Operand(NamedTuple):
    name: str
    side: str
    channels: Channels
    resident: int
    chunk_steps: int

    @property
    def fetch(self) -> str:
        """Empty for an operand that every tile fetches again."""
        return f"{self.name} to L1" if self.resident else ""

    def over_groups(self, moves: str = "") -> Loop:
        groups = self.channels.groups_in(self.channels.slices.full)
        return Loop(f"groups of {self.side}", cast("int", groups), moves)

    def over_tiles(self, moves: str) -> Loop:
        tiles = minimum(self.channels.group, self.channels.tiles_in(self.channels.slices.full))
        return Loop(f"tiles of {self.side}", cast("int", tiles), moves)


def loop_nest(geometry: Geometry, tiling: Tiling[int]) -> list[Loop]:
    nest = Nest(geometry, tiling)
    calls, steps = cast("int", Share(nest).calls), cast("int", nest.steps.count)
    dy = _Operand("dy", "output channels", nest.dy, tiling.dy_resident, tiling.dy_steps)
    x = _Operand("x", "input channels and taps", nest.x, tiling.x_resident, tiling.x_steps)
    outer, inner = (x, dy) if tiling.x_is_outer else (dy, x)
    streamed = [
        f"{operand.name} to L1 in {cdiv(steps, operand.chunk_steps)} chunks"
        for operand in (outer, inner)
        if not operand.resident
    ]
    return [
        Loop("calls", calls),
        outer.over_groups(outer.fetch),
        inner.over_groups(),
        # The inner operand is loaded again for each tile of the outer one.
        outer.over_tiles(inner.fetch),
        inner.over_tiles(", ".join([*streamed, "add the tile to the result"])),
        Loop("steps of positions", steps, "dy to L0A, x to L0B, Mmad"),
    ]
