"""Proved answers on disk, shared safely between runs."""

import hashlib
import logging
import os
import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Literal

import msgspec
from platformdirs import user_cache_path

import tilesat.models
import tilesat.solver

_log = logging.getLogger("tilesat")

Access = Literal["read", "write"]
failed: set[tuple[Path, Access]] = set()
"""What was tried in vain and told of. Workers start with their parent's."""


class Entry(msgspec.Struct, frozen=True):
    """An optimum. It is judged and costed again whenever it is read."""

    fields: dict[str, int]
    value: int


def default_folder() -> Path:
    return Path(os.environ.get("TILESAT_CACHE") or user_cache_path("tilesat"))


@cache
def model_version() -> str:
    """A digest of the models and the solver, so that no change to them can meet an old answer."""
    digest = hashlib.sha256()
    for package in (tilesat.models, tilesat.solver):
        for path in sorted(Path(package.__path__[0]).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def key_of(*parts: object) -> str:
    encoded = msgspec.json.encode([model_version(), *parts], order="sorted")
    return hashlib.sha256(encoded).hexdigest()


def probe(folder: Path) -> None:
    """Meet any fault before workers start, so that not each of them warns."""
    load(folder, "")
    # This rewrites the file's header as it is.
    _execute(folder, "write", "PRAGMA user_version = 0")


def load(folder: Path, key: str) -> Entry | None:
    rows = _execute(folder, "read", "SELECT entry FROM answers WHERE key = ?", key)
    try:
        return msgspec.json.decode(rows[0][0], type=Entry) if rows else None
    except (msgspec.DecodeError, TypeError):
        return None


def store(folder: Path, key: str, entry: Entry) -> None:
    data = msgspec.json.encode(entry)
    _execute(folder, "write", "INSERT OR REPLACE INTO answers VALUES (?, ?)", key, data)


def _execute(folder: Path, access: Access, statement: str, *values: object) -> list[tuple[bytes]]:
    """A cache that fails costs time, not the answer: say so once and go on without it."""
    if (folder, "read") in failed or (folder, access) in failed:
        return []
    path = folder / "answers.sqlite"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as database:
            database.execute("PRAGMA synchronous = OFF")
            database.execute(
                "CREATE TABLE IF NOT EXISTS answers (key TEXT PRIMARY KEY, entry BLOB)"
            )
            return database.execute(statement, values).fetchall()
    except (sqlite3.Error, OSError) as error:
        failed.add((folder, access))
        loss = "is not used" if access == "read" else "keeps no new answers"
        _log.warning("%s: the cache %s (%s); delete it, or set TILESAT_CACHE", path, loss, error)
        return []
