"""The points of a study: each layer under each setting of the axes."""

from collections.abc import Iterator, Mapping
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from tilesat.formats.chipfile import load_chip
from tilesat.models.chip import Chip
from tilesat.models.errors import InputError
from tilesat.models.problem import Problem, problem_from_record
from tilesat.records import BadRecord, Record
from tilesat.study.definition import CHIP_PREFIX, PASSES, Layer, Study
from tilesat.training import gradients


class Point(NamedTuple):
    setting: int
    values: Mapping[str, Any]
    """The value of each axis."""
    layer: int
    record: Record | BadRecord


def points(study: Study) -> Iterator[Point]:
    """Setting by setting, with the last axis changing fastest."""
    chips = _Chips(study.folder)
    for setting, combination in enumerate(product(*study.axes.values())):
        values = dict(zip(study.axes, combination, strict=True))
        for number, layer in enumerate(study.layers):
            records = _records(layer, {**study.fixed, **values}, chips, study.training)
            for which, record in enumerate(records):
                yield Point(setting, values, PASSES * number + which, record)


class _Chips:
    """Reads each chip file once, so that a study sees one version of it, and shares equal chips."""

    def __init__(self, folder: Path) -> None:
        self._load = cache(load_chip)
        self._folder = folder
        self._chips: dict[str, Chip] = {}

    def chip(self, soc: str, parameters: Mapping[str, Any]) -> Chip:
        key = repr((soc, parameters))
        if key not in self._chips:
            is_file = soc.lower().endswith(".ini")
            base = self._load(self._folder / soc if is_file else soc)
            self._chips[key] = base.replace(**parameters)
        return self._chips[key]


def _records(
    layer: Layer, values: Mapping[str, Any], chips: _Chips, training: bool
) -> list[Record | BadRecord]:
    if isinstance(layer, BadRecord):
        return [layer]
    parameters = {k.removeprefix(CHIP_PREFIX): v for k, v in values.items() if _is_of_chip(k)}
    changes = {key: value for key, value in values.items() if not _is_of_chip(key)}
    source = layer.source if isinstance(layer, Record) else ""
    problem = layer.problem if isinstance(layer, Record) else None
    try:
        problem = _changed(layer, changes)
        chip = chips.chip(problem.soc, parameters)
        problem = problem.replace(soc=chip.name)
        added = gradients(problem) if training else []
    except InputError as error:
        return [BadRecord.of(error, source, problem)]
    record = Record(problem, source=source, chip=chip)
    if isinstance(layer, Record):
        # A given tiling is a baseline only for the problem that it was given for.
        tiling = layer.tiling if changes.keys() <= {"soc"} else None
        record = Record(problem, tiling, layer.target, source, chip=chip)
    return [record, *(Record(gradient, source=source, chip=chip) for gradient in added)]


def _is_of_chip(key: str) -> bool:
    return key.startswith(CHIP_PREFIX)


def _changed(layer: Record | dict[str, Any], changes: dict[str, Any]) -> Problem:
    if isinstance(layer, dict):
        return problem_from_record(layer | changes)
    problem = layer.problem.with_dtype(changes.get("dtype", layer.problem.dtype))
    return problem_from_record(problem.to_record() | changes)
