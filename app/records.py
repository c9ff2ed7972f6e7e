"""Records: a problem, and what an input file says about it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from tilesat.models.chip import Chip, chip_named
from tilesat.models.errors import InputError
from tilesat.models.problem import Gemm, Problem, problem_from_record
from tilesat.models.values import Integer, checked

T = TypeVar("T")


@dataclass(frozen=True)
class Record:
    problem: Problem
    tiling: dict[str, int] | None = None
    target: str | None = None
    source: str = ""
    """Where the record stands, as "file:line"."""
    extras: Mapping[str, Any] = field(default_factory=dict)
    """A wrapper's other keys."""
    chip: Chip | None = None
    """A chip to use in place of the built-in one that the problem names."""

    def resolved_chip(self) -> Chip:
        return self.chip or chip_named(self.problem.soc)

    @property
    def findings(self) -> dict[str, Any]:
        """What a log or a profile said of this record, which results pass on."""
        bank_hit, measured = self.extras.get("bank_hit"), self.extras.get("measured_us")
        found: dict[str, Any] = {"bank_hit": bank_hit} if isinstance(bank_hit, bool) else {}
        if (
            isinstance(measured, int | float)
            and not isinstance(measured, bool)
            and 0 <= measured < 1e18
        ):
            found["measured_us"] = measured
        return found

    def to_json(self) -> dict[str, Any]:
        """The problem alone, or a wrapper if there is more to say."""
        more = {"tiling": self.tiling, "target": self.target, **self.extras}
        more = {key: value for key, value in more.items() if value is not None}
        return {"problem": self.problem.to_record(), **more} if more else self.problem.to_record()


@dataclass(frozen=True)
class BadRecord:
    """A record that could not be read or used. A run reports it and goes on."""

    reason: str
    message: str
    source: str = ""
    problem: Problem | None = None

    @classmethod
    def of(cls, error: InputError, source: str = "", problem: Problem | None = None) -> "BadRecord":
        return cls(error.reason, error.message, source, problem)

    def __str__(self) -> str:
        name = self.problem.name if self.problem else None
        return ": ".join(filter(None, (self.source, name, self.message)))

    def to_json(self) -> dict[str, Any]:
        line = {"status": "invalid", "reason": self.reason, "message": str(self)}
        return line if self.problem is None else {"problem": self.problem.to_record(), **line}


def attempted(read: Callable[[str], T], where: str) -> T | BadRecord:
    """What `read` makes for the place `where`, or its fault."""
    try:
        return read(where)
    except InputError as error:
        return BadRecord.of(error, where)


def tiling_fields(tiling: object) -> dict[str, int]:
    """A user's tiling with its types checked. Truth values are kept: some of CANN's fields are."""
    given: dict[str, object] = checked("tiling", tiling, dict[str, Any])
    return {
        name: value
        if isinstance(value, int) and abs(value) < 2**63
        else checked(f"tiling.{name}", value, Integer)
        for name, value in given.items()
        if value is not None
    }


def with_unrounded_k(problem: Gemm, tiling: Mapping[str, int]) -> Gemm:
    """A bank's key rounds k up, but the tiling takes all of K and so tells what it was."""
    k = tiling.get("singleCoreK", problem.k)
    return problem.replace(k=k) if 0 < problem.k - k < 16 else problem


def _laid_out(problem: Gemm, given: object, tiling: Mapping[str, int] | None) -> Gemm:
    layout = checked("layout", given, dict[str, Any])
    stored = {key: layout[key] for key in ("trans_a", "trans_b") if layout.get(key) is not None}
    problem = problem.replace(**stored)
    if tiling and "k" in checked("layout.unaligned", layout.get("unaligned") or [], list[str]):
        return with_unrounded_k(problem, tiling)
    return problem


def record_from_json(value: object, source: str = "") -> Record:
    """A problem, or a wrapper with `problem`, `tiling`, `target` and `layout`."""
    if not isinstance(value, dict):
        raise InputError("bad-value", "a record must be an object with keys")
    wrapper = {str(key).lower(): item for key, item in value.items()}
    if "problem" not in wrapper:
        return Record(problem_from_record(value), source=source)
    if not isinstance(described := wrapper.pop("problem"), dict):
        raise InputError("bad-value", "problem: must be an object with keys")
    problem = problem_from_record(described)
    tiling = wrapper.pop("tiling", None)
    fields = None if tiling is None else tiling_fields(tiling)
    if isinstance(problem, Gemm):
        problem = _laid_out(problem, wrapper.get("layout") or {}, fields)
    target = checked("target", wrapper.pop("target", None), str | None)
    return Record(problem, fields, target, source, wrapper)
