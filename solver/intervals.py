"""Turns a model's expressions into programs that evaluate them on many boxes at once."""

from collections.abc import Iterable, Sequence

import numpy as np

from tilesat.models.expr import IMPLIED_OPS, Expr, Num, Pool, Table
from tilesat.solver.arithmetic import EXACT, HIGH, LOW, Array, interval_recipes
from tilesat.solver.boxes import Boxes, Stage
from tilesat.solver.program import Lookup, Program, Step

Goal = tuple[Num, int]
"""An expression and the end of its interval that is wanted."""


# How to compute a node: the goals that it serves, the variables that it reads and depends on (all
# as bit masks), its exact step, each end's goals and step, and the step that frees its operands.
# A plain tuple, since Python builds and unpacks those far faster than named ones.
_Planned = tuple[int, int, int, Step, list[tuple[int, Step]], Step | None]

_ALL_GOALS = -1
_TRUTHS = np.array(False), np.array(True)


def _scalar(value: int) -> Array:
    """NumPy takes an array without axes faster than a number."""
    return np.array(float(value))


class Evaluator:
    """Plans once for all `goals`; `program` then picks the steps for a stage and some of them.

    Node i keeps the ends of its interval in registers 2i and 2i + 1; constants follow.
    """

    def __init__(self, pool: Pool, goals: Sequence[Goal]) -> None:
        self._constants: list[Array] = []
        for node in pool.nodes:
            self._constants += _TRUTHS if node.is_truth else (_scalar(node.low), _scalar(node.high))
        self._node_registers = len(self._constants)
        self._constant_registers: dict[int, int] = {}
        # For each register, the goals that need it.
        self._serves = [0] * self._node_registers
        self._results = [self._register(x) + end for x, end in goals]
        for goal, register in enumerate(self._results):
            self._serves[register] |= 1 << goal
        self._tables: list[tuple[Table, Array, int]] = []
        self._plan: list[_Planned] = []
        # Backwards, so the first node seen to need a register is the last to read it.
        for node in reversed(pool.nodes):
            if needed_by := self._serves[2 * node.index] | self._serves[2 * node.index + 1]:
                self._add_to_plan(node, needed_by)
        self._plan.reverse()

    def _register(self, x: Num) -> int:
        if isinstance(x, Expr):
            return 2 * x.index
        if x not in self._constant_registers:
            self._constant_registers[x] = len(self._constants)
            self._constants += [_scalar(x)] * 2
            self._serves += (_ALL_GOALS, _ALL_GOALS)
        return self._constant_registers[x]

    def _add_to_plan(self, node: Expr, goals: int) -> None:
        if isinstance(node, Table):
            values = node.values if node.is_truth else node.values.astype(np.float64)
            self._tables.append((node, values, goals))
            return
        serves, low = self._serves, 2 * node.index
        arguments = list(map(self._register, node.args))
        last_read: list[int] = []
        for register in arguments:
            if not (serves[register] or serves[register + 1]):
                last_read += (register, register + 1)
        ends: list[tuple[int, Step]] = []
        for end, (function, sources) in enumerate(interval_recipes(node), low):
            if needed_by := serves[end]:
                operands = []
                for position, side in sources:
                    operands.append(register := arguments[position] + side)
                    serves[register] |= needed_by
                ends.append((needed_by, (function, operands, end, end)))
        exact = (
            EXACT[node.op],
            arguments[:1] if node.op in IMPLIED_OPS else arguments,
            low,
            low + 1,
        )
        free = (None, last_read, 0, 0) if last_read else None
        self._plan.append((goals, node.reads, node.depends, exact, ends, free))

    def program(self, stage: Stage, goals: Iterable[int] | None = None) -> Program:
        """For the goals with these numbers, or all. Exact values are computed only once."""
        chosen = list(range(len(self._results)) if goals is None else goals)
        wanted = sum(1 << goal for goal in chosen)
        if not wanted:
            return Program([], [], [], [])
        _, touched, undecided = stage
        steps: list[Step] = []
        for serves, reads, depends, exact, ends, free in self._plan:
            if serves & wanted and reads & touched:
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
            for table, values, serves in self._tables
            if serves & wanted and table.depends & touched
            for lookup in _lookups(table, values, stage)
        ]
        results = [self._results[goal] for goal in chosen]
        return Program(self._constants, lookups, steps, results)

    def ranges(self, stage: Stage, boxes: Boxes) -> list[tuple[int, int]]:
        """For each node, a range that holds its value in all the boxes."""
        ends = self.program(stage).all_registers(boxes)[: self._node_registers]
        if boxes.shape[1] == 1:
            values = [int(end.item()) for end in ends]
            return list(zip(values[LOW::2], values[HIGH::2], strict=True))
        pairs = zip(ends[LOW::2], ends[HIGH::2], strict=True)
        return [(int(low.min()), int(high.max())) for low, high in pairs]


def _lookups(table: Table, values: Array, stage: Stage) -> list[Lookup]:
    low = 2 * table.index
    positions = [variable.position for variable in table.variables]
    if not table.depends & stage.undecided:
        return [(values, positions, low, low + 1)]
    lookups: list[Lookup] = []
    for end, pick in ((LOW, np.minimum), (HIGH, np.maximum)):
        extremes = values
        for axis, position in enumerate(positions):
            extremes = pick.reduceat(extremes, stage.starts[position], axis)
        lookups.append((extremes, positions, low + end, low + end))
    return lookups
