"""Chip files: CANN's platform .ini, to which a [tilesat] section may add any chip parameter."""

import configparser
import io
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec

from tilesat.formats.source import naming, read_text
from tilesat.models.chip import CHIPS, RESERVED_BYTES, Chip, chip_named
from tilesat.models.errors import InputError, known_name
from tilesat.models.values import field_types

LARGEST_CHIP_FILE = 2**20

# Sizes only. The file's L1-to-L0 rates are twice what is measured, so no rate is taken from it.
_PLATFORM_KEYS = {
    "name": ("version", "soc_version"),
    "family": ("version", "short_soc_version"),
    "cores": ("socinfo", "ai_core_cnt"),
    "l2_bytes": ("socinfo", "l2_size"),
    "clock_mhz": ("aicorespec", "cube_freq"),
    "l0a_bytes": ("aicorespec", "l0_a_size"),
    "l0b_bytes": ("aicorespec", "l0_b_size"),
    "l0c_bytes": ("aicorespec", "l0_c_size"),
    "l1_bytes": ("aicorespec", "l1_size"),
    "ub_bytes": ("aicorespec", "ub_size"),
    "bias_table_bytes": ("aicorespec", "bt_size"),
}
_OPTIONAL = ("bias_table_bytes",)


def load_chip(soc: str | Path) -> Chip:
    """A built-in chip by name, or the chip of an .ini file."""
    if Path(soc).suffix.lower() != ".ini":
        return chip_named(str(soc))
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes="#;")
    with naming(soc):
        try:
            parser.read_string(read_text(soc, limit=LARGEST_CHIP_FILE), Path(soc).name)
        except configparser.Error as error:
            raise InputError("bad-chip-file", " ".join(str(error).split())) from None
        return _chip({name.strip().lower(): dict(parser[name]) for name in parser.sections()})


def parse_parameters(texts: Mapping[str, str]) -> dict[str, Any]:
    """Chip parameters from the text that a user typed for each."""
    types = field_types(Chip)
    parameters = {}
    for typed, text in texts.items():
        name = known_name(typed.removeprefix("chip."), types, "chip parameter")
        try:
            parameters[name] = msgspec.convert(text.strip(), types[name], strict=False)
        except msgspec.ValidationError as error:
            raise InputError("bad-value", f"chip parameter {name} = {text!r}: {error}") from None
    return parameters


def _chip(sections: Mapping[str, Mapping[str, str]]) -> Chip:
    own = parse_parameters(sections.get("tilesat", {}))
    platform: dict[str, Any] = {}
    if sections.keys() != {"tilesat"}:
        for name, (section, key) in _PLATFORM_KEYS.items():
            if key in sections.get(section, {}):
                platform |= parse_parameters({name: sections[section][key]})
            elif name not in _OPTIONAL:
                advice = "give CANN's whole platform file, or a [tilesat] section alone"
                raise InputError("bad-chip-file", f"[{section}] has no {key}; {advice}")
        platform["l1_bytes"] -= RESERVED_BYTES
        platform["ub_bytes"] -= RESERVED_BYTES
    parameters = platform | own
    # What the file leaves out comes from the built-in chip of its name, in any letter case.
    for name, chip in CHIPS.items():
        if name.lower() == parameters.get("name", "").lower():
            return chip.replace(**parameters | {"name": name})
    return Chip().replace(**parameters)


def chip_file_text(chip: Chip) -> str:
    """A file that `load_chip` reads back as `chip`."""
    parser = configparser.ConfigParser(interpolation=None)
    parser["tilesat"] = asdict(chip)
    text = io.StringIO()
    parser.write(text)
    return text.getvalue()
