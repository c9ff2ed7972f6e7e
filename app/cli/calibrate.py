"""`tilesat calibrate`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from tilesat.calibrating import CONSTANTS, FOLDS, Calibration, calibrate_rows, timed_row
from tilesat.cli import inputs, outputs
from tilesat.cli.main import BAD_INPUT, OK
from tilesat.cli.running import print_json, tell_bad
from tilesat.display.text import printable
from tilesat.formats.chipfile import chip_file_text
from tilesat.formats.files import write_atomically
from tilesat.parallel import attempt
from tilesat.records import BadRecord


def add_arguments(parser: ArgumentParser) -> None:
    inputs.add_arguments(parser)
    group = parser.add_argument_group("fit")
    group.add_argument(
        "--out",
        # --soc takes any other name for a built-in chip's.
        type=outputs.ending_in(".ini"),
        metavar="FILE.ini",
        help="write the fitted chip, for --soc",
    )
    group.add_argument(
        "--only", action="append", metavar="CONSTANT", help="fit only the constants named so"
    )


def run(arguments: Namespace) -> int:
    outputs.require_output("--out", arguments.out, arguments)
    rows, status = [], OK
    for record in inputs.records(arguments):
        row = attempt(timed_row, record)
        if isinstance(row, BadRecord):
            status = BAD_INPUT
            tell_bad(row, arguments.json)
        else:
            rows.append(row)
    calibration = calibrate_rows(rows, constants=arguments.only or CONSTANTS)
    if arguments.out:
        write_atomically(arguments.out, chip_file_text(calibration.chip))
    if arguments.json:
        print_json(calibration.to_json() | {"out": arguments.out and str(arguments.out)})
    else:
        print(_summary(calibration, arguments.out))
    return status


def _summary(calibration: Calibration, out: Path | None) -> str:
    lines = [
        f"Fitted {printable(calibration.chip.name)} to {calibration.rows:,} rows.",
        f"Error on held-out rows ({FOLDS} folds, each judged by a fit to the others):",
        f"  before  {calibration.before}",
        f"  after   {calibration.after}",
        "",
        *(f"  {name:24} {old:>8g} -> {new:g}" for name, (old, new) in calibration.changes.items()),
        "",
    ]
    if calibration.after.median >= calibration.before.median:
        lines.append("The fit is no better on rows that it did not see; keep the present chip.")
    if out is None:
        return "\n".join([*lines, "Add --out FILE.ini to write the fitted chip."])
    return "\n".join([*lines, f"Wrote {printable(out)}; use it with --soc."])
