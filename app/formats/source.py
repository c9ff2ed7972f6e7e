"""The content of a file or of standard input, within the limits on size."""

import os
import sys
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from tilesat.models.errors import InputError

STANDARD_INPUT = "-"
LARGEST_TEXT = 2**28
_CHUNK = 2**20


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
    if not piped and os.path.getsize(source) > limit:
        raise too_large
    chunks: list[bytes] = []
    with nullcontext(sys.stdin.buffer) if piped else open(source, "rb") as stream:
        while chunk := stream.read(_CHUNK):
            chunks.append(chunk)
            if (limit := limit - len(chunk)) < 0:
                raise too_large
    if not chunks:
        raise InputError("empty", "the file is empty")
    return b"".join(chunks)


def read_text(source: str | Path, errors: str = "strict") -> str:
    """The text, with "\\n" for every kind of line end and accents composed."""
    try:
        text = read_bytes(source, LARGEST_TEXT).decode("utf-8-sig", errors)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        advice = "save it as UTF-8 (from a spreadsheet, as 'CSV UTF-8'); name an ONNX model *.onnx"
        raise InputError("bad-encoding", f"line {line} is not UTF-8 text; {advice}") from None
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n"))
