"""The embedded service

`anabranch serve` with its defaults, so every write is synced to disk before it is acknowledged. The sender,
the web process, Redis and the processor share two cores. KDD99 is timed from the start of the process
`feed --wait` to its end. The 40 variables are blocks of four correlated ones with no two records alike, sent
as ready chunks. Delay runs from before a group of 1,000 is posted until its event arrives, over 500 groups at
50,000 records a second. Single records are set against a FastAPI route that only appends each to a file and
syncs that. The demo is timed from the start of its process until Chromium has painted a river, with cached
kernels. The first start has none, and is timed until the demo's first group. The live feed sends one record a
second, after 600 at once, and is timed from before the odd record is posted.
"""

import json
import tempfile
import time
from functools import partial
from itertools import islice
from pathlib import Path

import pyarrow.csv

from anabranch_service.processing.kernels import load_kernels
from benchmarks.bare_server import bare_server
from benchmarks.dashboards import seconds_to_open
from benchmarks.harness import Row, best_seconds
from benchmarks.serving import blocks, bodies, event_delays, packed, post, warmed, whole_process
from testbed.browser import chromium
from testbed.data import KDD99, data_folder
from testbed.receiver import SECRET, receiver
from testbed.service import ANABRANCH, Service
from testbed.waiting import wait_for


def rows():
    load_kernels()
    with tempfile.TemporaryDirectory() as name:
        with Service(Path(name) / "serve") as service:
            warmed(service)
            yield from kdd99(service)
            yield from throughput(service)
            yield from delays(service)
            yield from single_records(service, Path(name))
        yield from webhook_delay(Path(name) / "live")
        yield from demo(Path(name) / "demo")
        yield from first_start(Path(name) / "first")
        yield from first_run(Path(name) / "run")


def kdd99(service):
    if (path := data_folder() / KDD99).exists():
        feed = [*ANABRANCH, "feed", path, "--format", "kdd99", "--url", service.url, "--wait", "--stream"]
        seconds = min(whole_process([*feed, f"kdd99-{turn}"])[0] for turn in range(2))
        records = service.status("kdd99-0")["records"]
        yield Row("KDD99, from `feed` to stored results", records / seconds, "records/s", goal="200,000")


def throughput(service):
    requests = list(islice(bodies([packed(blocks(10_000, seed=seed)) for seed in range(10)]), 100))
    processor = service.children()["processor"]
    start, busy = time.perf_counter(), sum(processor.cpu_times()[:2])
    for body, _ in requests:
        post(service, "forty", body)
    records = service.settled("forty")["records"]
    yield Row(
        "40 variables, from HTTP to stored results", records / (time.perf_counter() - start), "records/s"
    )
    busy = sum(processor.cpu_times()[:2]) - busy
    yield Row("40 variables, in the processor", records / busy, "records/CPU s", goal="400,000")


def delays(service, groups=500):
    requests = list(islice(bodies([packed(blocks(1_000, seed=seed)) for seed in range(50)]), groups))
    service.http.put("/streams/paced")
    send = [partial(post, service, "paced", body) for body, _ in requests]
    median, worst = event_delays(service, "paced", send, groups)
    yield Row("Delay to a group's event, median", median, "ms")
    yield Row("Delay to a group's event, p99", worst, "ms", goal="under 100 ms")


def single_records(service, folder):
    def rate(client, path):
        return len(records) / best_seconds(
            lambda: [client.post(path, json=[each]).raise_for_status() for each in records]
        )

    records = blocks(500, 8).to_pylist()
    with bare_server(folder) as bare:
        ours, floor = rate(service.http, "/streams/single/records"), rate(bare, "/records")
    yield Row(
        "One JSON record a request, one client", ours, "requests/s", "a bare route that syncs it", floor
    )


def demo(folder):
    with chromium() as browser:
        start = time.perf_counter()
        with Service(folder, command="demo", env={"XDG_CACHE_HOME": folder}) as service:
            wait_for(lambda: service.http.get("/streams/synthetic").is_success, "the demo's stream")
            seconds_to_open(browser, f"{service.url}/streams/synthetic")
            yield Row("The demo's first river", time.perf_counter() - start, "s", goal="under 5 s")


def first_start(folder):
    start = time.perf_counter()
    with Service(
        folder, command="demo", env={"NUMBA_CACHE_DIR": folder, "XDG_CACHE_HOME": folder}
    ) as service:
        wait_for(lambda: service.http.get("/streams/synthetic").json().get("groups"), "a group", timeout=300)
        assert "Compiling" in service.log.read_text()
        yield Row("The first start, with compiling", time.perf_counter() - start, "s", goal="under 30 s")


def first_run(folder):
    folder.mkdir()
    pyarrow.csv.write_csv(blocks(2_000, 8), path := folder / "small.csv")
    command = [*ANABRANCH, "run", path, "--out", folder / "out"]
    first, later = (whole_process(command, env={"NUMBA_CACHE_DIR": folder})[0] for _ in range(2))
    yield Row("The first `run` of 2,000 records, with compiling", first, "s", "the next", later, "under 30 s")


def webhook_delay(folder, past=600, live=12):
    records, called = blocks(past + live, 8).to_pylist(), []
    records[-3]["v0"] += 50

    def answer():
        called.append(time.perf_counter())
        return 204

    secret = {"ANABRANCH_WEBHOOK_SECRET": SECRET}
    with receiver(answer) as (url, calls), Service(folder, "--webhook", url, env=secret) as service:
        service.http.post("/streams/live/records", json=records[:past]).raise_for_status()
        service.settled("live")
        sent, start = [], time.perf_counter()
        for second, record in enumerate(records[past:]):
            time.sleep(max(0.0, start + second - time.perf_counter()))
            sent.append(time.perf_counter())
            service.http.post("/streams/live/records", json=[record]).raise_for_status()
        wait_for(lambda: calls, "the webhook's call")
    raised = json.loads(calls[0][2])["incident"]["raised_row"]
    assert raised == len(records) - 3, calls[0][2]
    delay = called[0] - sent[raised - past]
    yield Row("From a live feed's record to its alert's webhook", delay, "s", goal="under 2 s")
