"""What to know before tuning a GEMM: which kernel it reaches, and what the model leaves out."""

from tilesat.models.gemm.counters import macs
from tilesat.models.gemm.geometry import Geometry
from tilesat.models.notes import waste_note

_UNCONVERTED_PITCH_BYTES = 256
_LONGEST_UNCONVERTED_ROW = 65535


def notes(geometry: Geometry) -> list[str]:
    problem = geometry.problem
    found = [
        "We cannot tell whether a call reaches MatMulV3: CANN chooses between it and MatMulV2 in "
        "an unpublished library. Check the kernel's name in a profile."
    ]
    if problem.batch > 1:
        found.append(
            f"MatMulV3 has no batch axis, so this is timed as {problem.batch:,} calls in a row. "
            "CANN's batched operator is not modelled; if B is shared, fold the batch into m."
        )
    converted = [
        name
        for name, matrix in (("A", geometry.a), ("B", geometry.b))
        if matrix.pitch * matrix.element_bytes % _UNCONVERTED_PITCH_BYTES
        or matrix.pitch > _LONGEST_UNCONVERTED_ROW
    ]
    if converted:
        found.append(
            f"The rows of {' and '.join(converted)} are not a multiple of 256 bytes or exceed "
            "65,535 elements. CANN usually converts such an operand on the vector cores first, "
            "with any tiling; that is not modelled."
        )
    found += waste_note(macs(geometry), ["m, n and k are padded to whole fractals"])
    return found
