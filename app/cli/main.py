"""The entry point: picks the command, and turns errors into one line and an exit status."""

import argparse
import errno
import gc
import logging
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from io import StringIO, TextIOWrapper
from typing import NoReturn, TextIO

from tilesat.models.errors import InputError

OK, FINDING, BAD_INPUT, INTERRUPTED, CLOSED_PIPE = 0, 1, 2, 130, 141
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

# Each module has `add_arguments(parser)` and `run(arguments) -> status`. Only the chosen one loads.
COMMANDS = {
    "solve": ("solve", "find and prove the best tiling, beside CANN's"),
    "heuristic": ("heuristic", "show what CANN's tiler returns"),
    "verify": ("verify", "judge a tiling, or CANN's, and its gap to the optimum"),
    "replay": ("replay", "run a tiling's instructions on a model of the core"),
    "estimate": ("estimate", "time GEMM tilings given as in a file of measurements"),
    "calibrate": ("calibrate", "fit the chip's timing constants to measured tilings"),
    "import": ("importing", "turn a model, log, bank or profile into records"),
    "export": ("export", "write CANN's tuning bank or a C++ header"),
    "study": ("study", "sweep problems and chips; write results.csv and report.html"),
    "pareto": ("pareto", "find the exact trade-off of cycles against traffic or L1 use"),
    "networks": ("networks", "list the bundled networks"),
    "chips": ("chips", "list the built-in chips, or show one chip's parameters"),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        complain(f"{message} (see {self.prog} --help)")
        raise SystemExit(BAD_INPUT)


def complain(message: object) -> None:
    from tilesat.display.text import printable

    # With nobody to tell, the exit status still does.
    with suppress(OSError):
        try:
            print(f"tilesat: {printable(message)}", file=sys.stderr)
        finally:
            _flush(sys.stderr)


def _overview() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="tilesat",
        description="Provably optimal tilings for convolutions on Huawei Ascend NPUs.",
        epilog="Example: tilesat solve --cin 128 --cout 128 --input 9x64x64 --kernel 3 --pad 1",
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, (_, summary) in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser


def _dispatch(words: Sequence[str]) -> int:
    if not words or words[0] not in COMMANDS:
        overview = _overview()
        if overview.parse_args(words).version:
            from importlib.metadata import version

            print("tilesat", version("tilesat"))
            return OK
        overview.print_help()
        return BAD_INPUT
    module, summary = COMMANDS[words[0]]
    command = import_module(f"tilesat.cli.{module}")
    # The libraries just loaded stay for good; walking them would stall a solve now and then.
    gc.freeze()
    parser = _Parser(prog=f"tilesat {words[0]}", description=summary, allow_abbrev=False)
    command.add_arguments(parser)
    status: int = command.run(parser.parse_intermixed_args(words[1:]))
    return status


def _flush(stream: TextIO) -> None:
    try:
        stream.flush()
    except OSError:
        # Otherwise Python fails on the same bytes at exit, and changes the status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise


def _status_of(words: Sequence[str]) -> int:
    try:
        try:
            return _dispatch(words)
        finally:
            _flush(sys.stdout)
    except BrokenPipeError:
        return CLOSED_PIPE
    except InputError as error:
        complain(error)
    except OSError as error:
        # The writers of files name them.
        name = error.filename or (error.errno in _NO_ROOM and "standard output")
        complain(f"{name}: {error.strerror}" if name else error)
    except (KeyboardInterrupt, ImportError) as error:
        # A compiled library that is loading reports Ctrl-C as the cause of its own failure.
        if not isinstance(error.__cause__ or error, KeyboardInterrupt):
            raise
        complain("interrupted")
        return INTERRUPTED
    return BAD_INPUT


def main(argv: Sequence[str] | None = None) -> int:
    if sys.stdout is None:
        return CLOSED_PIPE
    sys.stderr = sys.stderr or StringIO()
    if isinstance(sys.stdout, TextIOWrapper):
        # A layer's name may have letters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="tilesat: %(message)s")
    return _status_of(sys.argv[1:] if argv is None else argv)
