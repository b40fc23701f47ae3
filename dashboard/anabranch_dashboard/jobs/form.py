"""The form that requests a job, made from the analyses' declarations."""

from pathlib import Path

from markupsafe import Markup

from anabranch.registry import ANALYSES, load_analysis
from anabranch_connectors.jobs.options import as_typed, options_of
from anabranch_connectors.jobs.request import Choice
from anabranch_connectors.jobs.service import JobService
from anabranch_dashboard.templating import render

SCRIPT = Path(__file__).with_name("job-form.js")
MOST_FILES = 500
MOST_JOBS = 50


def job_form(service: JobService) -> Markup:
    from anabranch_connectors.fields import SUFFIXES

    done = [
        job for job in service.store.newest(MOST_JOBS) if job.state == "done" and job.analysis in ANALYSES
    ]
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
                "jobs": [job for job in done if name in load_analysis(job.analysis).feeds],
            }
        )
    files = service.allowed.names(SUFFIXES, MOST_FILES) if service.allowed.folders else None
    return render("job_form", analyses=analyses, files=files, cuts=options_of(Choice), typed=as_typed)
