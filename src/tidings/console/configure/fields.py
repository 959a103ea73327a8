"""Kinds of field that several forms have."""

from collections.abc import Iterable
from itertools import count, takewhile

from tidings.console.visit import Visit

_SPARE_ROWS = 2


def listed(text: str) -> list[str]:
    """Names that were typed with commas between them."""
    return list(dict.fromkeys(name.strip() for name in text.split(",") if name.strip()))


def joined(names: Iterable[str] | None) -> str:
    return ", ".join(names or ())


def posted_rows(visit: Visit, *columns: str) -> list[dict[str, str]]:
    """The rows of a table whose fields are named as in `action.0`, less the empty ones."""
    numbers = takewhile(lambda number: f"{columns[0]}.{number}" in visit.form, count())
    rows = ({column: visit.text(f"{column}.{number}") for column in columns} for number in numbers)
    return [row for row in rows if any(value.strip() for value in row.values())]


def with_spare_rows(rows: list[dict[str, str]], *columns: str) -> list[dict[str, str]]:
    return [*rows, *[dict.fromkeys(columns, "")] * _SPARE_ROWS]
