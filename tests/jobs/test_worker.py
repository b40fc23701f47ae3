import os
import signal

import pytest
from redis import Redis

from anabranch_connectors.jobs.limits import Limits
from anabranch_connectors.jobs.store import JobStore
from testbed.jobs import BRIEF, ENDLESS, finished_job, job_process, job_when, submit, wait_until_gone
from testbed.waiting import wait_for
from tests.jobs.conftest import vortex_file


def attempt_folders(service, job_id):
    return sorted(path.name for path in (service.data_dir / "jobs" / job_id).glob("attempt-*"))


def test_a_running_job_tells_its_progress_lets_others_pass_and_can_be_cancelled(service):
    job_id = submit(service, "bootstrap", **ENDLESS)
    process = job_process(service, job_id)
    early = job_when(service, job_id, lambda job: job["seconds_left"])
    assert early["stage"]
    assert service.http.get(f"/jobs/{job_id}/result").status_code == 409
    finished_job(service, "bootstrap", example="piv", options={"count": 2})
    assert job_when(service, job_id, lambda job: job["progress"] > early["progress"])["progress"] < 1

    assert service.http.delete(f"/jobs/{job_id}").json()["state"] == "cancelled"
    wait_until_gone(process)
    wait_for(lambda: not attempt_folders(service, job_id), "its files to go")


def test_a_job_survives_kill_9_of_its_worker(service):
    job_id = submit(service, "bootstrap", **BRIEF)
    process = job_process(service, job_id)
    process.suspend()
    service.children()["jobs"].kill()
    wait_until_gone(process)
    assert job_when(service, job_id, lambda job: job["state"] == "done")["attempts"] == 2
    assert attempt_folders(service, job_id) == ["attempt-2"]
    assert service.http.get(f"/jobs/{job_id}/result").content.startswith(b"\x89HDF")


def test_one_process_runs_job_after_job_and_the_worker_loads_no_heavy_library(service):
    worker = service.children()["jobs"]
    finished_job(service, "bootstrap", example="piv", options={"count": 2})
    waiting = worker.children()
    job_id = submit(service, "bootstrap", **ENDLESS)
    assert job_process(service, job_id) in waiting
    service.http.delete(f"/jobs/{job_id}")
    assert not [part for part in worker.memory_maps() if "llvmlite" in part.path or "pandas" in part.path]


def test_a_job_that_keeps_crashing_fails_after_two_retries(service):
    job_id = submit(service, "bootstrap", **ENDLESS)
    for attempt in (1, 2, 3):
        job_process(service, job_id, attempt).kill()
    job = job_when(service, job_id, lambda job: job["state"] == "failed")
    assert "died 3 times" in job["error"]
    assert job["error"] in service.http.get(f"/jobs/{job_id}/result").json()["detail"]


@pytest.mark.parametrize(
    ("limits", "words"),
    [
        (Limits(memory=10**10, seconds=0.3), "0.3 s (--job-time)"),
        (Limits(memory=10**5), "100.0 kB of memory"),
    ],
    ids=["time", "memory"],
)
def test_a_job_that_outgrows_its_estimate_is_stopped_at_the_limit(service, limits, words):
    # The API refuses what it knows cannot fit, so this order goes round it.
    job_id = submit(service, "bootstrap", **ENDLESS)
    service.http.delete(f"/jobs/{job_id}")
    with Redis.from_url(service.redis_url) as redis:
        store = JobStore(redis)
        order = store.get(job_id).order.model_copy(update={"id": os.urandom(6).hex(), "limits": limits})
        (service.data_dir / "jobs" / order.id).mkdir()
        store.record(order.model_dump_json().encode())
    job = job_when(service, order.id, lambda job: job["state"] == "failed")
    assert f"stopped at its limit of {words}" in job["error"]
    assert "Lower count" in job["error"]
    assert job["attempts"] == 1


def test_a_file_that_changes_while_its_job_waits_is_not_read(service, allowed):
    vortex_file(allowed / "changing.nc")
    worker = service.children()["jobs"]
    worker.suspend()
    try:
        job_id = service.http.post("/jobs", json={"analysis": "bootstrap", "files": ["changing.nc"]}).json()[
            "id"
        ]
        vortex_file(allowed / "changing.nc", size=30)
    finally:
        worker.resume()
    assert (
        "changing.nc has changed" in job_when(service, job_id, lambda job: job["state"] == "failed")["error"]
    )


def test_results_and_running_jobs_outlive_a_restart(service):
    done = finished_job(service, "bootstrap", example="piv", options={"count": 2})
    result = service.http.get(f"/jobs/{done}/result").content
    interrupted = submit(service, "bootstrap", **BRIEF)
    process = job_process(service, interrupted)
    process.suspend()
    assert service.stop(signal.SIGTERM) == 0
    wait_until_gone(process)
    service.start()
    assert service.http.get(f"/jobs/{done}/result").content == result
    assert job_when(service, interrupted, lambda job: job["state"] == "done")["attempts"] == 1
