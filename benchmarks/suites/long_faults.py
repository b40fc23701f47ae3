"""Seeded faults in both modes: 1,000, or as many as ANABRANCH_FAULTS says.

Records flow at about 500 a second into each stream: from a followed file and by HTTP, and on Kafka also
from two topics of three partitions, one a stored source and one read by `feed`. Kafka has three brokers, two
or three workers, and result topics. Jobs run and alerts go to a webhook throughout. Faults come in seeded
rounds of every kind: see [Guarantees](guarantees.md#the-fault-run). Work has resumed when every stream has
grouped a record that was made after the fault. That time runs from a kill, or from the end of an outage.
After each hundred faults, all results are compared with an undisturbed run's, and a new service starts.
"""

import os
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

from anabranch_service.processing.kernels import load_kernels
from benchmarks.harness import Row
from testbed.faults import EmbeddedFaultRun, FaultRun
from testbed.kafka import Broker
from testbed.kafka_faults import KafkaFaultRun

PER_RUN = 100


def _rows(mode: str, start: Callable[[Path, int], FaultRun], faults: int) -> Iterator[Row]:
    resumed, named, differing, records, alerts = [], [], 0, 0, 0
    for done in range(0, faults, PER_RUN):
        with tempfile.TemporaryDirectory() as folder, start(Path(folder), 1 + done // PER_RUN) as run:
            run.run(min(PER_RUN, faults - done))
            differing += sum(map(bool, run.differences().values()))
        resumed, named, alerts = resumed + run.resumed_after, named + run.named_after, alerts + run.alerts
        records += sum(supply.count for supply in run.supplies.values())
    case = (
        f"{mode}: results that differ, after {len(resumed)} faults, {records:,} records and {alerts:,} alerts"
    )
    yield Row(case, differing, "", goal="0")
    yield Row(f"{mode}: work resumes, median", median(seconds for _, seconds in resumed), "s")
    for what, timings in (("work resumes after", resumed), ("health names", named)):
        for fault in sorted({kind for kind, _ in timings}):
            times = [seconds for kind, seconds in timings if kind == fault]
            case = f"{mode}: {what} {fault.replace('_', ' ')}, slowest of {len(times)}"
            yield Row(case, max(times), "s", goal="under 30 s")


def rows() -> Iterator[Row]:
    load_kernels()
    faults = int(os.environ.get("ANABRANCH_FAULTS", 1_000))
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder), count=3) as broker:
        yield from _rows("Kafka", partial(KafkaFaultRun, broker=broker), faults // 2)
    yield from _rows("Embedded", EmbeddedFaultRun, faults - faults // 2)
