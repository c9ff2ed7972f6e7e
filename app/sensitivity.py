"""How far a gain depends on the constants that are only guessed."""

from itertools import product
from typing import NamedTuple

from tilesat.assessment import Costing
from tilesat.models.chip import EVIDENCE, Chip
from tilesat.models.errors import InputError
from tilesat.models.registry import kernel_for

# The guess that we know most about, scalar work per step, is reported from 0.28 to 2.25 times ours.
FACTORS = (0.25, 2.25)


class Sensitivity(NamedTuple):
    """The speed-up of the same two tilings as every guessed constant takes either extreme."""

    low: float
    high: float
    most_sensitive_to: str | None

    @property
    def safe(self) -> bool:
        """Ours stays the faster tiling throughout."""
        return self.low > 1


def _extremes(chip: Chip, name: str) -> list[float]:
    value = getattr(chip, name)
    extremes = []
    for factor in FACTORS:
        scaled = type(value)(value * factor)
        try:
            chip.replace(**{name: scaled})
        except InputError:
            scaled = value
        extremes.append(scaled)
    return extremes


def sensitivity(ours: Costing, theirs: Costing, target: str | None) -> Sensitivity:
    problem, chip = ours.kernel.problem, ours.kernel.chip

    def cycles(changes: dict[str, float]) -> tuple[int, int]:
        kernel = kernel_for(problem, chip.replace(**changes), target)
        return Costing(kernel, ours.tiling).cycles, Costing(kernel, theirs.tiling).cycles

    def speedup(changes: dict[str, float]) -> float:
        our_cycles, their_cycles = cycles(changes)
        return their_cycles / our_cycles

    guessed = [name for name, evidence in EVIDENCE.items() if evidence.standing == "guessed"]
    ranges = {name: _extremes(chip, name) for name in guessed}
    alone = {name: [cycles({name: value}) for value in values] for name, values in ranges.items()}
    relevant = [name for name in guessed if set(alone[name]) != {(ours.cycles, theirs.cycles)}]
    ratios = {name: [b / a for a, b in alone[name]] for name in relevant}
    speedups = [theirs.cycles / ours.cycles, *(ratio for pair in ratios.values() for ratio in pair)]
    for corner in product(*(ranges[name] for name in relevant)):
        speedups.append(speedup(dict(zip(relevant, corner, strict=True))))
    strongest = max(relevant, key=lambda name: max(ratios[name]) - min(ratios[name]), default=None)
    return Sensitivity(min(speedups), max(speedups), strongest)
