"""The keys under which a study's answers are stored.

Later releases find an answer by working out its key again, so no key may change: leave out a new
option or chip parameter while it is at its default.
"""

import hashlib
from dataclasses import asdict
from functools import cache, lru_cache
from importlib import metadata
from typing import NamedTuple

import msgspec

from tilesat.cache import model_version
from tilesat.models.chip import Chip
from tilesat.options import Options
from tilesat.records import Record

# Raise this with any change to `Answer` or `Summary` that an earlier release could misread.
FORMAT = 1


class Version(NamedTuple):
    """The tilesat that gave an answer."""

    model: str
    format: int
    release: str


# A store lists the versions that wrote to it, except this one.
FIRST_VERSION = Version("0b072feeba464104", 1, "0.1.0")


@cache
def this_version() -> Version:
    return Version(model_version(), FORMAT, metadata.version("tilesat"))


def answer_key(question: Record, options: Options, version: Version) -> str:
    """Covers all that an answer depends on."""
    return _digest(
        *version,
        question.problem.to_record(),
        question.tiling,
        question.target,
        _chip_key(question.resolved_chip(), version.model),
        vars(options) | {"cache": None},
    )


@lru_cache
def _chip_key(chip: Chip, model: str) -> str:
    return _digest(model, asdict(chip))


def _digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()
