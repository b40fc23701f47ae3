"""One record a second

Each is posted by itself to a stream with default settings, in the embedded service, and then asked for until
it has a provisional label. Other work shared the machine.
"""

import tempfile
import time

from benchmarks.harness import Row
from benchmarks.serving import blocks, warmed
from testbed.service import Service
from testbed.waiting import wait_for


def rows():
    with tempfile.TemporaryDirectory() as name, Service(name) as service:
        yield from trickle(warmed(service))


def trickle(service):
    start, shown = time.perf_counter(), []
    for second, record in enumerate(blocks(120, 8).to_pylist()):
        time.sleep(max(0.0, start + second - time.perf_counter()))
        sent = time.perf_counter()
        service.http.post("/streams/slow/records", json=[record])
        if service.status("slow")["groups"]:
            break

        def labelled(row=second):
            records = service.http.get("/streams/slow/waiting").json()["records"]
            return (records and records[-1]["row"] == row) or service.status("slow")["groups"]

        wait_for(labelled, "the record's label")
        shown.append(time.perf_counter() - sent)
    yield Row("The slowest to show with a label", max(shown), "s", goal="under 1 s")
    yield Row("The first group", time.perf_counter() - start, "s", goal="about 60 s")
