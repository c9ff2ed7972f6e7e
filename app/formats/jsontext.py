"""Splits JSON text into values: JSON Lines, an array, or objects that span lines."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from tilesat.models.errors import InputError

LONGEST_RECORD = 2**18
_USUAL_RECORD = 2**10

_BETWEEN_VALUES = re.compile(r"[\s,]*")
_ARRAY_OF_RECORDS = re.compile(r"\[(?=\s*\{)")
_AFTER_VALUE = re.compile(r"[^\S\n]*(?:[\n,\]{]|\Z)")
# The rest of a line, and the lines after it that can only be the inside or the end of an object.
_REST_OF_RECORD = re.compile(r'.*(?:\n(?:[^\S\n]++[^{\s]|[}\]]|"\w*+"\s*+:).*)*+')


def _object(pairs: list[tuple[str, Any]]) -> object:
    """A repeated key gives its error as the value, so that the records after it are still read."""
    if len(members := dict(pairs)) == len(pairs):
        return members
    [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
    return InputError("repeated-key", f"{key[:60]} is given twice")


_DECODER = json.JSONDecoder(object_pairs_hook=_object)


def json_values(text: str) -> Iterator[tuple[int, object]]:
    """Each value with its line number. What cannot be read is given as an `InputError`."""
    position, line, counted = 0, 1, 0
    in_array = damaged = False
    while (position := _past(_BETWEEN_VALUES, text, position)) < len(text):
        line += text.count("\n", counted, position)
        counted = position
        if text[position] == "]" if in_array else _ARRAY_OF_RECORDS.match(text, position):
            in_array = not in_array
            position += 1
            continue
        try:
            value, length = _decoded(text, position, line)
            position += length
        except InputError as error:
            # A copy, because the traceback holds on to a slice of the text.
            value, damaged = InputError(error.reason, error.message), True
            position = _past(_REST_OF_RECORD, text, position)
        yield line, value
    if in_array and not damaged:
        yield line, InputError("bad-json", "the array is not closed; is the file cut short?")


def _past(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    assert match is not None
    return match.end()


def _decoded(text: str, start: int, line: int) -> tuple[object, int]:
    """The value at `start`, and its length."""
    # Slices, because the decoder takes time for every character before a fault. A few whole lines
    # mostly do, and are far quicker to copy than the longest record.
    limit = start + LONGEST_RECORD
    lines_end = text.find("\n", start + _USUAL_RECORD, limit) + 1
    try:
        if lines_end:
            try:
                return _first_value(text[start:lines_end])
            except json.JSONDecodeError as error:
                if error.pos < len(error.doc):
                    raise
        return _first_value(text[start:limit])
    except json.JSONDecodeError as error:
        raise InputError("bad-json", _syntax_fault(error, line)) from None
    except RecursionError:
        raise InputError("bad-json", "brackets are nested too deeply") from None
    except ValueError:
        raise InputError("bad-json", "a number has too many digits") from None


def _first_value(text: str) -> tuple[object, int]:
    value, length = _DECODER.raw_decode(text)
    if not _AFTER_VALUE.match(text, length):
        raise json.JSONDecodeError("Extra text", text, length)
    return value, length


def _syntax_fault(error: json.JSONDecodeError, line: int) -> str:
    if len(error.doc) == LONGEST_RECORD and "\n" not in error.doc[error.pos :]:
        return f"not valid JSON, or a record of over {LONGEST_RECORD:,} characters"
    found = error.doc[error.pos : error.pos + 20].partition("\n")[0]
    if not found or (error.colno == 1 and error.lineno > 1 and found.startswith("{")):
        return "not valid JSON: the record is cut short"
    place = f"{found!r} in line {line + error.lineno - 1}"
    return f"not valid JSON: {error.msg.removesuffix(' at')} at {place}"
