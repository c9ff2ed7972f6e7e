"""Values as people type them, in a spreadsheet's cell or after a flag."""

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal

from tilesat.models.errors import InputError, known_name
from tilesat.models.problem import PROBLEM_KEYS, PROBLEM_TYPES, Sizes, Slice
from tilesat.models.values import Integer

_TYPES = {key: kind for op in PROBLEM_TYPES.values() for key, kind in op.types().items()}
_TRUTH = dict.fromkeys(("true", "yes", "y", "t", "1", "1.0"), True)
_TRUTH |= dict.fromkeys(("false", "no", "n", "f", "0", "0.0"), False)

_NUMBER = re.compile(r"[+-]?\d{1,30}(\.\d{0,30})?(e[+-]?\d{1,2})?", re.IGNORECASE)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,'\s]\d{3})+")
_BRACKETED = re.compile(r"\[(.*)\]|\((.*)\)")
_TIMES = re.compile("[xX*\N{MULTIPLICATION SIGN}]")
_GROUP_IN_LIST = re.compile(r"\d,\d{3}\b")


def assignments(flag: str, texts: Iterable[str]) -> dict[str, str]:
    """The NAME=VALUE pairs of a repeated flag."""
    pairs = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals or name.strip() in pairs:
            raise InputError("bad-value", f"{flag} {text}: write NAME=VALUE, once for each name")
        pairs[name.strip()] = value.strip()
    return pairs


def parse_values(texts: Mapping[str, str]) -> dict[str, object]:
    """A problem record from the text of each key. A blank text leaves the key at its default."""
    return {
        typed: parse_value(known_name(typed, PROBLEM_KEYS, "key"), text)
        for typed, text in texts.items()
        if text.strip()
    }


def parse_value(key: str, text: str) -> object:
    """The value of the problem key `key`."""
    kind = _TYPES.get(key)
    if kind is bool:
        if (truth := _TRUTH.get(text.strip().lower())) is None:
            raise _bad(key, text, "is neither true nor false")
        return truth
    if kind == Integer or key == "count":
        return whole_number(key, text)
    if kind == Sizes:
        sizes = _sizes(key, text)
        return sizes if len(sizes) > 1 else sizes[0]
    if key == "single_core":
        if len(sizes := _sizes(key, text)) != len(Slice.__struct_fields__):
            raise _bad(key, text, "is not COUTxDOUTxM")
        return dict(zip(Slice.__struct_fields__, sizes, strict=True))
    # A flag may hold bytes that are not UTF-8, which no output file could.
    return text.strip().encode(errors="backslashreplace").decode()


def whole_number(key: str, text: str) -> int:
    """Also as spreadsheets write one: 64.0 or 6.4E+01."""
    typed = text.strip()
    if _GROUPED.fullmatch(typed):
        raise _ambiguous(key, text)
    if not _NUMBER.fullmatch(typed) or (number := Decimal(typed)) != int(number):
        raise _bad(key, text, "is not a whole number")
    return int(number)


def _sizes(key: str, text: str) -> list[int]:
    listed = text.strip()
    if inner := _BRACKETED.fullmatch(listed):
        listed = (inner[1] or inner[2] or "").strip().removesuffix(",")
    if _TIMES.search(listed):
        parts = _TIMES.split(listed)
    elif "," in listed:
        parts = listed.split(",")
        if ", " in listed and _GROUP_IN_LIST.search(listed):
            raise _ambiguous(key, text)
    else:
        parts = listed.split()
    if not parts or not all(part.strip() for part in parts):
        raise _bad(key, text, "is not a size such as 3 or 3x3x3")
    if any(re.fullmatch("0[0-9]{2}", part) for part in parts[1:]):
        raise _ambiguous(key, text)
    return [whole_number(key, part) for part in parts]


def _ambiguous(key: str, text: str) -> InputError:
    advice = "write numbers without a thousands separator, and sizes as 1x2x3"
    return InputError("ambiguous-value", f"{key}: {text.strip()[:60]!r} is ambiguous; {advice}")


def _bad(key: str, text: str, fault: str) -> InputError:
    return InputError("bad-value", f"{key}: {text.strip()[:60]!r} {fault}")
