"""The HTTP routes of jobs."""

import threading
from functools import partial
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, FastAPI, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse
from pydantic import BaseModel
from starlette.datastructures import FormData, UploadFile

from anabranch import InputError
from anabranch.analysis import checked
from anabranch.registry import ANALYSES, load_analysis
from anabranch_connectors.bus.contract import MAX_MESSAGE_BYTES
from anabranch_connectors.jobs.folders import AllowedFolders, JobFolders
from anabranch_connectors.jobs.limits import Limits
from anabranch_connectors.jobs.request import MAX_FILES, REPORT, RESULT, JobRequest
from anabranch_connectors.jobs.service import JobService, Upload
from anabranch_connectors.jobs.store import Job, JobStore
from anabranch_connectors.store.model import NotFound
from anabranch_service.api.common import Limit, Page, limited
from anabranch_service.jobs.routes.sandbox import Sandbox, start_sandbox
from anabranch_service.jobs.routes.schema import describe_requests

router = APIRouter(tags=["jobs"])

_LISTS = ("files", "reference", "select", "index", "axis", "units")
_DOWNLOAD: dict[int | str, dict[str, Any]] = {200: {"content": {"application/octet-stream": {}}}}
_drawing = threading.Lock()


def add_job_service(app: FastAPI) -> None:
    """Gives the routes and the dashboard their `app.state.jobs`."""
    settings, runtime = app.state.settings, app.state.runtime
    limits = Limits(memory=settings.job_memory, seconds=settings.job_time)
    sandbox = Sandbox(limits)
    start_sandbox(settings.job_niceness)
    app.state.jobs = JobService(
        JobStore(runtime.redis),
        JobFolders(settings.data_dir),
        AllowedFolders(settings.allow_folder),
        limits,
        sandbox.inspect,
        sandbox.revisit,
        lambda payload: runtime.bus.publish_job(payload),
        settings.job_disk,
    )
    describe_requests(app)


async def _job_service(request: Request) -> JobService:
    return request.app.state.jobs


Jobs = Annotated[JobService, Depends(_job_service)]
JobId = Annotated[str, Path(alias="id", max_length=64)]


class AnalysisInfo(BaseModel):
    name: str
    description: str
    examples: dict[str, str]
    options: dict[str, Any]


@router.get("/analyses")
def list_analyses() -> Page[AnalysisInfo]:
    """The analyses, each with its built-in examples and the JSON Schema of its options."""
    items = []
    for name, description in ANALYSES.items():
        analysis = load_analysis(name)
        examples = {key: example.description for key, example in analysis.examples.items()}
        options = analysis.options.model_json_schema()
        items.append(AnalysisInfo(name=name, description=description, examples=examples, options=options))
    return Page(items, None)


@router.post("/jobs", status_code=202)
async def request_job(request: Request, response: Response, service: Jobs) -> Job:
    """Queues an analysis. Send JSON, or a form with the same keys to upload `files` and `reference`.

    A request that cannot fit in the limits is refused, with the estimate and what to lower.
    """
    job = await _submit(request, service)
    response.headers["Location"] = f"{request.url.path}/{job.id}"
    return job


async def _submit(request: Request, service: JobService) -> Job:
    if request.headers.get("content-type", "").startswith("multipart/"):
        capped = limited(
            request, request.app.state.settings.max_upload, "Raise --max-upload, or use --allow-folder."
        )
        async with capped.form(max_files=MAX_FILES) as form:
            uploads = _uploads(form, "files"), _uploads(form, "reference")
            return await run_in_threadpool(service.submit, checked(JobRequest, _fields(form)), *uploads)
    body = await limited(request, MAX_MESSAGE_BYTES, "Send files as multipart/form-data.").body()
    return await run_in_threadpool(service.submit, checked(JobRequest, _object(body, "The body")))


@router.get("/jobs")
def list_jobs(
    service: Jobs,
    limit: Limit = 100,
    cursor: Annotated[
        str | None, Query(pattern=r"^[0-9]{1,17}$", description="The last page's `next`.")
    ] = None,
) -> Page[Job]:
    """Jobs, from the newest."""
    jobs = service.store.newest(limit + 1, None if cursor is None else int(cursor))
    return Page(jobs[:limit], str(jobs[limit - 1].order.rank) if len(jobs) > limit else None)


@router.get("/jobs/{id}")
def get_job(job_id: JobId, service: Jobs) -> Job:
    """A job's state, its progress and the time that it has left."""
    return service.get(job_id)


@router.post("/jobs/{id}/cancel")
def cancel_job(job_id: JobId, service: Jobs) -> Job:
    """Stops a job. One that has already ended stays as it is."""
    return service.cancel(job_id)


@router.delete("/jobs/{id}", response_model=Job, responses={204: {"description": "The job is deleted."}})
def delete_job(job_id: JobId, service: Jobs) -> Job | Response:
    """Cancels a job that is queued or running. Deletes one that has ended, with its uploads and results."""
    if not service.get(job_id).finished:
        return service.cancel(job_id)
    service.delete(job_id)
    return Response(status_code=204)


@router.get("/jobs/{id}/result", response_class=FileResponse, responses=_DOWNLOAD)
def download_result(
    job_id: JobId,
    service: Jobs,
    file: Annotated[str, Query(description="One of the job's `files`.")] = RESULT,
) -> FileResponse:
    """result.nc, or another of the job's output files. The report is drawn when it is first asked for."""
    job = service.get(job_id)
    folder = service.results(job)
    if file not in job.files:
        raise NotFound(f'Job {job.id} has no file "{file}". It has {", ".join(job.files)}.')
    if file == REPORT and not (folder / REPORT).exists():
        from anabranch_dashboard.analyses.screen import write_report

        with _drawing:
            if not (folder / REPORT).exists():
                write_report(job.order.task, folder, partial(service.revisit, job.order.task, folder))
    name = f"{job.order.task.stem}-{job.analysis}-{file}"
    response = FileResponse(folder / file, filename=name, media_type="application/octet-stream")
    response.chunk_size = 1 << 20  # Each chunk takes a turn in a thread.
    return response


def _fields(form: FormData) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in form.multi_items():
        if isinstance(value, UploadFile):
            if key not in ("files", "reference"):
                raise InputError(f'A file was sent as "{key}", but uploads go in "files" or "reference".')
        elif value and key in _LISTS:
            fields.setdefault(key, []).append(value)
        elif value:
            fields[key] = _object(value, "options") if key == "options" else value
    return fields


def _uploads(form: FormData, key: str) -> list[Upload]:
    parts = (part for part in form.getlist(key) if isinstance(part, UploadFile))
    return [Upload(part.filename, part.file) for part in parts if part.filename]


def _object(text: str | bytes, subject: str) -> dict[str, Any]:
    try:
        return msgspec.json.decode(text, type=dict)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{subject} is not a JSON object: {error}.") from None
