"""The options of `serve` and `worker` that concern jobs."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option


def _option(metavar: str, text: str, default: str) -> Any:
    return Option(metavar=metavar, help=text, show_default=default, rich_help_panel="Jobs")


AllowFolder = Annotated[
    list[Path] | None, _option("DIR", "Jobs may read its files. Repeat for more.", "none")
]
MaxUpload = Annotated[str | None, _option("SIZE", "Of a job's uploads together.", "4GB")]
Memory = Annotated[str | None, _option("SIZE", "The most that one job may use.", "half of this machine's")]
Disk = Annotated[str | None, _option("SIZE", "For the files of all jobs.", "half of the room on the disk")]
Time = Annotated[float | None, _option("SECONDS", "The longest that one job may run.", "14400")]
Slots = Annotated[int | None, _option("N", "Jobs that a worker runs at once.", "2")]
Lease = Annotated[float | None, _option("SECONDS", "A worker that is silent so long loses its jobs.", "10")]
Niceness = Annotated[int | None, _option("N", "How far jobs give way to streams, from 0 to 19.", "10")]
