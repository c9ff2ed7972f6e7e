"""Layer lists in JSON, TOML and CSV. A JSON file may also be one of CANN's tuning banks."""

import math
import re
import tomllib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from tilesat.formats.cells import parse_values
from tilesat.formats.jsontext import json_values
from tilesat.formats.source import require_record_count, within_record_limit
from tilesat.formats.table import Table
from tilesat.models.errors import InputError
from tilesat.models.problem import problem_from_record
from tilesat.models.values import checked
from tilesat.records import BadRecord, Record, attempted, record_from_json

DEEPEST_NESTING = 32
LARGEST_TOML = 2**22
_LARGEST_NUMBER = 10**100
_FREE_TEXT = re.compile("(note|comment|remark|description)s?")
_SURROGATE = re.compile("[\ud800-\udfff]")
# The decoder's time and memory grow with the square of the number of parts in a dotted key.
_LONG_DOTTED_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+){32}""")


def json_records(text: str, name: str) -> Iterator[Record | BadRecord]:
    # Too many JSON Lines show without decoding any.
    require_record_count(text.count('\n{"'))
    for where, value in within_record_limit(_json_layers(text, name)):
        yield attempted(partial(_record, value, name), where)


def _json_layers(text: str, name: str) -> Iterator[tuple[str, object]]:
    for line, value in json_values(text):
        if (listed := _listed(value)) is None:
            yield f"{name}:{line}", value
        else:
            for number, layer in enumerate(listed[1], 1):
                yield f"{name}:{line}#{number}", layer


def toml_records(text: str, name: str) -> Iterator[Record | BadRecord]:
    document = toml_document(text)
    if (listed := _listed(document)) is None:
        if document:
            yield attempted(partial(_record, document, name), name)
        return
    key, layers = listed
    header = re.compile(rf"\s*\[\[\s*{re.escape(key)}\s*\]\]")
    places = [f"{name}:{n}" for n, line in enumerate(text.split("\n"), 1) if header.match(line)]
    if len(places) != len(layers):
        places = [f"{name}#{number}" for number in range(1, len(layers) + 1)]
    for layer, where in zip(layers, places, strict=True):
        yield attempted(partial(_record, layer, name), where)


def table_records(table: Table, name: str) -> Iterator[Record | BadRecord]:
    for line, row in within_record_limit(table.rows()):
        yield attempted(partial(_row_record, row), f"{name}:{line}")


def _row_record(row: dict[str, str] | InputError, where: str) -> Record:
    if isinstance(row, InputError):
        raise row
    texts = {column: cell for column, cell in row.items() if not _FREE_TEXT.fullmatch(column)}
    texts["note"] = "; ".join(filter(None, (row[column] for column in row if column not in texts)))
    try:
        return Record(problem_from_record(parse_values(texts)), source=where)
    except InputError as error:
        named = f"{row['name'][:60]}: " if row.get("name") else ""
        raise InputError(error.reason, f"{named}{error}") from None


def toml_document(text: str) -> dict[str, Any]:
    if len(text) > LARGEST_TOML:
        raise InputError("too-large", f"TOML may have {LARGEST_TOML:,} characters; use JSON Lines")
    if _LONG_DOTTED_KEY.search(text):
        raise InputError("bad-toml", "keys are nested too deeply")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        # The line is shown because its fault may be invisible, such as a no-break space.
        place = re.search(r"\(at line (\d+), column \d+\)$", str(error))
        line = text.split("\n")[int(place[1]) - 1] if place else ""
        shown = f" in {line[:60]!r}" if line else ""
        raise InputError("bad-toml", f"not valid TOML: {error}{shown}") from None


def _listed(document: object) -> tuple[str, list[object]] | None:
    """The key and layers of a document such as {"layers": [..]}. Its other keys are defaults."""
    if not isinstance(document, dict):
        return None
    keys = [
        key
        for key, value in document.items()
        if isinstance(value, list) and value and isinstance(value[0], dict | InputError)
    ]
    if len(keys) != 1 or any(key.lower() == "problem" for key in document.keys() - keys):
        return None
    defaults = {key.lower(): value for key, value in document.items() if key not in keys}
    return keys[0], [_with_defaults(layer, defaults) for layer in document[keys[0]]]


def _with_defaults(layer: object, defaults: dict[str, object]) -> object:
    if not isinstance(layer, dict):
        return layer
    for key, value in layer.items():
        if key.lower() == "problem":
            return layer | {key: _with_defaults(value, defaults)}
    own = {key.lower() for key in layer}
    return {key: value for key, value in defaults.items() if key not in own} | layer


def _record(value: object, name: str, where: str) -> Record | BadRecord:
    _require_plain(value, "the record", 0)
    if isinstance(value, dict):
        if len({key.lower() for key in value}) < len(value):
            raise InputError("repeated-key", "a key is given twice, in different letter case")
        if "info_dict" in value or "knowledge" in value:
            from tilesat.formats.bank import record_from_entry, soc_of_bank

            return record_from_entry(value, soc_of_bank(Path(name)), where)
        if value.get("status") == "invalid" and "problem" not in value:
            # An earlier command's line for a bad record.
            return BadRecord(*(checked(key, value.get(key), str) for key in ("reason", "message")))
    return record_from_json(value, where)


def _require_plain(value: object, key: str, depth: int) -> None:
    """Refuse what the decoders let through, but JSON cannot hold or a file cannot store."""
    if isinstance(value, InputError):
        raise value
    if isinstance(value, int | float):
        if not abs(value) < _LARGEST_NUMBER:
            fault = (
                "not a number" if isinstance(value, float) and math.isnan(value) else "too large"
            )
            raise InputError("bad-value", f"{key[:60]}: the value is {fault}")
    elif isinstance(value, str):
        if not value.isascii() and _SURROGATE.search(value):
            raise InputError("bad-value", f"{key[:60]}: the text has half a character")
    elif depth > DEEPEST_NESTING:
        raise InputError("bad-value", f"{key[:60]}: nested over {DEEPEST_NESTING} levels deep")
    elif isinstance(value, dict):
        for name, member in value.items():
            # Most values are small integers, and a call for each is much of the time to read.
            if type(member) is not int or member.bit_length() > 64:
                _require_plain(member, name, depth + 1)
    elif isinstance(value, list):
        for member in value:
            _require_plain(member, key, depth + 1)
    elif value is not None:
        raise InputError("bad-value", f"{key[:60]}: put a date or time in quotes")
