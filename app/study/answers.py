"""What a study works out once for all equal points."""

from dataclasses import replace
from functools import partial
from typing import Any

import msgspec

from tilesat.assessment import assess
from tilesat.models.errors import InputError
from tilesat.models.kernel import Fields, Kernel
from tilesat.models.registry import kernel_for
from tilesat.options import Options
from tilesat.parallel import attempt
from tilesat.records import BadRecord, Record
from tilesat.report.summary import Summary, summarise


class Answer(msgspec.Struct, frozen=True):
    line: msgspec.Raw
    """What `solve --json` prints, without the problem."""
    summary: Summary


def question_of(record: Record) -> Record:
    """The record without what has no effect on its answer."""
    return replace(record, problem=record.problem.anonymous(), source="")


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
    line = replace(bad, problem=None).to_json()
    # The message names a file, whose name need not be valid Unicode.
    line |= {"message": line["message"].encode(errors="backslashreplace").decode(), "seconds": 0.0}
    return Answer(msgspec.Raw(msgspec.json.encode(line)), summarise(bad))


def still_holds(question: Record, earlier: Answer) -> bool:
    """Whether this model judges and costs both tilings as the one that gave the answer did."""
    line = msgspec.json.decode(earlier.line)
    try:
        kernel = kernel_for(question.problem, question.chip, question.target)
        canns = kernel.baseline()
        baseline = line.get("heuristic") or {}
        return (
            line["status"] != "invalid"
            and _costs_as_stated(kernel, line.get("tiling"), line | {"legal": True})
            and _costs_as_stated(kernel, canns.tiling if canns else question.tiling, baseline)
        )
    except InputError as error:
        return line["status"] == "invalid" and bool(line["reason"] == error.reason)


def _costs_as_stated(kernel: Kernel[Any], tiling: Fields | None, stated: dict[str, Any]) -> bool:
    if tiling is None:
        return stated.get("tiling") is None
    judged = assess(kernel, tiling)
    measures = judged.costing.measures if judged.costing else {}
    return judged.legal == stated.get("legal") and all(
        measures.get(name) == stated.get(name) for name in ("cycles", "traffic")
    )
