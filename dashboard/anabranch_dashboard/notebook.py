"""Results in a notebook: the report of a run, with its linked views, as a cell's output."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import xarray as xr
from markupsafe import Markup

from anabranch.analysis import Inputs, checked
from anabranch.errors import InputError
from anabranch.registry import load_analysis
from anabranch_connectors.jobs.inputs import revisited
from anabranch_connectors.jobs.options import with_lists
from anabranch_connectors.jobs.request import REPORT, RESULT, Choice, Task
from anabranch_connectors.jobs.results import read_summary, write_result
from anabranch_dashboard.analyses.screen import write_report

_FRAME = Markup('<iframe title="Report" srcdoc="{}" style="width: 100%; height: {}px; border: 0"></iframe>')


@dataclass
class NotebookReport:
    """A run's files. As the last value of a cell it shows the report, which needs no network.

    >>> from anabranch.bootstrap.examples import vortices
    >>> report = run("bootstrap", vortices(), count=5, region="0,7,0,10")
    >>> report.summary["count"], "velocity_error" in report.result
    (5, True)
    """

    folder: Path
    height: int = 900
    _scratch: TemporaryDirectory[str] | None = field(default=None, repr=False)

    @property
    def result(self) -> xr.Dataset:
        """result.nc, read on demand."""
        return xr.open_dataset(self.folder / RESULT, decode_timedelta=True)

    @property
    def summary(self) -> dict[str, Any]:
        return read_summary(self.folder)

    def __repr__(self) -> str:
        return self.summary["headline"]

    def _repr_html_(self) -> str:
        # A frame keeps the report's scripts and styles apart from the notebook's.
        return str(_FRAME.format((self.folder / REPORT).read_text("utf-8"), self.height))


def show(folder: str | PathLike[str], height: int = 900) -> NotebookReport:
    """The results that a command wrote to its `--out`.

    >>> from anabranch.bootstrap.examples import vortices
    >>> done = run("bootstrap", vortices(), count=5, region="0,7,0,10")
    >>> show(done.folder).summary["count"]
    5
    """
    if not Path(folder, REPORT).exists():
        raise InputError(f"{folder} holds no {REPORT}. Name the folder that an analysis wrote to.")
    return NotebookReport(folder=Path(folder), height=height)


def run(
    analysis: str, data: xr.Dataset, *, reference: xr.Dataset | None = None, height: int = 900, **options: Any
) -> NotebookReport:
    """Runs an analysis on a Dataset. `options` are named like the command's, as are those that cut the input.

    The files are temporary: they last as long as the returned report.

    >>> from anabranch.bootstrap.examples import vortices
    >>> run("bootstrap", vortices(), count=5, region="0,7,0,10").summary["count"]
    5
    """
    declared = load_analysis(analysis)
    choice = checked(Choice, {name: options.pop(name) for name in Choice.model_fields if name in options})
    settings = checked(declared.options, with_lists(declared.options, options))
    source = Path(data.encoding.get("source", "a Dataset")).name
    task = Task(analysis=analysis, source=source, options=settings.model_dump(mode="json"), **choice.chosen())
    inputs, scratch = Inputs(data, task.selection(), reference), TemporaryDirectory(prefix="anabranch-")
    folder = Path(scratch.name)
    write_result(declared.run(inputs, settings, lambda share, stage: None), task, folder, lambda share: None)
    write_report(task, folder, revisited(task, inputs, folder))
    return NotebookReport(folder=folder, height=height, _scratch=scratch)
