"""`tilesat chips`."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from rich import box
from rich.table import Table

from tilesat.cli.main import OK
from tilesat.cli.running import print_json
from tilesat.display.text import console, printable, size
from tilesat.formats.chipfile import load_chip
from tilesat.models.chip import CHIPS, EVIDENCE, Chip


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("soc", nargs="?", metavar="NAME|FILE.ini", help="the chip to show in full")
    parser.add_argument("--json", action="store_true", help="print one JSON line per chip")


def run(arguments: Namespace) -> int:
    chips = [load_chip(arguments.soc)] if arguments.soc else list(CHIPS.values())
    if arguments.json:
        for chip in chips:
            print_json(asdict(chip))
    else:
        console().print(_parameters(chips[0]) if arguments.soc else _overview(chips))
    return OK


def _overview(chips: list[Chip]) -> Table:
    table = Table("chip", "cores", "MHz", "L1", "L0C", "L2", "operators", box=box.SIMPLE_HEAD)
    for chip in chips:
        sizes = map(size, (chip.l1_bytes, chip.l0c_bytes, chip.l2_bytes))
        operators = "all" if chip.runs_a2_kernels else "basic API at most"
        table.add_row(chip.name, str(chip.cores), str(chip.clock_mhz), *sizes, operators)
    return table


def _parameters(chip: Chip) -> Table:
    table = Table("parameter", "value", "meaning", "standing", "source", box=box.SIMPLE_HEAD)
    table.columns[0].no_wrap = True
    for name, value in asdict(chip).items():
        table.add_row(name, printable(value), *EVIDENCE.get(name, ()))
    return table
