"""The arguments that say what to work on: files, or one problem as flags."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from tilesat.cli import chip_flags
from tilesat.formats.cells import assignments, parse_value, whole_number
from tilesat.formats.read import is_onnx, read_records
from tilesat.models.chip import Chip
from tilesat.models.errors import InputError
from tilesat.models.problem import Gemm, Problem, problem_from_record
from tilesat.records import BadRecord, Record
from tilesat.training import gradients

_VALUE_FLAGS = {
    "op": "conv3d (default), conv2d, conv3d_backprop_input, conv3d_backprop_filter, "
    "conv3d_transpose or gemm",
    "dtype": "float16 (default), bfloat16, float32 or int8",
    "out_dtype": "type of the output",
    "bias_dtype": "type of the bias",
    "batch": "images",
    "groups": "groups of channels",
    "cin": "input channels",
    "cout": "output channels",
    "input": "DxHxW, or HxW for conv2d",
    "kernel": "one number, or one per axis",
    "stride": "one number, or one per axis",
    "dilation": "one number, or one per axis",
    "pad": "one number, one per axis, or two per axis",
    "output_padding": "for conv3d_transpose",
    "single_core": "one core's slice, as COUTxDOUTxM",
    "m": "rows of a gemm",
    "n": "columns of a gemm",
    "k": "reduction length of a gemm",
    "api": "'basic' for the basic API's Conv2D and Gemm",
    "name": "a name for the layer",
    "count": "how often the layer occurs",
}
_SWITCHES = {
    "bias": "add a bias",
    "hf32": "run float32 in HF32",
    "quant_scale": "int8 with a scale per channel",
    "trans_a": "A is stored transposed",
    "trans_b": "B is stored transposed",
}
# Beside files, these flags change every record; the others describe one problem only.
_OVERRIDES = ("dtype", "hf32", "batch")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="*",
        metavar="FILE",
        help="files, bundled networks, or - for standard input",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON line per record")
    parser.add_argument("--training", action="store_true", help="add both gradients of each layer")
    parser.add_argument("--target", help="forward kernel: ops-nn (default) or asc-devkit")
    parser.add_argument(
        "--dim",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="set a symbolic size of an ONNX model",
    )
    parser.add_argument(
        "--profile", metavar="FILE", help="a kernel_details.csv with the layers' measured times"
    )
    problem = parser.add_argument_group(
        "one problem as flags", f"Beside files, {_override_flags()} change every record."
    )
    for key, meaning in _VALUE_FLAGS.items():
        problem.add_argument(_flag(key), dest=key, help=meaning)
    for key, meaning in _SWITCHES.items():
        problem.add_argument(_flag(key), dest=key, action="store_true", default=None, help=meaning)
    chip_flags.add_arguments(parser)


def _flag(key: str) -> str:
    return "--" + key.replace("_", "-")


def _override_flags() -> str:
    return ", ".join(map(_flag, _OVERRIDES))


def records(arguments: Namespace) -> list[Record | BadRecord]:
    """Every record that the arguments name, in order, each with its chip."""
    chip_for = chip_flags.chooser(arguments)
    if arguments.target:
        from tilesat.models.conv3d.geometry import target_named

        # A misspelt target is one error, not one for each record.
        target_named(arguments.target)
    found = []
    for record in _from_sources(arguments) if arguments.sources else [_from_flags(arguments)]:
        if isinstance(record, Record):
            found += _prepared(record, chip_for, arguments)
        else:
            found.append(record)
    if arguments.profile:
        from tilesat.formats.measured import with_measured_times

        return with_measured_times(found, arguments.profile)
    return found


def _flag_values(arguments: Namespace) -> dict[str, Any]:
    texts = {key: getattr(arguments, key) for key in _VALUE_FLAGS}
    values = {key: parse_value(key, text) for key, text in texts.items() if text is not None}
    return values | {key: True for key in _SWITCHES if getattr(arguments, key)}


def _dims(arguments: Namespace) -> dict[str, int]:
    if arguments.dim and not any(map(is_onnx, arguments.sources)):
        raise InputError("bad-value", "--dim sets a size of an ONNX model, and none is given")
    texts = assignments("--dim", arguments.dim)
    return {name: whole_number(f"--dim {name}", text) for name, text in texts.items()}


def _from_flags(arguments: Namespace) -> Record | BadRecord:
    _dims(arguments)
    try:
        if values := _flag_values(arguments):
            return Record(problem_from_record(values))
    except InputError as error:
        return BadRecord.of(error)
    raise InputError("no-input", "give a file, a bundled network, - or one problem as flags")


def _from_sources(arguments: Namespace) -> list[Record | BadRecord]:
    changes, dims = _flag_values(arguments), _dims(arguments)
    if refused := [_flag(key) for key in changes if key not in _OVERRIDES]:
        message = f"{refused[0]} describes one problem; files take only {_override_flags()}"
        raise InputError("bad-value", message)
    # A misspelt type is one error, not one for each record.
    changes = {key: getattr(Problem(**changes), key) for key in changes}
    found = [record for source in arguments.sources for record in read_records(source, dims)]
    return [_overridden(record, changes) for record in found] if changes else found


def _overridden(record: Record | BadRecord, changes: dict[str, Any]) -> Record | BadRecord:
    if isinstance(record, BadRecord):
        return record
    problem = record.problem
    if isinstance(problem, Gemm) and "batch" in changes:
        message = "--batch cannot tell which size of a gemm holds the batch; for ONNX, use --dim"
        return BadRecord("bad-value", message, record.source, problem)
    problem = problem.with_dtype(changes.get("dtype", problem.dtype))
    return replace(record, problem=problem.replace(**changes))


def _prepared(
    record: Record, chip_for: Callable[[str], Chip], arguments: Namespace
) -> list[Record | BadRecord]:
    try:
        chip = chip_for(record.problem.soc)
        problem = record.problem
        if problem.soc != chip.name:
            problem = problem.replace(soc=chip.name)
        record = replace(
            record, problem=problem, chip=chip, target=arguments.target or record.target
        )
        added = gradients(problem) if arguments.training else []
    except InputError as error:
        return [BadRecord.of(error, record.source, record.problem)]
    return [record, *(Record(gradient, source=record.source, chip=chip) for gradient in added)]
