"""The objective against the replay, on the bundled networks.

For each layer: the objective's error at its own optimum, and what a local search on the replay
gains from there. A neighbour has one variable moved to any option, and at most one more nudged;
for each variable, the few neighbours that the objective likes best are replayed.

    python benchmarks/accuracy.py [OPERATOR WORD ...] [--every N] [--no-search] [--verbose]
"""

import argparse
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from layers import by_operator
from measure import header, row

from tilesat.models.kernel import Kernel
from tilesat.models.problem import Problem
from tilesat.models.registry import kernel_for
from tilesat.models.replay.outcome import ReplayMode
from tilesat.solver.arithmetic import LOW
from tilesat.solver.boxes import Boxes
from tilesat.solver.formulation import Formulation
from tilesat.solver.intervals import Evaluator
from tilesat.solver.screen import Screen

_MOST_MOVES = 6
_REPLAYED_PER_VARIABLE = 4


def neighbours(options: Boxes, sizes: list[int]) -> Iterator[Boxes]:
    """For each variable: all its other options, alone and with each later variable nudged."""
    for position, size in enumerate(sizes):
        moved = options.repeat(size, axis=1)
        moved[position] = np.arange(size)
        moved = moved[:, moved[position] != options[position]]
        variants = [moved]
        for other in range(position + 1, len(sizes)):
            current = int(options[other, 0])
            for option in {0, current - 1, current + 1, (current + 1) // 2 - 1, 2 * current + 1}:
                if 0 <= option < sizes[other] and option != current:
                    variants.append(moved.copy())
                    variants[-1][other] = option
        yield np.concatenate(variants, axis=1)


def measure(problem: Problem, local_search: bool) -> tuple[float, float]:
    kernel: Kernel[Any] = kernel_for(problem)
    model = Formulation(kernel)
    screen = Screen(model, model.measures["cycles"], model.constraints)
    screen.run(math.inf)
    assert screen.incumbent is not None, problem
    outputs = [model.measures["cycles"], *model.fields.values(), *model.constraints]
    evaluator = Evaluator(model.space.pool, [(x, LOW) for x in outputs])
    program = evaluator.program(screen.sieve.ladder.stages[-1])
    sizes = [variable.size for variable in model.space.variables]
    replayed: dict[tuple[int, ...], float] = {}

    def replay(values: tuple[int, ...]) -> float:
        if values not in replayed:
            fields = dict(zip(model.fields, values, strict=True))
            replayed[values] = np.inf
            if model.passes_walked_checks(fields):
                replayed[values] = kernel.replay(kernel.read(fields), ReplayMode(False)).cycles
        return replayed[values]

    def candidates(boxes: Boxes) -> Iterator[tuple[float, Boxes]]:
        """The legal neighbours that the objective likes best, timed on the replay."""
        table = program.table(boxes)
        fields_end = 1 + len(model.fields)
        legal = table[fields_end:].all(axis=0).nonzero()[0]
        for i in legal[table[0, legal].argsort(kind="stable")][:_REPLAYED_PER_VARIABLE]:
            yield replay(tuple(map(int, table[1:fields_end, i]))), boxes[:, [i]]

    start = best = replay(tuple(screen.incumbent.fields.values()))
    options = screen.incumbent.options
    for _ in range(_MOST_MOVES if local_search else 0):
        around = [found for boxes in neighbours(options, sizes) for found in candidates(boxes)]
        cycles, moved = min(around, key=lambda pair: pair[0], default=(best, options))
        if cycles >= best:
            break
        best, options = cycles, moved
    return screen.incumbent.value / start - 1, start / best - 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="*")
    parser.add_argument("--every", type=int, default=1, help="take every Nth layer")
    parser.add_argument("--no-search", action="store_true")
    parser.add_argument("--verbose", action="store_true")
    arguments = parser.parse_args()
    header("operator", "layers", "median error", "p90", "worst", "local search gains", "at most")
    for operator, layers in by_operator(arguments.operators).items():
        rows = []
        for problem in layers[:: arguments.every]:
            rows.append(measure(problem, not arguments.no_search))
            if arguments.verbose:
                print(f"{rows[-1][0]:+7.1%} {rows[-1][1]:6.1%}  {problem.shape}")
        errors, gains = np.abs(rows).T
        figures = (*np.percentile(errors, (50, 90, 100)), gains.mean(), gains.max())
        row(operator, len(rows), *(f"{x:.1%}" for x in figures))


if __name__ == "__main__":
    main()
