"""Jobs

`anabranch serve` with its defaults and cached kernels; the `analyses` suite times warm jobs. The first job
after a start, or after ten idle minutes, waits for its process to load the libraries. It is the `vortices`
example, timed until it is done. Memory is the resident size of the worker with its children. The stream has
40 variables, and is sent in groups of 1,000 for 12 s while an endless job asks for every core. Its delay is
the age of the oldest record not yet processed, read ten times a second.
"""

import tempfile
import time

import numpy as np

from benchmarks.harness import Row, best_seconds
from benchmarks.serving import blocks, bodies, packed, post, warmed
from testbed.jobs import ENDLESS, finished_job, job_process, submit, wait_until_gone
from testbed.service import Service
from testbed.waiting import wait_for

RATE, STREAM_SECONDS = 50_000, 12


def rows():
    with tempfile.TemporaryDirectory() as folder, Service(folder) as service:
        yield from first_job(warmed(service))
        yield from interruptions(service)
        yield from beside_a_stream(service)


def first_job(service):
    def job():
        finished_job(service, "bootstrap", example="vortices")

    def memory():
        return sum(process.memory_info().rss for process in (worker, *worker.children())) / 1e6

    worker = service.children()["jobs"]
    wait_for(lambda: not worker.cpu_percent(0.5) and not worker.children(), "the worker to start", 240)
    yield Row("The worker's memory before any job", memory(), "MB")
    first = best_seconds(job, 1)
    yield Row("The first job", first, "s", "the next", best_seconds(job), "under 2 s")
    yield Row("The worker's memory for ten minutes after a job", memory(), "MB")


def interruptions(service):
    job = submit(service, "bootstrap", **ENDLESS)
    job_process(service, job)
    start = time.perf_counter()
    service.children()["jobs"].kill()
    process = job_process(service, job, attempt=2)
    yield Row("From `kill -9` of its worker until a job runs again", time.perf_counter() - start, "s")
    start = time.perf_counter()
    service.http.delete(f"/jobs/{job}")
    wait_until_gone(process)
    yield Row(
        "From a cancel until the job's process is gone", time.perf_counter() - start, "s", goal="under 2 s"
    )


def beside_a_stream(service):
    job = submit(service, "bootstrap", **ENDLESS)
    process = job_process(service, job)
    groups = bodies([packed(blocks(1_000, seed=seed)) for seed in range(50)])
    requests = [next(groups)[0] for _ in range(STREAM_SECONDS * RATE // 1_000)]
    start, busy, lags = time.perf_counter(), sum(process.cpu_times()[:2]), []
    for sent, body in enumerate(requests):
        time.sleep(max(0, start + sent * 1_000 / RATE - time.perf_counter()))
        post(service, "beside", body)
        if sent % 5 == 4:
            lags.append(service.status("beside")["lag"])
    records = service.settled("beside")["records"]
    seconds = time.perf_counter() - start
    cores = (sum(process.cpu_times()[:2]) - busy) / seconds
    service.http.delete(f"/jobs/{job}")
    early, _, late = (1e3 * float(np.max(third)) for third in np.array_split(lags, 3))
    yield Row("Beside a job: the stream's rate", records / seconds, "records/s", "the rate offered", RATE)
    yield Row(
        "Beside a job: its longest delay in the last 4 s", late, "ms", "in the first 4 s", early, "no growth"
    )
    yield Row("The job's share meanwhile", cores, "cores")
