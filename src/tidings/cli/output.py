"""What commands print. Nothing here reads markup, and no character of a user's text can steer a terminal."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import chain, islice
from typing import Any

import typer

# Control characters other than the line feed, line separators, and what reverses the direction of a line.
_UNSAFE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_BREAKS = re.compile(r"[\r\n\t]+")
_MEASURED_ROWS = 1000
_WIDEST_COLUMN = 48


def safe(text: str) -> str:
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def say(text: object = "", *, bold: bool = False, err: bool = False) -> None:
    typer.secho(safe(str(text)), bold=bold or None, err=err)


def note(text: object) -> None:
    """A remark beside the result. It goes to standard error, so that the result can be piped."""
    say(text, err=True)


def warn(text: object) -> None:
    note(f"Warning: {text}")


def print_json(value: Mapping[str, Any]) -> None:
    """One object on one line."""
    sys.stdout.write(safe(json.dumps(value, ensure_ascii=False)) + "\n")


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, empty: str = "", indent: int = 0) -> int:
    """One line a row, never cut or wrapped, printed as the rows come. Returns how many there were."""
    from rich.cells import cell_len

    lines = ([_cell(value) for value in row] for row in rows)
    first = list(islice(lines, _MEASURED_ROWS))
    if not first:
        if empty:
            say(empty)
        return 0
    widths = [min(max(map(cell_len, column)), _WIDEST_COLUMN) for column in zip(headers, *first, strict=True)]

    def aligned(cells: Sequence[str]) -> str:
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True))
        return (" " * indent + "  ".join(padded)).rstrip()

    say(aligned(headers), bold=True)
    count = 0
    for cells in chain(first, lines):
        sys.stdout.write(aligned(cells) + "\n")
        count += 1
    sys.stdout.flush()
    return count


def moment(value: datetime) -> str:
    return value.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%SZ")


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """A bar on standard error, if that is a terminal. Yields a function that takes how much is done so far."""
    if not sys.stderr.isatty():
        yield lambda _done: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(safe(label), total=total)
        yield lambda done: bar.update(task, completed=done)


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return moment(value)
    return "" if value is None else safe(_BREAKS.sub(" ", str(value)))
