"""CANN's tuning banks: where they lie, and what the host makes of an entry."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tilesat.formats import bank_conv3d, bank_matmul
from tilesat.models.chip import CHIPS, Chip
from tilesat.models.errors import InputError, not_covered
from tilesat.models.problem import Gemm, Problem
from tilesat.records import Record

CONV3D, MATMUL = "Conv3D", "MatMulV3"

_READERS = {CONV3D: bank_conv3d.read_entry, MATMUL: bank_matmul.read_entry}
_SOC = r"Ascend[\w-]{1,40}?"
_FILE_NAME = re.compile(rf"({_SOC})_\d+_AiCore_", re.IGNORECASE)


def operator_of(problem: Problem) -> str:
    return MATMUL if isinstance(problem, Gemm) else CONV3D


def place_of_bank(chip: Chip, operator: str) -> Path:
    """Where the host looks for an operator's bank, below the root of the banks."""
    if not re.fullmatch(_SOC, chip.name):
        raise InputError("unknown-chip", f"CANN looks for no bank under the name {chip.name!r}")
    cores = CHIPS.get(chip.name, chip).cores
    name = f"{chip.name}_{cores}_AiCore_{operator}_runtime_kb.json"
    return Path(chip.name, "unified_bank", name)


def soc_of_bank(path: str | Path) -> str | None:
    """The chip that a bank's file name gives; the entries do not name it."""
    found = _FILE_NAME.search(Path(path).name)
    return found[1] if found else None


def record_from_entry(entry: Mapping[str, Any], soc: str | None, source: str) -> Record:
    """One parsed line of a bank, as the problem that hits it and the tiling that the host takes."""
    operator = str(entry.get("op"))
    if operator not in _READERS:
        raise not_covered(f"op: only {CONV3D} and {MATMUL} banks are read, not {operator!r:.60}")
    record = _READERS[operator](entry)
    problem = record.problem if soc is None else record.problem.replace(soc=soc)
    return replace(record, problem=problem, source=source)
