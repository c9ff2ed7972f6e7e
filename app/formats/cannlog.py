"""CANN's debug log: each call of Conv3DV2's tiler, with the tiling that it returned."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from tilesat.formats.source import within_record_limit
from tilesat.models.chip import CHIPS
from tilesat.models.conv3d.geometry import is_pointwise
from tilesat.models.conv3d.tiling import DIM_FIELDS
from tilesat.models.errors import InputError, not_covered
from tilesat.models.problem import Conv3d
from tilesat.models.registry import operator_for
from tilesat.records import BadRecord, Record, attempted, tiling_fields

_log = logging.getLogger(__name__)

# [LEVEL] MODULE(pid,process):time [file:line][OPS_NN][function][thread], or ...:line]thread
_PREFIX = re.compile(
    r"\[(?P<level>[A-Z]{1,10})\] ?\w{1,30}\((?P<process>\d{1,20}),"
    r".{0,400}?\] ?\[?(?P<thread>\d{1,20})[\] ]"
)
_START = "Begin process Conv3DV2TilingFunc"
_SOC, _ORIGIN, _END = "Get platform soc info:", "get tiling from", "tiling key:"
_INPUT, _BIAS, _OUTPUT = "featuremap desc:", "bias desc:", "output desc:"
_SHAPE, _GROUPS, _DECISION = "Tiling is:", "shapeInfo: groups:", "shapeInfo: singleCoreCo:"
_DERIVED = "scalarInfo:"
_LABELS = (_SOC, _ORIGIN, _END, _INPUT, _BIAS, _OUTPUT, _SHAPE, _GROUPS, _DECISION, _DERIVED)
_LABEL = re.compile("|".join(map(re.escape, ("Begin process", *_LABELS))))
_PAIR = re.compile(r"\b(\w++): ?(-?\d{1,20})\b")

_SIZES = {
    "input": ("din", "hi", "wi"),
    "kernel": ("kd", "kh", "kw"),
    "stride": ("strideD", "strideH", "strideW"),
    "dilation": ("dilationD", "dilationH", "dilationW"),
    "pad": ("padHead", "padTail", "padTop", "padBottom", "padLeft", "padRight"),
}
_TAILS = ("kAL1Tail", "kBL1Tail")


@dataclass
class _Call:
    """The last message under each label that one thread printed during one call."""

    line: int
    messages: dict[str, str] = field(default_factory=dict)
    error: str = ""

    def message(self, label: str) -> str:
        if label not in self.messages:
            raise InputError("truncated", f"the call has no {label!r} line; is the log cut short?")
        return self.messages[label]

    def word(self, label: str, pattern: str) -> str:
        if (found := re.search(pattern, self.message(label))) is None:
            raise InputError("truncated", f"the call's {label!r} line is incomplete")
        return found[1]

    def numbers(self, label: str, *required: str) -> dict[str, int]:
        numbers = {name: int(digits) for name, digits in _PAIR.findall(self.message(label))}
        if missing := [name for name in required if name not in numbers]:
            raise InputError("truncated", f"the call's {label!r} line lacks {missing[0]}")
        return numbers

    def dtype(self, label: str) -> str:
        return self.word(label, r"dtype: ?(\w+)")

    def record(self, where: str) -> Record:
        if _SHAPE not in self.messages:
            if self.error:
                raise InputError("refused", f"CANN's tiler refused this call: {self.error[:300]}")
            raise InputError(
                "no-tiling", "the call has no tiling: refused, or the log is cut short"
            )
        self.message(_END)
        problem = _problem(self)
        pointwise = self.word(_INPUT, r"format:? ?(\w+)") == "NCDHW"
        if pointwise != is_pointwise(problem):
            ran = "pointwise" if pointwise else "ordinary"
            raise not_covered(f"{problem.shape} ran on the {ran} path, unlike in tilesat's model")
        bank_hit = self.word(_ORIGIN, "(knowledge|fast)_tiling") == "knowledge"
        dims = self.numbers(_SHAPE, *DIM_FIELDS)
        tiling = self.numbers(_DECISION) | {name: dims[name] for name in DIM_FIELDS}
        # The kernel tells a pointwise bank entry, with its extra rule, by its lack of tails.
        if _DERIVED in self.messages and not (pointwise and bank_hit):
            derived = self.numbers(_DERIVED)
            tiling |= {name: derived[name] for name in _TAILS if name in derived}
        if pointwise and not bank_hit:
            tiling = _heuristic_tails(problem, tiling) | tiling
        return Record(problem, tiling_fields(tiling), source=where, extras={"bank_hit": bank_hit})


def log_records(text: str, name: str) -> Iterator[Record | BadRecord]:
    calls = within_record_limit(_calls(text))
    if not calls:
        message = "the log has no call of Conv3DV2's tiler; record with ASCEND_GLOBAL_LOG_LEVEL=0"
        raise InputError("empty", message)
    for platform in dict.fromkeys(call.messages.get(_SOC, "") for call in calls):
        _warn_of_other_cores(platform)
    for call in calls:
        yield attempted(call.record, f"{name}:{call.line}")


def _calls(text: str) -> list[_Call]:
    """In the order in which they began."""
    calls: list[_Call] = []
    running: dict[tuple[str, str], _Call | None] = {}
    for number, line in enumerate(text.split("\n"), 1):
        label = _LABEL.search(line)
        if not (label or "[ERROR]" in line) or not (prefix := _PREFIX.search(line)):
            continue
        thread = prefix["process"], prefix["thread"]
        # A rotated log may begin in the middle of a call.
        if _START in line or (label and thread not in running and "Conv3D" in line):
            calls.append(_Call(number))
            running[thread] = calls[-1]
        if (call := running.get(thread)) is None:
            continue
        if label is None:
            call.error = call.error or line[prefix.end() :].strip()
        elif label[0] in _LABELS:
            call.messages[label[0]] = line[label.start() :]
        if label and (label[0] == _END or not (label[0] in _LABELS or _START in line)):
            running[thread] = None
    return calls


def _problem(call: _Call) -> Conv3d:
    names = [name for group in _SIZES.values() for name in group]
    shape = call.numbers(_SHAPE, "batch", "cin", "cout", *names, "hasBias")
    decision = call.numbers(_DECISION, "hf32Enable", "quantType")
    dtype, out_dtype = call.dtype(_INPUT), call.dtype(_OUTPUT)
    sizes = {key: tuple(shape[name] for name in group) for key, group in _SIZES.items()}
    problem = Conv3d(
        soc=call.word(_SOC, r"info: ?([\w-]+)"),
        dtype=dtype,
        out_dtype=None if out_dtype == dtype else out_dtype,
        bias=bool(shape["hasBias"]),
        bias_dtype=call.dtype(_BIAS) if shape["hasBias"] else None,
        hf32=bool(decision["hf32Enable"]),
        quant_scale=bool(decision["quantType"]),
        batch=shape["batch"],
        groups=call.numbers(_GROUPS, "groups", "groupOpt")["groups"],
        cin=shape["cin"],
        cout=shape["cout"],
        input=sizes.pop("input"),
        kernel=sizes.pop("kernel"),
    )
    return problem.replace(**sizes)


def _heuristic_tails(problem: Conv3d, logged: dict[str, int]) -> dict[str, int]:
    """The tails that CANN's tiler gives, if it picks the logged chunks."""
    if problem.soc not in CHIPS or all(name in logged for name in _TAILS):
        return {}
    chosen = operator_for(problem).heuristic(problem, CHIPS[problem.soc]).tiling
    if chosen is None or any(chosen[name] != logged.get(name) for name in ("kAL1", "kBL1")):
        return {}
    return {name: chosen[name] for name in _TAILS}


def _warn_of_other_cores(platform: str) -> None:
    found = re.search(r"info: ?([\w-]+), ?Get platform core num: ?(\d{1,5})", platform)
    if found and found[1] in CHIPS and int(found[2]) != CHIPS[found[1]].cores:
        soc, cores = found.groups()
        _log.warning(f"the log's {soc} has {cores} cores; judge it with --chip cores={cores}")
