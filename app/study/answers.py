"""What a study works out once for all equal points."""

from dataclasses import asdict, replace
from functools import cache, lru_cache, partial
from importlib.metadata import version

import msgspec

from tilesat.cache import key_of
from tilesat.models.chip import Chip
from tilesat.options import Options
from tilesat.parallel import attempt
from tilesat.records import BadRecord, Record
from tilesat.report.summary import Summary, summarise

# Raise this with any change to `Answer` or `Summary` that an earlier release could misread.
FORMAT = 1


class Answer(msgspec.Struct, frozen=True):
    line: msgspec.Raw
    """What `solve --json` prints, without the problem."""
    summary: Summary


def question_of(record: Record) -> Record:
    """The record without what has no effect on its answer."""
    return replace(record, problem=record.problem.anonymous(), source="")


def answer_key(question: Record, options: Options) -> str:
    """Covers all that an answer depends on; `key_of` adds the model's version."""
    return key_of(
        FORMAT,
        _release(),
        question.problem.to_record(),
        question.tiling,
        question.target,
        _chip_key(question.resolved_chip()),
        vars(options) | {"cache": None},
    )


@cache
def _release() -> str:
    return version("tilesat")


@lru_cache
def _chip_key(chip: Chip) -> str:
    return key_of(asdict(chip))


def answer(question: Record, options: Options) -> Answer:
    # Imported here so that a process that only hands out work never loads the solver.
    from tilesat.solving import solve_record

    result = attempt(partial(solve_record, options=options), question)
    if isinstance(result, BadRecord):
        return refusal(result)
    if result.interrupted:
        raise KeyboardInterrupt
    line = result.to_json()
    del line["problem"]
    return Answer(msgspec.Raw(msgspec.json.encode(line)), summarise(result))


def refusal(bad: BadRecord) -> Answer:
    line = replace(bad, problem=None).to_json() | {"seconds": 0.0}
    return Answer(msgspec.Raw(msgspec.json.encode(line)), summarise(bad))
