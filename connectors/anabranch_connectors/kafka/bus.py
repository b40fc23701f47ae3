"""The bus on Kafka: one topic for all streams, keyed by their names, and one for job requests."""

import math
import time
import zlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import msgspec
from confluent_kafka import KafkaError, TopicPartition
from confluent_kafka.admin import OffsetSpec

from anabranch_connectors.bus.contract import BusUnavailable
from anabranch_connectors.kafka.cluster import TIMEOUT, KafkaCluster, Topic
from anabranch_connectors.kafka.publisher import Publisher
from anabranch_connectors.queries.streams import statuses
from anabranch_connectors.store.keys import KAFKA_ENDS, KAFKA_FLOORS, KAFKA_LAYOUT
from anabranch_connectors.store.redis_store import Store

_STREAM_BYTES = 2**30
_TOTAL_BYTES = 16 * 2**30
_REFUSAL_SECONDS = 15.0
_CUT_BACK = "cut back"
"""Joins the ends once Kafka has given an offset for the second time."""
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

    `partitions` is the topic's count when it was first used: adding more moves no stream. `generation` rises
    when offsets start again under the same id.
    """

    topic_id: str
    partitions: int
    base: int
    generation: int = 0

    def key(self, pattern: str) -> str:
        return pattern.format(
            topic=f"{self.topic_id}:{self.generation}" if self.generation else self.topic_id
        )

    def partition_of(self, stream: str) -> int:
        return zlib.crc32(stream.encode()) % self.partitions


class KafkaBus:
    def __init__(self, cluster: KafkaCluster, store: Store, prefix: str, partitions: int) -> None:
        self.cluster = cluster
        self.topic, self.jobs_topic, self.group = f"{prefix}.bus", f"{prefix}.jobs", f"{prefix}.workers"
        self._store, self._partitions = store, partitions
        self._redis: Any = store.redis
        self._publisher = Publisher(cluster, **{"message.max.bytes": 2**20})
        self._refusals: dict[int, tuple[float, str]] = {}  # When and why a write to each partition failed.

    @cached_property
    def layout(self) -> BusTopics:
        """Creates the topics on first use. One that was cut back still serves workers to finish with."""
        return self._agree(renew=False)

    def _agree(self, renew: bool) -> BusTopics:
        topic = self.cluster.ensure_topic(self.topic, self._partitions, _TOPIC_CONFIG)
        self.cluster.ensure_topic(self.jobs_topic, 1)

        def attempt(step: Any) -> BusTopics:
            old, floors = _decoded(step.get(KAFKA_LAYOUT)), {}
            if old is None or old.topic_id != topic.id:
                layout = BusTopics(topic.id, topic.partitions, self._first_free_position())
            elif topic.partitions < old.partitions or (renew and self._is_outdated(old)):
                layout = BusTopics(
                    topic.id, topic.partitions, self._first_free_position(), old.generation + 1
                )
                saved = self.floors(old)
                floors = {
                    p: min(end, saved.get(p, 0)) for p, end in self.ends(range(topic.partitions)).items()
                }
            else:
                return old
            step.multi()
            step.set(KAFKA_LAYOUT, msgspec.json.encode(layout))
            if floors:
                step.hset(layout.key(KAFKA_FLOORS), mapping=floors)
            return layout

        return self._redis.transaction(attempt, KAFKA_LAYOUT, value_from_callable=True)

    def _first_free_position(self) -> int:
        """A new topic starts at offset 0, and owners would take its messages for ones that they have had."""
        streams = statuses(self._store)
        for status in streams:
            if status.queued or not self._store.is_checkpointed(status.name):
                raise BusUnavailable(
                    f'The stream {status.name!r} has messages on another bus than "{self.topic}" at '
                    f"{self.cluster.hosts}, or Kafka has lost them. Let workers on that bus finish and stop "
                    "cleanly, or delete the stream."
                )
        return max((status.position for status in streams), default=-1) + 1

    def _is_outdated(self, layout: BusTopics) -> bool:
        return self._known_end(layout, 0) is None

    def _known_end(self, layout: BusTopics, partition: int) -> int | None:
        """The least offset that a new message can get. None if Redis no longer vouches for this layout."""
        query = self._redis.pipeline().get(KAFKA_LAYOUT).hget(layout.key(KAFKA_FLOORS), partition)
        stored, floor, (end, cut) = query.zmscore(layout.key(KAFKA_ENDS), [partition, _CUT_BACK]).execute()
        return None if cut or _decoded(stored) != layout else max(int(floor or 0), int(end or 0))

    def check(self, timeout: float | None = None) -> Topic:
        """Raises BusUnavailable unless Kafka answers, and positions can refer to the topic that it holds."""
        topic = self.cluster.topic(self.topic, timeout)
        if topic is None or topic.id != self.layout.topic_id or self._is_outdated(self.layout):
            self.layout = self._agree(renew=True)
        return topic or self.check(timeout)

    def refusal(self) -> str | None:
        """Why this process has lately failed to write. Kafka may answer every question, and take nothing."""
        latest, cause = max(self._refusals.copy().values(), default=(-math.inf, ""))
        return cause if time.monotonic() - latest < _REFUSAL_SECONDS else None

    def capacity(self, streams: int) -> int:
        return min(_STREAM_BYTES, _TOTAL_BYTES // max(1, streams))

    def publish(self, stream: str, messages: Sequence[bytes]) -> list[int]:
        layout = self.layout
        while (end := self._known_end(layout, partition := layout.partition_of(stream))) is None:
            layout = self.layout = self._agree(renew=True)
        try:
            # One at a time: if a later chunk got through and an earlier did not, its retry would be dropped.
            offsets = [self._publisher.send(self.topic, stream, [each], partition)[0] for each in messages]
        except BusUnavailable as error:
            self._refusals[partition] = time.monotonic(), str(error)
            raise
        self._refusals.pop(partition, None)
        # An owner would drop a message at an offset that it has had, so such a one is never confirmed.
        if any(offset < least for offset, least in zip(offsets, [end, *offsets], strict=False)):
            self._redis.zadd(layout.key(KAFKA_ENDS), {_CUT_BACK: 1})
            raise BusUnavailable(f'The topic "{self.topic}" was made again or has lost messages. Try again.')
        self._redis.zadd(layout.key(KAFKA_ENDS), {partition: offsets[-1] + 1}, gt=True)
        return [layout.base + offset for offset in offsets]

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
        stored = self._redis.hgetall(layout.key(KAFKA_FLOORS))
        return {each: int(stored.get(b"%d" % each, 0)) for each in range(layout.partitions)}

    def save_floors(self, layout: BusTopics, floors: Mapping[int, int]) -> None:
        """Needs no fence: a floor that any owner has reached, even a stale one, stays true."""
        self._redis.hset(layout.key(KAFKA_FLOORS), mapping=floors)

    def ends(self, partitions: Iterable[int]) -> dict[int, int]:
        return self.cluster.offsets(self.topic, partitions, OffsetSpec.latest())

    def trim(self, floors: Mapping[int, int], keep_seconds: float) -> None:
        """Deletes the messages that are both below a floor and older than `keep_seconds`."""
        since = OffsetSpec.for_timestamp(max(0, int((time.time() - keep_seconds) * 1000)))
        recent = self.cluster.offsets(self.topic, floors, since)
        cuts = {
            each: floor if recent[each] < 0 else min(floor, recent[each]) for each, floor in floors.items()
        }
        self.cluster.delete_before(self.topic, {each: cut for each, cut in cuts.items() if cut})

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


def _decoded(stored: bytes | None) -> BusTopics | None:
    return msgspec.json.decode(stored, type=BusTopics) if stored else None


def stream_named(key: bytes | None) -> str:
    return (key or b"").decode(errors="replace")
