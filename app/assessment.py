"""One tiling, judged and costed in plain integers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, cast

from tilesat.models.costgraph import Cost
from tilesat.models.kernel import Fields, Kernel, Loop
from tilesat.models.rules import Violation, violations
from tilesat.models.timing import Pipe

_MACS_PER_CYCLE = {"int8": 8192, "float32": 2048}
_MACS_PER_CYCLE_16_BIT = 4096


class Flow(NamedTuple):
    """An edge of the cost graph, over all the work of the busiest core."""

    label: str
    source: str
    target: str
    pipe: str
    size: int
    """Bytes; for the cube, cycles of products."""
    instructions: int
    cycles: int


class Occupancy(NamedTuple):
    buffer: str
    used: int
    capacity: int


@dataclass(frozen=True)
class Costing:
    """What the model says of a tiling. Times are modelled, never measured."""

    kernel: Kernel[Any]
    tiling: Any

    @cached_property
    def _cost(self) -> Cost:
        return self.kernel.cost(self.tiling)

    @cached_property
    def measures(self) -> dict[str, int]:
        return cast("dict[str, int]", self._cost.measures())

    @property
    def cycles(self) -> int:
        return self.measures["cycles"]

    @property
    def traffic(self) -> int:
        return self.measures["traffic"]

    @property
    def busy_cores(self) -> int:
        return self.measures["busy_cores"]

    @property
    def time_us(self) -> float:
        return self.kernel.chip.microseconds(self.cycles)

    @property
    def spilled_bytes(self) -> int:
        return cast("int", self._cost.graph.spilled_bytes)

    @cached_property
    def flows(self) -> list[Flow]:
        graph = self._cost.graph
        flows = []
        for edge in graph.transfers():
            amounts = (edge.size, edge.instructions, edge.cycles)
            size, instructions, cycles = (cast("int", x * graph.rounds) for x in amounts)
            if cycles:
                ends = (edge.source.value, edge.target.value, edge.link.pipe.value)
                flows.append(Flow(edge.label, *ends, size, instructions, cycles))
        return flows

    @cached_property
    def pipes(self) -> dict[str, int]:
        """Busy cycles of each pipe of the busiest core, of its scalar unit, and of HBM."""
        graph = self._cost.graph
        busy = {pipe.value: graph.busy(pipe) * graph.rounds for pipe in Pipe}
        busy["scalar"] = self._cost.scalar_cycles
        busy["HBM"] = self.spilled_bytes // graph.timing.hbm_rate
        return cast("dict[str, int]", busy)

    @property
    def bottleneck(self) -> str:
        return max(self.pipes, key=self.pipes.__getitem__)

    @property
    def buffers(self) -> list[Occupancy]:
        return [
            Occupancy(b.place.value, cast("int", b.used), b.capacity) for b in self._cost.buffers
        ]

    @property
    def loops(self) -> list[Loop]:
        return self.kernel.loop_nest(self.tiling)

    @property
    def peak_macs_per_cycle(self) -> float:
        problem = self.kernel.problem
        per_core = _MACS_PER_CYCLE.get(problem.dtype, _MACS_PER_CYCLE_16_BIT)
        slowdown = self._cost.graph.timing.fractal_cycles(problem.dtype, problem.hf32)
        return self.kernel.cores * per_core / slowdown

    @property
    def cube_utilisation(self) -> float:
        """The share of the time that the cubes of all cores spend multiplying."""
        return self.kernel.cube_macs / (self.peak_macs_per_cycle * self.cycles)


@dataclass(frozen=True)
class Assessment:
    """`costing` is None for a tiling whose fields are out of range."""

    tiling: dict[str, int]
    violations: list[Violation]
    costing: Costing | None

    @property
    def legal(self) -> bool:
        return not self.violations

    @property
    def cycles(self) -> int | None:
        return self.costing.cycles if self.costing else None

    @property
    def comparable(self) -> bool:
        """Whether the kernel gives the right output, so that its time means something."""
        if self.costing is None:
            return False
        harmless = {rule.name for rule in self.costing.kernel.rules if rule.harmless}
        return all(violation.rule in harmless for violation in self.violations)

    @cached_property
    def counters(self) -> dict[str, int] | None:
        costing = self.costing
        if costing is None or not (self.legal or costing.kernel.counts_illegal_tilings):
            return None
        return costing.kernel.counters(costing.tiling)


def as_searched(kernel: Kernel[Any], free_fields: Fields) -> Assessment:
    """A search's answer, which it has already judged legal in plain integers."""
    tiling = kernel.read(free_fields)
    return Assessment(kernel.all_fields(tiling), [], Costing(kernel, tiling))


def assess(kernel: Kernel[Any], fields: Fields) -> Assessment:
    if out_of_range := violations(kernel.range_checks(fields)):
        return Assessment(dict(fields), out_of_range, None)
    return Assessment(dict(fields), kernel.violations(fields), Costing(kernel, kernel.read(fields)))
