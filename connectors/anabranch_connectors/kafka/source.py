"""A user's topic as a stream's source: batches that name their offsets, so that each record counts once."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from anabranch_connectors.batches import (
    PLACES_PER_MESSAGE,
    TOPIC_SOURCE,
    Batch,
    Origins,
    Rejected,
    Roles,
    first_place,
    offset_at,
)
from anabranch_connectors.config.topics import TopicSource
from anabranch_connectors.ingest.messages import MessageDecoder
from anabranch_connectors.ingest.streams import Ingest
from anabranch_connectors.kafka.cluster import NO_ID, KafkaCluster, Topic
from anabranch_connectors.kafka.topic_reader import Loss, Messages, TopicChanged, TopicReader
from anabranch_connectors.kafka.witnesses import is_another_topic, witness_of

WITNESS_SECONDS = 10.0
_NO_RECORDS = pa.table({})


class TopicFeed:
    """Each partition is a source of the stream, and `mark_of(source)` says how far the stream has had it.

    A message has room for many places, one for each of its records. Its last record takes its last place, so
    a stream's mark tells a whole message from one that was cut between two chunks.

    Args:
        registry: The URL of a schema registry.
        name: Of the stream, for the consumer group that lag tools see.
        reading: Makes this reading a new source, apart from all earlier ones of the topic.
    """

    def __init__(
        self,
        cluster: KafkaCluster,
        source: TopicSource,
        ingest: Ingest,
        name: str,
        mark_of: Callable[[str], int],
        reading: str = "",
        registry: str | None = None,
    ) -> None:
        self._cluster, self._group, self._reading = cluster, f"anabranch.{name}", reading
        self._marks: dict[int, int] = {}
        self._reached: dict[int, int] = {}
        self._unsent: dict[str, int] = {}  # Marks, by source.
        self._witnesses: dict[int, int] = {}
        self._witnessed = time.monotonic()
        if (topic := cluster.topic(source.topic)) and topic.id == NO_ID:
            self._choose_generation(topic, mark_of)

        def resume(topic: Topic, partition: int) -> int | None:
            mark = self._marks[partition] = mark_of(self._source(topic, partition))
            return offset_at(mark) if mark else None

        self._decoder = MessageDecoder(source, ingest, registry)
        self.reader = TopicReader(cluster, source, self._group, resume)
        self.name = f"{TOPIC_SOURCE}{self.reader.topic.id}"

    @property
    def resumed(self) -> bool:
        return any(self._marks.values())

    def _source(self, topic: Topic, part: int | str) -> str:
        return f"{TOPIC_SOURCE}{topic.name[:100]}:{topic.id}{self._reading}:{part}"

    def _choose_generation(self, topic: Topic, mark_of: Callable[[str], int]) -> None:
        """Where a topic has no id, each one of its name gets a number, and so is a new source."""
        counter, reading = self._source(topic, "generation"), self._reading
        generation = mark_of(counter)
        self._reading = f"{reading}-{generation}" if generation else reading
        marks = {each: mark_of(self._source(topic, f"witness-{each}")) for each in range(topic.partitions)}
        self._witnesses = {each: mark for each, mark in marks.items() if mark}
        if is_another_topic(self._cluster, topic.name, self._group, self._witnesses):
            self._unsent[counter] = generation + 1
            self._reading, self._witnesses = f"{reading}-{generation + 1}", {}

    def _take_witnesses(self) -> None:
        """One for each partition at once, and then newer ones now and then."""
        topic, latest = self.reader.topic, self.reader.latest
        due = latest.keys() - self._witnesses.keys()
        if time.monotonic() > self._witnessed + WITNESS_SECONDS:
            due, self._witnessed = set(latest), time.monotonic()
            if is_another_topic(self._cluster, topic.name, self._group, self._witnesses):
                raise TopicChanged(f'"{topic.name}" was deleted')
        for each in due:
            if (witness := witness_of(latest[each])) > self._witnesses.get(each, 0):
                self._witnesses[each] = self._unsent[self._source(topic, f"witness-{each}")] = witness

    def read(self, wait: float) -> list[tuple[Batch, str]]:
        """The next batches with their sources, or none after about `wait` seconds. Send all, in order."""
        reader = self.reader
        messages = reader.read(wait)
        if reader.topic.id == NO_ID:
            self._take_witnesses()
        for partition, offset in reader.marks.items():
            self._reached[partition] = offset
            self._unsent[self._source(reader.topic, partition)] = first_place(offset)
        # An empty range moves the stream's mark, and nothing else.
        found = [(Batch(_NO_RECORDS, Roles(()), mark, mark), source) for source, mark in self._unsent.items()]
        batches = [*map(self._lost, reader.losses), *self._batches(messages)]
        reader.marks, reader.losses, self._unsent = {}, [], {}
        return [*found, *((batch, self.name) for batch in batches)]

    def _batches(self, messages: Messages) -> Iterator[Batch]:
        if not len(messages.values):
            return
        batches, owners = self._decoder.decode(messages.values.tolist())
        within = np.arange(len(owners)) - np.searchsorted(owners, owners)
        is_last = np.append(owners[1:] != owners[:-1], True)
        partitions, offsets = messages.partitions[owners], messages.offsets[owners]
        places = first_place(offsets) + np.where(is_last, PLACES_PER_MESSAGE - 1, within)
        for partition in np.unique(partitions).tolist():
            self._reached[partition] = int(offsets[partitions == partition][-1]) + 1
        for batch in batches:
            rejected = []
            for item in batch.rejected:
                at = item.position
                record = "" if is_last[at] and not within[at] else f", record {within[at] + 1:,}"
                rejected.append(replace(item, where=self._where(partitions[at], offsets[at]) + record))
            part = slice(batch.start, batch.stop)
            yield replace(batch, rejected=rejected, origins=self._origins(partitions[part], places[part]))

    def _lost(self, loss: Loss) -> Batch:
        cause = f"Kafka deleted {loss.stop - loss.first:,} messages from here on before they were read."
        rejected = [Rejected(0, cause, where=self._where(loss.partition, loss.first))]
        origins = self._origins(np.array([loss.partition]), np.array([first_place(loss.stop) - 1]))
        return Batch(_NO_RECORDS, Roles(()), 0, 1, rejected, origins)

    def _origins(self, partitions: NDArray[np.int64], places: NDArray[np.int64]) -> Origins:
        present, lanes = np.unique(partitions, return_inverse=True)
        sources = [self._source(self.reader.topic, partition) for partition in present.tolist()]
        return Origins(sources, np.column_stack([lanes, places]))

    def _where(self, partition: int, offset: int) -> str:
        return f"{self.reader.topic.name}, partition {partition}, offset {offset}"

    def note_sent(self) -> None:
        """Tells Kafka how far the batches read so far go, for lag tools. Resuming never relies on it."""
        if self._reached:
            self.reader.note_offsets(self._reached)
            self._reached = {}

    def close(self) -> None:
        self.reader.close()
