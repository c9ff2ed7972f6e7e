"""What a program passes to the API, checked, so that a mistake is an `InputError`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tilesat.formats.chipfile import load_chip
from tilesat.models.chip import Chip
from tilesat.models.errors import InputError, known_name
from tilesat.models.problem import PROBLEM_TYPES, Problem
from tilesat.models.values import field_types
from tilesat.options import Options
from tilesat.records import Record, tiling_fields

ChipLike = Chip | str | os.PathLike[str]
"""A chip, a built-in one's name, or an .ini file."""


def given_problem(problem: object) -> Problem:
    if isinstance(problem, Problem) and isinstance(problem, tuple(PROBLEM_TYPES.values())):
        return problem
    message = f"problem: expected one such as tilesat.Conv3d, got {type(problem).__name__}"
    if isinstance(problem, Mapping):
        message += "; tilesat.problem_from_record makes one of it"
    elif isinstance(problem, Record):
        message += "; give its .problem"
    raise InputError("bad-value", message)


def given_chip(chip: object) -> Chip | None:
    if chip is None or isinstance(chip, Chip):
        return chip
    if isinstance(chip, str | os.PathLike):
        return load_chip(chip if isinstance(chip, str) else Path(chip))
    message = f"chip: expected a tilesat.Chip, a name or an .ini file, got {type(chip).__name__}"
    raise InputError("bad-value", message)


def given_record(
    problem: object, tiling: object = None, chip: object = None, target: str | None = None
) -> Record:
    if isinstance(tiling, Chip | str):
        message = f"tiling: expected its fields, got {type(tiling).__name__}; give a chip as chip="
        raise InputError("bad-value", message)
    fields = None if tiling is None else tiling_fields(tiling)
    return Record(given_problem(problem), fields, target, chip=given_chip(chip))


def given_options(options: Mapping[str, Any]) -> Options:
    names = field_types(Options)
    return Options(**{known_name(name, names, "option"): value for name, value in options.items()})
