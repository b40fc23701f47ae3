"""The example streams of `anabranch demo`, replayed without end."""

import itertools
import os
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import redis

from anabranch import InputError
from anabranch.stream.synthetic import VARIABLES, planted_changes
from anabranch_connectors.batches import Batch, Roles
from anabranch_connectors.config.stream import StreamConfig
from anabranch_service.hosting.runtime import Runtime
from anabranch_service.hosting.settings import Settings

_SENDS_PER_SECOND = 4
_PUMPS, _TICKS_A_SECOND = 24, 20
_FAULT_EVERY, _FAULT_TICKS = 600, 200


@dataclass(frozen=True)
class DemoStream:
    """`read` gives one round of the replay, and `rate` is in records a second."""

    name: str
    description: str
    rate: int
    read: Callable[[], Iterable[Batch]]


def _synthetic() -> Iterator[Batch]:
    for values in planted_changes():
        yield Batch(pa.table(list(values.T), VARIABLES), Roles(VARIABLES), 0, len(values))


def _fleet() -> Iterator[Batch]:
    """Pumps of different sizes meet one demand. Every half minute, another one loses a third of its flow."""
    random, start, variables = np.random.default_rng(0), time.time(), ("flow", "power", "vibration")
    sizes = random.uniform(0.7, 1.3, (_PUMPS, 1)) * [80, 37, 2.1]
    names = [f"pump-{number:02d}" for number in range(1, _PUMPS + 1)] * _TICKS_A_SECOND
    for second in itertools.count():
        ticks = second * _TICKS_A_SECOND + np.arange(_TICKS_A_SECOND)
        demand = 1 + 0.25 * np.sin(ticks / 25) + 0.1 * np.sin(ticks / 9)
        values = demand[:, None, None] * sizes * random.normal(1, 0.01, (len(ticks), *sizes.shape))
        turn, phase = divmod(int(ticks[0]), _FAULT_EVERY)
        if phase >= _FAULT_EVERY - _FAULT_TICKS:
            values[:, (6 + 7 * turn) % _PUMPS] *= [0.67, 1, 1.5]
        times = np.repeat(start + ticks / _TICKS_A_SECOND, _PUMPS)
        table = pa.table([times, names, *values.reshape(-1, 3).T], ["time", "pump", *variables])
        yield Batch(table, Roles(variables, "time"), 0, len(table))


def _read(source: str, **options: str) -> Iterable[Batch]:
    from anabranch_connectors.config.reading import ReadOptions
    from anabranch_connectors.ingest.reader import Reader

    return Reader([source], ReadOptions(**options))  # type: ignore[arg-type]


def examples() -> Iterator[DemoStream]:
    yield DemoStream("synthetic", "Synthetic: a made-up plant with planted changes.", 2_000, _synthetic)
    yield DemoStream(
        "fleet", "Synthetic: 24 made-up pumps, which fail in turn.", _PUMPS * _TICKS_A_SECOND, _fleet
    )
    from anabranch_connectors.sources import kdd99

    path = os.environ.get("ANABRANCH_KDD99") or str(kdd99.cached_path())
    if Path(path).exists():
        description = "Network connections from KDD Cup 1999 (UCI KDD Archive), replayed."
        yield DemoStream("kdd99", description, 5_000, lambda: _read(path, format="kdd99"))
    description = "Statlog (Shuttle), as River ships it, replayed."
    yield DemoStream("shuttle", description, 1_000, lambda: _read("river:Shuttle"))


def replay(runtime: Runtime, example: DemoStream) -> None:
    info = runtime.store.ensure(example.name, StreamConfig(description=example.description))
    if info.config.description != example.description:
        print(f'The stream "{example.name}" is your own, so the demo leaves it alone.', file=sys.stderr)
        return
    step, due = example.rate // _SENDS_PER_SECOND, time.monotonic() - 2
    while True:
        source, position = f"demo:{uuid.uuid4().hex}", 0
        for batch in example.read():
            for start in range(0, len(batch.table), step):
                part = batch.table.slice(start, step)
                runtime.sender.wait_for_room(info)
                runtime.sender.send(info, Batch(part, batch.roles, position, position + len(part)), source)
                position += len(part)
                due = max(due + len(part) / example.rate, time.monotonic() - 2)
                time.sleep(max(0.0, due - time.monotonic()))
                if not runtime.store.storage(info).documents("serial")[0]:
                    return  # the user has deleted it


def _keep_replaying(runtime: Runtime, example: DemoStream) -> None:
    while True:
        try:
            replay(runtime, example)
            return
        except InputError as error:
            print(f'The stream "{example.name}" cannot be replayed. {error}', file=sys.stderr)
            return
        except (redis.RedisError, ConnectionError):
            time.sleep(1)


def main(settings: Settings) -> None:
    runtime = Runtime(settings)
    for example in examples():
        threading.Thread(target=_keep_replaying, args=(runtime, example), daemon=True).start()
        time.sleep(3)  # importing River must not hold up the first stream's first picture
    threading.Event().wait()
