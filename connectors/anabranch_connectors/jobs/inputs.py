"""Opens a task's input."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import xarray as xr

from anabranch.analysis import Ask, Inputs
from anabranch.errors import InputError
from anabranch.registry import load_analysis
from anabranch_connectors.fields import open_fields
from anabranch_connectors.jobs.folders import unchanged
from anabranch_connectors.jobs.request import InputFile, Task
from anabranch_connectors.jobs.results import open_result


@contextmanager
def opened(task: Task, job_folder: Path | None = None) -> Iterator[Inputs]:
    """The task's example or files. Those of a job may not refer to other files."""
    selection = task.selection()
    with ExitStack() as stack:

        def dataset(files: list[InputFile]) -> xr.Dataset:
            if job_folder is None:
                return stack.enter_context(open_fields([Path(file.path) for file in files], confine=False))
            try:
                return stack.enter_context(
                    open_fields([unchanged(f, job_folder) for f in files], confine=True)
                )
            except InputError as error:
                # Where uploads are kept is no business of their sender.
                raise InputError(
                    re.sub(rf"{re.escape(str(job_folder))}/(input/|reference/)?", "", str(error))
                ) from None

        data = (
            load_analysis(task.analysis).examples[task.example].build()
            if task.example
            else dataset(task.files)
        )
        yield Inputs(data, selection, dataset(task.reference) if task.reference else None)


def revisited(task: Task, inputs: Inputs, folder: Path) -> Ask:
    """What answers the page of the result in `folder`. It is set up at the first question."""

    @cache
    def answering() -> Ask:
        revisit = load_analysis(task.analysis).revisit
        assert revisit is not None
        with open_result(folder) as result:
            return revisit(inputs, result)

    return lambda question: answering()(question)
