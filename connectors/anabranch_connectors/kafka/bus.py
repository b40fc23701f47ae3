"""The bus on Kafka: one topic for all streams, keyed by their names, and one for job requests."""

import time
import zlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import msgspec
from confluent_kafka import KafkaError, TopicPartition
from confluent_kafka.admin import OffsetSpec

from anabranch import InputError
from anabranch_connectors.bus.contract import BusUnavailable
from anabranch_connectors.kafka.cluster import TIMEOUT, KafkaCluster
from anabranch_connectors.kafka.publisher import Publisher
from anabranch_connectors.queries.streams import statuses
from anabranch_connectors.store.keys import KAFKA_FLOORS, KAFKA_LAYOUT
from anabranch_connectors.store.redis_store import Store

_STREAM_BYTES = 2**30
_TOTAL_BYTES = 16 * 2**30
_TOPIC_CONFIG = {
    # Kafka must not expire what no worker has seen. Workers trim the topic behind their checkpoints instead.
    "retention.ms": "-1",
    "retention.bytes": "-1",
    "cleanup.policy": "delete",
    "segment.bytes": str(128 * 2**20),
    "segment.ms": str(3_600_000),
    "max.message.bytes": str(2**20),
}


class BusTopics(msgspec.Struct, frozen=True):
    """Ties the positions in Redis to one topic. A message's position is `base` plus its offset.

    `partitions` is the topic's count when it was first used: adding more moves no stream.
    """

    topic_id: str
    partitions: int
    base: int

    @property
    def floors_key(self) -> str:
        return KAFKA_FLOORS.format(topic_id=self.topic_id)

    def partition_of(self, stream: str) -> int:
        return zlib.crc32(stream.encode()) % self.partitions


class KafkaBus:
    def __init__(self, cluster: KafkaCluster, store: Store, prefix: str, partitions: int) -> None:
        self.cluster = cluster
        self.topic, self.jobs_topic, self.group = f"{prefix}.bus", f"{prefix}.jobs", f"{prefix}.workers"
        self._store, self._partitions = store, partitions
        self._redis: Any = store.redis
        self._publisher = Publisher(cluster, **{"message.max.bytes": 2**20})

    @cached_property
    def layout(self) -> BusTopics:
        """Creates the topics on first use."""
        topic = self.cluster.ensure_topic(self.topic, self._partitions, _TOPIC_CONFIG)
        self.cluster.ensure_topic(self.jobs_topic, 1)

        def agree(step: Any) -> BusTopics:
            stored = step.get(KAFKA_LAYOUT)
            if stored and (layout := msgspec.json.decode(stored, type=BusTopics)).topic_id == topic.id:
                return layout
            layout = BusTopics(topic.id, topic.partitions, self._first_free_position())
            step.multi()
            step.set(KAFKA_LAYOUT, msgspec.json.encode(layout))
            return layout

        return self._redis.transaction(agree, KAFKA_LAYOUT, value_from_callable=True)

    def _first_free_position(self) -> int:
        """A new topic starts at offset 0, and owners would take its messages for ones that they have had."""
        streams = statuses(self._store)
        for status in streams:
            if status.queued or not self._store.is_checkpointed(status.name):
                raise InputError(
                    f'The stream {status.name!r} has messages on another bus than "{self.topic}" at '
                    f"{self.cluster.hosts}. Let workers on that bus finish and stop cleanly, "
                    "or delete the stream."
                )
        return max((status.position for status in streams), default=-1) + 1

    def check(self, timeout: float | None = None) -> None:
        """Raises BusUnavailable unless Kafka answers, and still holds the topic that positions refer to."""
        topic = self.cluster.topic(self.topic, timeout)
        if "layout" not in vars(self):
            _ = self.layout
        elif topic is None or topic.id != self.layout.topic_id:
            vars(self).pop("layout", None)
            raise BusUnavailable(f'The topic "{self.topic}" was deleted while in use.')

    def capacity(self, streams: int) -> int:
        return min(_STREAM_BYTES, _TOTAL_BYTES // max(1, streams))

    def publish(self, stream: str, messages: Sequence[bytes]) -> list[int]:
        layout = self.layout
        partition = layout.partition_of(stream)
        # One at a time: if a later chunk got through and an earlier one did not, its retry would be dropped.
        return [
            layout.base + self._publisher.send(self.topic, stream, [each], partition)[0] for each in messages
        ]

    def publish_job(self, request: bytes) -> None:
        _ = self.layout
        self._publisher.send(self.jobs_topic, "job", [request])

    def forget(self, stream: str) -> None:
        """A deleted stream's messages go when the topic is trimmed."""

    def close(self) -> None:
        self._publisher.close()
        if "_rereader" in vars(self):
            self._rereader.close()

    def floors(self, layout: BusTopics) -> dict[int, int]:
        """For each partition, the offset below which every stream has checkpointed every message."""
        stored = self._redis.hgetall(layout.floors_key)
        return {each: int(stored.get(b"%d" % each, 0)) for each in range(layout.partitions)}

    def save_floors(self, layout: BusTopics, floors: Mapping[int, int]) -> None:
        """Needs no fence: a floor that any owner has reached, even a stale one, stays true."""
        self._redis.hset(layout.floors_key, mapping=floors)

    def ends(self, partitions: Iterable[int]) -> dict[int, int]:
        return self.cluster.offsets(self.topic, partitions, OffsetSpec.latest())

    def trim(self, floors: Mapping[int, int], keep_seconds: float) -> None:
        """Deletes the messages that are both below a floor and older than `keep_seconds`."""
        since = OffsetSpec.for_timestamp(max(0, int((time.time() - keep_seconds) * 1000)))
        recent = self.cluster.offsets(self.topic, floors, since)
        cuts = {
            each: floor if recent[each] < 0 else min(floor, recent[each]) for each, floor in floors.items()
        }
        if request := [TopicPartition(self.topic, *cut) for cut in cuts.items() if cut[1]]:
            with self.cluster.answering():
                for answer in self.cluster.admin.delete_records(request, request_timeout=TIMEOUT).values():
                    answer.result()

    @cached_property
    def _rereader(self) -> Any:
        return self.cluster.consumer(self.group, when_out_of_range="earliest")

    def reread(self, partition: int, start: int, stop: int) -> tuple[list[tuple[str, int, bytes]], int]:
        """Some of the messages from `start` up to `stop` as (stream, offset, data), and where to go on.

        The caller's thread only. Raises BusUnavailable if Kafka delivers nothing.
        """
        self._rereader.assign([TopicPartition(self.topic, partition, start)])
        try:
            first = self._rereader.poll(TIMEOUT)
            events = [] if first is None else [first, *self._rereader.consume(200, 0.01)]
        finally:
            self._rereader.unassign()
        messages, reached = [], start
        for event in events:
            if event.error() is None:
                reached = event.offset() + 1
                if event.offset() < stop:
                    messages.append((stream_named(event.key()), event.offset(), event.value() or b""))
            elif event.error().code() == KafkaError._PARTITION_EOF:
                reached = max(reached, event.offset())
        if reached == start:
            raise BusUnavailable(f"Kafka at {self.cluster.hosts} delivers nothing of partition {partition}.")
        return messages, min(reached, stop)


def stream_named(key: bytes | None) -> str:
    return (key or b"").decode(errors="replace")
