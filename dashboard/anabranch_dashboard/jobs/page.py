"""The page of all jobs, and the page of one."""

from dataclasses import replace
from functools import partial

from markupsafe import Markup

from anabranch import InputError
from anabranch_connectors.jobs.service import JobService
from anabranch_connectors.jobs.store import Job
from anabranch_connectors.store.model import NotFound
from anabranch_dashboard.jobs import ASSETS
from anabranch_dashboard.jobs.form import SCRIPT, feeds_of, job_form
from anabranch_dashboard.jobs.panel import job_list
from anabranch_dashboard.layout import card, columns, heading, join, notice
from anabranch_dashboard.pages import Screen, Visit
from anabranch_dashboard.templating import render

PAGE_ROWS = 25


def jobs_page(visit: Visit) -> Screen:
    service: JobService = visit.state.jobs
    again = service.store.get(visit.params["again"]) if "again" in visit.params else None
    form = notice("Your token is read-only.") if visit.read_only else job_form(service, again)
    title = f"Job {again.id}, to edit and run again" if again else "New job"
    body = join(
        heading("Jobs", "Analyses of gridded fields: simulations, forecasts, scans and PIV measurements."),
        columns(card(title, form), card("All jobs", job_list(visit, PAGE_ROWS, paged=True))),
    )
    return Screen("Jobs", body, "Jobs", [*ASSETS, SCRIPT], widgets=False)


def job_page(visit: Visit) -> Screen:
    service: JobService = visit.state.jobs
    try:
        job = service.get(visit.params["id"])
        screen = _result(visit, service, job) if job.state == "done" else _status(visit, job)
    except NotFound as error:
        raise InputError(str(error)) from None
    return replace(screen, assets=[*screen.assets, *ASSETS])


def _result(visit: Visit, service: JobService, job: Job) -> Screen:
    from anabranch_connectors.jobs.results import open_result, read_summary
    from anabranch_dashboard.analyses.screen import result_screen
    from anabranch_dashboard.analyses.shown import Shown

    task, folder = job.order.task, service.results(job)
    result = open_result(folder)
    visit.document.on_session_destroyed(lambda _: result.close())
    ask = partial(service.revisit, task, folder)
    shown = Shown(result, read_summary(folder), task.typed_options(), ask, live=True)
    return result_screen(task, shown, _actions(visit, job))


def _status(visit: Visit, job: Job) -> Screen:
    from anabranch_dashboard.analyses.screen import STYLES, settings_card, title, title_row

    task = job.order.task
    if job.state == "failed":
        status = card("This job failed", notice(job.error or "", "bad"))
    elif job.state == "cancelled":
        status = card("This job was cancelled", notice("It left no result."))
    else:
        meter = Markup('<div class="job-meter" data-follow="{}"><progress></progress><p></p></div>').format(
            job.id
        )
        status = card("Progress", meter, note="The result appears here. You can close this page meanwhile.")
    body = join(title_row(task, f"Job {job.id}", _actions(visit, job)), status, settings_card(task))
    return Screen(title(task), body, "Jobs", [STYLES], widgets=False)


def _actions(visit: Visit, job: Job) -> Markup:
    return render("job_actions", job=job, feeds=feeds_of(job), read_only=visit.read_only)
