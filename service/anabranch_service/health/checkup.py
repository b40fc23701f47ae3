"""Whether the service is doing its work, judged by what has been done and not by what is running."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import redis

from anabranch import InputError
from anabranch_connectors.bus.contract import BusUnavailable
from anabranch_connectors.queries.answers import StreamStatus
from anabranch_connectors.queries.streams import statuses
from anabranch_connectors.store import keys
from anabranch_connectors.store.audit import orphans
from anabranch_connectors.store.failures import redis_failure
from anabranch_connectors.store.memory import Headroom
from anabranch_service.hosting.heartbeats import Beat, folder_mark, living
from anabranch_service.hosting.runtime import Runtime

STALLED_AFTER = 20.0
"""Seconds for which a stream has had records on the bus, and none of them processed."""
LAGGING_AFTER = 60.0
_PROBE_SECONDS = 3.0
_MOST_NAMED = 20
_FULL_DISK_BYTES = 2**20


@dataclass
class Health:
    """`failing`: records cannot be taken, or wait and are not processed. `degraded`: any other problem.

    Attributes:
        ready: Redis and the bus answer, so requests can be served.
        lag: The longest that any stream's oldest queued record has waited, in seconds.
    """

    status: Literal["ok", "degraded", "failing"] = "ok"
    ready: bool = True
    problems: list[str] = field(default_factory=list)
    processors: int = 0
    streams: int = 0
    queued: int = 0
    lag: float = 0.0

    def add(self, problem: str, failing: bool = False) -> None:
        self.status = "failing" if failing or self.status == "failing" else "degraded"
        if len(self.problems) < _MOST_NAMED:
            self.problems.append(problem)


@dataclass
class Checkup:
    health: Health = field(default_factory=Health)
    streams: list[StreamStatus] = field(default_factory=list)
    beats: list[Beat] = field(default_factory=list)
    redis_up: bool = True


def check(runtime: Runtime) -> Checkup:
    """Causes come before their effects: the disk, then Redis, then Kafka, then the work."""
    checkup, store = Checkup(), runtime.store
    health = checkup.health
    _check_disk(health, store.data_dir)
    try:
        _check_redis(health, runtime.settings.redis or "")
        checkup.beats, checkup.streams, lost = living(store.redis), statuses(store), orphans(store)
        if runtime.settings.kafka:
            _check_kafka(health, runtime.bus)
    except redis.RedisError as error:
        checkup.redis_up = health.ready = False
        health.add(redis_failure(error), failing=True)
        return checkup
    if lost:
        health.add(
            f"Redis does not know {len(lost):,} of the streams in the data folder, so it has come back "
            f"empty or from an older backup. Restore it, or delete their folders, such as {lost[0]}."
        )
    judge(health, checkup.streams, checkup.beats, time.time())
    mark = folder_mark(store.data_dir)
    for worker in sorted({beat.worker for beat in checkup.beats if beat.folder != mark}):
        health.add(f"The worker {worker} has another data folder, so its records cannot be shown.")
    return checkup


def _check_disk(health: Health, folder: Path) -> None:
    with suppress(FileNotFoundError):
        disk = os.statvfs(folder)
        is_full = disk.f_blocks and disk.f_bavail * disk.f_frsize < _FULL_DISK_BYTES
        if is_full or (disk.f_files and not disk.f_favail):
            health.add(f"The disk of the data folder {folder} is full. Make room on it.", failing=True)
        elif disk.f_flag & os.ST_RDONLY:
            health.add(f"The disk of the data folder {folder} is read-only.", failing=True)


def _check_redis(health: Health, url: str) -> None:
    """A server that refuses only writes leaves the service ready, so that streams can be read and deleted."""
    # The store's own client would wait half a minute for a server that hangs.
    with redis.Redis.from_url(url, socket_timeout=_PROBE_SECONDS, protocol=2) as probe:
        cause = Headroom(probe).refusal()
        try:
            probe.set(keys.NEVER_SET, "", xx=True)
        except redis.ResponseError as error:
            cause = cause or redis_failure(error)
    if cause:
        health.add(cause, failing=True)


def _check_kafka(health: Health, bus: Any) -> None:
    try:
        lagging = bus.check(_PROBE_SECONDS).lagging
    except (BusUnavailable, InputError) as error:
        health.ready = False
        health.add(str(error), failing=True)
        return
    for broker in lagging:
        health.add(f"Kafka's broker {broker} is down or behind, so the bus has a replica less.")
    if cause := bus.refusal():
        health.add(cause, failing=True)


def judge(health: Health, streams: list[StreamStatus], beats: list[Beat], now: float) -> None:
    health.processors = sum(beat.role == "processor" for beat in beats)
    health.streams, health.queued = len(streams), sum(stream.queued for stream in streams)
    health.lag = max((stream.lag for stream in streams), default=0.0)
    if not health.processors:
        health.add("No processor is at work: none has started yet, or all have stopped.", health.queued > 0)
    for stream in streams:
        waited = f"{stream.queued:,} records wait, the oldest for {stream.lag:.0f} s."
        if stream.error:
            health.add(f"The stream {stream.name!r} has stopped: {stream.error}", failing=True)
        elif min(stream.lag, now - (stream.updated or 0)) > STALLED_AFTER:
            health.add(f"The stream {stream.name!r} is stalled: {waited}", failing=True)
        elif stream.lag > LAGGING_AFTER:
            health.add(f"The stream {stream.name!r} is behind: {waited}")
    for problem in dict.fromkeys(problem for beat in beats for problem in beat.problems):
        health.add(f"Trouble with {problem}")
