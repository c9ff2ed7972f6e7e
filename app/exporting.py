"""`export`: tilings as CANN's tuning bank, or as a C++ header."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from tilesat.arguments import given_options, given_record
from tilesat.formats import cpp
from tilesat.formats.bank import operator_of, place_of_bank
from tilesat.formats.bank_entry import Entry, checked_entry, require_bankable
from tilesat.formats.bank_file import merge, require_mergeable
from tilesat.formats.cpp_structs import filling
from tilesat.formats.files import require_writable, write_atomically
from tilesat.models.conv3d.geometry import target_named
from tilesat.models.errors import InputError, known_name
from tilesat.models.problem import Problem
from tilesat.models.values import checked
from tilesat.options import Options
from tilesat.parallel import attempt
from tilesat.records import BadRecord, Record, tiling_fields
from tilesat.results import TRUSTED_SPEEDUP, Solution
from tilesat.solving import compare_record, solve_record

BANK, CPP = FORMATS = ("bank", "cpp")
HEADER_NAME = "tilesat_tilings.h"
ILLEGAL, INFEASIBLE = FINDINGS = ("illegal-tiling", "infeasible")
SMALL_GAIN, REPLAY_DISAGREES = UNTRUSTED = ("gain-too-small", "replay-disagrees")

_HEADER_SUFFIXES = (".h", ".hpp")
_MOST_FREE_FIELD = 2**31 - 1

Exportable = Problem | Record | Solution | BadRecord
T = TypeVar("T")


@dataclass(frozen=True)
class ExportedLayer:
    """What became of one layer: it is in `file`, or `reason` and `message` say why not."""

    solution: Solution
    file: Path | None = None
    details: dict[str, Any] = field(default_factory=dict)
    """In a bank, `id` and `replaced`; in a header, `identifier`."""
    reason: str | None = None
    message: str | None = None

    @property
    def exported(self) -> bool:
        return self.file is not None

    def to_json(self) -> dict[str, Any]:
        solution = self.solution
        line = {"problem": solution.problem.to_record(), "exported": self.exported}
        if solution.target is not None:
            line["target"] = solution.target
        if not self.exported:
            return line | {"reason": self.reason, "message": self.message}
        written = {"file": str(self.file), **self.details}
        return line | written | {"tiling": _whole_struct(solution), "speedup": solution.speedup}


def export(
    layers: Exportable | Iterable[Exportable],
    out: str | os.PathLike[str],
    format: str = BANK,
    *,
    include_all: bool = False,
    **options: Any,
) -> list[ExportedLayer | BadRecord]:
    """Write a bank below the folder `out`, or a header; returns what became of each layer.

    A layer without a tiling is solved first, with `options` as for `solve`. Unless `include_all`
    is on, a bank leaves out the layers that gain too little to trust.
    """
    format = known_name(format, FORMATS, "format")
    solve = partial(candidate, options=given_options(options))
    include_all = checked("include_all", include_all, bool)
    given = layers if isinstance(layers, Iterable) and not isinstance(layers, dict) else [layers]
    records = [
        layer if isinstance(layer, Record | BadRecord | Solution) else given_record(layer)
        for layer in given
    ]
    unsolved = [record for record in records if isinstance(record, Record)]
    require_destination(unsolved, Path(out), format)
    results = [each if isinstance(each, Solution) else attempt(solve, each) for each in records]
    return write_export(results, Path(out), format, include_all)


def require_destination(records: Iterable[Record], out: Path, format: str) -> None:
    """Raise now, and not after solving, if a file that the records go to cannot take them."""
    if format == CPP:
        require_writable(header_path(out))
        return
    banks = {}
    for record in records:
        # Such a layer is left out, and told of then.
        with suppress(InputError):
            require_bankable(record.problem, _target(record))
            operator = operator_of(record.problem)
            banks[out / place_of_bank(record.resolved_chip(), operator)] = operator
    for path, operator in banks.items():
        require_mergeable(path, operator)


def header_path(out: Path) -> Path:
    return out if out.suffix.lower() in _HEADER_SUFFIXES else out / HEADER_NAME


def write_export(
    results: Sequence[Solution | BadRecord], out: Path, format: str, include_all: bool
) -> list[ExportedLayer | BadRecord]:
    solutions = [result for result in results if isinstance(result, Solution)]
    if format == BANK:
        written = iter(_write_bank(solutions, out, include_all))
    else:
        written = iter(_write_header(solutions, header_path(out)))
    return [result if isinstance(result, BadRecord) else next(written) for result in results]


def candidate(record: Record, options: Options) -> Solution:
    """The record's own tiling beside the baseline, or else the optimum."""
    if record.tiling is None:
        solution = solve_record(record, options)
        if solution.interrupted:
            raise KeyboardInterrupt
        return solution
    return compare_record(record, options, _earlier_baseline(record))


def _earlier_baseline(record: Record) -> dict[str, int] | None:
    """The user's tiling that `solve` compared with, if the record is a line of its output."""
    match record.extras.get("heuristic"):
        case {"origin": "given", "tiling": dict(tiling)}:
            return tiling_fields(tiling)
    return None


def _target(layer: Record | Solution) -> str | None:
    return layer.target and target_named(layer.target)


def _whole_struct(solution: Solution) -> dict[str, int]:
    """Every field of the solution's tiling; raises unless that may be deployed."""
    if solution.ours is None:
        raise InputError(INFEASIBLE, solution.message or "no tiling is legal")
    if broken := solution.ours.violations:
        raise InputError(ILLEGAL, "; ".join(f"{rule}: {message}" for rule, message in broken))
    costing = solution.costing
    assert costing is not None
    fields = costing.kernel.all_fields(costing.tiling)
    # The rules allow any size for some blocks, since all that cover the problem act alike.
    for name in costing.kernel.free_fields(costing.tiling):
        if fields.get(name, 0) > _MOST_FREE_FIELD:
            raise InputError("field-too-wide", f"{name} is {fields[name]}, beyond 32 bits")
    return fields


def _sorted_out(
    solutions: Sequence[Solution], prepare: Callable[[Solution], T]
) -> tuple[list[ExportedLayer], dict[int, T]]:
    """Each layer, with its reason if `prepare` refuses it; and the others' results by position."""
    layers, prepared = [], {}
    for position, solution in enumerate(solutions):
        try:
            prepared[position] = prepare(solution)
            layers.append(ExportedLayer(solution))
        except InputError as error:
            layers.append(_left_out(solution, error))
    return layers, prepared


def _left_out(solution: Solution, error: InputError) -> ExportedLayer:
    return ExportedLayer(solution, reason=error.reason, message=error.message)


def _write_bank(
    solutions: Sequence[Solution], root: Path, include_all: bool
) -> list[ExportedLayer]:
    layers, entries = _sorted_out(solutions, partial(_entry, include_all=include_all))
    for position, stored in zip(entries, merge(root, list(entries.values())), strict=True):
        if isinstance(stored, InputError):
            layers[position] = _left_out(solutions[position], stored)
        else:
            details = {"id": stored.id, "replaced": stored.replaced}
            layers[position] = ExportedLayer(solutions[position], stored.path, details)
    return layers


def _entry(solution: Solution, include_all: bool) -> Entry:
    require_bankable(solution.problem, _target(solution))
    entry = checked_entry(solution.problem, solution.chip, _whole_struct(solution))
    if include_all or solution.worth_deploying:
        return entry
    gain = f"{solution.speedup:.2f}x as fast as the baseline"
    if solution.keep_baseline and (solution.speedup or 0) >= TRUSTED_SPEEDUP:
        raise InputError(REPLAY_DISAGREES, f"modelled as {gain}, but no faster on the replay")
    raise InputError(SMALL_GAIN, f"{gain}; a gain is trusted from {TRUSTED_SPEEDUP:.2f}x")


def _write_header(solutions: Sequence[Solution], path: Path) -> list[ExportedLayer]:
    layers, structs = _sorted_out(solutions, _whole_struct)
    names = cpp.identifiers(solutions[position].problem.label for position in structs)
    code = []
    for (position, fields), name in zip(structs.items(), names, strict=True):
        solution = solutions[position]
        problem = solution.problem.replace(soc=solution.chip.name)
        code.append(
            cpp.Layer(name, problem, filling(problem, solution.chip, _target(solution), fields))
        )
        layers[position] = ExportedLayer(solution, path, {"identifier": name})
    if code:
        write_atomically(path, cpp.header_text(code))
    return layers
