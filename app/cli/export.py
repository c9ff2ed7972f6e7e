"""`tilesat export`."""

import shlex
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from tilesat.cli import inputs, outputs, solving
from tilesat.cli.main import BAD_INPUT, FINDING, OK
from tilesat.cli.running import print_json, tell_bad, with_progress
from tilesat.display.text import console, printable
from tilesat.exporting import (
    BANK,
    FINDINGS,
    FORMATS,
    UNTRUSTED,
    ExportedLayer,
    candidate,
    header_path,
    require_destination,
    write_export,
)
from tilesat.models.problem import Conv2d, Gemm
from tilesat.options import Options
from tilesat.parallel import attempt, ordered_map
from tilesat.records import BadRecord, Record
from tilesat.results import Solution, Verdict
from tilesat.verifying import verify_record


def add_arguments(parser: ArgumentParser) -> None:
    output = parser.add_argument_group("output")
    output.add_argument(
        "--format",
        choices=FORMATS,
        type=str.lower,
        default=BANK,
        help="CANN's tuning bank (default) or a C++ header",
    )
    output.add_argument(
        "--out",
        required=True,
        type=Path,
        metavar="DIR",
        help="the root of the banks; for a header, its folder or a file ending in .h",
    )
    output.add_argument("--all", action="store_true", help="keep gains too small to trust")
    outputs.add_report_argument(parser)
    inputs.add_arguments(parser)
    solving.add_arguments(parser)


def run(arguments: Namespace) -> int:
    outputs.require_output("--report", arguments.report, arguments)
    if arguments.format != BANK:
        outputs.require_output("--out", header_path(arguments.out), arguments)
    options, records = solving.options(arguments), inputs.records(arguments)
    sound = [record for record in records if isinstance(record, Record)]
    require_destination(sound, arguments.out, arguments.format)
    job = partial(attempt, partial(candidate, options=options))
    with closing(ordered_map(job, records, arguments.jobs)) as solved:
        candidates = list(with_progress(solved, len(records), "working"))
    results = write_export(candidates, arguments.out, arguments.format, arguments.all)
    layers = [result for result in results if isinstance(result, ExportedLayer)]
    try:
        for result in results:
            _show(result, arguments.json)
        for line in _summary(layers, len(records), arguments):
            console(stderr=arguments.json).print(printable(line), soft_wrap=True)
    finally:  # A closed pipe must not cost the report.
        if arguments.report:
            outputs.write_report(arguments, _reported(records, results, options))
    if len(layers) < len(results):
        return BAD_INPUT
    return FINDING if any(layer.reason in FINDINGS for layer in layers) else OK


def _reported(
    records: Sequence[Record | BadRecord],
    results: Sequence[ExportedLayer | BadRecord],
    options: Options,
) -> list[tuple[Record, Solution | Verdict] | BadRecord]:
    """What `solve` would report, or `verify` for a record that brought its own tiling."""
    found = [
        (record, result.solution if record.tiling is None else verify_record(record, options))
        for record, result in zip(records, results, strict=True)
        if isinstance(record, Record) and isinstance(result, ExportedLayer)
    ]
    return [*found, *(result for result in results if isinstance(result, BadRecord))]


def _show(result: ExportedLayer | BadRecord, as_json: bool) -> None:
    if isinstance(result, BadRecord):
        tell_bad(result, as_json, exported=False)
    elif as_json:
        print_json(result.to_json())
    else:
        line = f"{result.solution.problem.label}: {_fate(result)}"
        console().print(printable(line), soft_wrap=True)


def _fate(layer: ExportedLayer) -> str:
    if not layer.exported:
        return f"left out ({layer.reason}): {layer.message}"
    words = ["exported"]
    if identifier := layer.details.get("identifier"):
        words[0] += f" as tilesat::{identifier}"
    if speedup := layer.solution.speedup:
        words.append(f"modelled as {speedup:.2f}x as fast as the baseline")
    if layer.details.get("replaced"):
        words.append("in place of the bank's earlier tiling")
    return ", ".join(words)


def _summary(layers: Sequence[ExportedLayer], total: int, arguments: Namespace) -> Iterator[str]:
    exported = [layer for layer in layers if layer.exported]
    yield ""
    yield f"Exported {len(exported)} of {total} layers" + (
        " to" if exported else "; no file changed."
    )
    yield from (f"  {file}" for file in dict.fromkeys(layer.file for layer in exported))
    if any(layer.reason in UNTRUSTED for layer in layers):
        yield "--all also exports the layers whose gain is not trusted."
    if exported and arguments.format == BANK:
        yield from _instructions([layer.solution for layer in exported], arguments.out)
    if exported:
        yield "No tiling of ours has run on a chip: compare outputs and times before you deploy."


def _instructions(solutions: Sequence[Solution], root: Path) -> Iterator[str]:
    problems = [solution.problem for solution in solutions]
    products = sum(isinstance(problem, Gemm) for problem in problems)
    yield "To enable the bank, set this before the process starts, and keep the files writable:"
    yield f"  export TUNE_BANK_PATH={shlex.quote(str(root.resolve()))}"
    yield "To confirm a hit, run with ASCEND_GLOBAL_LOG_LEVEL=0 and look in CANN's log for"
    if products < len(problems):
        yield "  'get tiling from knowledge_tiling' (Conv3D); 'tilesat verify LOG' reads it for you"
    if products:
        yield "  'Get tiling from repo success' (MatMulV3)"
        yield "MatMulV3's ids are unverified, and we cannot compare with CANN's own choice for it."
    if any(isinstance(problem, Conv2d) for problem in problems):
        yield "A 2D layer hits its entry only if you run it as a 3D convolution of depth 1."
    if any(problem.dtype == "float32" for problem in problems):
        yield "A float32 layer that hits its entry runs without HF32, even if you allow HF32."
