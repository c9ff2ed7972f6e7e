"""`estimate`: the time of a given tiling, legal or not, on the model that the optimiser uses."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Annotated, Any, NamedTuple, cast

import numpy as np
from msgspec import Meta
from numpy.typing import ArrayLike

from tilesat.arguments import ChipLike, given_chip, given_problem
from tilesat.models.chip import Chip
from tilesat.models.errors import InputError, not_covered
from tilesat.models.gemm import pipes
from tilesat.models.gemm.measured import grid_schedule, is_grid_tiling
from tilesat.models.gemm.schedule import Schedule
from tilesat.models.kernel import Fields
from tilesat.models.limits import require_within_limits
from tilesat.models.problem import Gemm, Problem
from tilesat.models.registry import kernel_for
from tilesat.models.rules import violations
from tilesat.models.values import checked
from tilesat.records import Record, record_from_json

_Time = Annotated[float, Meta(ge=0, le=1e12)]
# A shorter time, such as 0, only stands in for one that was not measured.
_SHORTEST_US = 1e-3
_Clock = Annotated[float, Meta(ge=1, le=10**5)]


class Estimate(NamedTuple):
    problem: Problem
    cycles: int
    time_us: float
    measured_us: float | None = None

    @property
    def error(self) -> float | None:
        """The modelled time over the measured one, less 1."""
        return None if self.measured_us is None else self.time_us / self.measured_us - 1

    def to_json(self) -> dict[str, Any]:
        line = {"problem": self.problem.to_record(), "time_us": self.time_us, "cycles": self.cycles}
        if self.measured_us is None:
            return line
        return line | {"measured_us": self.measured_us, "error": self.error}


@dataclass(frozen=True)
class Row:
    """A record's tiling, read once so that it can be timed on many chips."""

    record: Record
    fields: Fields
    schedule: Schedule | None
    """For a GEMM given as a grid of cores; None for a tiling under CANN's names."""
    clock_mhz: int | None
    measured_us: float | None

    @classmethod
    def of(cls, record: Record) -> "Row":
        problem, fields, extras = record.problem, record.tiling, record.extras
        if fields is None:
            raise InputError("no-tiling", "give a tiling: without one there is nothing to time")
        clock = checked("clock_mhz", extras.get("clock_mhz"), _Clock | None)
        measured = checked("time_us", extras.get("time_us"), _Time | None)
        if measured is not None and measured < _SHORTEST_US:
            measured = None
        schedule = None
        if isinstance(problem, Gemm) and is_grid_tiling(fields):
            require_within_limits(problem)
            if not (chip := record.resolved_chip()).runs_a2_kernels:
                raise not_covered(f"the GEMM pipe model is for 910B and 910_93, not {chip.name}")
            schedule = grid_schedule(problem, fields, extras)
        elif broken := violations(
            kernel_for(problem, record.chip, record.target).range_checks(fields)
        ):
            raise InputError("bad-value", f"tiling: {broken[0].message}")
        return cls(record, fields, schedule, clock and round(clock), measured)

    def cycles(self, chip: Chip) -> int:
        if self.schedule is not None:
            return cast("int", pipes.cost(chip, self.schedule).cycles)
        kernel = kernel_for(self.record.problem, chip, self.record.target)
        return cast("int", kernel.cost(kernel.read(self.fields)).cycles)


@lru_cache(maxsize=64)
def at_clock(chip: Chip, clock_mhz: int | None) -> Chip:
    return chip if clock_mhz is None else chip.replace(clock_mhz=clock_mhz)


def estimate(
    problem: Problem,
    tiling: Fields,
    chip: ChipLike | None = None,
    *,
    layout: Mapping[str, Any] | None = None,
    clock_mhz: float | None = None,
) -> Estimate:
    """Time a GEMM given as a grid of cores, or any operator's tiling under CANN's names."""
    wrapper = {"problem": given_problem(problem).to_record(), "tiling": tiling}
    record = record_from_json(wrapper | {"layout": layout, "clock_mhz": clock_mhz})
    return estimate_record(replace(record, chip=given_chip(chip)))


def estimate_record(record: Record) -> Estimate:
    row = Row.of(record)
    chip = at_clock(record.resolved_chip(), row.clock_mhz)
    cycles = row.cycles(chip)
    return Estimate(record.problem, cycles, chip.microseconds(cycles), row.measured_us)


class Errors(NamedTuple):
    """Of modelled against measured times: how far off they are, as a share of the measured."""

    median: float
    p90: float

    @classmethod
    def of(cls, errors: ArrayLike) -> "Errors":
        return cls(*np.percentile(np.abs(errors), (50, 90)).tolist())

    def __str__(self) -> str:
        return f"{self.median:.1%} at the median, {self.p90:.1%} at the 90th percentile"
