"""A hundred faults in each mode.

Records flow at about 500 a second into each stream: from a followed file and by HTTP, and on Kafka also
from two topics of three partitions, one a stored source and one read by `feed`. Faults come in seeded rounds.
Each is a `kill -9` followed at once by a restart, a worker frozen until another has its streams, or a worker
that joins or leaves. Work has resumed when every stream has grouped a record that was made after the fault;
the time runs from the fault, and includes the restart. At the end each stream's records, labels, windows,
findings, river and lineage are compared with an undisturbed run over the same groups. Kafka has two or three
workers. Other work shared the machine's two cores, so the times are upper bounds.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from anabranch.stream.engine import warm_up
from benchmarks.harness import Row
from testbed.faults import EmbeddedFaultRun, FaultRun, KafkaFaultRun
from testbed.kafka import Broker

FAULTS, SEED = 100, 1


def _rows(mode: str, run: FaultRun) -> Iterator[Row]:
    with run:
        run.run(FAULTS)
        differences = run.differences()
    records = sum(supply.count for supply in run.supplies.values())
    case = f"{mode}: streams whose results differ, of {len(differences)} with {records:,} records in all"
    yield Row(case, sum(map(bool, differences.values())), "", goal="0")
    yield Row(f"{mode}: work resumes, median", median(seconds for _, seconds in run.resumed_after), "s")
    for fault in run.FAULTS:
        times = [seconds for kind, seconds in run.resumed_after if kind == fault]
        yield Row(
            f"{mode}: {fault.replace('_', ' ')}, slowest of {len(times)}", max(times), "s", goal="under 30 s"
        )


def rows() -> Iterator[Row]:
    warm_up()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with Broker(folder / "broker") as broker:
            yield from _rows("Kafka", KafkaFaultRun(folder / "kafka", SEED, broker))
        yield from _rows("Embedded", EmbeddedFaultRun(folder / "embedded", SEED))
