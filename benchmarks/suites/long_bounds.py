"""One stream at its bounds

What a stream keeps grows until its caps are reached, which can take a million groups. This one hurries: 12
variables in groups of 50, with new subspaces after every six groups and many outliers. It runs for 240,000
groups in the embedded service, and the end is set against half way. A part's size is Redis's own count.
Rivers gain a tier each time that the stream's length grows fourfold. Sample records grow as findings with
more of them displace those with few, up to their cap.
"""

import tempfile
from collections import Counter

import numpy as np
import pyarrow as pa

from benchmarks.harness import Row
from benchmarks.serving import blocks, bodies, packed, post, warmed
from testbed.service import Service

REQUESTS, ARRANGEMENTS, RECORDS = 2_000, 20, 300


def rows():
    random = np.random.default_rng(0)
    requests = bodies([packed(restless(random, turn)) for turn in range(40)])
    with tempfile.TemporaryDirectory() as name, Service(name, "--disk-budget", "50MB") as service:
        warmed(service).http.put("/streams/s", json={"group_size": 50})
        halves = []
        for _ in range(2):
            for _ in range(REQUESTS // 2):
                post(service, "s", next(requests)[0])
            service.settled("s")
            halves.append(megabytes(service))
    for part, size in sorted(halves[1].items()):
        if size >= 0.1:
            yield Row(part, size, "MB", "half way", halves[0][part])


def restless(random, turn):
    tables = [blocks(RECORDS, 12, ARRANGEMENTS * turn + each, each) for each in range(ARRANGEMENTS)]
    values = np.vstack([np.array(table) for table in tables])
    values[::100, turn % 12] += random.uniform(10, 90, len(values) // 100)
    return pa.table(list(values.T), tables[0].column_names)


def megabytes(service):
    store, sizes = service.store, Counter()
    prefix = store.storage(store.info("s")).prefix
    for key in store.redis.scan_iter(f"{prefix}*"):
        size = store.redis.memory_usage(key, samples=0) / 1e6
        sizes[f"In Redis: {key.decode().removeprefix(prefix).partition(':')[0]}"] += size
        sizes["In Redis, in all"] += size
    sizes["The processor's memory"] = service.children()["processor"].memory_info().rss / 1e6
    return sizes
