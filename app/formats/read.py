"""Reads records from any source: finds its format, and hands it to that format's reader."""

import os
import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from tilesat.formats import layerlist, profile
from tilesat.formats.source import (
    STANDARD_INPUT,
    naming,
    read_text,
    source_name,
    within_record_limit,
)
from tilesat.formats.table import find_table
from tilesat.models.errors import InputError
from tilesat.models.problem import PROBLEM_KEYS, Problem
from tilesat.records import BadRecord, Record
from tilesat.scenarios import networks

_FORMATS = {
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".toml": "toml",
    ".csv": "table",
    ".tsv": "table",
    ".log": "log",
}
_LOG_LINE = re.compile(r'^[^"\n]{0,300}?\[[A-Z]{4,7}\] ?\w{1,30}\(\d+,', re.MULTILINE)
_TOML_START = re.compile(r"(?:\s|#.*+)*+(?:\[\[? *[A-Za-z_][\w.]*+ *\]|[\w.\"]++ *=)")


def read_records(
    source: str | Path, dims: Mapping[str, int] | None = None
) -> list[Record | BadRecord]:
    """The records of a file, of a bundled network, or of standard input for "-".

    `dims` sets an ONNX model's symbolic sizes. A record that cannot be read takes its place as a
    `BadRecord`; a source that cannot be read at all raises `InputError`.
    """
    with naming(source):
        records = within_record_limit(_records(source, dims or {}))
        if not records:
            raise InputError("empty", "the file holds no layer")
    return records


def is_onnx(source: str | Path) -> bool:
    return Path(source).suffix.lower() == ".onnx"


def _records(source: str | Path, dims: Mapping[str, int]) -> Iterable[Record | BadRecord]:
    name = source_name(source)
    location = source if source == STANDARD_INPUT else _located(source)
    if is_onnx(source):
        return _onnx_records(name, dims)
    kind = _FORMATS.get(Path(location).suffix.lower())
    # Other programs' lines in a log may hold any bytes.
    text = read_text(location, "replace" if kind == "log" else "strict")
    if kind in (None, "table"):
        table = find_table(text, (*PROBLEM_KEYS, *profile.COLUMNS))
        if table is not None:
            read = profile.profile_records if profile.is_profile(table) else layerlist.table_records
            return read(table, name)
        if kind and text.strip():
            needed = "cin, cout, input and kernel; a profile's Name, Type and Duration(us)"
            raise InputError("no-header", f"no row names the columns: a layer list's {needed}")
    if kind == "log" or (kind is None and _LOG_LINE.search(text)):
        from tilesat.formats.cannlog import log_records

        return log_records(text, name)
    if kind == "toml" or (kind is None and _TOML_START.match(text)):
        return layerlist.toml_records(text, name)
    return layerlist.json_records(text, name)


def _located(source: str | Path) -> Path:
    """A file goes before a bundled network of the same name; a folder does not."""
    bundled = networks()
    typed = str(source).lower()
    if typed in bundled and not os.path.isfile(source):
        return bundled[typed]
    try:
        os.stat(source)
    except FileNotFoundError:
        nearest = get_close_matches(typed[:100], bundled, n=1)
        hint = f"; did you mean {nearest[0]!r}?" if nearest else ""
        raise InputError("no-such-file", f"no such file or bundled network{hint}") from None
    return Path(source)


def _onnx_records(path: str, dims: Mapping[str, int]) -> Iterable[Record | BadRecord]:
    try:
        from tilesat.formats.onnxfile import onnx_records
    except ImportError:
        raise InputError(
            "missing-extra", "ONNX needs tilesat's extra 'onnx': pip install onnx"
        ) from None
    return onnx_records(path, dims)


def from_torch(module: Any, example: Any) -> list[Problem]:
    """The layers that `module(example)` runs, with equal ones merged.

    `example` is a tensor, a tuple of arguments or a dict of keyword arguments; only shapes and
    types count. A copy of the module runs, without data, so the module itself stays as it is.
    """
    from tilesat.formats.torchmodule import module_layers

    return module_layers(module, example)
