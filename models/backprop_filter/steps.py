"""Within the core: loading L0, multiplying and adding to the result."""

from tilesat.models.backprop_filter.channels import Channels
from tilesat.models.backprop_filter.dealing import Share
from tilesat.models.backprop_filter.geometry import SMALL_MMAD
from tilesat.models.backprop_filter.nest import Nest
from tilesat.models.costgraph import CostGraph, Place
from tilesat.models.expr import (
    Num,
    ceil_div,
    excess,
    floor_div,
    maximum,
    minimum,
    total,
    where,
)
from tilesat.models.timing import FRACTAL_BYTES, Timing


class Tiles:
    """A set of tiles, with their fractals summed."""

    def __init__(
        self, nest: Nest, timing: Timing, count: Num, rows: Num, columns: Num, area: Num, small: Num
    ) -> None:
        self.nest, self.timing = nest, timing
        self.count, self.rows, self.columns = count, rows, columns
        self.area, self.small = area, small
        geometry = nest.geometry
        self.load_x = timing.load3d(geometry.width.stride, geometry.out_width, to_l0b=True)
        self.fractal_cycles = timing.fractal_cycles(geometry.problem.dtype, geometry.problem.hf32)
        self.square_bytes = FRACTAL_BYTES * geometry.element_bytes // 2
        """Of 16 by 16 elements."""

    def without(self, part: "Tiles") -> "Tiles":
        names = ("count", "rows", "columns", "area", "small")
        rest = (excess(getattr(self, name), getattr(part, name)) for name in names)
        return Tiles(self.nest, self.timing, *rest)

    def cube(self, positions: Num) -> Num:
        """One step of each tile."""
        depth = self.fractal_cycles * ceil_div(positions, self.nest.geometry.block_channels)
        barriers = self.timing.chip.barrier_cycles * self.small
        return self.timing.cube.cycles(self.area * depth, self.count) + barriers

    def feed(self, positions: Num) -> Num:
        line = self.square_bytes * ceil_div(positions, 16)
        dy = self.timing.load_l0a.cycles(self.rows * line, self.count)
        return dy + self.load_x.cycles(self.columns * line, self.count)

    def turn(self, multiplied: Num, loaded: Num) -> Num:
        """With ping-pong, one step is multiplied while the next is loaded."""
        floor = self.timing.chip.step_floor_cycles * self.count
        return paced(self.nest, self.cube(multiplied), self.feed(loaded), floor)


def paced(nest: Nest, cube: Num, feed: Num, floor: Num) -> Num:
    return maximum(where(nest.tiling.pingpong, maximum(cube, feed), cube + feed), floor)


class Steps:
    """Times are those of a full row slice over all channel slices, unless named `core_`."""

    def __init__(self, nest: Nest, share: Share, graph: CostGraph) -> None:
        timing, tiling = graph.timing, nest.tiling
        self.count, full, last = nest.steps.count, nest.steps.full, nest.steps.last
        tiles, whole = _all_tiles(nest, timing), _whole_tiles(nest, timing)
        core_feed = self._add_edges(nest, tiles, share, graph)

        # Short tiles and the short last step are held up by the floor and by each other.
        even, into_last, out_of_last = (
            tiles.turn(*pair) for pair in ((full, full), (full, last), (last, full))
        )
        turn = maximum(whole.turn(full, full) + tiles.without(whole).turn(full, full), even)
        self.run = excess(self.count * turn + into_last + out_of_last, 2 * even)
        pipes = paced(nest, self.core_cube, core_feed, self.core_scalar)
        self.core_run = maximum(share.of_slice(self.run), pipes)
        self.pace = turn // tiles.count
        self.last_pace = excess(into_last + out_of_last, even) // tiles.count
        feed, floor = tiles.feed(full), timing.chip.step_floor_cycles * tiles.count
        ahead = tiling.pingpong * excess(even, maximum(feed, floor))
        self.slack = (excess(even, feed) + ahead) // tiles.count
        """How late a chunk may be before the cube notices."""

        writes = timing.atomic_add.cycles(nest.sum_bytes, tiles.count)
        loaded_early = (self.count > 1) * tiling.pingpong * excess(out_of_last, tiles.cube(last))
        alone = excess(writes + tiles.cube(full), even + loaded_early)
        self.write_wait = where(tiling.l0c_slots > 1, 0, alone)
        """What the cube waits for a lone L0C slot."""
        self.mean_write_wait = self.write_wait // tiles.count
        self.mean_write = writes // tiles.count
        self.mean_tile = self.run // tiles.count
        self.fill = tiling.pingpong * (minimum(feed, tiles.cube(full)) // tiles.count)
        """The one load or product that ping-pong cannot hide."""
        self.last_product = (tiles.feed(last) + tiles.cube(last)) // tiles.count

    def _add_edges(self, nest: Nest, tiles: Tiles, share: Share, graph: CostGraph) -> Num:
        """Returns the busiest core's time for loading L0."""
        geometry, timing, steps = nest.geometry, graph.timing, nest.steps
        block, slices = geometry.block_channels, nest.row_slices

        def in_plane(granule: Num, per_slice: Num) -> Num:
            return maximum(slices * per_slice, ceil_div(nest.plane_positions, granule))

        count = in_plane(nest.tiling.step_k, steps.count)
        depth = lines = in_plane(block, ceil_div(nest.positions, block))
        if block < 16:
            lines = in_plane(16, steps.total(lambda positions: ceil_div(positions, 16)))
        issued = share.of_plane(tiles.count * count)
        feed = total(
            graph.move(label, Place.L1, place, link, share.of_plane(size * lines), issued)
            for label, place, link, size in (
                ("dy", Place.L0A, timing.load_l0a, tiles.square_bytes * tiles.rows),
                ("x", Place.L0B, tiles.load_x, tiles.square_bytes * tiles.columns),
            )
        )
        products = share.of_plane(tiles.fractal_cycles * tiles.area * depth)
        barriers = timing.chip.barrier_cycles * share.of_plane(tiles.small * count)
        self.core_cube = graph.move(
            "products", Place.CUBE, Place.L0C, timing.cube, products, issued, extra_cycles=barriers
        )
        self.core_writes = graph.move(
            "atomic adds",
            Place.L0C,
            Place.L2,
            timing.atomic_add,
            share.of_slice(nest.sum_bytes),
            share.of_slice(tiles.count),
            chip_bytes=geometry.planes * nest.sum_bytes * slices,
        )
        self.core_scalar = timing.chip.step_floor_cycles * issued
        return feed


def _all_tiles(nest: Nest, timing: Timing) -> Tiles:
    dy, x = nest.dy, nest.x
    count = dy.tiles * x.tiles
    small = total(
        of_m * of_n * (m * n < SMALL_MMAD) for m, of_m in _classes(dy) for n, of_n in _classes(x)
    )
    small = maximum(small, count * (nest.tiling.tile_m * nest.tiling.tile_n < SMALL_MMAD))
    rows, columns = dy.fractals * x.tiles, x.fractals * dy.tiles
    return Tiles(nest, timing, count, rows, columns, dy.fractals * x.fractals, small)


def _classes(axis: Channels) -> tuple[tuple[Num, Num], ...]:
    """The size and number of the whole tiles, and of the short ones on average."""
    short = excess(axis.tiles, axis.whole_tiles)
    left = excess(axis.blocks * axis.taps, axis.whole_tiles * axis.tile)
    return (axis.tile * axis.block, axis.whole_tiles), (floor_div(left * axis.block, short), short)


def _whole_tiles(nest: Nest, timing: Timing) -> Tiles:
    tiling, count = nest.tiling, nest.dy.whole_tiles * nest.x.whole_tiles
    rows, columns = count * (tiling.tile_m // 16), count * (tiling.tile_n // 16)
    small = count * (tiling.tile_m * tiling.tile_n < SMALL_MMAD)
    return Tiles(nest, timing, count, rows, columns, rows * (tiling.tile_n // 16), small)
