"""Where the operator has alerts sent, and which streams' alerts each place gets."""

from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import msgspec

from anabranch_connectors.notifying.failure import Failure
from anabranch_connectors.notifying.webhooks import call_webhook
from anabranch_service.alerts.message import Alert
from anabranch_service.hosting.setting_types import routed
from anabranch_service.hosting.settings import Settings


@dataclass(frozen=True)
class Target:
    """`url` is a secret, so people are shown `name`. `send` takes an alert's id and its body."""

    url: str
    name: str
    streams: list[str]
    send: Callable[[str, bytes], Failure | None]

    def takes(self, stream: str) -> bool:
        return any(fnmatchcase(stream, pattern) for pattern in self.streams)


def targets_of(settings: Settings) -> list[Target]:
    targets = []
    for number, (url, streams) in enumerate(_by_url(settings.webhook).items(), 1):
        call = partial(call_webhook, httpx.Client(), url, settings.webhook_secret or "")
        targets.append(Target(url, f"webhook {number} ({urlsplit(url).hostname})", streams, call))
    for number, (url, streams) in enumerate(_by_url(settings.notify).items(), 1):
        from anabranch_connectors.notifying.services import service_name  # Apprise is slow to import.

        send = partial(_notify, url, settings.data_dir / "pages")
        targets.append(Target(url, f"notification {number} ({service_name(url)})", streams, send))
    return targets


def _by_url(given: list[str]) -> dict[str, list[str]]:
    streams: dict[str, list[str]] = {}
    for patterns, url in map(routed, given):
        streams.setdefault(url, []).extend(patterns)
    return streams


def _notify(url: str, memory: Path, _id: str, body: bytes) -> Failure | None:
    from anabranch_connectors.notifying.services import Notification, notify

    alert = msgspec.json.decode(body, type=Alert)
    return notify(url, Notification(alert.page, alert.title, alert.text, alert.is_over), memory)
