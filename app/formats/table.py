"""Tables as spreadsheets save them: any usual separator, and titles above the header."""

import csv
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice

from tilesat.models.errors import InputError

MOST_TITLE_LINES = 100
_SEPARATORS = ",;\t"
_KNOWN_COLUMNS_IN_HEADER = 3
_LONGEST_HEADER = 2**14


@dataclass(frozen=True)
class Table:
    separator: str
    columns: list[str]
    """In lower case, with underscores for spaces."""
    header_line: int
    body: list[str]

    def rows(self) -> Iterator[tuple[int, dict[str, str] | InputError]]:
        """Each row that is not blank, by column, or its fault; with its line number."""
        # The two extra lines make a quote that is left open in the last row span lines as well.
        lines = [*self.body, "\n", "\n"]
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        while (start := reader.line_num) < len(lines):
            number = self.header_line + start + 1
            try:
                cells = next(reader)
                if reader.line_num > start + 1:
                    self._require_closed_quotes(lines[start : reader.line_num])
                if "".join(cells).strip() and not self._is_aside(cells):
                    yield number, self._by_column(cells)
            except csv.Error as error:
                last = self.header_line + min(reader.line_num, len(self.body))
                message = f"check the quotes; up to line {last} nothing can be read ({error})"
                yield number, InputError("bad-row", message)
            except InputError as error:
                yield number, error

    def _require_closed_quotes(self, lines: list[str]) -> None:
        next(csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True))

    def _is_aside(self, cells: list[str]) -> bool:
        """Whether the row is a comment, or the header again."""
        if cells[0].startswith("#") and not "".join(cells[1:]).strip():
            return True
        return _column(cells[0]) == self.columns[0] and _columns(cells) == self.columns

    def _by_column(self, cells: list[str]) -> dict[str, str]:
        width = len(self.columns)
        if len(cells) > width:
            cells = _rejoined(cells, self.separator)
        if len(cells) < width or "".join(cells[width:]).strip():
            advice = "is it cut short?" if len(cells) < width else "put sizes with commas in quotes"
            shown = self.separator.join(cells)[:40]
            message = f"the row {shown!r} fills {len(cells)} columns, not {width}; {advice}"
            raise InputError("bad-row", message)
        row = {}
        for number, (column, cell) in enumerate(zip(self.columns, cells, strict=False), 1):
            if column:
                row[column] = cell.strip()
            elif cell.strip() and not (number == 1 and cell.strip().isdigit()):
                # An unnamed first column of numbers is the index that pandas writes.
                raise InputError("bad-row", f"column {number} has a value, but no name")
        return row


def find_table(text: str, known: Collection[str]) -> Table | None:
    """The table under the first line that names some of the `known` columns."""
    lines = (line[0] for line in re.finditer(".*\n|.+", text))
    for number, line in enumerate(islice(lines, MOST_TITLE_LINES + 1), 1):
        for separator in _SEPARATORS:
            header = csv.reader(
                [line[:_LONGEST_HEADER]], delimiter=separator, skipinitialspace=True
            )
            columns = _columns(next(header))
            if len(set(columns).intersection(known)) >= _KNOWN_COLUMNS_IN_HEADER:
                if repeated := [name for name in columns if name and columns.count(name) > 1]:
                    message = f"line {number}: the column {repeated[0]!r} is given twice"
                    raise InputError("repeated-key", message)
                return Table(separator, columns, number, list(lines))
    return None


def _column(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().lower())


def _columns(cells: list[str]) -> list[str]:
    names = [_column(cell) for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names


def _rejoined(cells: list[str], separator: str) -> list[str]:
    """`cells`, with a size such as [3, 3, 3] put together again where it was not quoted."""
    groups: list[list[str]] = []
    inside = False
    for cell in cells:
        if inside:
            groups[-1].append(cell)
        else:
            groups.append([cell])
        opens = re.fullmatch(r"[\[(]\s*\d+\s*", cell) is not None
        inside = opens or (inside and cell.strip().isdigit())
    return [separator.join(group) for group in groups]
