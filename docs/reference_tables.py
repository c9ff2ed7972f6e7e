"""Writes the pages that are generated from the model: `make docs`."""

from collections.abc import Iterable
from pathlib import Path

from tilesat.models.chip import EVIDENCE, YARDSTICK, Chip
from tilesat.models.registry import FOLDERS, operator_in

_NOTICE = "<!-- Generated from the model by `make docs`. -->\n"


def _table(titles: list[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [titles, ["---"] * len(titles), *rows]
    return "".join("| " + " | ".join(map(str, line)) + " |\n" for line in lines)


def rules() -> str:
    page = f"""{_NOTICE}# Rules

A tiling is legal when it keeps every rule of its kernel, on every core. `verify`, the solver and
the errors all use these names. The [operator pages](../README.md#documentation) explain the fields.
"""
    for folder in dict.fromkeys(FOLDERS.values()):
        served = [key for key, value in FOLDERS.items() if value == folder]
        names = ", ".join(f"`{op}`" + (f" (`api: {api}`)" if api else "") for op, api in served)
        rows = (
            (
                f"`{rule.name}`",
                rule.statement + rule.harmless * " Breaking it is a harmless over-read.",
            )
            for rule in operator_in(folder).rules
        )
        page += f"\n## {names}\n\n{_table(['rule', 'what must hold'], rows)}"
    return page


def constants() -> str:
    chip = Chip()
    rows = (
        (f"`{name}`", getattr(chip, name), YARDSTICK.get(name, "same"), *evidence)
        for name, evidence in EVIDENCE.items()
    )
    table = _table(["parameter", "default", "yardstick", "meaning", "standing", "source"], rows)
    return f"""{_NOTICE}# Timing constants

Each is a chip parameter: change it with `--chip NAME=VALUE`. Rates are bytes per cycle and core.
*Measured* means measured by the source; we have no hardware. [Hardware](hardware.md) says where the
sources are, and [accuracy](accuracy.md) what the yardstick is.

{table}"""


PAGES = {"rules.md": rules, "constants.md": constants}

if __name__ == "__main__":
    for name, text in PAGES.items():
        Path(__file__).with_name(name).write_text(text())
