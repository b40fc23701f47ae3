"""A stream's stored settings for what flows in from a topic, and what flows out.

None of them names a host, a URL or a file: requests set these, and only the operator may name those.
"""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from anabranch import InputError
from anabranch_connectors.registry import check_format

Output = Literal["labels", "windows", "incidents", "events"]


def check_topic(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name):
        raise InputError(
            f"{name[:260]!r} cannot name a Kafka topic. Use up to 249 letters, digits, dots, dashes and "
            "underscores."
        )
    return name


@dataclass(frozen=True, kw_only=True)
class TopicSource:
    """A Kafka topic that feeds a stream.

    Attributes:
        format: What a message holds: a JSON object or an array of them, lines of CSV, or Arrow IPC.
        columns: The names of CSV's columns. Without them they are 0, 1, 2 and so on.
        start: Where the first reading starts: "earliest", "latest" or an ISO 8601 time. Later ones resume.
    """

    topic: str
    format: str = "json"
    columns: list[str] | None = None
    start: str = "earliest"

    def __post_init__(self) -> None:
        check_topic(self.topic)
        check_format(self.format)
        self.start_time()
        if self.columns is not None and not 0 < len(set(self.columns)) == len(self.columns):
            raise InputError("The source's columns must be one name or more, all different.")

    def start_time(self) -> datetime | None:
        if self.start in ("earliest", "latest"):
            return None
        try:
            moment = datetime.fromisoformat(self.start)
        except ValueError:
            moment = None
        if moment is None or moment.tzinfo is None:
            raise InputError(
                f'The start is {self.start[:40]!r}, but it must be "earliest", "latest" or a time with its '
                "zone, such as 2026-03-01T08:00Z."
            )
        return moment
