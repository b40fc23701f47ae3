"""An analysis in this process, with no service."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from anabranch.analysis import checked
from anabranch.registry import load_analysis
from anabranch_connectors.jobs.folders import stamped
from anabranch_connectors.jobs.inputs import opened, revisited
from anabranch_connectors.jobs.limits import Limits, check_fit
from anabranch_connectors.jobs.request import JobRequest, completed, drafted
from anabranch_service.hosting.memory import usable_memory
from anabranch_service.hosting.startup import lasting_objects
from anabranch_service.jobs.commands.out_folder import delivery
from anabranch_service.jobs.commands.terminal import Show
from anabranch_service.jobs.execution import execute
from anabranch_service.jobs.progress import Forecast
from anabranch_service.jobs.warming import load_libraries


def run_here(
    analysis: str,
    out: Path,
    files: Sequence[Path] = (),
    reference: Sequence[Path] = (),
    show: Show = lambda share, stage, seconds_left: None,
    **request: Any,
) -> dict[str, Any]:
    """Writes the output files to `out`, and returns the summary. `request` holds fields of `JobRequest`."""
    given = drafted(
        checked(JobRequest, {"analysis": analysis, **request}),
        [stamped(Path(path)) for path in files],
        [stamped(Path(path)) for path in reference],
    )
    task = completed(given)
    with opened(task) as inputs:
        estimate = load_analysis(analysis).estimate(inputs, task.typed_options())
        forecast = Forecast(estimate.seconds)

        def progress(share: float, stage: str) -> None:
            forecast.update(share, stage)
            show(forecast.share, stage, forecast.seconds_left)

        with delivery(Path(out), [*files, *reference]) as draft:
            check_fit(estimate, Limits(memory=usable_memory()), draft)
            with lasting_objects():  # Only now, so that a mistake is reported without the wait.
                from anabranch_dashboard.analyses.screen import write_report

                import_module(f"anabranch_dashboard.analyses.{analysis}")
            load_libraries(analysis)
            summary = execute(task, inputs, estimate, draft, progress)
        show(1, "Drawing the report", None)
        with lasting_objects():  # Bokeh's models all live until the page is written.
            write_report(task, Path(out), revisited(task, inputs, Path(out)))
    return summary
