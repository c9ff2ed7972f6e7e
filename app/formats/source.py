"""The content of a file or of standard input, within the limits on size."""

import io
import os
import sys
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from typing import TypeVar

from tilesat.models.errors import InputError

STANDARD_INPUT = "-"
LARGEST_TEXT = 2**28
LARGEST_MODEL = 2**31
MOST_RECORDS = 200_000

T = TypeVar("T")


def source_name(source: str | Path) -> str:
    return "<stdin>" if source == STANDARD_INPUT else str(source)


@contextmanager
def naming(source: str | Path) -> Iterator[None]:
    """Turn any failure to read `source` into an `InputError` that names it."""
    try:
        yield
    except InputError as error:
        raise InputError(error.reason, f"{source_name(source)}: {error}") from None
    except OSError as error:
        raise InputError("unreadable", f"{source_name(source)}: {error.strerror}") from None


def read_bytes(source: str | Path, limit: int) -> bytes:
    too_large = InputError("too-large", f"tilesat reads such a file up to {limit >> 20:,} MiB")
    piped = source == STANDARD_INPUT
    if piped and sys.stdin is None:
        raise InputError("unreadable", "standard input is closed")
    size = 0 if piped else os.path.getsize(source)
    if size > limit:
        raise too_large
    with nullcontext(sys.stdin.buffer) if piped else open(source, "rb") as stream:
        # A pipe or a device tells no size, and may never end.
        content = stream.read(size or limit + 1)
    if len(content) > limit:
        raise too_large
    if not content:
        raise InputError("empty", "the file is empty")
    return content


def read_text(source: str | Path, errors: str = "strict", limit: int | None = None) -> str:
    """The text, with "\\n" for every kind of line end and accents composed."""
    content = io.BytesIO(read_bytes(source, limit or LARGEST_TEXT))
    try:
        text = io.TextIOWrapper(content, "utf-8-sig", errors).read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        advice = "save it as UTF-8 (from a spreadsheet, as 'CSV UTF-8'); name an ONNX model *.onnx"
        raise InputError("bad-encoding", f"line {line} is not UTF-8 text; {advice}") from None
    return unicodedata.normalize("NFC", text)


def within_record_limit(records: Iterable[T]) -> list[T]:
    """Readers pass what they have only split off, so that too long a file is refused early."""
    found = list(islice(records, MOST_RECORDS + 1))
    require_record_count(len(found))
    return found


def require_record_count(count: int) -> None:
    if count > MOST_RECORDS:
        raise InputError("too-large", f"a file may hold {MOST_RECORDS:,} records at most")
