"""Alerts on their way: one queue in Redis for each target, so that a dead one holds up no other."""

import hashlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec
import structlog

from anabranch_connectors.store import keys
from anabranch_service.alerts.targets import Target

MAX_QUEUED = 10_000
GIVE_UP_SECONDS = 24 * 3_600
MOST_REFUSALS = 8
"""Tries for an alert that the receiver calls bad. It must not hold up those behind it for a day."""
_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_RETRY_AFTER = 0.5, 60.0, 3_600.0

log = structlog.get_logger()


class QueuedAlert(msgspec.Struct):
    id: str
    queued: float
    body: msgspec.Raw


def _key(url: str) -> str:
    return keys.OUTBOX.format(target=hashlib.sha256(url.encode()).hexdigest()[:16])


def alert_counts(client: Any) -> dict[str, int]:
    """How many calls of targets there have been, by outcome."""
    stored = client.hgetall(keys.OUTBOX_COUNTS)
    return {outcome: int(stored.get(outcome.encode(), 0)) for outcome in ("delivered", "failed", "abandoned")}


class Outbox:
    def __init__(self, client: Any, targets: Sequence[Target]) -> None:
        self._redis, self.targets = client, targets

    @contextmanager
    def adding(self, stream: str, alerts: Sequence[tuple[str, bytes]]) -> Iterator[Any]:
        """Queues alerts, given as id and body, in one transaction with what the caller adds to it."""
        queued = [
            msgspec.json.encode(QueuedAlert(name, time.time(), msgspec.Raw(body))) for name, body in alerts
        ]
        step = self._redis.pipeline()
        for key in [_key(target.url) for target in self.targets if queued and target.takes(stream)]:
            step.rpush(key, *queued).ltrim(key, -MAX_QUEUED, -1)
            step.expire(key, 2 * GIVE_UP_SECONDS)  # for a target that the operator removes
        yield step
        step.execute()

    def deliver(
        self, target: Target, stopping: threading.Event, report: Callable[[str | None], None]
    ) -> None:
        """Sends each alert in turn. `report` gets each failure's cause, or None."""
        failures, key = 0, _key(target.url)
        while not stopping.is_set():
            if (stored := self._redis.lindex(key, 0)) is None:
                stopping.wait(0.1)
                continue
            alert = msgspec.json.decode(stored, type=QueuedAlert)
            failure = target.send(alert.id, bytes(alert.body))
            report(failure and failure.cause)
            failures += 1
            if failure is None:
                outcome = "delivered"
            elif time.time() - alert.queued > GIVE_UP_SECONDS or (
                failure.refused and failures >= MOST_REFUSALS
            ):
                outcome = "abandoned"
                log.error("an alert was abandoned", to=target.name, alert=alert.id, cause=failure.cause)
            else:
                self._redis.hincrby(keys.OUTBOX_COUNTS, "failed")
                pause = min(_LONGEST_PAUSE, _FIRST_PAUSE * 2 ** min(failures - 1, 10))
                stopping.wait(max(pause, min(failure.retry_after, _LONGEST_RETRY_AFTER)))
                continue
            self._redis.pipeline().lrem(key, 1, stored).hincrby(keys.OUTBOX_COUNTS, outcome).execute()
            failures = 0
