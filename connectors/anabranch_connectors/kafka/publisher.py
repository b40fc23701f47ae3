"""Producing to Kafka from many threads, each waiting for its own messages only."""

import threading
from collections.abc import Sequence
from queue import SimpleQueue
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from anabranch_connectors.bus.contract import BusUnavailable
from anabranch_connectors.kafka.cluster import KafkaCluster


class Publisher:
    def __init__(self, cluster: KafkaCluster, **defaults: Any) -> None:
        self._new_producer = lambda: cluster.producer(**defaults)
        self._producer = self._new_producer()
        self._hosts = cluster.hosts
        self._closed = threading.Event()
        self._reporter = threading.Thread(target=self._serve_reports, name="kafka-reports", daemon=True)
        self._reporter.start()

    def _serve_reports(self) -> None:
        while not self._closed.is_set():
            try:
                self._producer.poll(0.2)
            except (KafkaException, SystemError):  # A fatal error: this producer will never send again.
                broken, self._producer = self._producer, self._new_producer()
                broken.purge()
                broken.flush(0)

    def send(self, topic: str, key: str, values: Sequence[bytes], partition: int = -1) -> list[int]:
        """Returns the offsets once all are stored. After a failure, any of them may be."""
        reports: SimpleQueue[KafkaError | int] = SimpleQueue()

        def report(error: KafkaError | None, message: Any) -> None:
            reports.put(error or message.offset())

        try:
            for value in values:
                self._producer.produce(topic, value, key, partition, on_delivery=report)
        except (KafkaException, BufferError) as error:
            raise BusUnavailable(f"Kafka at {self._hosts} takes no messages: {error}") from None
        offsets = []
        for _ in values:
            outcome = reports.get()
            if isinstance(outcome, KafkaError):
                raise BusUnavailable(
                    f"Kafka at {self._hosts} did not confirm a message to {topic!r}: {outcome.str()}"
                )
            offsets.append(outcome)
        return offsets

    def close(self) -> None:
        self._closed.set()
        self._reporter.join()
        self._producer.purge()
        self._producer.flush(0)
