"""Alerts on their way: one queue in Redis for each webhook, so that a dead one holds up no other."""

import hashlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import httpx
import msgspec
import structlog

from anabranch_connectors.store import keys
from anabranch_connectors.webhooks import call_webhook

MAX_QUEUED = 10_000
GIVE_UP_SECONDS = 24 * 3_600
MOST_REFUSALS = 8
"""Tries for an alert that the receiver calls bad. It must not hold up those behind it for a day."""
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 60.0

log = structlog.get_logger()


class QueuedAlert(msgspec.Struct):
    id: str
    queued: float
    body: msgspec.Raw


def _key(url: str) -> str:
    return keys.OUTBOX.format(target=hashlib.sha256(url.encode()).hexdigest()[:16])


def alert_counts(client: Any) -> dict[str, int]:
    """How many calls of webhooks there have been, by outcome."""
    stored = client.hgetall(keys.OUTBOX_COUNTS)
    return {outcome: int(stored.get(outcome.encode(), 0)) for outcome in ("delivered", "failed", "abandoned")}


class Outbox:
    def __init__(self, client: Any, urls: Sequence[str], secret: str) -> None:
        self._redis, self._secret = client, secret
        self.urls = list(dict.fromkeys(urls))

    def name_of(self, url: str) -> str:
        """A URL's path is often a secret."""
        return f"webhook {self.urls.index(url) + 1} ({urlsplit(url).hostname})"

    @contextmanager
    def adding(self, alerts: Sequence[tuple[str, bytes]]) -> Iterator[Any]:
        """Queues alerts, given as id and body, in one transaction with what the caller adds to it."""
        queued = [
            msgspec.json.encode(QueuedAlert(name, time.time(), msgspec.Raw(body))) for name, body in alerts
        ]
        step = self._redis.pipeline()
        for url in self.urls if queued else ():
            step.rpush(_key(url), *queued).ltrim(_key(url), -MAX_QUEUED, -1)
            step.expire(_key(url), 2 * GIVE_UP_SECONDS)  # for a webhook that the operator removes
        yield step
        step.execute()

    def deliver(self, url: str, stopping: threading.Event, report: Callable[[str | None], None]) -> None:
        """Calls the webhook with each alert in turn. `report` gets each failure's cause, or None."""
        failures = 0
        with httpx.Client() as client:
            while not stopping.is_set():
                if (stored := self._redis.lindex(_key(url), 0)) is None:
                    stopping.wait(0.1)
                    continue
                queued = msgspec.json.decode(stored, type=QueuedAlert)
                failure = call_webhook(client, url, self._secret, queued.id, bytes(queued.body))
                report(failure and failure.cause)
                failures += 1
                if failure is None:
                    outcome = "delivered"
                elif time.time() - queued.queued > GIVE_UP_SECONDS or (
                    failure.refused and failures >= MOST_REFUSALS
                ):
                    outcome = "abandoned"
                    log.error(
                        "an alert was abandoned", to=self.name_of(url), alert=queued.id, cause=failure.cause
                    )
                else:
                    self._redis.hincrby(keys.OUTBOX_COUNTS, "failed")
                    stopping.wait(min(_LONGEST_PAUSE, _FIRST_PAUSE * 2 ** min(failures - 1, 10)))
                    continue
                self._redis.pipeline().lrem(_key(url), 1, stored).hincrby(
                    keys.OUTBOX_COUNTS, outcome
                ).execute()
                failures = 0
