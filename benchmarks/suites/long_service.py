"""The embedded service, over time

Fifty million records of 12 variables go to one stream, and another 50 million to 200 streams in turns, each
time into a new service with a disk budget of 1 GB. Subspaces change after every 50 groups, and the sender
waits for the processor after each million.
Resident memory is averaged over the last tenth of the records, and set against the tenth that ends half way.
Each of the 200 streams reaches only 250 groups, so its rivers, events and findings are still filling towards
their bounds, which the suite `long_bounds` reaches.
"""

import tempfile
import time
from collections import defaultdict
from statistics import mean

from benchmarks.harness import Row
from benchmarks.serving import blocks, bodies, packed, post, warmed
from testbed.service import Service

REQUESTS, RECORDS = 10_000, 5_000
STRETCH = 200


def rows():
    for streams in (1, 200):
        with tempfile.TemporaryDirectory() as name, Service(name, "--disk-budget", "1GB") as service:
            yield from soak(warmed(service), streams)


def soak(service, streams):
    requests = bodies([packed(blocks(RECORDS, 12, turn // 10, turn)) for turn in range(50)])
    case, names = f"{streams} stream{'s' * (streams > 1)}", [f"s{number}" for number in range(streams)]
    children, memory = service.children(), defaultdict(list)
    start, busy = time.perf_counter(), sum(children["processor"].cpu_times()[:2])
    for sent in range(REQUESTS):
        if sent % streams == 0:
            body, _ = next(requests)
        post(service, names[sent % streams], body)
        if sent % 20 == 0:
            for name, child in children.items():
                memory[name].append(child.memory_info().rss / 1e6)
        if sent % STRETCH == STRETCH - 1:
            service.settled(names[sent % streams])
    records = sum(service.settled(name)["records"] for name in names)
    seconds, busy = time.perf_counter() - start, sum(children["processor"].cpu_times()[:2]) - busy
    yield Row(f"{case}: records processed", records, "", "sent", REQUESTS * RECORDS)
    yield Row(f"{case}: rate", records / seconds, "records/s")
    yield Row(f"{case}: in the processor", records / busy, "records/CPU s")
    for name, sizes in sorted(memory.items()):
        tenth = len(sizes) // 10
        half_way = mean(sizes[4 * tenth : 5 * tenth])
        yield Row(f"{case}: memory of {name}", mean(sizes[-tenth:]), "MB", "half way", half_way, "flat")
    stored = sum(path.stat().st_size for path in service.data_dir.rglob("*.segment"))
    yield Row(f"{case}: records on disk", stored / 1e6, "MB", "the budget", 1_000)
