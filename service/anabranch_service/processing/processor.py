"""The streams of one worker, whatever the bus."""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from weakref import WeakSet

import redis
import structlog

from anabranch_connectors.bus import messages
from anabranch_connectors.bus.contract import Bus, BusUnavailable
from anabranch_connectors.bus.messages import Message
from anabranch_connectors.config.stream import StreamInfo
from anabranch_connectors.store.failures import redis_failure
from anabranch_connectors.store.redis_store import Store
from anabranch_connectors.store.storage import Stale, Writes
from anabranch_service.hosting.heartbeats import Heartbeat
from anabranch_service.processing.owner import Owner
from anabranch_service.processing.upkeep import Upkeep

COMMIT_AFTER = 0.05
CHECKPOINT_AFTER = 5.0
_CHECKPOINT_SHARE = 0.1  # of the time, for checkpoints that only the clock calls for
_STREAM_BYTES, _TOTAL_BYTES = 32 * 2**20, 128 * 2**20  # on the bus since the last checkpoint
_HELD_BYTES = 16 * 2**20
_RETRY_FAILED_AFTER = 5.0

log = structlog.get_logger()


class Processor:
    """Drive it from one thread: `handle` each message in order, and `tick` between them.

    No call raises for bad input, or for a failure in one stream. A stream whose commit fails is forgotten
    and named by `take_rewinds`. Its messages are ignored from then until it is adopted again.
    """

    def __init__(self, store: Store, bus: Bus) -> None:
        self._store, self._bus = store, bus
        self.infos: dict[str, StreamInfo] = {}
        self._owners: dict[str, Owner] = {}
        self._dropped: dict[str, float] = {}  # when each is to be offered for a rewind
        self._held_places: dict[str, int] = {}
        self._uncommitted: WeakSet[Owner] = WeakSet()  # those whose last commit did not return
        self._revision = -1
        self._clock_checked = self._checkpoint_allowed = -math.inf
        self.heartbeat = Heartbeat(store, "processor")
        self._upkeep = Upkeep(store, self.heartbeat)

    def refresh(self) -> None:
        """Catches up with streams that were created, changed or deleted."""
        if (revision := self._store.revision()) == self._revision:
            return
        self.infos = {info.name: info for info in self._store.infos()}
        self._revision = revision
        for stream, owner in list(self._owners.items()):
            if stream in self.infos and self.infos[stream].uid == owner.info.uid and owner.checkpoint_size:
                owner.info = self.infos[stream]
            else:
                del self._owners[stream]  # deleted, or it has had no message and can start afresh

    def adopt(self, stream: str) -> int:
        """Returns the position after which the stream's messages must be delivered."""
        self.refresh()
        self._dropped.pop(stream, None)
        self._owners.pop(stream, None)
        if stream in self.infos:
            with self._guarded(stream, retry=False):
                self._owners[stream] = Owner(self._store, self.infos[stream])
        if stream not in self._dropped:
            self._held_places.pop(stream, None)
        return self.checkpointed(stream)

    def handle(self, stream: str, position: int, data: bytes) -> None:
        if stream not in self._dropped:
            with self._guarded(stream):
                self._handle(stream, position, data)
        if stream in self._dropped:
            self._held_places[stream] = min(position, self._held_places.get(stream, position))

    def tick(self, idle: bool = False) -> None:
        """Does what is due. With `idle`, commits without waiting for more to batch."""
        now = time.monotonic()
        by_clock = now - self._clock_checked >= COMMIT_AFTER
        if by_clock:
            self._clock_checked = now
            self.heartbeat.beat()
            with suppress(redis.RedisError):
                self.refresh()
        for stream, owner in list(self._owners.items()):
            if owner.replaying or not (by_clock or owner.dirty_since):
                continue
            with self._guarded(stream):
                labelled = by_clock and owner.label_waiting_if_due(now)
                if labelled or (owner.dirty_since and (idle or now - owner.dirty_since >= COMMIT_AFTER)):
                    self._commit(owner)
                if by_clock and (marker := owner.due_marker(now)):
                    with suppress(BusUnavailable):  # it falls due again
                        self._bus.publish(stream, [messages.encode(owner.info.uid, marker)])
        if by_clock:
            self._checkpoint_if_due(now)
            self._upkeep.do_if_due(self.infos.values(), [owner.info for owner in self._owners.values()])

    def release(self, streams: Iterable[str], save: bool = True) -> None:
        for stream in list(streams):
            owner = self._owners.get(stream)
            if save and owner and owner.first_unsaved is not None and not owner.replaying:
                with self._guarded(stream):
                    self._commit(owner, checkpoint=True)
            for held in (self._owners, self._dropped, self._held_places):
                held.pop(stream, None)

    def checkpointed(self, stream: str) -> int:
        """The bus may drop the stream's messages up to this position."""
        return self._owners[stream].checkpointed if stream in self._owners else -1

    def oldest_needed(self, streams: Iterable[str]) -> int | None:
        """The lowest position that has been delivered and is in no checkpoint yet."""
        places = []
        for stream in streams:
            owner = self._owners.get(stream)
            places += [self._held_places.get(stream), owner.first_unsaved if owner else None]
        return min((place for place in places if place is not None), default=None)

    def take_rewinds(self) -> set[str]:
        """The streams to adopt again."""
        now = time.monotonic()
        due = {stream for stream, moment in self._dropped.items() if moment <= now}
        self._dropped.update(dict.fromkeys(due, math.inf))
        return due

    def is_dropped(self, stream: str) -> bool:
        return stream in self._dropped

    def _handle(self, stream: str, position: int, data: bytes) -> None:
        message: Message | str
        try:
            message = messages.decode(data)
        except (ValueError, RecursionError) as error:
            message = str(error)
        owner = self._owners.get(stream)
        # Until its first commit, a stream's settings may still change.
        if (
            not owner
            or not owner.checkpoint_size
            or getattr(message, "uid", owner.info.uid) != owner.info.uid
        ):
            self.refresh()
            info = self.infos.get(stream)
            if info is None or getattr(message, "uid", info.uid) != info.uid:
                return  # the stream that it was sent to has been deleted
            owner = self._owners.get(stream) or self._owners.setdefault(stream, Owner(self._store, info))
        owner.handle(position, message, len(data))
        if not owner.replaying and (owner.held_bytes >= _HELD_BYTES or not owner.checkpoint_size):
            self._commit(owner)

    def _commit(self, owner: Owner, checkpoint: bool = False) -> None:
        # A commit that failed has dropped what it was to write, so a later one would pass over those records.
        if owner in self._uncommitted:
            raise Stale(owner.info.name)
        self._uncommitted.add(owner)
        self._upkeep.written += owner.held_bytes
        owner.commit(checkpoint or owner.unsaved_bytes >= max(_STREAM_BYTES, owner.checkpoint_size))
        self._uncommitted.remove(owner)

    def _checkpoint_if_due(self, now: float) -> None:
        unsaved = [owner for owner in self._owners.values() if owner.unsaved_since and not owner.replaying]
        unsaved.sort(key=lambda owner: -(owner.unsaved_since or 0))
        total = sum(owner.unsaved_bytes for owner in unsaved)
        # Time that went unused is saved up, a little, so that many small checkpoints can share one tick.
        self._checkpoint_allowed = max(self._checkpoint_allowed, now - 0.2)
        while unsaved:
            owner, start = unsaved.pop(), time.monotonic()
            overdue = now - (owner.unsaved_since or now) >= CHECKPOINT_AFTER
            if total < _TOTAL_BYTES and not (overdue and start >= self._checkpoint_allowed):
                return
            forced, total = total >= _TOTAL_BYTES, total - owner.unsaved_bytes
            with self._guarded(owner.info.name):
                self._commit(owner, checkpoint=True)
            if not forced:
                self._checkpoint_allowed += (time.monotonic() - start) / _CHECKPOINT_SHARE

    @contextmanager
    def _guarded(self, stream: str, retry: bool = True) -> Iterator[None]:
        """Memory may be ahead of the store after any failure, so the only safe way on is to reload."""
        try:
            yield
        except Stale:
            self._drop(stream, 0.0)
        except redis.RedisError as error:
            if not retry:
                self._drop(stream, math.inf)
                raise
            log.warning("the stream waits for Redis", stream=stream, cause=redis_failure(error))
            self._drop(stream, 0.2)
        except Exception as error:
            log.exception("the stream has stopped, and will be tried again", stream=stream)
            self._report(stream, error)
            self._drop(stream, _RETRY_FAILED_AFTER)

    def _drop(self, stream: str, pause: float) -> None:
        owner = self._owners.pop(stream, None)
        if owner and owner.first_unsaved is not None:
            self._held_places[stream] = owner.first_unsaved
        self._dropped[stream] = time.monotonic() + pause

    def _report(self, stream: str, error: Exception) -> None:
        with suppress(Stale, redis.RedisError, KeyError):
            storage, owner = self._store.storage(self.infos[stream]), self._owners.get(stream)
            serial = owner.serial if owner else int(storage.documents("serial")[0] or 0)
            storage.commit(serial, Writes({"error": f"{type(error).__name__}: {error}".encode()}))
