"""What is stored of a fleet as a whole: its worst keys, and their surprise over its whole history."""

from dataclasses import dataclass, field

import msgspec

from anabranch_connectors.store.storage import StreamStorage

DOCUMENT = "fleet"
LISTED_KEYS = 100


@dataclass(kw_only=True)
class KeySummary:
    """One member of a fleet.

    Attributes:
        score: That of its worst incident, or 0.
        surprise: Its highest in each of the fleet's spans, to three digits, or None where it had no record.
    """

    key: str
    records: int
    last_time: float | None
    silent: bool
    incidents: int
    open_incidents: int
    score: float
    surprise: list[float | None]


@dataclass(kw_only=True)
class FleetSummary:
    """A fleet's history is cut into at most 128 spans, each of as many ticks. They double as it grows.

    Attributes:
        column: The text column of its records that holds the key.
        count: How many keys it has had. `keys` lists at most 100.
        first_rows: Where each span starts, and `start_times` when, if the records have times.
        keys: Those with open incidents first, then by their worst incident, then by their highest surprise.
    """

    column: str | None = None
    count: int = 0
    first_rows: list[int] = field(default_factory=list)
    start_times: list[float | None] = field(default_factory=list)
    end_time: float | None = None
    keys: list[KeySummary] = field(default_factory=list)


def fleet_of(storage: StreamStorage) -> FleetSummary:
    """Of a stream that is no fleet, it has no column and no keys."""
    (stored,) = storage.documents(DOCUMENT)
    return msgspec.msgpack.decode(stored, type=FleetSummary) if stored else FleetSummary()
