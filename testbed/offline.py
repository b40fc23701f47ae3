"""Records for the service's tests, and a pipeline with a view onto it."""

from dataclasses import asdict

import numpy as np
import pyarrow as pa

from anabranch_connectors.batches import Batch, Roles
from anabranch_connectors.config.stream import StreamConfig, StreamInfo
from anabranch_connectors.queries.view import StreamView
from anabranch_connectors.store.segments import SegmentWriter
from anabranch_connectors.store.storage import MemoryStorage
from anabranch_service.processing.pipeline import Pipeline

SIZE = 200
VARIABLES = ("pump_speed", "flow", "power", "pressure", "inlet", "outlet", "humidity", "noise")


def plant(groups, size=SIZE, seed=0):
    """A pump at three levels, far apart, with a label and a time. A few records have a spike.

    Groups 20 to 34 have a fourth level, in 45 to 74 the subspaces differ, and in 90 to 104 humidity shifts.
    """
    random, group = np.random.default_rng(seed), np.arange(groups * size) // size
    level = random.integers(0, np.where((group >= 20) & (group < 35), 4, 3))
    pump, heat = 100.0 * level, random.uniform(0, 100, len(group))
    moved = (group >= 45) & (group < 75)
    third, fourth = np.where(moved, heat, pump), np.where(moved, pump, heat)
    values = np.array([pump, pump, third, third, heat, fourth, heat, fourth])
    values += random.uniform(-10, 10, values.shape)
    values[6] += 300 * ((group >= 90) & (group < 105))
    values[4, 150::1_013] += random.uniform(500, 5_000, len(group[150::1_013]))
    table = pa.table(list(values), VARIABLES)
    table = table.append_column("state", pa.array(np.where(level >= 2, "fast", "slow")))
    return table.append_column("time", pa.array(1_700_000_000.0 + np.arange(len(table))))


def machine(records, start=0, rise=0):
    """Four steady sensors, from record `start` on. The pressure is `rise` standard deviations high."""
    values = np.random.default_rng(start).normal([10, 50, 20, 3], 1, (records, 4)) + np.array([0, rise, 0, 0])
    table = pa.table(list(values.T), ["flow", "pressure", "temperature", "level"])
    return table.append_column("time", pa.array(1_700_000_000.0 + start + np.arange(records)))


def batch(table, start=0, stop=None):
    stop = len(table) if stop is None else min(stop, len(table))
    variables = tuple(name for name in table.column_names if name not in ("state", "time"))
    time, label = (name if name in table.column_names else None for name in ("time", "state"))
    return Batch(table.slice(start, stop - start), Roles(variables, time, label), start, stop)


def batches(table, size):
    return [batch(table, start, start + size) for start in range(0, len(table), size)]


class Offline:
    def __init__(self, folder, segment_size=2**18, **config):
        config = StreamConfig(**{"group_size": SIZE, **config})
        self.storage, self.pipeline, self._serial = MemoryStorage(folder), Pipeline(config), 0
        self.pipeline.journal.segments = SegmentWriter(folder, segment_size, durable=False)
        self.view = StreamView(StreamInfo("plant", "", 0.0, config), self.storage)

    def add(self, *parts, source="file", **options):
        for part in parts:
            self.pipeline.add(part, source, **options)
        return self.commit()

    def commit(self):
        self.storage.commit(self._serial, self.pipeline.writes(self.storage, tidy=True))
        self._serial += 1
        return self.view


def results(view):
    """All that must not depend on chunks, crashes or the bus."""
    status = view.status()
    groups = [view.group(index) for index in range(status.groups)]
    river = view.river(points=8)
    return {
        "counts": (status.records, status.waiting, status.rejected, status.outliers, status.scores),
        "windows": [asdict(window) for window in view.windows_from(0)],
        "findings": [(asdict(finding), view.samples(finding)) for finding in view.findings(10**6)],
        "incidents": [asdict(incident) for incident in view.incidents()],
        "notices": [asdict(notice) | {"time": None} for notice in view.notices(limit=10**6)],
        "surprise": [group.surprise.tolist() for group in groups],
        "rows": [group.rows.tolist() for group in groups],
        "labels": [[space.labels.tolist() for space in group.spaces] for group in groups],
        "river": (river.records.tolist(), river.sizes.tolist()),
        "lineage": view.lineage(),
    }
