"""What commands show on a terminal."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from anabranch_connectors.ingest.reader import Reader

_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """With its control characters spelt out, so that a column's name cannot steer the terminal."""
    return _CONTROLS.sub(lambda match: repr(match[0])[1:-1], text)


def moment(seconds: float | None) -> str:
    try:
        return f"{datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds):%Y-%m-%d %H:%M:%S}"  # type: ignore[arg-type]
    except (TypeError, OverflowError):
        return ""


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], right: range) -> None:
    """One line for each row, however long, so that the output suits grep."""
    lines = [headings, *([printable(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = [
            cell.rjust(width) if index in right else cell.ljust(width)
            for index, (cell, width) in enumerate(zip(line, widths, strict=True))
        ]
        print("  ".join(cells).rstrip())


@contextmanager
def reading_bar(reader: "Reader") -> Iterator[Callable[[int], None]]:
    """A bar on standard error, where that is a terminal. Call what it yields with the records done."""
    if not sys.stderr.isatty():
        yield lambda records: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    from anabranch.stream.sentences import counted  # it loads NumPy, which the queries do without

    columns = BarColumn(), TextColumn("{task.description}"), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Starting", total=None if reader.is_live else 1)
        yield lambda done: bar.update(task, completed=reader.progress, description=counted(done, "record"))
