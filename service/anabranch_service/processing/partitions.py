"""The partitions of the Kafka bus that one worker owns, and the place that it has reached in each."""

from collections import defaultdict
from collections.abc import Iterable

import redis
import structlog

from anabranch_connectors.bus.contract import BusUnavailable
from anabranch_connectors.kafka.bus import KafkaBus
from anabranch_connectors.store.redis_store import Store
from anabranch_service.processing.processor import Processor

log = structlog.get_logger()


class Partitions:
    """Hands the processor each message once and in order, whatever the consumer repeats or skips.

    Streams share partitions, so one that must go back to its checkpoint does not move the consumer. Its
    messages are read again on the side, a few at each tick, while the others go on. One thread only.

    Attributes:
        next: For each partition owned, the offset that the consumer should deliver next.
        floors: For each, the offset below which every message is in a checkpoint, as last saved.
    """

    def __init__(self, store: Store, bus: KafkaBus) -> None:
        self.processor = Processor(store, bus)
        self.layout = bus.layout
        self.next: dict[int, int] = {}
        self.floors: dict[int, int] = {}
        self._store, self._bus = store, bus
        self._streams: defaultdict[int, set[str]] = defaultdict(set)
        self._to_adopt: set[str] = set()
        self._behind: dict[str, int] = {}  # The next offset of each stream that is catching up.
        self._redis_run = ""

    def take(self, partitions: Iterable[int]) -> None:
        """Starts from Redis's floors. After a Redis error, call it again."""
        self.release()
        self._redis_run = self._store.redis.info("server")["run_id"]
        floors = self._bus.floors(self.layout)
        self.processor.refresh()
        self.floors = {partition: floors[partition] for partition in partitions if partition in floors}
        self.next = dict(self.floors)
        self._reload_all()

    def release(self, save: bool = True) -> None:
        """Checkpoints, so that the next owner has nothing to replay."""
        streams = set().union(*self._streams.values())
        self.processor.release(streams, save)
        self.next, self.floors = {}, {}
        for held in (self._streams, self._to_adopt, self._behind):
            held.clear()

    def deliver(self, partition: int, offset: int, stream: str, data: bytes) -> None:
        """Raises BusUnavailable if the consumer has skipped messages that cannot be read now."""
        if offset < self.next.get(partition, offset + 1):
            return
        while (start := self.next[partition]) < offset:
            skipped, self.next[partition] = self._bus.reread(partition, start, offset)
            if not skipped or skipped[0][1] > start:
                stop = skipped[0][1] if skipped else self.next[partition]
                log.error(
                    "the bus no longer holds these offsets", partition=partition, first=start, last=stop - 1
                )
            for each in skipped:
                self._handle(partition, *each)
        self._handle(partition, stream, offset, data)
        self.next[partition] = offset + 1

    def tick(self, idle: bool = False) -> None:
        self.processor.tick(idle)
        self._to_adopt |= self.processor.take_rewinds()
        try:
            self._adopt()
            self._catch_up()
        except (redis.RedisError, BusUnavailable) as error:
            log.debug("streams wait to resume", cause=str(error))

    def save_floors(self) -> None:
        if (run := self._store.redis.info("server")["run_id"]) != self._redis_run:
            # A restart or a failover may have lost the last commits, and an idle stream would never notice.
            stored = self._bus.floors(self.layout)
            self.processor.refresh()
            self.floors = {partition: stored[partition] for partition in self.floors}
            self._redis_run = run
            self._reload_all()
        floors = {partition: self._floor(partition) for partition in self.next}
        if floors != self.floors:
            self._bus.save_floors(self.layout, floors)
            self.floors = floors

    def _floor(self, partition: int) -> int:
        streams = self._streams[partition]
        if streams & self._to_adopt:
            return self.floors[partition]
        needed = [self.next[partition], *(self._behind[stream] for stream in streams & self._behind.keys())]
        if (position := self.processor.oldest_needed(streams)) is not None:
            needed.append(position - self.layout.base)
        streams -= {
            stream
            for stream in streams - self.processor.infos.keys() - self._behind.keys()
            if not self.processor.is_dropped(stream)
        }
        return min(needed)

    def _handle(self, partition: int, stream: str, offset: int, data: bytes) -> None:
        if self.layout.partition_of(stream) != partition:
            log.warning("a message on the bus is not from this service", partition=partition, offset=offset)
            return
        self._streams[partition].add(stream)
        if stream not in self._behind and stream not in self._to_adopt:
            self.processor.handle(stream, self.layout.base + offset, data)

    def _reload_all(self) -> None:
        for stream in self.processor.infos:
            if (partition := self.layout.partition_of(stream)) in self.next:
                self._streams[partition].add(stream)
                self._to_adopt.add(stream)

    def _adopt(self) -> None:
        for stream in list(self._to_adopt):
            partition = self.layout.partition_of(stream)
            start = max(self.processor.adopt(stream) + 1 - self.layout.base, self.floors[partition])
            self._to_adopt.remove(stream)
            self._behind.pop(stream, None)
            if start < self.next[partition]:
                self._behind[stream] = start

    def _catch_up(self) -> None:
        ready = [stream for stream in self._behind if not self.processor.is_dropped(stream)]
        if not ready:
            return
        partition = self.layout.partition_of(ready[0])
        streams = self._streams[partition].intersection(ready)
        start = min(self._behind[stream] for stream in streams)
        messages, reached = self._bus.reread(partition, start, self.next[partition])
        for stream, offset, data in messages:
            if stream in streams:
                self.processor.handle(stream, self.layout.base + offset, data)
        for stream in streams:
            # Put back last, so that partitions take turns.
            if (offset := max(reached, self._behind.pop(stream))) < self.next[partition]:
                self._behind[stream] = offset
