"""The arguments that name files to write, which are checked before any work is done."""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tilesat.cli.main import complain
from tilesat.formats.files import require_writable
from tilesat.models.errors import InputError


def ending_in(*suffixes: str) -> Callable[[str], Path]:
    """An argument type for a file with one of the suffixes."""

    def path(text: str) -> Path:
        if Path(text).suffix.lower() not in suffixes:
            raise ArgumentTypeError(f"{text!r} does not end in {suffixes[0]}")
        return Path(text)

    return path


def require_output(flag: str, path: Path | None, arguments: Namespace) -> None:
    """Raise unless the file of `flag`, if it was given, can be written and is not also read."""
    if path is None:
        return
    for source in filter(None, (*arguments.sources, arguments.profile, arguments.soc)):
        with suppress(OSError):
            if os.path.samefile(source, path):
                raise InputError("bad-value", f"{flag} {path} would write over an input")
    require_writable(path)


def add_report_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--report",
        nargs="?",
        const=Path("report.html"),
        # In `--report layers.jsonl`, the input would otherwise be taken for the report.
        type=ending_in(".html", ".htm"),
        metavar="FILE.html",
        help="also write a report that works offline (default report.html)",
    )


def write_report(arguments: Namespace, results: Sequence[Any]) -> None:
    # After an early Ctrl-C there are none, and an earlier report is worth more than an empty one.
    if arguments.report and results:
        from tilesat.report import page

        page.write_report(arguments.report, results, ", ".join(arguments.sources) or None)
        complain(f"wrote {arguments.report}")
