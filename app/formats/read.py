"""Reads records from any source."""

import sys
from pathlib import Path

import msgspec

from tilesat.models.errors import InputError
from tilesat.records import BadRecord, Record, record_from_json
from tilesat.scenarios import networks


def read_records(source: str | Path) -> list[Record | BadRecord]:
    """The records of a file, of a bundled network, or of standard input for "-"."""
    path = networks().get(str(source), Path(source))
    data = sys.stdin.buffer.read() if source == "-" else path.read_bytes()
    records: list[Record | BadRecord] = []
    for number, line in enumerate(data.splitlines(), 1):
        where = f"{source}:{number}"
        try:
            records.append(record_from_json(msgspec.json.decode(line), where))
        except InputError as error:
            records.append(BadRecord.of(error, where))
    return records
