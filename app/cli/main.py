"""The entry point: picks the command, and turns errors into one line and an exit status."""

import argparse
import gc
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

OK, FINDING, BAD_INPUT, INTERRUPTED, CLOSED_PIPE = 0, 1, 2, 130, 141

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

    print(f"tilesat: {printable(message)}", file=sys.stderr)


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
    sys.stdout.flush()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    from tilesat.models.errors import InputError

    logging.basicConfig(format="tilesat: %(message)s")
    try:
        return _dispatch(sys.argv[1:] if argv is None else argv)
    except BrokenPipeError:
        # Otherwise Python complains when it flushes standard output at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return CLOSED_PIPE
    except InputError as error:
        complain(error)
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else error)
    except KeyboardInterrupt:
        complain("interrupted")
        return INTERRUPTED
    return BAD_INPUT
