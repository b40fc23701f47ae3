"""What the analyses' commands show."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TextColumn

from anabranch_connectors.jobs.limits import duration
from anabranch_connectors.jobs.request import REPORT
from anabranch_service.cli.terminal import printable

Show = Callable[[float, str, float | None], None]
"""Takes the share that is done, the stage and the seconds left."""


@contextmanager
def progress_bar() -> Iterator[Show]:
    """A bar on standard error, where that is a terminal."""
    console = Console(stderr=True)
    columns = (
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
    )
    left = TextColumn("{task.fields[left]}")
    with Progress(*columns, left, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Starting", total=1, left="")

        def show(share: float, stage: str, seconds_left: float | None) -> None:
            text = "" if seconds_left is None else f"about {duration(seconds_left)} left"
            bar.update(task, completed=share, description=stage, left=text)

        yield show


def print_result(summary: dict[str, Any], out: Path) -> None:
    print(printable(summary.get("headline", "")))
    for note in summary.get("notes", []):
        print(f"Note: {printable(note)}")
    print(f"The results are in {out}. Open {out / REPORT} to see them.")
