"""Evaluates a model's expressions on many boxes at once."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tilesat.models.expr import IMPLIED_OPS, Expr, Num, Pool, Table
from tilesat.solver.arithmetic import EXACT, HIGH, LOW, Array, interval_recipes
from tilesat.solver.boxes import Boxes, Ladder

Goal = tuple[Num, int]
"""An expression and the end of its interval that is wanted."""
_EndRecipe = tuple[int, Callable[..., Array], list[int]]


class _Lookup(NamedTuple):
    values: Array
    positions: tuple[int, ...]
    target: int
    twin: int
    """The register of the other end if the value is exact, else `target` again."""


class Program(NamedTuple):
    """The NumPy calls that compute some goals at one stage."""

    constants: list[Array]
    lookups: list[_Lookup]
    steps: list[tuple[Callable[..., Array], list[int], int, int, list[int]]]
    results: list[int]

    def run(self, boxes: Boxes) -> list[Array]:
        """One array, or one scalar for all boxes, for each goal."""
        registers = self.constants.copy()
        runs = boxes.astype(np.intp)
        for values, positions, target, twin in self.lookups:
            index = runs[positions[0]] if len(positions) == 1 else tuple(runs[list(positions)])
            registers[target] = registers[twin] = values[index]
        for function, operands, target, twin, finished in self.steps:
            if len(operands) == 2:
                value = function(registers[operands[0]], registers[operands[1]])
            else:
                value = function(*[registers[operand] for operand in operands])
            registers[target] = registers[twin] = value
            # Dropping arrays early lets the allocator hand out memory that is still in cache.
            for register in finished:
                registers[register] = None
        return [registers[result] for result in self.results]


class Evaluator:
    """Node i keeps the ends of its interval in registers 2i and 2i + 1; constants follow."""

    def __init__(self, pool: Pool, ladder: Ladder) -> None:
        self._nodes = list(pool.nodes)
        self._ladder = ladder
        self._constants: list[Array] = []
        self._constant_registers: dict[int, int] = {}
        self._reads: list[int] = []
        self._table_values: dict[int, Array] = {}
        for node in self._nodes:
            kind = np.bool_ if node.is_truth else np.float64
            self._constants += (kind(node.low), kind(node.high))
        self._recipes: list[list[_EndRecipe]] = [[] for _ in self._nodes]
        self._arguments = []
        for node in self._nodes:
            reads = node.depends
            for arg in node.args:
                if isinstance(arg, Expr):
                    reads |= self._reads[arg.index]
            self._reads.append(reads)
            self._arguments.append([self._register(arg) for arg in node.args])

    def _register(self, x: Num) -> int:
        if isinstance(x, Expr):
            return 2 * x.index
        if x not in self._constant_registers:
            self._constant_registers[x] = len(self._constants)
            self._constants += [np.array(float(x))] * 2
        return self._constant_registers[x]

    def compile(self, level: int, goals: Sequence[Goal]) -> Program:
        """Only the ends that the goals need are computed, and exact values only once."""
        stage = self._ladder.stages[level]
        results = [self._register(x) + end for x, end in goals]
        needed = bytearray(len(self._constants))
        for register in results:
            needed[register] = True
        lookups: list[_Lookup] = []
        steps = []
        # Backwards, so the first step seen to need a register is the last to read it.
        last = max((x.index for x, _ in goals if isinstance(x, Expr)), default=-1)
        for index in range(last, -1, -1):
            low = 2 * index
            if not (needed[low] or needed[low + 1]) or not self._reads[index] & stage.touched:
                continue
            node = self._nodes[index]
            if isinstance(node, Table):
                lookups += self._lookups(node, level, needed)
            elif node.depends & stage.undecided:
                for end, function, operands in self._recipes[index] or self._prepare(node):
                    if needed[end]:
                        finished = []
                        for register in operands:
                            if not needed[register]:
                                needed[register] = True
                                finished.append(register)
                        steps.append((function, operands, end, end, finished))
            else:
                operands = self._arguments[index][: 1 if node.op in IMPLIED_OPS else None]
                finished = []
                for register in operands:
                    for end in (register, register + 1):
                        if not needed[end]:
                            needed[end] = True
                            finished.append(end)
                steps.append((EXACT[node.op], operands, low, low + 1, finished))
        steps.reverse()
        return Program(self._constants, lookups, steps, results)

    def _prepare(self, node: Expr) -> list[_EndRecipe]:
        arguments = self._arguments[node.index]
        self._recipes[node.index] = [
            (end, function, [arguments[position] + side for position, side in sources])
            for end, (function, sources) in enumerate(interval_recipes(node), 2 * node.index)
        ]
        return self._recipes[node.index]

    def _lookups(self, table: Table, level: int, needed: bytearray) -> list[_Lookup]:
        stage, low = self._ladder.stages[level], 2 * table.index
        if table.index not in self._table_values:
            kind = np.bool_ if table.is_truth else np.float64
            self._table_values[table.index] = table.values.astype(kind)
        values = self._table_values[table.index]
        positions = tuple(variable.position for variable in table.variables)
        if not table.depends & stage.undecided:
            return [_Lookup(values, positions, low, low + 1)]
        lookups = []
        for end, pick in ((LOW, np.minimum), (HIGH, np.maximum)):
            if needed[low + end]:
                extremes = values
                for axis, position in enumerate(positions):
                    extremes = pick.reduceat(extremes, stage.starts[position], axis)
                lookups.append(_Lookup(extremes, positions, low + end, low + end))
        return lookups
