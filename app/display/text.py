"""Small pieces of terminal text."""

import sys
from collections.abc import Iterable
from io import StringIO

from rich.console import Console, RenderableType

_WIDTH_OFF_TERMINAL = 120


def printable(text: object) -> str:
    """Users' text on one line, with control characters spelled out so that none acts."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


class _Console(Console):
    def on_broken_pipe(self) -> None:
        # Rich would exit with 1, which here means a finding.
        raise BrokenPipeError


def console(stderr: bool = False) -> Console:
    """A console that reads no markup in what it prints."""
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else _WIDTH_OFF_TERMINAL
    return _Console(file=stream, width=width, markup=False, emoji=False, highlight=False)


def as_text(view: RenderableType) -> str:
    text = StringIO()
    Console(file=text, width=100, markup=False, emoji=False, highlight=False).print(view)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def whose(origin: str) -> str:
    """What goes before "tiling" to say where one comes from."""
    return f"{origin}'s" if origin in ("CANN", "tilesat") else f"the {origin}"


def baseline_title(origins: Iterable[str]) -> str:
    """One name for the baselines of many layers."""
    distinct = set(origins) or {"CANN"}
    return distinct.pop() if len(distinct) == 1 else "baseline"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def ratio(value: float | None, digits: int = 2) -> str:
    return "-" if value is None else f"{value:.{digits}f}x"


def duration(microseconds: float | None) -> str:
    if microseconds is None:
        return "-"
    for unit, scale in (("s", 1e6), ("ms", 1e3)):
        if abs(microseconds) >= scale:
            return f"{microseconds / scale:,.2f} {unit}"
    return f"{microseconds:.1f} us"


def size(count: float) -> str:
    for unit, scale in (("TiB", 2**40), ("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count:.0f} B"
