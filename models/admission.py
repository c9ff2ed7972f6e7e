"""Why a problem is refused, in a form that serves CANN's tilers and our own errors alike.

An operator lists its refusals in a generator. Only the first is ever taken, so each test may rely
on all those before it.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tilesat.models.errors import InputError, not_covered

FLOAT_TYPES = ("float16", "bfloat16", "float32")


class Refusal(NamedTuple):
    reason: str
    """The name under which CANN's tiler refuses, if it does."""
    message: str
    malformed: bool = True
    """Otherwise the problem is sound, and only beyond the kernels that are modelled."""


Refusals = Iterator[Refusal]


def uncovered(message: str, reason: str = "not-covered") -> Refusal:
    return Refusal(reason, message, malformed=False)


def below(reason: str, what: str, value: int, least: int = 1) -> Refusals:
    if value < least:
        yield Refusal(reason, f"{what} is {value}; it must be at least {least}")


def reasons(*tables: Iterable[Refusal]) -> Iterator[str]:
    return (refusal.reason for table in tables for refusal in table)


def raise_first(refusals: Iterable[Refusal]) -> None:
    for reason, message, malformed in refusals:
        raise InputError(reason, message) if malformed else not_covered(message)
