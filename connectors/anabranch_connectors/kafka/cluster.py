"""A Kafka cluster's address and client options, and the clients made from them."""

import logging
import re
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from anabranch import InputError
from anabranch_connectors.bus.contract import BusUnavailable

TIMEOUT = 10.0
MAX_REPLICAS = 3
NO_ID = "0" * 32
"""What brokers before Kafka 2.8, and some others, give as every topic's id."""
_UNANSWERED = (KafkaError._TIMED_OUT, KafkaError._TIMED_OUT_QUEUE, KafkaError._TRANSPORT)

Answer = TypeVar("Answer")

# What each client logs of a lost broker, several times a second, reaches callers as one error instead.
_client_log = logging.Logger("librdkafka", logging.CRITICAL + 1)


class Topic(NamedTuple):
    """`id` differs between a topic and a deleted one of the same name, unless it is `NO_ID`.

    `lagging` are the brokers whose replicas are out of sync, as those of a dead one are.
    """

    name: str
    id: str
    partitions: int
    lagging: list[int]


@dataclass(frozen=True)
class KafkaCluster:
    """`options` are librdkafka's, and reach every client as they are. `replicas` is for new topics."""

    hosts: str
    options: Mapping[str, str] = field(default_factory=dict, repr=False)
    replicas: int | None = None
    _complaints: list[str] = field(default_factory=list, repr=False, compare=False)

    @property
    def addresses(self) -> list[str]:
        """Without the PLAINTEXT:// or SSL:// that a listener's address is often copied with."""
        return [host.rpartition("://")[2] for host in re.findall(r"[^,\s]+", self.hosts)]

    def _client(self, kind: Callable[..., Any], defaults: dict[str, Any], fixed: dict[str, Any]) -> Any:
        shared = {
            "bootstrap.servers": ",".join(self.addresses),
            "client.id": "anabranch",
            "reconnect.backoff.max.ms": 1000,
            "socket.timeout.ms": int(TIMEOUT * 1000),  # A broker that hangs is held on to for so long.
            "allow.auto.create.topics": False,
        }
        try:
            return kind(
                {**shared, **defaults, **self.options, **fixed, "logger": _client_log, "log_level": 0}
            )
        except KafkaException as error:
            raise InputError(f"Kafka's client refuses its options: {error.args[0].str()}") from None

    @cached_property
    def admin(self) -> AdminClient:
        return self._client(AdminClient, {"socket.timeout.ms": int(TIMEOUT * 500)}, {"error_cb": self._note})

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

    def _ask(self, topic: str, request: Callable[..., Answer], timeout: float | None = None) -> Answer:
        """Turns a failed `request(request_timeout)` into BusUnavailable, with a cause such as a password."""
        timeout = timeout or TIMEOUT
        try:
            try:
                return request(timeout / 2)
            except KafkaException as error:
                if error.args[0].code() not in _UNANSWERED:
                    raise
            # The client goes on asking a broker that has died, until it has fetched the list of brokers anew.
            self.admin.list_topics(topic, timeout=timeout / 2)
            return request(timeout)
        except KafkaException as error:
            self.admin.poll(0)
            complaints, self._complaints[:] = self._complaints[:], []
            is_unanswered = error.args[0].code() in _UNANSWERED
            cause = complaints[0] if complaints and is_unanswered else error.args[0].str()
            raise BusUnavailable(f'Kafka at {self.hosts} cannot be used for "{topic}": {cause}') from None

    def topic(self, name: str, timeout: float | None = None) -> Topic | None:
        def describe(timeout: float) -> Any:
            answer = self.admin.describe_topics(TopicCollection([name]), request_timeout=timeout)[name]
            return None if _refused_as(answer, KafkaError.UNKNOWN_TOPIC_OR_PART) else answer.result()

        if (found := self._ask(name, describe, timeout)) is None:
            return None
        halves = (found.topic_id.get_most_significant_bits(), found.topic_id.get_least_significant_bits())
        lagging = {
            number
            for part in found.partitions
            for number in {node.id for node in part.replicas} - {node.id for node in part.isr}
        }
        return Topic(
            name=name,
            id="".join(f"{half % 2**64:016x}" for half in halves),
            partitions=len(found.partitions),
            lagging=sorted(lagging),
        )

    def existing_topic(self, name: str) -> Topic:
        if (topic := self.topic(name)) is None:
            raise InputError(f'Kafka at {self.hosts} has no topic "{name}".')
        return topic

    def ensure_topic(self, name: str, partitions: int, config: Mapping[str, str] | None = None) -> Topic:
        """A topic that exists is left as it is. A new one has up to three replicas, and may lose one."""

        def create(timeout: float) -> None:
            # Kafka lists only the brokers that are up, but places replicas on all that it knows.
            for replicas in [self.replicas] if self.replicas else range(MAX_REPLICAS, 0, -1):
                settings = {"min.insync.replicas": str(max(1, replicas - 1)), **(config or {})}
                request = [NewTopic(name, partitions, replicas, config=settings)]
                answer = self.admin.create_topics(request, request_timeout=timeout)[name]
                if not _refused_as(answer, KafkaError.INVALID_REPLICATION_FACTOR):
                    break
            if not _refused_as(answer, KafkaError.TOPIC_ALREADY_EXISTS):
                answer.result()

        while (topic := self.topic(name)) is None:
            self._ask(name, create)
        return topic

    def offsets(self, topic: str, partitions: Iterable[int], where: OffsetSpec) -> dict[int, int]:
        """As far as a consumer may read, so not into an open transaction. -1 for a time after the last."""
        request = {TopicPartition(topic, partition): where for partition in partitions}
        ask = partial(self.admin.list_offsets, request, isolation_level=IsolationLevel.READ_COMMITTED)

        def look_up(timeout: float) -> dict[int, int]:
            return {
                asked.partition: each.result().offset for asked, each in ask(request_timeout=timeout).items()
            }

        return self._ask(topic, look_up) if request else {}

    def delete_before(self, topic: str, offsets: Mapping[int, int]) -> None:
        request = [TopicPartition(topic, *each) for each in offsets.items()]

        def delete(timeout: float) -> None:
            for answer in self.admin.delete_records(request, request_timeout=timeout).values():
                answer.result()

        if request:
            self._ask(topic, delete)


def _refused_as(answer: Future[Any], code: int) -> bool:
    error = answer.exception()
    return isinstance(error, KafkaException) and error.args[0].code() == code
