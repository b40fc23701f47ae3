"""One message to a chat, paging or mail service, through Apprise."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import apprise

from anabranch import InputError
from anabranch_connectors.notifying.failure import Failure


class Notification(NamedTuple):
    """Paging services tie those of one incident together by `page` or by `title`, so neither may change."""

    page: str
    title: str
    text: str
    is_over: bool


def service_name(url: str) -> str:
    """Refuses a URL that Apprise cannot use, without repeating it."""
    if (service := apprise.Apprise.instantiate(url)) is None:
        raise InputError(
            "Apprise cannot use a URL of --notify. https://appriseit.com/services/ has their forms."
        )
    return str(service.service_name)


def notify(url: str, note: Notification, memory: Path) -> Failure | None:
    """Returns None once delivered. Some services need the folder `memory` to close a page."""
    asset = apprise.AppriseAsset(
        app_id="Anabranch",
        app_desc="Anabranch",
        image_url_mask="",
        image_url_logo="",
        storage_path=str(memory),
        storage_mode="flush",
    )
    options: Any = apprise.plugins.url_to_dict(url)
    service: Any = apprise.Apprise.instantiate(dict(options), asset)
    if "map" in service.template_args.get("action", {}).get("values", ()):
        # A paging service: "map" lets the end of an incident resolve its page.
        paging = {"action": "map", "dedup": note.page, "entity_id": note.page}
        options |= {name: value for name, value in paging.items() if not options.get(name)}
        service = apprise.Apprise.instantiate(options, asset)
    kind = apprise.NotifyType.SUCCESS if note.is_over else apprise.NotifyType.FAILURE
    # Declared as plain text, so that a name from the data is never markup or a mention.
    result = apprise.Apprise(service, asset).notify(note.text, note.title, kind, apprise.NotifyFormat.TEXT)
    if result:
        return None
    # Its log may quote the URL, so only the status is taken from it.
    status = re.search(r"error=(\d{3})\b", " ".join(entry.message for entry in result.logs()))
    return Failure.of_status(int(status[1])) if status else Failure("it did not take the message")
