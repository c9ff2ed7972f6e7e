"""A study file: a base problem or workload, and the axes to cross."""

import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

from tilesat.formats.layerlist import toml_document
from tilesat.formats.read import read_records
from tilesat.formats.source import naming, read_text
from tilesat.models.chip import Chip
from tilesat.models.errors import InputError, known_name
from tilesat.models.problem import PROBLEM_KEYS
from tilesat.models.values import checked, field_types
from tilesat.options import OBJECTIVES
from tilesat.records import BadRecord, Record
from tilesat.scenarios import networks, studies

MOST_POINTS = 250_000
CHIP_PREFIX = "chip."
PASSES = 3
"""Of a layer in training: forward, and two gradients."""

_CHIP_KEYS = tuple(CHIP_PREFIX + name for name in field_types(Chip))
_TYPES = {
    "title": str,
    "workload": str,
    "dims": dict[str, int],
    "problem": dict[str, Any],
    "training": bool,
    "objective": str,
    "soc": str,
    "chip": dict[str, Any],
    "sweep": dict[str, Any],
}

Layer = Record | BadRecord | dict[str, Any]
"""A workload's record, or the keys of [problem], which the sweep may complete."""


@dataclass(frozen=True)
class Study:
    title: str
    folder: Path
    """What the paths in the file are relative to."""
    layers: Sequence[Layer]
    fixed: Mapping[str, Any]
    """`soc` and chip parameters that hold for every point."""
    axes: Mapping[str, Sequence[Any]]
    training: bool = False
    objective: str = "cycles"

    def __post_init__(self) -> None:
        if both := [key for key in self.axes if key in self.fixed]:
            raise InputError("repeated-key", f"{both[0]} is both fixed and swept")
        count = (
            prod(map(len, self.axes.values())) * len(self.layers) * (PASSES if self.training else 1)
        )
        if count > MOST_POINTS:
            message = f"the sweep has {count:,} points; tilesat's limit is {MOST_POINTS:,}"
            raise InputError("too-large", f"{message}, so split it into several studies")


def read_study(source: str | Path) -> Study:
    """The study in a file, or a bundled one by name."""
    with naming(source):
        path = _located(source)
        given = _spelled(toml_document(read_text(path)).items(), _TYPES, "key")
        keys = {key: checked(key, value, _TYPES[key]) for key, value in given.items()}
        fixed = _chip_keys(keys.get("chip", {}))
        if "soc" in keys:
            fixed["soc"] = keys["soc"]
        return Study(
            keys.get("title", path.stem),
            path.parent,
            _layers(keys, path.parent),
            fixed,
            _axes(keys.get("sweep", {})),
            keys.get("training", False),
            known_name(keys.get("objective", "cycles"), OBJECTIVES, "objective"),
        )


def _is_path(source: str | Path) -> bool:
    """As against the name of something bundled."""
    return bool(Path(source).suffix) or len(Path(source).parts) > 1


def _located(source: str | Path) -> Path:
    if os.path.isfile(source) or _is_path(source):
        return Path(source)
    return studies()[known_name(source, studies(), "study")]


def _spelled(pairs: Iterable[tuple[str, Any]], names: Collection[str], kind: str) -> dict[str, Any]:
    """A table under our spelling of each key."""
    spelled: dict[str, Any] = {}
    for typed, value in pairs:
        if (key := known_name(typed, names, kind)) in spelled:
            raise InputError("repeated-key", f"{key} is given twice")
        spelled[key] = value
    return spelled


def _chip_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    parameters = _spelled(table.items(), field_types(Chip), "chip parameter")
    chip = Chip().replace(**parameters)
    return {CHIP_PREFIX + name: getattr(chip, name) for name in parameters}


def _layers(keys: Mapping[str, Any], folder: Path) -> Sequence[Layer]:
    if ("workload" in keys) == ("problem" in keys):
        raise InputError("bad-study", "give either a workload or a [problem] table")
    if "problem" in keys:
        return [_spelled(keys["problem"].items(), PROBLEM_KEYS, "problem key")]
    workload = keys["workload"]
    source = folder.absolute() / workload
    if not os.path.isfile(source) and not _is_path(workload):
        source = networks()[known_name(workload, networks(), "network")]
    return read_records(source, keys.get("dims"))


def _axes(sweep: Mapping[str, Any]) -> dict[str, list[Any]]:
    axes = _spelled(_undotted(sweep), (*PROBLEM_KEYS, *_CHIP_KEYS), "sweep key")
    return {key: _values(key, given) for key, given in axes.items()}


def _values(key: str, given: object) -> list[Any]:
    if given == []:
        raise InputError("bad-value", f"sweep: {key} has no values")
    try:
        json.dumps(given, allow_nan=False)
    except (TypeError, ValueError):
        raise InputError("bad-value", f"sweep: {key} holds a date, inf or nan") from None
    return given if isinstance(given, list) else [given]


def _undotted(sweep: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Without quotes around `chip.cores`, TOML reads a table `chip`."""
    for key, value in sweep.items():
        if key.lower() == "chip" and isinstance(value, dict):
            yield from ((CHIP_PREFIX + name, values) for name, values in value.items())
        else:
            yield key, value
