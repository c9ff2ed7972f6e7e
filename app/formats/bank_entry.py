"""Turns a legal tiling into a bank entry. CANN checks nothing in one, so this checks everything.

What a bank cannot express safely raises `InputError` with the reason.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tilesat.formats import bank_conv3d, bank_matmul
from tilesat.formats.bank import operator_of, place_of_bank, record_from_entry
from tilesat.models.chip import CHIPS, Chip
from tilesat.models.conv3d.admission import chip_tiler_refusal
from tilesat.models.conv3d.geometry import ASC_DEVKIT, is_pointwise
from tilesat.models.errors import InputError
from tilesat.models.kernel import Fields
from tilesat.models.problem import Conv2d, Conv3d, Convolution, Gemm, Problem, dtype_bytes
from tilesat.models.registry import kernel_for
from tilesat.models.units import BLOCK_BYTES

_USE_A_HEADER = "use --format cpp"
_L0B_PINGPONG = 0b10


@dataclass(frozen=True)
class Entry:
    place: Path
    """The bank's file, below the root of the banks."""
    operator: str
    key: dict[str, Any]
    knowledge: dict[str, int]

    def line(self, number: int) -> str:
        parts = {"info_dict": self.key, "knowledge": self.knowledge}
        return json.dumps({"id": number, **parts, "op": self.operator, "version": 0})


def require_bankable(problem: Problem, target: str | None) -> None:
    """Raise if no entry can serve this problem, whatever the tiling."""
    if problem.api or not isinstance(problem, Conv3d | Conv2d | Gemm):
        what = "the basic API" if problem.api else problem.op
        raise InputError("no-bank", f"no bank is known for {what}; {_USE_A_HEADER}")
    if getattr(problem, "single_core", None):
        raise InputError("single-core", f"an entry tiles the whole chip; {_USE_A_HEADER}")
    if target == ASC_DEVKIT:
        raise InputError("asc-devkit", f"the high-level API reads no bank; {_USE_A_HEADER}")
    if problem.dtype == "int8":
        raise InputError("quantised", "an entry cannot hold the tile of the vector cores")
    if problem.hf32 and problem.dtype == "float32":
        raise InputError("hf32", "a bank hit turns HF32 off")
    if isinstance(problem, Gemm):
        if problem.batch != 1:
            raise InputError("batched", "a batched product does not read MatMulV3's bank")
    elif is_pointwise(problem) and problem.cin * dtype_bytes(problem.dtype) % BLOCK_BYTES:
        message = f"cin {problem.cin} is not whole blocks, so a hit would sum in stray channels"
        raise InputError("unaligned-pointwise", message)


def checked_entry(problem: Problem, chip: Chip, fields: Fields) -> Entry:
    """The entry for a bankable problem and the whole struct of a tiling that is legal on `chip`."""
    # The file is named after a chip, and that chip will run it, whatever was changed in the model.
    real = CHIPS.get(chip.name, chip)
    if isinstance(problem, Gemm):
        key, names = bank_matmul.key_of(problem), bank_matmul.KNOWLEDGE_FIELDS
    else:
        assert isinstance(problem, Convolution)
        _require_host_runs(problem, real, fields)
        key, names = bank_conv3d.key_of(problem), bank_conv3d.KNOWLEDGE_FIELDS
    knowledge = {name: int(fields[name]) for name in names}
    operator = operator_of(problem)
    entry = Entry(place_of_bank(real, operator), operator, key, knowledge)

    read = record_from_entry(json.loads(entry.line(0)), real.name, "")
    assert read.tiling is not None
    # A MatMulV3 key is rounded, so it does not tell which of its shapes is ours.
    hit = problem if isinstance(problem, Gemm) else read.problem
    if broken := kernel_for(hit, real).violations(read.tiling):
        message = f"on a real {real.name} it breaks {broken[0].rule}: {broken[0].message}"
        raise InputError("illegal-on-real-chip", message)
    if isinstance(problem, Gemm):
        _require_legal_for_all_hits(problem, real, read.tiling)
    return entry


def _require_host_runs(problem: Convolution, chip: Chip, fields: Fields) -> None:
    if refusal := chip_tiler_refusal(problem, chip):
        message = f"the operator refuses this problem ({refusal}), whatever the bank holds"
        raise InputError("refused-by-cann", message)
    through_l1 = not fields["bl1BypassFlag"] and not is_pointwise(problem)
    if through_l1 and not fields["pBufferFlag"] & _L0B_PINGPONG:
        message = "without bypass, CANN 8.1 has no kernel unless bit 1 of pBufferFlag is set"
        raise InputError("misread-by-cann-8-1", message)


def _require_legal_for_all_hits(problem: Gemm, chip: Chip, tiling: Fields) -> None:
    for other in bank_matmul.sharing_key(problem):
        if broken := kernel_for(other, chip).violations(tiling):
            raise InputError(
                "shared-key",
                f"{other.dtype} {other.shape} would hit the entry too, "
                f"and break {broken[0].rule}: {broken[0].message}",
            )
