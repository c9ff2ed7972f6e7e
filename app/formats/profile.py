"""The profiler's kernel_details.csv: the time and the tensors of each kernel that ran."""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import prod
from typing import NamedTuple

from tilesat.formats.layers import joined, matmul
from tilesat.formats.source import within_record_limit
from tilesat.formats.table import Table
from tilesat.models.errors import InputError, not_covered
from tilesat.models.problem import Gemm
from tilesat.records import BadRecord, Record, attempted

_log = logging.getLogger(__name__)

COLUMNS = ("name", "type", "duration(us)")
NO_SHAPES = "the profile has no shapes (level 0); record it again at profiler level 1"

FORWARD, INPUT_GRADIENT, WEIGHT_GRADIENT = (
    "conv3d",
    "conv3d_backprop_input",
    "conv3d_backprop_filter",
)
_ON_THE_CUBE = re.compile("conv[123]d|convolution|matmul|gemm", re.IGNORECASE)
# A transposed convolution is the input gradient of the convolution that runs the other way.
_OPS = {
    FORWARD: r"(depthwise)?conv[23]d",
    INPUT_GRADIENT: r"(depthwise)?conv[23]d(backpropinput|transpose)|deconvolution",
    WEIGHT_GRADIENT: r"(depthwise)?conv[23]dbackpropfilter",
    Gemm.op: r"(batch)?matmul",
}
_DTYPES = {"float": "float32", "bf16": "bfloat16", "fp16": "float16", "fp32": "float32"}
_TIME = re.compile(r"\d{1,12}([.,]\d{0,20})?(e[+-]?0?\d)?", re.IGNORECASE)


class Tensor(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    layout: str

    def __str__(self) -> str:
        return f"{joined(self.shape)} {self.layout}"


@dataclass(frozen=True)
class Row:
    """One run of a convolution or a matrix product. `op` is None for a kind without a model."""

    source: str
    kernel: str
    op: str | None
    time_us: float
    hf32: bool
    inputs: tuple[Tensor, ...]
    """Without the integer tensors that only carry a size."""
    outputs: tuple[Tensor, ...]

    def __str__(self) -> str:
        sides = (", ".join(map(str, side)) for side in (self.inputs, self.outputs))
        tensors = f" ({self.inputs[0].dtype}; {' -> '.join(sides)})" if self.inputs else ""
        return f"{self.kernel}{tensors}"

    @property
    def has_shapes(self) -> bool:
        return len(self.inputs) >= 2 and bool(self.outputs)

    @property
    def bias(self) -> bool:
        return len(self.inputs) > 2

    def products(self) -> list[Gemm]:
        """Every reading of a matmul's shapes. Only square operands leave more than one."""
        readings = []
        for trans_a, trans_b in product((False, True), repeat=2):
            with suppress(InputError):
                readings.append(self._product(trans_a, trans_b))
        return readings

    def _product(self, trans_a: bool, trans_b: bool) -> Gemm:
        (a, b), out = self.inputs[:2], self.outputs[0]
        if a.layout != "ND" or out.layout != "ND" or min(len(a.shape), len(out.shape)) < 2:
            raise not_covered("the sizes are padded")
        stored_b = b.shape
        if b.layout == "FRACTAL_NZ" and len(b.shape) >= 4:
            # A weight in fractals is padded, but A and the output tell its sizes.
            *batch, across, down, height, width = b.shape
            k, n = a.shape[-2 if trans_a else -1], out.shape[-1]
            rows, columns = (n, k) if trans_b else (k, n)
            if 0 <= down * height - rows < height and 0 <= across * width - columns < width:
                stored_b = (*batch, rows, columns)
        gemm = matmul(a.shape, stored_b, trans_a, trans_b, bias=self.bias)
        if (gemm.batch * gemm.m, gemm.n) != (prod(out.shape[:-1]), out.shape[-1]):
            raise InputError("bad-shape", "the output has another shape")
        return gemm


def is_profile(table: Table) -> bool:
    return set(COLUMNS) <= set(table.columns)


def cube_rows(table: Table) -> Iterator[tuple[int, dict[str, str] | InputError]]:
    """The rows of convolutions and matrix products, and those that cannot be read."""
    for line, cells in table.rows():
        if isinstance(cells, InputError) or _ON_THE_CUBE.search(_kernel(cells)):
            yield line, cells


def read_row(cells: dict[str, str] | InputError, where: str) -> Row | BadRecord:
    if isinstance(cells, InputError):
        return BadRecord.of(cells, where)
    return attempted(partial(_row, cells), where)


def profile_records(table: Table, name: str) -> Iterator[Record | BadRecord]:
    """What a profile tells without its model."""
    open_readings = []
    for line, cells in within_record_limit(cube_rows(table)):
        row = read_row(cells, f"{name}:{line}")
        record = row if isinstance(row, BadRecord) else attempted(partial(_record, row), row.source)
        if isinstance(record, Record) and record.problem.note:
            open_readings.append(record.source)
        yield record
    if open_readings:
        _log.warning(
            "a profile does not show the transposition of matmuls with square operands "
            f"({len(open_readings)}, the first at {open_readings[0]!r}); see each record's note"
        )


def _record(row: Row, where: str) -> Record:
    known = f"{row} took {row.time_us} us"
    if not row.has_shapes:
        raise InputError("missing-shapes", f"{known}, but {NO_SHAPES}")
    if row.op is None:
        raise not_covered(f"{known}, but tilesat has no model of this kernel")
    advice = "name the model or layer list, and give this file as --profile"
    if row.op != Gemm.op:
        missing = "stride, pad, dilation or groups, and pads the channels"
        raise InputError("missing-attribute", f"{known}; a profile holds no {missing}: {advice}")
    if not (readings := row.products()):
        raise InputError("missing-attribute", f"{known}; these shapes do not tell m, n and k")
    unknown = [
        key for key in ("trans_a", "trans_b") if len({getattr(r, key) for r in readings}) > 1
    ]
    dtype, out_dtype = row.inputs[0].dtype, row.outputs[0].dtype
    problem = readings[0].replace(
        dtype=dtype,
        out_dtype=None if out_dtype == dtype else out_dtype,
        hf32=row.hf32,
        note=f"the profile does not show {' or '.join(unknown)}: {advice}" if unknown else None,
    )
    return Record(problem, source=where, extras={"measured_us": row.time_us})


def _kernel(cells: dict[str, str]) -> str:
    """Level 0 has no types. There a name ends in the type, as in aclnnMm_MatMulCommon_MemSet."""
    if cells["type"].upper() not in ("", "N/A"):
        return cells["type"][:100]
    return re.split("[_/]", cells["name"].rstrip("0123456789_").removesuffix("V"))[-1][:100]


def _row(cells: dict[str, str], where: str) -> Row:
    kernel = _kernel(cells)
    if not _TIME.fullmatch(time := cells["duration(us)"]):
        raise InputError("bad-value", f"Duration(us): {time[:60]!r} is not a time")
    if re.fullmatch(r"\d+,\d{3}", time):
        raise InputError("ambiguous-value", f"Duration(us): {time!r} is ambiguous; use a point")
    ops = (op for op, kind in _OPS.items() if re.fullmatch(rf"({kind})(v\d|d)?", kernel.lower()))
    inputs = [tensor for tensor in _tensors(cells, "input") if not _is_size(tensor)]
    return Row(
        source=where,
        kernel=kernel,
        op=next(ops, None),
        time_us=float(time.replace(",", ".")),
        hf32=cells.get("hf32_eligible", "").upper() == "YES",
        inputs=tuple(inputs),
        outputs=tuple(_tensors(cells, "output")),
    )


def _is_size(tensor: Tensor) -> bool:
    return tensor.dtype in ("int32", "int64") and tensor.shape in ((4,), (5,))


def _tensors(cells: dict[str, str], side: str) -> Iterator[Tensor]:
    columns = (cells.get(f"{side}_{part}", "N/A") for part in ("shapes", "data_types", "formats"))
    shapes, dtypes, layouts = (column.strip('"').upper().split(";") for column in columns)
    if shapes == ["N/A"]:
        return
    if not len(shapes) == len(dtypes) == len(layouts):
        raise InputError("bad-row", f"the {side} shapes, types and formats differ in number")
    for shape, dtype, layout in zip(shapes, dtypes, layouts, strict=True):
        # An optional tensor that is absent has an empty shape.
        if sizes := shape.strip("[] "):
            if not re.fullmatch(r"[1-9]\d{0,17}(, ?[1-9]\d{0,17}){0,7}", sizes):
                raise InputError("bad-value", f"{side} shapes: {shape[:60]!r} is not a shape")
            dtype = dtype.strip().lower().removeprefix("dt_")
            layout = layout.strip().removeprefix("FORMAT_")
            yield Tensor(tuple(map(int, sizes.split(","))), _DTYPES.get(dtype, dtype), layout)
