"""A small table that tests save in many forms, and what reading any form must give."""

import datetime
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from anabranch_connectors.config.reading import ReadOptions
from anabranch_connectors.ingest.reader import Reader

ARFF_HEAD = """% A comment
@RELATION plant
@attribute time date "yyyy-MM-dd HH:mm:ss"
@attribute flow numeric
@attribute 'pressure in' real
@attribute count integer
@attribute state {run,arrêt}
@attribute ok {True,False}

@data
% Another
"""


def plant(records=60, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "time": pd.date_range("2024-03-11 10:00", periods=records, freq=datetime.timedelta(minutes=97)),
            "flow": rng.normal(0, 3, records).round(3),
            "pressure in": rng.normal(1200, 30, records).round(2),
            "count": rng.integers(0, 5000, records),
            "state": rng.choice(["run", "arrêt"], records),
            "ok": rng.random(records) < 0.5,
        }
    )


@dataclass
class Read:
    """All of a source's batches, joined."""

    batches: list

    @property
    def frame(self):
        tables = [batch.table for batch in self.batches if len(batch.table)]
        return pa.concat_tables(tables, promote_options="default").to_pandas()

    @property
    def roles(self):
        return self.batches[-1].roles

    @property
    def rejected(self):
        return [item for batch in self.batches for item in batch.rejected]

    @property
    def positions(self):
        return np.concatenate([batch.record_positions() for batch in self.batches]).tolist()


def read(*sources, **options):
    return Read(list(Reader(sources, ReadOptions(**options))))


def assert_is_plant(found, frame):
    expected = frame.astype({"count": float, "ok": float})
    expected["time"] = (frame["time"] - pd.Timestamp(0)).dt.total_seconds()
    assert found.rejected == []
    assert found.roles.time == "time"
    assert set(found.roles.variables) == {"flow", "pressure in", "count", "ok"}
    pd.testing.assert_frame_equal(found.frame[list(expected)], expected, check_dtype=False, check_exact=True)
