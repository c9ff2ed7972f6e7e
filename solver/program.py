"""A straight list of NumPy calls that bounds some expressions on many boxes at once."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilesat.solver.arithmetic import HIGH, LOW, Array
from tilesat.solver.boxes import Boxes, Brood

Step = tuple[Callable[..., Array] | None, Sequence[int], int, int]
"""A function, its operands' registers, and the two registers that get the value: both ends of an
interval if it is exact, else the same one twice. With no function, the step frees its operands."""
Lookup = tuple[Array, Sequence[int], int, int]
"""A table's values, the variables that index it, and the two registers."""

# The function that tightens each end of an interval: either operand alone is a bound too.
_TIGHTER = (np.maximum, np.minimum)


class Program(NamedTuple):
    """Registers start with the ends that hold for every box, and steps only tighten them."""

    constants: list[Array]
    lookups: list[Lookup]
    steps: list[Step]
    results: list[int]

    def run(self, boxes: Boxes | Brood) -> list[Array]:
        """One array, or one scalar for all boxes, for each goal."""
        registers = self._registers(boxes, self.steps)
        return [registers[result] for result in self.results]

    def table(self, boxes: Boxes) -> NDArray[np.int64]:
        """A row for each goal and a column for each box."""
        table = np.empty((len(self.results), boxes.shape[1]), np.int64)
        for row, values in zip(table, self.run(boxes), strict=True):
            # Only a hopeless tiling's cost can pass 64 bits, and it stays hopeless.
            row[:] = np.minimum(values, 2.0**62)
        return table

    def all_registers(self, boxes: Boxes) -> list[Array]:
        return self._registers(boxes, [step for step in self.steps if step[0] is not None])

    def _registers(self, boxes: Boxes | Brood, steps: list[Step]) -> list[Array]:
        registers = self.constants.copy()
        used = {position for lookup in self.lookups for position in lookup[1]}
        runs = {position: boxes[position].astype(np.intp) for position in used}
        for values, positions, target, twin in self.lookups:
            index = runs[positions[0]] if len(positions) == 1 else tuple(map(runs.get, positions))
            registers[target] = registers[twin] = values[index]
        for function, operands, target, twin in steps:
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

    def slimmed(self, sample: Boxes) -> "Program":
        """Without the steps that do nothing for `sample`: often two in three.

        For other boxes a bound may come out looser, but it holds, and what was exact stays exact.
        """
        values, needed = self.all_registers(sample), set(self.results)
        read, steps = {register // 2 for register in needed}, list[Step]()
        for step in reversed(self.steps):
            function, operands, target, twin = step
            if function is None or not (target in needed or twin in needed):
                continue
            decisive: list[int] = []
            if target == twin:
                if _same(values[target], self.constants[target]):
                    continue
                if function is _TIGHTER[target % 2]:
                    decisive = [i for i in operands if _same(values[i], values[target])][:1]
            needed.update(decisive or operands)
            if last_read := {register // 2 for register in operands} - read:
                steps.append((None, [2 * i + end for i in last_read for end in (LOW, HIGH)], 0, 0))
                read |= last_read
            steps.append(step)
        lookups = [lookup for lookup in self.lookups if not needed.isdisjoint(lookup[2:])]
        return Program(self.constants, lookups, steps[::-1], self.results)


def _same(a: Array, b: Array) -> bool:
    return not np.count_nonzero(a != b)
