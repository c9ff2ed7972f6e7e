"""The data-movement cost graph, from which both objectives are computed."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import networkx as nx

from tilesat.models.expr import Num, total
from tilesat.models.timing import Link, Pipe, Timing


class Place(StrEnum):
    HBM = "HBM"
    L2 = "L2"
    L1 = "L1"
    L0A = "L0A"
    L0B = "L0B"
    BIAS_TABLE = "BT"
    CUBE = "cube"
    L0C = "L0C"


class Transfer(NamedTuple):
    """An edge: what the busiest core moves in one round of its work, and how long that takes."""

    label: str
    source: Place
    target: Place
    link: Link
    size: Num
    instructions: Num
    cycles: Num
    chip_bytes: Num
    """Global-memory bytes of all cores and rounds; 0 for a transfer inside the core."""


class CostGraph:
    """Memories and the cube as nodes, transfers as edges.

    The busiest core does `rounds` equal rounds of work: images, tasks or calls.
    """

    def __init__(self, timing: Timing, rounds: Num = 1, spilled_bytes: Num = 0) -> None:
        self.timing = timing
        self.rounds = rounds
        self.graph: nx.MultiDiGraph[Place] = nx.MultiDiGraph()
        self.graph.add_edge(Place.HBM, Place.L2, "spill", chip_bytes=spilled_bytes)

    def move(
        self,
        label: str,
        source: Place,
        target: Place,
        link: Link,
        size: Num,
        instructions: Num,
        *,
        bursts: Num = 0,
        chip_bytes: Num = 0,
        extra_cycles: Num = 0,
    ) -> Num:
        """Add an edge and return its cycles in one round."""
        cycles = link.cycles(size, instructions, bursts) + extra_cycles
        transfer = Transfer(label, source, target, link, size, instructions, cycles, chip_bytes)
        self.graph.add_edge(source, target, label, transfer=transfer)
        return cycles

    def transfers(self) -> Iterator[Transfer]:
        return (edge["transfer"] for *_, edge in self.graph.edges.data() if "transfer" in edge)

    def busy(self, pipe: Pipe) -> Num:
        """Cycles of one round that `pipe` spends working."""
        return total(edge.cycles for edge in self.transfers() if edge.link.pipe is pipe)

    @property
    def spilled_bytes(self) -> Num:
        spilled: Num = self.graph.edges[Place.HBM, Place.L2, "spill"]["chip_bytes"]
        return spilled

    @property
    def traffic(self) -> Num:
        """Bytes that all cores read from and write to global memory."""
        touching = (e for e in self.transfers() if Place.L2 in (e.source, e.target))
        return total(edge.chip_bytes for edge in touching)


class Buffer(NamedTuple):
    """How full an on-chip buffer is, in bytes."""

    place: Place
    used: Num
    capacity: int


@dataclass(frozen=True)
class Cost:
    """Everything that the model says about one tiling, or about all of them as expressions."""

    graph: CostGraph
    core_cycles: Num
    """The busiest core's time: its pipes, combined by how the buffers let them overlap."""
    buffers: tuple[Buffer, ...]
    scalar_cycles: Num = 0
    """That core's scalar work, over all rounds."""

    @property
    def cycles(self) -> Num:
        return self.graph.timing.on_chip(self.core_cycles, self.graph.spilled_bytes)

    def measures(self) -> dict[str, Num]:
        """What a user can minimise or bound, beside the tiling's fields."""
        return {
            "cycles": self.cycles,
            "traffic": self.graph.traffic,
            "l1_bytes": total(b.used for b in self.buffers if b.place is Place.L1),
            "busy_cores": self.graph.timing.busy_cores,
        }
