"""Each worker process says in Redis that its loop turns, what it uses, and what troubles it."""

import math
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
import psutil
import redis
import structlog

from anabranch_connectors.store import keys
from anabranch_connectors.store.failures import redis_failure
from anabranch_connectors.store.redis_store import Store
from anabranch_connectors.store.versions import FORMAT
from anabranch_service.hosting.membership import worker_name

_EVERY = 1.0
ALIVE_SECONDS = 15

log = structlog.get_logger()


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
        self._problems: dict[str, str] = {}

    def note(self, subject: str, cause: str | None) -> None:
        """Logs a problem once, and shows it in the health report until its cause is None."""
        if cause is None:
            if self._problems.pop(subject, None):
                log.info("the problem is over", subject=subject)
            return
        if subject not in self._problems:
            log.warning("there is trouble", subject=subject, cause=cause)
        self._problems[subject] = cause

    @contextmanager
    def watching(self, subject: str, *errors: type[Exception]) -> Iterator[None]:
        """Notes these errors, and goes on."""
        try:
            yield
        except errors as error:
            self.note(subject, redis_failure(error) if isinstance(error, redis.RedisError) else str(error))
        else:
            self.note(subject, None)

    def beat(self, problems: Iterable[str] = ()) -> None:
        """Call it from the loop that does the work, as often as is convenient."""
        if time.monotonic() - self._last < _EVERY:
            return
        self._last = time.monotonic()
        with suppress(redis.RedisError):
            now, memory = self._redis.time()[0], psutil.Process().memory_info().rss
            beat = Beat(
                role=self._role,
                worker=self._worker,
                time=now,
                cpu_seconds=time.process_time(),
                memory_bytes=memory,
                folder=folder_mark(self._data_dir),
                problems=[*problems, *map(": ".join, self._problems.items())],
            )
            step = self._redis.pipeline(transaction=False).set(keys.FORMAT, FORMAT, nx=True)
            step.hset(keys.HEARTBEATS, f"{self._role} {self._worker}", msgspec.json.encode(beat))
            if step.execute()[0]:
                log.error("Redis has come back empty: its streams and jobs are gone, unless it is restored")


def living(client: Any) -> list[Beat]:
    """The processes heard from lately. Forgets the others."""
    (now, _), stored = client.pipeline(transaction=False).time().hgetall(keys.HEARTBEATS).execute()
    beats = {field: msgspec.json.decode(value, type=Beat) for field, value in sorted(stored.items())}
    if dead := [field for field, beat in beats.items() if now - beat.time > ALIVE_SECONDS]:
        client.hdel(keys.HEARTBEATS, *dead)
    return [beat for field, beat in beats.items() if field not in dead]
