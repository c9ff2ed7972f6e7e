"""Matches the rows of a profile to the layers of a model, by the shapes of their tensors."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from tilesat.formats import profile
from tilesat.formats.profile import FORWARD, INPUT_GRADIENT, WEIGHT_GRADIENT, Row, Tensor
from tilesat.formats.source import naming, read_text, source_name
from tilesat.formats.table import find_table
from tilesat.models.chip import Chip
from tilesat.models.conv3d.geometry import Geometry
from tilesat.models.errors import InputError
from tilesat.models.expr import cdiv
from tilesat.models.problem import DTYPE_BITS, Conv3dTranspose, Convolution, Gemm, Problem
from tilesat.records import BadRecord, Record
from tilesat.training import gradients

_log = logging.getLogger(__name__)

_MOST_TOLD = 10


def with_measured_times(
    records: Sequence[Record | BadRecord], source: str | Path
) -> list[Record | BadRecord]:
    """`records`, with `measured_us` in the extras of those that the profile `source` has rows for.

    Rows and layers that stay without a match are logged as warnings.
    """
    runs = _runs(source)
    equals: dict[Problem, list[Problem]] = defaultdict(list)
    for record in records:
        if isinstance(record, Record):
            equals[record.problem.anonymous()].append(record.problem)
    times = _times(runs, {layer: group[0].label for layer, group in equals.items()})
    if not times:
        advice = "check that it is of this model, at this batch and size"
        raise InputError("no-match", f"{source_name(source)}: no row matches a layer; {advice}")
    calls = {layer: sum(problem.count for problem in group) for layer, group in equals.items()}
    _tell("layers without a row", [repr(equals[x][0].label) for x in equals if x not in times])
    _tell(
        "layers whose rows are no multiple of their count",
        [repr(equals[x][0].label) for x in times if len(times[x]) % calls[x]],
    )
    totals = {layer: sum(found) for layer, found in times.items()}
    timed = list(records)
    for place, record in enumerate(records):
        if isinstance(record, Record) and (layer := record.problem.anonymous()) in totals:
            share = round(totals[layer] * record.problem.count / calls[layer], 3)
            timed[place] = replace(record, extras={**record.extras, "measured_us": share})
    return timed


def _runs(source: str | Path) -> list[list[Row]]:
    """The rows, with those of one kernel on the same tensors together."""
    runs: dict[Row, list[Row]] = defaultdict(list)
    unreadable = []
    with naming(source):
        table = find_table(read_text(source), profile.COLUMNS)
        if table is None:
            raise InputError(
                "no-header", "not a kernel_details.csv: no Name, Type and Duration(us)"
            )
        for line, cells in profile.cube_rows(table):
            row = profile.read_row(cells, f"{source_name(source)}:{line}")
            if isinstance(row, BadRecord):
                unreadable.append(repr(str(row)))
            else:
                runs[replace(row, source="", time_us=0)].append(row)
        if runs and not any(row.has_shapes for row in runs):
            raise InputError("missing-shapes", profile.NO_SHAPES)
    _tell("rows that cannot be read", unreadable)
    return list(runs.values())


def _times(runs: list[list[Row]], labels: dict[Problem, str]) -> dict[Problem, list[float]]:
    """A row and a layer match when neither has a better partner, and the row has no equal one."""
    fits = [_fits(rows[0], labels) for rows in runs]
    best: dict[Problem, int] = defaultdict(int)
    for scores in fits:
        for layer, score in scores.items():
            best[layer] = max(best[layer], score)
    times: dict[Problem, list[float]] = defaultdict(list)
    unmatched, ambiguous, retyped = [], [], []
    for rows, scores in zip(runs, fits, strict=True):
        free = {layer: score for layer, score in scores.items() if score == best[layer]}
        layers = [layer for layer, score in free.items() if score == max(free.values())]
        time = sum(row.time_us for row in rows)
        described = f"{rows[0].source}: {rows[0]}"
        described = f"{described!r} ({time:.1f} us)"
        if len(layers) == 1:
            times[layers[0]] += [row.time_us for row in rows]
            if (dtype := rows[0].inputs[0].dtype) != layers[0].dtype:
                retyped.append(f"{labels[layers[0]]!r} ran in {dtype!r}")
        elif layers:
            ambiguous.append(f"{described} fits {' and '.join(repr(labels[x]) for x in layers)}")
        else:
            unmatched.append(described)
    _tell("kernels that match no layer; gradients need --training", unmatched)
    _tell("kernels that fit several layers, and count for none", ambiguous)
    _tell("layers that ran in another type; set it with --dtype", retyped)
    return times


def _tell(what: str, items: list[str]) -> None:
    if items:
        more = [f"and {len(items) - _MOST_TOLD} more"] if len(items) > _MOST_TOLD else []
        _log.warning("\n  ".join([f"profile: {what} ({len(items)}):", *items[:_MOST_TOLD], *more]))


def _fits(row: Row, layers: Iterable[Problem]) -> dict[Problem, int]:
    """The layers with the row's sizes, each with the number of further facts that agree.

    Those facts only break ties, as a framework may add a bias apart or store a weight otherwise.
    """
    if not row.has_shapes:
        return {}
    readings = row.products() if row.op == Gemm.op else []
    scores: dict[Problem, int] = {}
    for layer in layers:
        score = (layer.bias == row.bias) + (layer.dtype == row.inputs[0].dtype)
        if isinstance(layer, Gemm):
            if stored := {(r.trans_a, r.trans_b) for r in readings if r.shape == layer.shape}:
                scores[layer] = score + 3 * ((layer.trans_a, layer.trans_b) in stored)
        elif isinstance(layer, Convolution) and _is_run_of(row, layer):
            scores[layer] = score
    return scores


def _is_run_of(row: Row, layer: Convolution) -> bool:
    op = {"conv2d": FORWARD, Conv3dTranspose.op: INPUT_GRADIENT}.get(layer.op, layer.op)
    if op != row.op or not _is_sound(layer):
        return False
    if isinstance(layer, Conv3dTranspose):
        forward = gradients(layer.replace(quant_scale=False))[0]
        assert isinstance(forward, Convolution)
        layer = forward
    (first, second), out = row.inputs[:2], row.outputs[0]
    # Operators differ in the order of their two inputs.
    return any(
        _holds_image(x, layer.batch, layer.cin, [axis.size for axis in layer.axes])
        and _holds_image(y, layer.batch, layer.cout, [axis.out for axis in layer.axes])
        and _holds_weight(weight, layer)
        for a, b in ((first, second), (second, first))
        for x, weight, y in [
            {FORWARD: (a, b, out), INPUT_GRADIENT: (out, a, b), WEIGHT_GRADIENT: (a, out, b)}[op]
        ]
    )


def _is_sound(layer: Convolution) -> bool:
    strides = layer.sizes("stride")
    return min(layer.groups, layer.cin, layer.cout, *strides) > 0 and layer.cin >= layer.groups


def _holds_image(tensor: Tensor, batch: int, channels: int, extents: list[int]) -> bool:
    depth, height, width = extents
    lanes = tensor.shape[-1]
    blocks = cdiv(channels, lanes)
    solid = {
        "NCDHW": (batch, channels, depth, height, width),
        "NDHWC": (batch, depth, height, width, channels),
        "NDC1HWC0": (batch, depth, blocks, height, width, lanes),
    }
    flat = {
        "NCHW": (batch, channels, height, width),
        "NHWC": (batch, height, width, channels),
        "NC1HWC0": (batch, blocks, height, width, lanes),
    }
    shapes = solid | flat if depth == 1 else solid
    layouts = ("NCDHW", "NCHW") if tensor.layout == "ND" else (tensor.layout,)
    return any(shapes.get(layout) == tensor.shape for layout in layouts)


def _holds_weight(tensor: Tensor, layer: Convolution) -> bool:
    kernel = [axis.kernel for axis in layer.axes]
    if tensor.layout not in ("FRACTAL_Z", "FRACTAL_Z_3D"):
        return _holds_image(tensor, layer.cout, layer.cin // layer.groups, kernel)
    if tensor.dtype not in DTYPE_BITS or min(layer.sizes("input")) < 1:
        return False
    geometry = Geometry(layer.replace(dtype=tensor.dtype), Chip())
    lanes = geometry.block_channels
    rows = geometry.merged_groups * geometry.group.reduction // lanes
    return tensor.shape == (rows, cdiv(geometry.group.cout, 16), 16, lanes)
