"""A run's output files."""

import json
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
import xarray as xr

from anabranch.analysis import Outcome
from anabranch_connectors.fields import label_suffixes, open_netcdf, write_labels, write_netcdf
from anabranch_connectors.jobs.request import RESULT, SUMMARY, Task

FORMAT = 1


def write_result(outcome: Outcome, task: Task, folder: Path, progress: Callable[[float], None]) -> None:
    """Writes result.nc and summary.json, each with the settings that made it, and the exports."""
    about = {"analysis": task.analysis, "input": task.source, "format_version": FORMAT}
    settings = task.options | task.chosen()
    source = f"Anabranch {version('anabranch')}"
    result = outcome.result.assign_attrs(about, source=source, settings=json.dumps(settings))
    write_netcdf(result, folder / RESULT, progress)
    summary = msgspec.json.encode(about | outcome.summary | {"settings": settings}, enc_hook=_plain)
    (folder / SUMMARY).write_bytes(msgspec.json.format(summary) + b"\n")
    for name, content in outcome.files.items():
        if isinstance(content, xr.Dataset):
            write_netcdf(content.assign_attrs(source=source), folder / name)
        else:
            (folder / name).write_bytes(msgspec.json.encode(content))
    if not outcome.exports:
        return
    # From the file, since a variable that is computed on demand would be computed again.
    with open_result(folder) as written:
        for stem, variables in outcome.exports.items():
            for suffix in label_suffixes(written):
                write_labels(written, variables, folder / f"{stem}{suffix}")


def open_result(folder: Path) -> xr.Dataset:
    return open_netcdf(folder / RESULT, decode_timedelta=True)


def _plain(value: Any) -> Any:
    return value.tolist()


def read_summary(folder: Path) -> dict[str, Any]:
    return msgspec.json.decode((folder / SUMMARY).read_bytes())
