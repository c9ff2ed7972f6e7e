"""Evaluates a model's expressions on many boxes at once."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilesat.models.expr import IMPLIED_OPS, Expr, Num, Pool, Table
from tilesat.solver.arithmetic import EXACT, HIGH, LOW, Array, interval_recipes
from tilesat.solver.boxes import Boxes, Stage

Goal = tuple[Num, int]
"""An expression and the end of its interval that is wanted."""

# A function, its operands' registers, and the two registers that get the value: both ends if it
# is exact. With no function, the step frees its operands.
_Step = tuple[Callable[..., Array] | None, Sequence[int], int, int]
# A table's values, the variables that index it, and the two registers.
_Lookup = tuple[Array, Sequence[int], int, int]


class Program(NamedTuple):
    """The NumPy calls that compute some goals at one stage."""

    constants: list[Array]
    positions: set[int]
    lookups: list[_Lookup]
    steps: list[_Step]
    results: list[int]

    def run(self, boxes: Boxes) -> list[Array]:
        """One array, or one scalar for all boxes, for each goal."""
        registers = self.registers(boxes)
        return [registers[result] for result in self.results]

    def table(self, boxes: Boxes) -> NDArray[np.int64]:
        """A row for each goal and a column for each box."""
        table = np.empty((len(self.results), boxes.shape[1]), np.int64)
        for row, values in zip(table, self.run(boxes), strict=True):
            # Only a hopeless tiling's cost can pass 64 bits, and it stays hopeless.
            row[:] = np.minimum(values, 2.0**62)
        return table

    def registers(self, boxes: Boxes) -> list[Array]:
        registers = self.constants.copy()
        runs = {position: boxes[position].astype(np.intp) for position in self.positions}
        for values, positions, target, twin in self.lookups:
            index = runs[positions[0]] if len(positions) == 1 else tuple(map(runs.get, positions))
            registers[target] = registers[twin] = values[index]
        for function, operands, target, twin in self.steps:
            if function is None:
                # So that the allocator hands out memory that is still in cache.
                for register in operands:
                    registers[register] = None
            elif len(operands) == 2:
                first, second = operands
                registers[target] = registers[twin] = function(registers[first], registers[second])
            else:
                registers[target] = registers[twin] = function(*[registers[i] for i in operands])
        return registers


class _Planned(NamedTuple):
    """How to compute a node. The masks have a bit for each goal, or for each variable."""

    serves: int
    reads: int
    depends: int
    exact: _Step
    ends: list[tuple[int, _Step]]
    """For each end of the interval that some goal needs: those goals, and the step."""
    free: _Step | None


class Evaluator:
    """Plans once for all `goals`; `program` then picks the steps for a stage and some of them.

    Node i keeps the ends of its interval in registers 2i and 2i + 1; constants follow.
    """

    def __init__(self, pool: Pool, goals: Sequence[Goal]) -> None:
        self._constants: list[Array] = []
        self._constant_registers: dict[int, int] = {}
        for node in pool.nodes:
            kind = np.bool_ if node.is_truth else np.float64
            self._constants += (kind(node.low), kind(node.high))
        self._node_registers = len(self._constants)
        self._results = [self._register(x) + end for x, end in goals]
        self._tables: list[tuple[Table, Array, Sequence[int]]] = []
        self._plan: list[_Planned] = []
        self._make_plan(pool.nodes)

    def _register(self, x: Num) -> int:
        if isinstance(x, Expr):
            return 2 * x.index
        if x not in self._constant_registers:
            self._constant_registers[x] = len(self._constants)
            self._constants += [np.array(float(x))] * 2
        return self._constant_registers[x]

    def _make_plan(self, nodes: Sequence[Expr]) -> None:
        size = self._node_registers
        serves = [0] * size
        for goal, register in enumerate(self._results):
            if register < size:
                serves[register] |= 1 << goal
        # Backwards, so the first node seen to need a register is the last to read it.
        for node in reversed(nodes):
            low = 2 * node.index
            if not (goals := serves[low] | serves[low + 1]):
                continue
            if isinstance(node, Table):
                values = node.values if node.is_truth else node.values.astype(np.float64)
                self._tables.append((node, values, serves[low : low + 2]))
                continue
            arguments = [self._register(arg) for arg in node.args]
            last_read = [
                end
                for register in arguments
                if register < size and not serves[register] | serves[register + 1]
                for end in (register, register + 1)
            ]
            ends: list[tuple[int, _Step]] = []
            for end, (function, sources) in enumerate(interval_recipes(node), low):
                if needed_by := serves[end]:
                    operands = [arguments[position] + side for position, side in sources]
                    for register in operands:
                        if register < size:
                            serves[register] |= needed_by
                    ends.append((needed_by, (function, operands, end, end)))
            exact = (EXACT[node.op], arguments[: 1 if node.op in IMPLIED_OPS else 3], low, low + 1)
            free = (None, last_read, 0, 0) if last_read else None
            self._plan.append(_Planned(goals, node.reads, node.depends, exact, ends, free))
        self._plan.reverse()

    def program(self, stage: Stage, goals: Iterable[int] | None = None) -> Program:
        """For the goals with these numbers, or all. Exact values are computed only once."""
        chosen = list(range(len(self._results)) if goals is None else goals)
        wanted = sum(1 << goal for goal in chosen)
        if not wanted:
            return Program([], set(), [], [], [])
        _, touched, undecided = stage
        steps: list[_Step] = []
        for _, reads, depends, exact, ends, free in [p for p in self._plan if p[0] & wanted]:
            if reads & touched:
                if depends & undecided:
                    for needed_by, step in ends:
                        if needed_by & wanted:
                            steps.append(step)
                else:
                    steps.append(exact)
                if free:
                    steps.append(free)
        lookups = [
            lookup
            for table, values, serves_ends in self._tables
            if table.depends & touched and (serves_ends[LOW] | serves_ends[HIGH]) & wanted
            for lookup in _lookups(table, values, stage)
        ]
        positions = {position for lookup in lookups for position in lookup[1]}
        results = [self._results[goal] for goal in chosen]
        return Program(self._constants, positions, lookups, steps, results)

    def ranges(self, stage: Stage, boxes: Boxes) -> list[tuple[int, int]]:
        """For each node, a range that holds its value in all the boxes."""
        program = self.program(stage)
        keeping = program._replace(steps=[step for step in program.steps if step[0] is not None])
        ends = keeping.registers(boxes)[: self._node_registers]
        if boxes.shape[1] == 1:
            values = [int(end.item()) for end in ends]
            return list(zip(values[LOW::2], values[HIGH::2], strict=True))
        pairs = zip(ends[LOW::2], ends[HIGH::2], strict=True)
        return [(int(low.min()), int(high.max())) for low, high in pairs]


def _lookups(table: Table, values: Array, stage: Stage) -> list[_Lookup]:
    low = 2 * table.index
    positions = [variable.position for variable in table.variables]
    if not table.depends & stage.undecided:
        return [(values, positions, low, low + 1)]
    lookups: list[_Lookup] = []
    for end, pick in ((LOW, np.minimum), (HIGH, np.maximum)):
        extremes = values
        for axis, position in enumerate(positions):
            extremes = pick.reduceat(extremes, stage.starts[position], axis)
        lookups.append((extremes, positions, low + end, low + end))
    return lookups
