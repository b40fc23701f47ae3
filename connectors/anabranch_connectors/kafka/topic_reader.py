"""Reads every partition of a user's topic in batches, merged by time."""

import threading
import time
from collections.abc import Callable, Iterable
from itertools import filterfalse
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition
from confluent_kafka.admin import OffsetSpec
from numpy.typing import NDArray

from anabranch import InputError
from anabranch_connectors.config.topics import TopicSource
from anabranch_connectors.kafka.cluster import KafkaCluster, Topic
from anabranch_connectors.stalls import StallWatch

BATCH = 3_000
GATHER_SECONDS = 0.02
"""How long a batch waits for more messages after its first."""
PATIENCE_SECONDS = 3.0
"""How long the merge waits for a partition that has messages but delivers none."""
MAX_HELD_BYTES = 32 * 2**20
REFRESH_SECONDS = 10.0
STALLED_SECONDS, CLOSE_SECONDS = 8.0, 5.0
# The client connects again by itself, and the group is only for lag tools.
_HARMLESS = (KafkaError._TRANSPORT, KafkaError._TIMED_OUT, KafkaError.GROUP_AUTHORIZATION_FAILED)


class Messages(NamedTuple):
    """One entry for each message. `values` are bytes, or None for a tombstone."""

    values: NDArray[np.object_]
    partitions: NDArray[np.int64]
    offsets: NDArray[np.int64]
    times: NDArray[np.int64]

    def take(self, which: NDArray[Any]) -> "Messages":
        return Messages(*(column[which] for column in self))


class Loss(NamedTuple):
    """Kafka deleted the offsets from `first` up to `stop` before they were read."""

    partition: int
    first: int
    stop: int


class TopicChanged(ConnectionError):
    """The topic was deleted, replaced or cut back, or its consumer stalled. A new reader sorts that out."""


def _integers(values: Iterable[Any], count: int) -> NDArray[np.int64]:
    return np.fromiter(values, np.int64, count)


_NOTHING = Messages(np.empty(0, object), *(np.empty(0, np.int64) for _ in range(3)))


class TopicReader:
    """Each partition's messages come in order, once, from where `resume(topic, partition)` says.

    Kafka hands over a backlog one partition after another. Read so, a change would seem to come and go once
    for each partition, so a message is held until no partition can still deliver an older one.

    Attributes:
        marks: Offsets before which a partition holds nothing more to read: where one was started, so that
            "latest" is decided once, or past the markers of transactions. The caller keeps and empties it.
        latest: The last message that each partition has delivered.
        losses: The caller reports these, and empties it.
    """

    def __init__(
        self,
        cluster: KafkaCluster,
        source: TopicSource,
        group: str,
        resume: Callable[[Topic, int], int | None],
    ) -> None:
        if (topic := cluster.topic(source.topic)) is None:
            raise TopicChanged(f'Kafka at {cluster.hosts} has no topic "{source.topic}" now')
        self.topic = topic
        self.marks: dict[int, int] = {}
        self.latest: dict[int, Message] = {}
        self._passed: dict[int, int] = {}  # Marks that must wait for the messages before them.
        self.losses: list[Loss] = []
        self._cluster = cluster
        self._held = _NOTHING
        self._newest: dict[int, int] = {}  # Each partition's latest timestamp.
        self._behind: dict[int, float] = {}  # When each partition that has more to give last gave any.
        self._paused: set[int] = set()
        self._next: dict[int, int] = {}
        self._watch = StallWatch(STALLED_SECONDS)
        self._refreshed = time.monotonic()
        offsets = self._first_offsets(source, {each: resume(topic, each) for each in range(topic.partitions)})
        self._consumer = cluster.consumer(group, when_out_of_range="error")
        self._assign(offsets)

    def _first_offsets(self, source: TopicSource, resumed: dict[int, int | None]) -> dict[int, int]:
        earliest = self._cluster.offsets(source.topic, resumed, OffsetSpec.earliest())
        latest = self._cluster.offsets(source.topic, resumed, OffsetSpec.latest())
        fresh = earliest  # A partition added since the first reading holds nothing old.
        if source.start != "earliest" and all(offset is None for offset in resumed.values()):
            fresh = latest
            if moment := source.start_time():
                where = OffsetSpec.for_timestamp(max(0, int(moment.timestamp() * 1000)))
                found = self._cluster.offsets(source.topic, resumed, where)
                fresh = {each: latest[each] if offset < 0 else offset for each, offset in found.items()}
        offsets = {}
        for partition, offset in resumed.items():
            if offset is None:
                offset = self.marks[partition] = fresh[partition]
            elif offset < earliest[partition]:
                self.losses.append(Loss(partition, offset, earliest[partition]))
                offset = earliest[partition]
            elif offset > latest[partition]:
                raise InputError(
                    f'Partition {partition} of "{source.topic}" ends at offset {latest[partition]:,}, but '
                    f"the stream has read it up to {offset:,}: Kafka has lost messages. Use a new stream."
                )
            offsets[partition] = offset
        return offsets

    def _assign(self, offsets: dict[int, int]) -> None:
        self._consumer.incremental_assign(
            [TopicPartition(self.topic.name, *each) for each in offsets.items()]
        )
        self._behind.update(dict.fromkeys(offsets, time.monotonic()))
        self._next.update(offsets)

    @property
    def caught_up(self) -> bool:
        """True when each partition was last seen at its end, and nothing is held."""
        return not self._behind and not self._passed and not len(self._held.values)

    def read(self, wait: float) -> Messages:
        """The next messages, oldest first. It may return none, after at most about `wait` seconds."""
        if time.monotonic() > self._refreshed + REFRESH_SECONDS:
            self._refresh()
        asked = time.monotonic()
        first = self._consumer.poll(wait)
        if first is not None:
            self._hold([first, *self._consumer.consume(BATCH, GATHER_SECONDS)])
        elif not len(self._held.values):
            self._mark_passed()
            return _NOTHING
        return self._release(asked)

    def _hold(self, messages: list[Any]) -> None:
        now = time.monotonic()
        ended: dict[int, int] = {}
        for event in (events := list(filter(Message.error, messages))):
            error = event.error()
            if error.code() == KafkaError._PARTITION_EOF:
                ended[event.partition()] = event.offset()
            elif error.code() == KafkaError._AUTO_OFFSET_RESET:
                raise TopicChanged(f'"{self.topic.name}" no longer holds the offset that was next')
            elif not error.retriable() and error.code() not in _HARMLESS:
                raise TopicChanged(f'Kafka cannot deliver "{self.topic.name}": {error.str()}')
        if events:
            messages = list(filterfalse(Message.error, messages))
        count = len(messages)
        values = np.fromiter(map(Message.value, messages), object, count)
        offsets = _integers(map(Message.offset, messages), count)
        if self.topic.partitions == 1:
            partitions, times = np.zeros(count, np.int64), np.zeros(count, np.int64)
        else:
            partitions = _integers(map(Message.partition, messages), count)
            times = _integers(map(itemgetter(1), map(Message.timestamp, messages)), count)
        for partition in np.unique(partitions).tolist():
            own = np.flatnonzero(partitions == partition)
            # Producers' clocks may step back, but a partition's order must hold.
            times[own] = np.maximum.accumulate(np.maximum(times[own], self._newest.get(partition, -1)))
            self._newest[partition], self._behind[partition] = int(times[own[-1]]), now
            self._next[partition], self.latest[partition] = int(offsets[own[-1]]) + 1, messages[own[-1]]
            self._passed.pop(partition, None)
            if ended.get(partition, 0) <= offsets[own[-1]]:
                ended.pop(partition, None)
        for partition in ended:
            self._behind.pop(partition, None)
            if ended[partition] > self._next[partition]:
                self._next[partition] = self._passed[partition] = ended[partition]
        fresh: tuple[Any, ...] = (values, partitions, offsets, times)
        self._held = Messages._make(map(np.concatenate, zip(self._held, fresh, strict=True)))

    def _release(self, asked: float) -> Messages:
        if self.topic.partitions == 1:
            ready, self._held = self._held, _NOTHING
            return ready
        awaited = [
            self._newest.get(partition, -2)
            for partition, heard in self._behind.items()
            if partition in self._paused or asked - heard < PATIENCE_SECONDS
        ]
        due = self._held.times <= min(awaited, default=np.iinfo(np.int64).max)
        ready, self._held = self._held.take(due), self._held.take(~due)
        self._throttle()
        return ready.take(np.argsort(ready.times, kind="stable"))

    def _mark_passed(self) -> None:
        """Or a marker that Kafka later expires would be taken for a lost message."""
        for partition in self._passed.keys() - set(self._held.partitions.tolist()):
            self.marks[partition] = self._passed.pop(partition)

    def _throttle(self) -> None:
        """Pauses the partitions that run far ahead, so that what is held stays bounded."""
        values = self._held.values
        sample = values[:: max(1, len(values) // 64)]
        size = 100 + sum(len(value or b"") for value in sample) / max(1, len(sample))
        held = np.bincount(self._held.partitions, minlength=self.topic.partitions) * size
        share = max(2**20, MAX_HELD_BYTES / self.topic.partitions)
        paused = {each for each in self._paused if held[each] > share / 2}
        paused.update(np.flatnonzero(held > share).tolist())
        self._consumer.pause([TopicPartition(self.topic.name, each) for each in paused - self._paused])
        self._consumer.resume([TopicPartition(self.topic.name, each) for each in self._paused - paused])
        self._behind.update(dict.fromkeys(self._behind.keys() & (self._paused - paused), time.monotonic()))
        self._paused = paused

    def _refresh(self) -> None:
        self._refreshed = time.monotonic()
        topic = self._cluster.topic(self.topic.name)
        if topic is None or topic.id != self.topic.id:
            raise TopicChanged(f'"{self.topic.name}" was deleted')
        if topic.partitions > self.topic.partitions:
            added = range(self.topic.partitions, topic.partitions)
            self.marks.update(starts := self._cluster.offsets(topic.name, added, OffsetSpec.earliest()))
            self.topic = topic
            self._assign(starts)
        self._mark_passed()
        self._check_delivery()

    def _check_delivery(self) -> None:
        """Asks Kafka, with another client, whether there is more than the consumer delivers."""
        ends = self._cluster.offsets(self.topic.name, self._next.keys() - self._paused, OffsetSpec.latest())
        if self._watch.stalled({each: at for each, at in self._next.items() if at < ends.get(each, 0)}):
            raise TopicChanged(f'"{self.topic.name}" has new messages, but Kafka has stopped delivering them')

    def note_offsets(self, offsets: dict[int, int]) -> None:
        """Commits to Kafka, for lag tools only."""
        try:
            self._consumer.commit(
                offsets=[TopicPartition(self.topic.name, *each) for each in offsets.items()]
            )
        except KafkaException:
            return

    def close(self) -> None:
        """The client's own close has no time limit, and must not hold up the next reader."""
        closing = threading.Thread(target=self._consumer.close, daemon=True)
        closing.start()
        closing.join(CLOSE_SECONDS)
