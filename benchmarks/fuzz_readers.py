"""Feeds mutated files to every reader, and their records on to `heuristic` and `verify --no-solve`.

Reports each place that raised anything but `InputError`, and each input that took too long, and
keeps one input for each. The same seed gives the same inputs.

    python benchmarks/fuzz_readers.py [--inputs N] [--seed N] [--only WORD] [--keep FOLDER]
"""

import argparse
import json
import logging
import random
import re
import signal
import sys
import tempfile
import traceback
from collections import Counter
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from reader_samples import CONV, onnx_sample, text_samples

from tilesat.formats.chipfile import chip_file_text, load_chip
from tilesat.formats.measured import with_measured_times
from tilesat.formats.read import read_records
from tilesat.models.chip import Chip
from tilesat.models.errors import InputError
from tilesat.parallel import attempt
from tilesat.records import BadRecord, Record
from tilesat.verifying import heuristic, verify_record

HANG_SECONDS = 3

_NUMBERS = [-(2**63), -1, 0, 1, 2, 3, 7, 15, 16, 17, 255, 256, 4096, 65535, 65536, 10**6 + 3]
_NUMBERS += [2**31, 2**32, 2**63 - 1, 2**64, 10**30]
_WORDS = """
    null true NaN 1e999 1.5 "" [] {} [[1]] {"a":1} "\\ud800" \x00 \x1b[2J \u00b2 \u0663 \ufeff
    " ' , ; [ ] { } = # x N/A 1,024 2026-01-01 int8 float32 bfloat16 int4 conv2d gemm basic
    asc-devkit Ascend310P3 Ascend910A NCDHW ND problem tiling
""".split()  # noqa: SIM905
_PLATFORM = """\
[version]
SoC_version=Ascend910B2
Short_SoC_version=Ascend910B
[SoCInfo]
ai_core_cnt=24
l2_size=201326592
[AICoreSpec]
cube_freq=1800
l0_a_size=65536
l0_b_size=65536
l0_c_size=131072
l1_size=524288
ub_size=196608
"""


class HangError(BaseException):
    """Not an `Exception`, so that no reader can take it for bad input."""


def _replace_match(pattern: bytes, new: object, data: bytes, rng: random.Random) -> bytes:
    if not (spans := [match.span() for match in re.finditer(pattern, data)]):
        return data
    start, end = rng.choice(spans)
    return data[:start] + str(new).encode() + data[end:]


def _mutated_bytes(data: bytes, rng: random.Random) -> bytes:
    start = rng.randrange(len(data) + 1)
    end = start + rng.choice((1, 1, 5, 40))
    middle = rng.choice((b"", rng.randbytes(1), data[start:end] * 2, data[start:end] * 300, None))
    return data[:start] if middle is None else data[:start] + middle + data[end:]


def mutated_text(data: bytes, rng: random.Random) -> bytes:
    """Most changes keep the syntax, so that they reach the checks behind the parser."""
    match rng.randrange(8):
        case 0 | 1 | 2 | 3:
            return _replace_match(rb"(?<![A-Za-wyz\d])\d+", rng.choice(_NUMBERS), data, rng)
        case 4 | 5:
            return _replace_match(rb"[\w.-]+|[^\w\s]", rng.choice(_WORDS), data, rng)
        case 6:
            lines = data.split(b"\n")
            lines[rng.randrange(len(lines))] = rng.choice((b"", rng.choice(lines)))
            return b"\n".join(lines)
    return _mutated_bytes(data, rng)


def mutated_model(data: bytes, rng: random.Random) -> bytes:
    if rng.randrange(8) == 0 or not data:
        return _mutated_bytes(data, rng)
    # One byte for another keeps protobuf's lengths valid.
    place = rng.randrange(len(data))
    byte = rng.choice((0, 1, 2, 3, 127, rng.randrange(256), rng.choice(data)))
    return data[:place] + bytes([byte]) + data[place + 1 :]


def samples() -> dict[str, bytes]:
    texts = text_samples() | {"chip.ini": chip_file_text(Chip()), "platform.ini": _PLATFORM}
    found = {name: text.encode() for name, text in texts.items()}
    return found | ({"net.onnx": onnx_sample()} if find_spec("onnx") else {})


def _read(path: Path) -> list[Record | BadRecord]:
    if path.suffix == ".ini":
        return [Record(CONV, chip=load_chip(path))]
    records = read_records(path)
    if path.name == "kernel_details.csv":
        records = with_measured_times([Record(CONV), *records], path)
    return records


_JOBS: list[Callable[[Record], object]] = [
    lambda record: record.to_json(),
    lambda record: heuristic(record.problem, record.chip).to_json(),
    lambda record: verify_record(record, None).to_json(),
]


def exercise(path: Path, seen: set[str]) -> str:
    """Returns how the readers took the file. A record that is in `seen` is not run again."""
    try:
        records = _read(path)
    except InputError:
        return "refused"
    for record in records:
        if (key := repr(record)) not in seen:
            seen.add(key)
            for job in _JOBS:
                line = attempt(job, record)
                line = line.to_json() if isinstance(line, BadRecord) else line
                json.dumps(line, allow_nan=False)
    return "partly read" if any(isinstance(record, BadRecord) for record in records) else "read"


def _hang(*_: object) -> None:
    raise HangError


def fuzz(inputs: int, seed: int, only: str, keep: Path) -> Counter[str]:
    rng = random.Random(seed)
    originals = [(name, data) for name, data in samples().items() if only in name]
    outcomes: Counter[str] = Counter()
    seen: set[str] = set()
    signal.signal(signal.SIGPROF, _hang)
    for number in range(inputs):
        name, data = originals[number % len(originals)]
        for _ in range(rng.choice((1, 1, 2, 3))):
            data = (mutated_model if name.endswith(".onnx") else mutated_text)(data, rng)
        # Without its suffix, a file takes the path of standard input: it is told by its content.
        path = keep / (name if rng.randrange(8) else "unnamed")
        path.write_bytes(data)
        signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
        try:
            outcomes[exercise(path, seen)] += 1
        except (Exception, HangError) as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = [frame for frame in frames if "site-packages" not in frame.filename][-1]
            fault = f"FAULT {type(error).__name__} at {ours.filename}:{ours.lineno}"
            outcomes[fault] += 1
            if outcomes[fault] == 1:
                print(f"{fault}: {error!s:.200} <- {path.rename(keep / f'{number}-{path.name}')}")
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    return outcomes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--inputs", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="only samples with this in their file name")
    parser.add_argument("--keep", type=Path, help="folder for the inputs (default: a new one)")
    arguments = parser.parse_args()
    logging.disable()
    keep = arguments.keep or Path(tempfile.mkdtemp(prefix="tilesat-fuzz-"))
    keep.mkdir(parents=True, exist_ok=True)
    outcomes = fuzz(arguments.inputs, arguments.seed, arguments.only, keep)
    for outcome, count in sorted(outcomes.items()):
        print(f"{count:>8,} {outcome}")
    faults = sum(count for outcome, count in outcomes.items() if outcome.startswith("FAULT"))
    print(f"{arguments.inputs:,} inputs, {faults} tracebacks or hangs")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
