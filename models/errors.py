"""The one error that input can cause."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Input that tilesat cannot use. `reason` is a stable kebab-case name for the cause."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message

    def __str__(self) -> str:
        return self.message


def not_covered(message: str) -> InputError:
    """A sound problem or tiling that none of the modelled kernels runs."""
    return InputError("not-covered", message)


def known_name(name: object, names: Iterable[str], kind: str) -> str:
    """The one of `names` that `name` spells in any letter case; else an error with the nearest."""
    spellings = {known.lower(): known for known in names}
    typed = str(name).strip().lower()
    if typed in spellings:
        return spellings[typed]
    # `padding` and `kernel_size` mean `pad` and `kernel`, whatever else they resemble.
    stems = sorted((s for s in spellings if len(s) > 2 and typed.startswith(s)), key=len)
    nearest = stems[-1:] or get_close_matches(typed[:100], spellings, n=1, cutoff=0)
    hint = f"; the nearest known one is {spellings[nearest[0]]!r}" if nearest else ""
    raise InputError(f"unknown-{kind.replace(' ', '-')}", f"unknown {kind} {name!r:.100}{hint}")
