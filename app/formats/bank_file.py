"""Merges entries into bank files without losing or changing any other entry."""

import fcntl
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from tilesat.formats.bank import CONV3D
from tilesat.formats.bank_conv3d import hash_of
from tilesat.formats.bank_entry import Entry
from tilesat.formats.files import require_writable, write_atomically
from tilesat.models.errors import InputError

_Key = frozenset[tuple[str, object]]


class Stored(NamedTuple):
    path: Path
    id: int
    replaced: bool
    """The file held another tiling for this key."""


class _Line(msgspec.Struct):
    id: int
    info_dict: dict[str, bool | int | float]
    knowledge: dict[str, Any]


class _BankFile:
    """One operator's bank in memory. Lines are kept as text, so others' stay as they are."""

    def __init__(self, path: Path, operator: str) -> None:
        self.path = path
        self._hashed = operator == CONV3D
        self._lines: list[tuple[_Key, str]] = []
        self._old: dict[_Key, _Line] = {}
        self._new: dict[_Key, tuple[Entry, Stored]] = {}
        # What must be distinct: CANN's hash where we can compute it, and else the id.
        self._taken: set[int] = set()
        with suppress(FileNotFoundError), path.open("r+b") as file:
            for number, line in enumerate(file, 1):
                try:
                    self._keep(line.decode("utf-8-sig").removesuffix("\n"))
                except (ValueError, msgspec.DecodeError, RecursionError) as error:
                    message = f"{path}:{number} is not a bank entry ({error}); nothing was written"
                    raise InputError("damaged-bank", message) from None

    def _keep(self, text: str) -> None:
        # CANN's format has no blank lines.
        if text.strip():
            line = msgspec.json.decode(text, type=_Line)
            key = _key(line.info_dict)
            self._lines.append((key, text))
            self._old[key] = line
            self._taken.add(hash_of(line.info_dict) if self._hashed else line.id)

    def add(self, entry: Entry) -> Stored | InputError:
        key = _key(entry.key)
        if key in self._new:
            first, stored = self._new[key]
            if first.knowledge == entry.knowledge:
                return stored
            return InputError("key-collision", "an earlier layer has this key and another tiling")
        old = self._old.get(key)
        if self._hashed:
            number = hash_of(entry.key)
            if old is None and number in self._taken:
                message = f"another entry has the hash {number}, and CANN keeps one for each hash"
                return InputError("hash-collision", message)
        else:
            number = old.id if old else self._free_id(entry)
        self._taken.add(number)
        stored = Stored(self.path, number, old is not None and old.knowledge != entry.knowledge)
        self._new[key] = entry, stored
        return stored

    def _free_id(self, entry: Entry) -> int:
        number = zlib.crc32(msgspec.json.encode(entry.key))
        while number in self._taken:
            number = (number + 1) % 2**32
        return number

    def save(self) -> None:
        if self._new:
            lines = [text for key, text in self._lines if key not in self._new]
            lines += [entry.line(stored.id) for entry, stored in self._new.values()]
            write_atomically(self.path, "\n".join(lines) + "\n")


def _key(info_dict: Mapping[str, object]) -> _Key:
    return frozenset(info_dict.items())


def require_mergeable(path: Path, operator: str) -> None:
    """Raise what a merge into this bank would, were it damaged or read-only. Changes nothing."""
    require_writable(path)
    _BankFile(path, operator)


def merge(root: Path, entries: Sequence[Entry]) -> list[Stored | InputError]:
    """Add `entries` to the banks below `root`; for each, where it went or why it did not.

    Every bank is read before any is written, so a damaged one stops the export as a whole.
    """
    operators = {root / entry.place: entry.operator for entry in entries}
    with _locked(path.resolve().parent for path in operators):
        banks = {path: _BankFile(path, operator) for path, operator in operators.items()}
        outcomes = [banks[root / entry.place].add(entry) for entry in entries]
        for bank in banks.values():
            bank.save()
    return outcomes


@contextmanager
def _locked(folders: Iterable[Path]) -> Iterator[None]:
    """Keep other exports out. The files get replaced, so the lock is on their folders."""
    with ExitStack() as held:
        for folder in sorted(set(folders)):
            folder.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(folder, os.O_RDONLY)
            held.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
