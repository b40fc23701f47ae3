"""A Kafka cluster's address and client options, and the clients made from them."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from anabranch import InputError
from anabranch_connectors.bus.contract import BusUnavailable

TIMEOUT = 10.0
MAX_REPLICAS = 3

# What each client logs of a lost broker, several times a second, reaches callers as one error instead.
_client_log = logging.Logger("librdkafka", logging.CRITICAL + 1)


class Topic(NamedTuple):
    """`id` differs between a topic and a deleted one of the same name."""

    name: str
    id: str
    partitions: int


@dataclass(frozen=True)
class KafkaCluster:
    """`options` are librdkafka's, and reach every client as they are."""

    hosts: str
    options: Mapping[str, str] = field(default_factory=dict, repr=False)
    _complaints: list[str] = field(default_factory=list, repr=False, compare=False)

    def _client(self, kind: Callable[..., Any], defaults: dict[str, Any], fixed: dict[str, Any]) -> Any:
        shared = {"bootstrap.servers": self.hosts, "client.id": "anabranch", "reconnect.backoff.max.ms": 1000}
        try:
            return kind(
                {**shared, **defaults, **self.options, **fixed, "logger": _client_log, "log_level": 0}
            )
        except KafkaException as error:
            raise InputError(f"Kafka's client refuses its options: {error.args[0].str()}") from None

    @cached_property
    def admin(self) -> AdminClient:
        return self._client(AdminClient, {}, {"error_cb": self._note})

    def _note(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._complaints[:] = [error.str()]

    def producer(self, **defaults: Any) -> Producer:
        """Messages of one partition stay in order through retries, and count once all replicas hold them."""
        defaults = {"message.timeout.ms": int(TIMEOUT * 1000), "linger.ms": 0, **defaults}
        return self._client(Producer, defaults, {"enable.idempotence": True, "acks": "all"})

    def consumer(self, group: str, when_out_of_range: str) -> Consumer:
        """For partitions assigned by hand. It joins no group, and commits only when asked."""
        defaults = {
            "group.id": group,
            "queued.max.messages.kbytes": 16_384,
            "fetch.queue.backoff.ms": 10,  # The default idles for a second each time that the queue fills.
            "fetch.wait.max.ms": 200,
        }
        fixed = {
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "enable.partition.eof": True,
            "auto.offset.reset": when_out_of_range,
        }
        return self._client(Consumer, defaults, fixed)

    @contextmanager
    def answering(self) -> Iterator[None]:
        """Turns a failed request into BusUnavailable, with the cause, such as a refused password."""
        try:
            yield
        except KafkaException as error:
            self.admin.poll(0)
            cause = self._complaints.pop() if self._complaints else error.args[0].str()
            raise BusUnavailable(f"Kafka at {self.hosts} cannot be used: {cause}") from None

    def topic(self, name: str, timeout: float | None = None) -> Topic | None:
        with self.answering():
            try:
                found = self.admin.describe_topics(
                    TopicCollection([name]), request_timeout=timeout or TIMEOUT
                )[name].result()
            except KafkaException as error:
                if error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                    return None
                raise
        halves = (found.topic_id.get_most_significant_bits(), found.topic_id.get_least_significant_bits())
        return Topic(name, "".join(f"{half % 2**64:016x}" for half in halves), len(found.partitions))

    def existing_topic(self, name: str) -> Topic:
        if (topic := self.topic(name)) is None:
            raise InputError(f'Kafka at {self.hosts} has no topic "{name}".')
        return topic

    def ensure_topic(self, name: str, partitions: int, config: Mapping[str, str] | None = None) -> Topic:
        """A topic that exists is left as it is. A new one has up to three replicas, and may lose one."""
        while (topic := self.topic(name)) is None:
            with self.answering():
                replicas = min(MAX_REPLICAS, len(self.admin.list_topics(timeout=TIMEOUT).brokers))
                settings = {"min.insync.replicas": str(max(1, replicas - 1)), **(config or {})}
                request = [NewTopic(name, partitions, replicas, config=settings)]
                try:
                    self.admin.create_topics(request, request_timeout=TIMEOUT)[name].result()
                except KafkaException as error:
                    if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                        raise
        return topic

    def offsets(self, topic: str, partitions: Iterable[int], where: OffsetSpec) -> dict[int, int]:
        """For a time after a partition's last message, the offset is -1."""
        request = {TopicPartition(topic, partition): where for partition in partitions}
        if not request:
            return {}
        with self.answering():
            answers = self.admin.list_offsets(request, request_timeout=TIMEOUT)
            return {asked.partition: answer.result().offset for asked, answer in answers.items()}
