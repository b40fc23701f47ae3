"""A user's topic as a stream's source: batches that name their offsets, so that each record counts once."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from anabranch_connectors.batches import (
    PLACES_PER_MESSAGE,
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
from anabranch_connectors.kafka.cluster import KafkaCluster, Topic
from anabranch_connectors.kafka.topic_reader import Loss, Messages, TopicReader

_NO_RECORDS = pa.table({})


class TopicFeed:
    """Each partition is a source of the stream, and `mark_of(source)` says how far the stream has had it.

    A message has room for many places, one for each of its records. Its last record takes its last place, so
    a stream's mark tells a whole message from one that was cut between two chunks.

    Args:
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
    ) -> None:
        self._reading = reading
        self._marks: dict[int, int] = {}
        self._reached: dict[int, int] = {}

        def resume(topic: Topic, partition: int) -> int | None:
            mark = self._marks[partition] = mark_of(self._source(topic, partition))
            return offset_at(mark) if mark else None

        self._decoder = MessageDecoder(source, ingest)
        self.reader = TopicReader(cluster, source, f"anabranch.{name}", resume)
        self.name = f"kafka:{self.reader.topic.id}"

    @property
    def resumed(self) -> bool:
        return any(self._marks.values())

    def _source(self, topic: Topic, partition: int) -> str:
        return f"kafka:{topic.name[:100]}:{topic.id}{self._reading}:{partition}"

    def read(self, wait: float) -> list[tuple[Batch, str]]:
        """The next batches with their sources, or none after about `wait` seconds. Send all, in order."""
        reader = self.reader
        messages = reader.read(wait)
        found = []
        for partition, offset in reader.starts.items():
            # An empty range moves the stream's mark, and nothing else.
            start = Batch(_NO_RECORDS, Roles(()), first_place(offset), first_place(offset))
            found.append((start, self._source(reader.topic, partition)))
        batches = [*map(self._lost, reader.losses), *self._batches(messages)]
        reader.starts, reader.losses = {}, []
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
