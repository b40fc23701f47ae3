"""Whether the service is doing its work, judged by what has been done and not by what is running."""

import time
from dataclasses import dataclass, field
from typing import Literal

import redis

from anabranch import InputError
from anabranch_connectors.bus.contract import BusUnavailable
from anabranch_connectors.queries.answers import StreamStatus
from anabranch_connectors.queries.streams import statuses
from anabranch_service.hosting.heartbeats import Beat, folder_mark, living
from anabranch_service.hosting.runtime import Runtime

STALLED_AFTER = 20.0
"""Seconds for which a stream has had records on the bus, and none of them processed."""
LAGGING_AFTER = 60.0
_PROBE_SECONDS = 3.0
_MOST_NAMED = 20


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
    checkup = Checkup()
    health = checkup.health
    try:
        # The store's own client would wait half a minute for a server that hangs.
        with redis.Redis.from_url(
            runtime.settings.redis or "", socket_timeout=_PROBE_SECONDS, protocol=2
        ) as probe:
            probe.ping()
        checkup.beats, checkup.streams = living(runtime.redis), statuses(runtime.store)
    except redis.RedisError as error:
        checkup.redis_up = health.ready = False
        health.add(f"Redis does not answer ({type(error).__name__}).", failing=True)
    if runtime.settings.kafka and checkup.redis_up:
        try:
            runtime.bus.check(_PROBE_SECONDS)  # type: ignore[attr-defined]
        except (BusUnavailable, InputError, redis.RedisError) as error:
            health.ready = False
            health.add(str(error), failing=True)
    if checkup.redis_up:
        judge(health, checkup.streams, checkup.beats, time.time())
    mark = folder_mark(runtime.store.data_dir)
    for worker in sorted({beat.worker for beat in checkup.beats if beat.folder != mark}):
        health.add(f"The worker {worker} has another data folder, so its records cannot be shown.")
    return checkup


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
    for problem in (problem for beat in beats for problem in beat.problems):
        health.add(f"Trouble with {problem}")
