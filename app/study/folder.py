"""A study's output folder: the answers so far, and the files written from them."""

import sqlite3
import zlib
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path

import msgspec

from tilesat.formats.files import write_atomically
from tilesat.models.errors import InputError
from tilesat.study.answers import Answer
from tilesat.study.keys import FIRST_VERSION, FORMAT, Version, this_version

STORE = "tilesat-study.sqlite"
_LOCK_SECONDS = 120


class Folder:
    """Answers are kept under keys that cover all their inputs, so studies and runs can share it."""

    def __init__(self, path: Path, database: sqlite3.Connection) -> None:
        self.path = path
        self._database = database
        # A killed process loses nothing by this, and a slow disk does not hold the solver up.
        database.execute("PRAGMA synchronous = OFF")
        with self._locked():
            self._require_sound()
            database.execute("CREATE TABLE IF NOT EXISTS answers (key TEXT PRIMARY KEY, data BLOB)")
            database.execute(
                "CREATE TABLE IF NOT EXISTS versions"
                " (model TEXT, format INTEGER, release TEXT, UNIQUE (model, format, release))"
            )
            database.execute("INSERT OR IGNORE INTO versions VALUES (?, ?, ?)", this_version())
            database.execute(f"PRAGMA user_version = {FORMAT}")
            listed = database.execute("SELECT * FROM versions ORDER BY rowid DESC").fetchall()
        versions = dict.fromkeys([this_version(), *map(Version._make, listed), FIRST_VERSION])
        self.versions = list(versions)
        """Those whose answers may be here: this one, then the others from the latest back."""

    def _require_sound(self) -> None:
        """Before anything is written, so that a store that is refused stays as it was."""
        (found,) = self._database.execute("PRAGMA user_version").fetchone()
        if found > FORMAT:
            message = f"has format {found}, from a later release; this one reads up to {FORMAT}"
            raise InputError("newer-format", f"{self.path / STORE} {message}")
        if self._database.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise sqlite3.DatabaseError("database disk image is malformed")

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._database:
            self._database.execute("BEGIN IMMEDIATE")
            yield

    def kept(self, key: str) -> Answer | None:
        """None also for an answer that fails its checksum: it is simply solved again."""
        found = self._database.execute("SELECT data FROM answers WHERE key = ?", (key,)).fetchone()
        try:
            return msgspec.json.decode(zlib.decompress(found[0]), type=Answer) if found else None
        except (zlib.error, msgspec.DecodeError, TypeError):
            return None

    def keep(self, key: str, answer: Answer) -> None:
        data = zlib.compress(msgspec.json.encode(answer))
        self._database.execute("INSERT OR REPLACE INTO answers VALUES (?, ?)", (key, data))

    def publish(self, files: Mapping[str, str]) -> Path | None:
        """Write the files as one set. What they would overwrite moves to the returned folder."""
        with self._locked():
            present = [self.path / name for name in files if (self.path / name).exists()]
            earlier = None
            if any(path.read_bytes() != files[path.name].encode() for path in present):
                folders = (self.path / f"earlier-{number}" for number in count(1))
                earlier = next(folder for folder in folders if not folder.exists())
                earlier.mkdir()
                for path in present:
                    path.rename(earlier / path.name)
            for name, text in files.items():
                write_atomically(self.path / name, text)
            return earlier


@contextmanager
def opened(path: Path) -> Iterator[Folder]:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except FileExistsError:
        message = f"{path} is a file, but a study needs a folder for its results"
        raise InputError("unwritable", message) from None
    try:
        with closing(
            sqlite3.connect(path / STORE, _LOCK_SECONDS, isolation_level=None)
        ) as database:
            yield Folder(path, database)
    except sqlite3.OperationalError as error:
        message = f"cannot be written ({error}); to resume, copy the folder to where it can be"
        raise InputError("unwritable", f"{path / STORE} {message}") from None
    except sqlite3.DatabaseError as error:
        message = f"is damaged ({error}); restore it, or delete it to start afresh"
        raise InputError("damaged", f"{path / STORE} {message}") from None
