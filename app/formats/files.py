"""Writes files so that a failure or a crash never leaves half of one."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def require_writable(path: Path) -> None:
    """Raise the `OSError` that writing would, as far as that can be known. Changes nothing."""
    with _blaming(path):
        if _is_stream(path):
            if not os.access(path, os.W_OK):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
            return
        target = Path(os.path.realpath(path))
        # Replacing a file needs no right to the file itself, so a read-only one would be lost.
        if os.path.lexists(target):
            os.close(os.open(target, os.O_WRONLY))
        folder = next(parent for parent in target.parents if parent.exists())
        tempfile.TemporaryFile(dir=folder).close()


def write_atomically(path: Path, text: str) -> None:
    """Makes the folders that are missing."""
    require_writable(path)
    with _blaming(path):
        if _is_stream(path):
            path.write_bytes(text.encode())
        else:
            _replace(path.resolve(), text.encode())


def _is_stream(path: Path) -> bool:
    """A device or a pipe is written into: replacing /dev/null would break the machine."""
    return path.exists() and not (path.is_file() or path.is_dir())


def _replace(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name[:50]}.{os.getpid()}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """Errors would otherwise name a draft, or no file at all."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
