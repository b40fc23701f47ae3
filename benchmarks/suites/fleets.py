"""Fleets

Records of 10 variables go as ready chunks to `anabranch serve` with its defaults. The same records are sent
with a key column and without it. A rate is records for each CPU second of the processor, which is the
service's narrowest part. Memory is the processor's peak. A checkpoint's size is what one writes after
5 more records.
"""

import re
import tempfile
from pathlib import Path

import msgspec
import numpy as np

from anabranch_connectors.bus.messages import chunks
from anabranch_service.processing.kernels import load_kernels
from benchmarks.harness import Row
from benchmarks.serving import post
from testbed.offline import Offline
from testbed.service import Service
from testbed.telemetry import START, batch_of, fleet, restart, steady

NAMES = [f"v{index}" for index in range(10)]
TICKS, REQUEST = 100, 20_000


def rows():
    load_kernels()
    plain, _ = served(10_000, keyed=False)
    rate, memory = served(10_000)
    yield Row("10,000 keys, 1 million records", rate, "records/CPU s", "without keys", plain, "half or more")
    yield Row("10,000 keys, memory", memory, "MB", goal="under 2,000 MB")
    yield checkpoint(10_000)
    larger_rate, larger_memory = served(100_000)
    yield Row("100,000 keys, 10 million records", larger_rate, "records/CPU s", "10,000 keys", rate)
    yield Row("100,000 keys, memory", larger_memory, "MB", "10,000 keys", memory)


def served(keys, keyed=True):
    values = steady(1, keys, len(NAMES))
    table, random = fleet(values, NAMES), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as name, Service(Path(name)) as service:
        service.http.post("/streams/warm/records", json=[{"a": 1}], params={"end": True})
        service.settled("warm")
        processor = service.children()["processor"]
        busy = sum(processor.cpu_times()[:2])
        for tick in range(TICKS):
            columns = [np.full(keys, START + 60 * tick), table["device"], *random.normal(values[0]).T]
            records = table.from_arrays(columns, table.column_names)
            for start in range(0, keys, REQUEST):
                part = batch_of(records if keyed else records.drop_columns("device"), start, start + REQUEST)
                part = type(part)(part.table, part.roles, tick * keys + part.start, tick * keys + part.stop)
                post(service, "fleet", msgspec.msgpack.encode(list(chunks(part, "benchmark"))))
        status = service.settled("fleet", timeout=600)
        assert (status["records"], status["shape"]["keys"]) == (TICKS * keys, keys * keyed), status
        peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{processor.pid}/status").read_text())
        return status["records"] / (sum(processor.cpu_times()[:2]) - busy), int(peak[1]) / 1_000


def checkpoint(keys):
    table, sizes = fleet(steady(11, keys, len(NAMES)), NAMES), []
    with tempfile.TemporaryDirectory() as name:
        offline = Offline(Path(name), group_size=1_000)
        for start, stop in ((0, 10 * keys), (10 * keys, 10 * keys + 5)):
            offline.pipeline.add(batch_of(table, start, stop), "benchmark")
            offline.pipeline.close_group()
            sizes.append(sum(len(part or b"") for part in restart(offline).documents.values()) / 1e6)
    return Row("10,000 keys, a checkpoint", sizes[1], "MB", "after a record of every key", sizes[0])
