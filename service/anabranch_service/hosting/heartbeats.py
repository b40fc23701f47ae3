"""Each worker process says in Redis that its loop turns, what it uses, and what troubles it."""

import math
import time
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import psutil
import redis

from anabranch_connectors.store import keys
from anabranch_connectors.store.redis_store import Store
from anabranch_service.hosting.membership import worker_name

_EVERY = 1.0
ALIVE_SECONDS = 15


class Beat(msgspec.Struct, frozen=True):
    """`time` is by Redis's clock, so that the hosts' clocks need not agree."""

    role: str
    worker: str
    time: int
    cpu_seconds: float
    memory_bytes: int
    folder: str
    problems: list[str]


def folder_mark(data_dir: Path) -> str:
    """The same for all who share the data folder, wherever each has mounted it."""
    path = data_dir / "mark"
    with suppress(OSError), path.open("x") as file:
        file.write(uuid.uuid4().hex)
    with suppress(OSError):
        return path.read_text()
    return ""


class Heartbeat:
    def __init__(self, store: Store, role: str) -> None:
        self._redis, self._data_dir = store.redis, store.data_dir
        self._role, self._worker = role, worker_name()
        self._last = -math.inf

    def beat(self, problems: Iterable[str] = ()) -> None:
        """Call it from the loop that does the work, as often as is convenient."""
        if time.monotonic() - self._last < _EVERY:
            return
        self._last = time.monotonic()
        with suppress(redis.RedisError):
            now, memory = self._redis.time()[0], psutil.Process().memory_info().rss
            beat = Beat(
                self._role,
                self._worker,
                now,
                time.process_time(),
                memory,
                folder_mark(self._data_dir),
                list(problems),
            )
            self._redis.hset(keys.HEARTBEATS, f"{self._role} {self._worker}", msgspec.json.encode(beat))


def living(client: Any) -> list[Beat]:
    """The processes heard from lately. Forgets the others."""
    (now, _), stored = client.pipeline(transaction=False).time().hgetall(keys.HEARTBEATS).execute()
    beats = {field: msgspec.json.decode(value, type=Beat) for field, value in sorted(stored.items())}
    if dead := [field for field, beat in beats.items() if now - beat.time > ALIVE_SECONDS]:
        client.hdel(keys.HEARTBEATS, *dead)
    return [beat for field, beat in beats.items() if field not in dead]
