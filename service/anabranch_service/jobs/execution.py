"""One run of an analysis, from its input files to its output files. Commands and workers both call it."""

from pathlib import Path
from typing import Any

import msgspec

from anabranch.analysis import Estimate, Inputs, Progress
from anabranch.registry import load_analysis
from anabranch_connectors.jobs.request import RESULT, SUMMARY, Task
from anabranch_connectors.jobs.results import read_summary, write_result

WRITTEN_A_SECOND = 400e6
"""Bytes. It sets how the bar is shared between computing and writing."""


def execute(task: Task, inputs: Inputs, estimate: Estimate, out: Path, progress: Progress) -> dict[str, Any]:
    """Writes every output file but the report, and returns the summary."""
    computed = estimate.seconds / (estimate.seconds + estimate.disk / WRITTEN_A_SECOND)
    progress(0, "Reading the input")
    outcome = load_analysis(task.analysis).run(
        inputs, task.typed_options(), lambda share, stage: progress(share * computed, stage)
    )

    def writing(share: float) -> None:
        progress(computed + share * (1 - computed), "Writing the result")

    writing(0)
    write_result(outcome, task, out, writing)
    # The next run into the same folder removes them by this list.
    exports = sorted({path.name for path in out.iterdir()} - {RESULT, SUMMARY})
    summary = read_summary(out) | {"exports": exports}
    (out / SUMMARY).write_bytes(msgspec.json.format(msgspec.json.encode(summary)) + b"\n")
    return summary
