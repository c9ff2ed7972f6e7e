"""A plain table of right-aligned figures."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.table import Column, Table


def table_of(titles: Iterable[str], lines: Iterable[Sequence[str]], caption: str = "") -> Table:
    columns = (Column(title, justify="right", overflow="fold") for title in titles)
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, title=caption or None)
    for line in lines:
        table.add_row(*line)
    return table
