"""Jobs of a running service. `service` is a `tests.support.service.Service`."""

import json
from contextlib import suppress

import psutil

from testbed.waiting import wait_for

AT_FULL_PRIORITY = {"ANABRANCH_JOB_NICENESS": "0"}
"""For a service's environment, so that other tests on the machine cannot starve its jobs."""
ENDLESS = {"example": "vortices", "options": {"count": 1_000_000, "realizations": False}}
BRIEF = {"example": "vortices", "options": {"count": 8_000, "realizations": False}}
"""Requests for bootstrap jobs that run for minutes, and for about a second."""


def submit(service, analysis, files=(), **request) -> str:
    """Uploads `files`, which are paths, and returns the job's id."""
    if files:
        uploads = [("files", (path.name, path.read_bytes())) for path in files]
        fields = request | {"analysis": analysis, "options": json.dumps(request.get("options", {}))}
        response = service.http.post("/jobs", data=fields, files=uploads)
    else:
        response = service.http.post("/jobs", json={"analysis": analysis, **request})
    assert response.status_code == 202, response.text
    return response.json()["id"]


def job_when(service, job_id, condition, timeout=240) -> dict:
    """The job, once `condition(job)` holds. It is a failure if the job ends first."""

    def reached():
        job = service.http.get(f"/jobs/{job_id}").json()
        assert condition(job) or not job["finished"], job
        return job if condition(job) else None

    return wait_for(reached, f"job {job_id}", timeout)


def finished_job(service, analysis, files=(), **request) -> str:
    """Runs a job to its end, and returns its id. Its page is /jobs/ID."""
    return job_when(service, submit(service, analysis, files, **request), lambda job: job["state"] == "done")[
        "id"
    ]


def job_process(service, job_id, attempt=1):
    """The process of a job's attempt."""
    job_when(
        service,
        job_id,
        lambda job: (job["attempts"], job["state"]) == (attempt, "running") and job["progress"],
    )
    return max(service.children()["jobs"].children(), key=lambda child: child.create_time())


def wait_until_gone(process):
    def gone():
        with suppress(psutil.NoSuchProcess):
            return process.status() == psutil.STATUS_ZOMBIE
        return True

    return wait_for(gone, f"process {process.pid} to end")
