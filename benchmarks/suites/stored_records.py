"""A page of stored records

One page of 100, with the total of all matches, from a stream of five million records of eight variables and
two text columns, in groups of 1,000. Each query is timed when it is first asked, and then for its next page.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa

from anabranch_connectors.batches import Batch, Roles
from anabranch_connectors.queries.matching import RecordQuery
from benchmarks.harness import Row
from testbed.offline import VARIABLES, Offline, plant

RECORDS = 5_000_000
QUERIES = {
    "All": RecordQuery(),
    "One cluster": RecordQuery(cluster=1),
    "Outliers, the farthest first": RecordQuery(outliers=True, sort="outlier_score", descending=True),
    "One text value": RecordQuery(where=(("address", "10.0.0.7"),)),
    "A search of all text": RecordQuery(search="FAS"),
    "All, sorted by a variable": RecordQuery(sort="flow"),
    "All, the newest first": RecordQuery(sort="time", descending=True),
    "All, sorted by text": RecordQuery(sort="address"),
    "One value of a variable": RecordQuery(where=(("flow", "100"),)),
    "A search that finds nothing": RecordQuery(search="10.0.1"),
    "A search and a text value, sorted by a variable": RecordQuery(
        search="0.0.1", where=(("state", "fast"),), sort="flow"
    ),
    "One text value, sorted by surprise": RecordQuery(where=(("state", "fast"),), sort="surprise"),
}


def rows():
    part = plant(19, 1_000).drop_columns("time")
    addresses = [f"10.0.0.{number}" for number in np.random.default_rng(0).integers(0, 200, len(part))]
    part = part.append_column("address", pa.array(addresses))
    with tempfile.TemporaryDirectory() as name:
        stream = Offline(Path(name), segment_size=16 * 2**20, group_size=1_000)
        for start in range(0, RECORDS, len(part)):
            view = stream.add(Batch(part, Roles(VARIABLES), start, start + len(part)))
        for case, query in QUERIES.items():
            for turn, skip in (("first page", 0), ("next page", 100)):
                start = time.perf_counter()
                view.records(query, skip)
                yield Row(f"{case}: {turn}", 1e3 * (time.perf_counter() - start), "ms", goal="1,000 at most")
