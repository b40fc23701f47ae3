"""Made-up fleets, long tables and logs, and a pipeline that reads them in any chunks."""

import numpy as np
import pyarrow as pa

from anabranch_connectors.batches import Batch, Roles
from anabranch_connectors.ingest.reader import Reader
from anabranch_service.processing.pipeline import Pipeline
from testbed.offline import Offline

START = 1_767_225_600.0


def fleet(values, names=("temp", "amps"), seconds=60):
    """From values of shape (ticks, keys, variables). A key with only gaps in a tick sends no record."""
    ticks, keys, _ = values.shape
    flat, devices = values.reshape(ticks * keys, -1), pa.array([f"d{key}" for key in range(keys)])
    columns = {
        "time": START + seconds * np.arange(ticks).repeat(keys),
        "device": devices.take(np.tile(np.arange(keys), ticks)),
        **dict(zip(names, flat.T, strict=True)),
    }
    return pa.table(columns).filter(~np.isnan(flat).all(axis=1))


def steady(ticks, keys, variables=2, seed=0):
    """Each key has levels of its own, and noise of 1."""
    random = np.random.default_rng(seed)
    return random.uniform(50, 500, (keys, variables)) + random.normal(size=(ticks, keys, variables))


def sunlit(ticks, keys, seed=0):
    """Keys of different sizes under one sky, with 96 ticks a day."""
    random = np.random.default_rng(seed)
    sun = np.sin(np.arange(ticks) * 2 * np.pi / 96).clip(0) * random.uniform(0.6, 1, ticks)
    sizes = random.uniform(500, 1_500, (keys, 2))
    return sun[:, None, None] * sizes * random.normal(1, 0.02, (ticks, keys, 2))


def long_form(wide, name="tag", value="value"):
    """One record for each value that is no gap."""
    variables = list(variables_of(wide))
    values = np.column_stack([wide[column] for column in variables]).ravel()
    table = wide.drop_columns(variables).take(np.arange(len(wide)).repeat(len(variables)))
    table = table.append_column(name, pa.array(variables * len(wide))).append_column(value, pa.array(values))
    return table.filter(~np.isnan(values))


def connections(count, seed=0):
    """About one a second, from a few busy sources and many rare ones."""
    random = np.random.default_rng(seed)
    return pa.table(
        {
            "time": START + random.exponential(1, count).cumsum(),
            "src": [f"10.0.{host // 256 % 256}.{host % 256}" for host in random.zipf(1.3, count)],
            "port": random.choice(["443", "80", "53", "22"], count, p=[0.6, 0.25, 0.14, 0.01]),
            "state": random.choice(["SF", "S0", "REJ"], count, p=[0.9, 0.08, 0.02]),
            "bytes": random.normal(500, 40, count).round(),
        }
    )


def variables_of(table):
    return tuple(
        field.name for field in table.schema if field.name != "time" and "string" not in str(field.type)
    )


def batch_of(table, start=0, stop=None, **stated):
    stop = len(table) if stop is None else min(stop, len(table))
    roles = Roles(variables_of(table), "time" if "time" in table.column_names else None, stated=stated)
    return Batch(table.slice(start, stop - start), roles, start, stop)


def read(folder, table, sizes=(50_000,), restarts=(), **config):
    """The view of a whole table, sent in chunks of these sizes in turn. It restarts after those chunks."""
    offline, start, chunks = Offline(folder, **config), 0, 0
    while start < len(table):
        stop = start + sizes[chunks % len(sizes)]
        offline.pipeline.add(batch_of(table, start, stop), "file")
        if chunks in restarts:
            restart(offline)
        start, chunks = stop, chunks + 1
    offline.pipeline.close_group()
    return offline.commit()


def read_file(folder, path, **config):
    offline = Offline(folder, **config)
    offline.add(*Reader([str(path)], offline.view.info.config.reading))
    offline.pipeline.close_group()
    return offline.commit()


def restart(offline):
    """Returns the writes of the checkpoint from which it starts again."""
    storage, old = offline.storage, offline.pipeline
    writes = old.writes(storage, checkpoint=True)
    storage.commit(offline._serial, writes)
    offline._serial += 1
    offline.pipeline = Pipeline(offline.view.info.config, writes.documents["checkpoint"], storage)
    offline.pipeline.journal.segments = old.journal.segments
    return writes
