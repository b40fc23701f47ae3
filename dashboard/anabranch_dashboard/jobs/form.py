"""The form that requests a job, made from the analyses' declarations."""

from pathlib import Path
from typing import Any

from markupsafe import Markup

from anabranch.registry import ANALYSES, load_analysis
from anabranch_connectors.jobs.options import as_typed, options_of
from anabranch_connectors.jobs.request import Choice
from anabranch_connectors.jobs.service import JobService
from anabranch_connectors.jobs.store import Job
from anabranch_dashboard.templating import render

SCRIPT = Path(__file__).with_name("job-form.js")
MOST_FILES = 500
MOST_JOBS = 50


def feeds_of(job: Job) -> tuple[str, ...]:
    """The analyses that can take a job's result as their input."""
    if job.state != "done" or job.analysis not in ANALYSES:
        return ()
    return load_analysis(job.analysis).feeds if job.options.get("realizations", True) else ()


def job_form(service: JobService, again: Job | None = None) -> Markup:
    """With `again`, the form starts as that job's request, and offers its uploads."""
    from anabranch_connectors.fields import SUFFIXES

    newest = [(job, feeds_of(job)) for job in service.store.newest(MOST_JOBS)]
    analyses = []
    for name, description in ANALYSES.items():
        analysis = load_analysis(name)
        examples = {
            key: (example.description, {option: as_typed(value) for option, value in example.options.items()})
            for key, example in analysis.examples.items()
        }
        analyses.append(
            {
                "name": name,
                "description": description,
                "examples": examples,
                "options": options_of(analysis.options),
                "reference": analysis.reference,
                "jobs": [job for job, feeds in newest if name in feeds],
            }
        )
    files = service.allowed.names(SUFFIXES, MOST_FILES) if service.allowed.folders else None
    return render(
        "job_form",
        analyses=analyses,
        files=files,
        cuts=options_of(Choice),
        typed=as_typed,
        again=again,
        entries=_entries(again) if again else {},
    )


def _entries(job: Job) -> dict[str, Any]:
    """A job's request as job-form.js keeps a form: each control's value, by its key. Defaults stay empty."""
    task, analysis = job.order.task, load_analysis(job.analysis)
    defaults = {option.name: option.default for option in options_of(analysis.options)}
    defaults |= analysis.examples[task.example].options if task.example else {}
    typed = {
        f"option {name}": as_typed(value)
        for name, value in task.options.items()
        if as_typed(value) != as_typed(defaults.get(name))
    }
    typed |= {name: "; ".join(cut) if isinstance(cut, list) else cut for name, cut in task.chosen().items()}
    typed |= {"source": "example", "example": task.example} if task.example else {"source": "again"}
    return {"analysis": job.analysis, job.analysis: typed}
