"""The arguments that choose and change the chip."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import cache
from typing import Any

from tilesat.formats.cells import assignments
from tilesat.formats.chipfile import load_chip, parse_parameters
from tilesat.models.chip import CONSTANT_SETS, Chip, chip_named


def add_arguments(parser: ArgumentParser) -> None:
    chip = parser.add_argument_group("chip")
    chip.add_argument("--soc", metavar="NAME|FILE.ini", help="replaces the chip of every record")
    chip.add_argument(
        "--chip",
        action="append",
        default=[],
        metavar="PARAMETER=VALUE",
        help="change a chip parameter; 'tilesat chips NAME' lists them",
    )
    chip.add_argument("--constants", choices=CONSTANT_SETS, help="another set of timing constants")


def changes(arguments: Namespace) -> dict[str, Any]:
    typed = parse_parameters(assignments("--chip", arguments.chip))
    return CONSTANT_SETS.get(arguments.constants, {}) | typed


def chooser(arguments: Namespace) -> Callable[[str], Chip]:
    """What gives the chip for a record's `soc`."""
    fixed, changed = load_chip(arguments.soc) if arguments.soc else None, changes(arguments)
    return cache(lambda soc: (fixed or chip_named(soc)).replace(**changed))
