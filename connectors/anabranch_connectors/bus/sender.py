"""Puts records on the bus, and keeps count of how far each stream's owner is behind."""

import math
import time
from collections.abc import Iterable
from contextlib import suppress

from anabranch import InputError
from anabranch_connectors.batches import Batch
from anabranch_connectors.bus import messages
from anabranch_connectors.bus.contract import MAX_MESSAGE_BYTES, Bus, BusUnavailable
from anabranch_connectors.bus.messages import Chunk, Content
from anabranch_connectors.config.stream import StreamInfo
from anabranch_connectors.store.memory import Headroom
from anabranch_connectors.store.redis_store import Store

MAX_SERVED_GROUP_VALUES = 50_000_000
"""The records that wait are part of a checkpoint, and Redis takes 512 MB in one value."""
_PUBLISH_BYTES = 8 * 2**20


class BusFull(Exception):
    """Nothing was sent. Try again shortly."""


class Sender:
    """What it has sent is durable when a call returns. After an error, send the same again."""

    def __init__(self, store: Store, bus: Bus) -> None:
        self._store, self._bus = store, bus
        self._headroom = Headroom(store.redis)

    def send(
        self, info: StreamInfo, batch: Batch, source: str, live: bool = True, baseline: bool = False
    ) -> None:
        self.send_chunks(info, messages.chunks(batch, source, live=live, baseline=baseline))

    def send_chunks(self, info: StreamInfo, chunks: Iterable[Chunk]) -> None:
        """Checks all of them before it sends any."""
        packed = [(self._packed(info, chunk), chunk.records) for chunk in chunks]
        step = _PUBLISH_BYTES // max((len(message) for message, _ in packed), default=1)
        for start in range(0, len(packed), step):
            self._publish(info, packed[start : start + step])

    def mark(self, info: StreamInfo, marker: Content) -> None:
        self._publish(info, [(messages.encode(info.uid, marker), 0)])

    def check_room(self, info: StreamInfo) -> None:
        backlog = self._store.storage(info).snapshot().backlog
        if backlog.size and backlog.size >= self._bus.capacity(self._store.count()):
            raise BusFull(
                f"The stream {info.name!r} has {backlog.records:,} records ({backlog.size / 1e6:,.0f} MB) "
                "waiting on the bus, which is its limit. Nothing was taken: send these again shortly."
            )

    def wait_for_room(self, info: StreamInfo, seconds: float = math.inf) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            with suppress(BusFull):
                self.check_room(info)
                return
            time.sleep(0.025)
        self.check_room(info)

    def _packed(self, info: StreamInfo, chunk: Chunk) -> bytes:
        messages.check_width(chunk.roles)
        variables, size = len(chunk.roles.variables), info.config.group_size
        if variables * size > MAX_SERVED_GROUP_VALUES:
            raise InputError(
                f"A group of {size:,} records of {variables:,} variables is over the service's limit of "
                f"{MAX_SERVED_GROUP_VALUES:,} values. Use a smaller group size."
            )
        message = messages.encode(info.uid, chunk)
        if len(message) > MAX_MESSAGE_BYTES:
            raise InputError(
                f"A chunk takes {len(message):,} bytes, over the limit of {MAX_MESSAGE_BYTES:,}."
            )
        return message

    def _publish(self, info: StreamInfo, packed: list[tuple[bytes, int]]) -> None:
        if cause := self._headroom.refusal(sum(len(message) for message, _ in packed)):
            raise BusUnavailable(cause)
        positions = self._bus.publish(info.name, [message for message, _ in packed])
        sent = [
            (position, records, len(message))
            for position, (message, records) in zip(positions, packed, strict=True)
        ]
        self._store.storage(info).note_sent(sent)
