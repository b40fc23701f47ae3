"""Reads a stream's incidents, with the verdicts and mutes that users have given."""

import heapq
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from operator import attrgetter

from anabranch_connectors.store.incidents import CLOSED, OPEN, Mute, StoredIncident, decode_incident
from anabranch_connectors.store.storage import StreamStorage

_PAGE = 200


def mutes_in_force(storage: StreamStorage) -> list[Mute]:
    now = time.time()
    return [mute for mute in storage.mutes() if mute.start <= now and not mute.is_over(now)]


def read_incidents(
    storage: StreamStorage, first: float, last: float, open: bool | None, newest: bool
) -> Iterator[StoredIncident]:
    """Those with ids in the range, a page at a time."""
    # The open ones first: one that closes between the two reads is then seen twice, and not missed.
    lasting = (
        [] if open is False else list(map(decode_incident, storage.rows(OPEN, first, last, newest=newest)))
    )
    closed = () if open else _closed(storage, first, last, newest, {incident.id for incident in lasting})
    found = heapq.merge(lasting, closed, key=attrgetter("id"), reverse=newest)
    mutes = mutes_in_force(storage)
    while page := list(islice(found, _PAGE)):
        for incident, review in zip(page, storage.reviews([each.id for each in page]), strict=True):
            if review:
                incident.verdict, incident.note = review.verdict, review.note
                incident.accepted = review.accepted
            incident.muted = any(mute.holds_back(incident) for mute in mutes)
            yield incident


def _closed(
    storage: StreamStorage, first: float, last: float, newest: bool, seen: set[int]
) -> Iterable[StoredIncident]:
    while first <= last and (
        page := list(map(decode_incident, storage.rows(CLOSED, first, last, _PAGE, newest)))
    ):
        yield from (incident for incident in page if incident.id not in seen)
        first, last = (first, page[-1].id - 1) if newest else (page[-1].id + 1, last)
