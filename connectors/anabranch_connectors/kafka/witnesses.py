"""Tells a topic from a deleted one of the same name, on brokers that give topics no id.

A stream remembers one recent message of each partition: its witness. If Kafka holds other messages at those
offsets, or ends before them, the topic is another one.
"""

import zlib
from collections.abc import Mapping
from contextlib import closing
from typing import Any

from confluent_kafka import KafkaError, Message, TopicPartition
from confluent_kafka.admin import OffsetSpec

from anabranch_connectors.batches import PLACES_PER_MESSAGE, first_place, offset_at
from anabranch_connectors.kafka.cluster import TIMEOUT, KafkaCluster


def witness_of(message: Message) -> int:
    """Its offset and its checksum as one place, which a stream can keep as it keeps a source's position."""
    checksum = zlib.crc32(message.value() or b"", zlib.crc32(b"%d" % message.timestamp()[1]))
    return first_place(message.offset() or 0) + checksum % PLACES_PER_MESSAGE


def is_another_topic(cluster: KafkaCluster, topic: str, group: str, witnesses: Mapping[int, int]) -> bool:
    """By partition. Witnesses that Kafka has expired or compacted away say nothing."""
    ends = cluster.offsets(topic, witnesses, OffsetSpec.latest())
    awaited = {each: offset_at(place) for each, place in witnesses.items() if offset_at(place) < ends[each]}
    contradicted = len(awaited) < len(witnesses)
    if not awaited:
        return contradicted
    consumer: Any = cluster.consumer(group, when_out_of_range="earliest")
    with closing(consumer):
        consumer.assign([TopicPartition(topic, *each) for each in awaited.items()])
        while awaited:
            if (message := consumer.poll(TIMEOUT)) is None:
                raise ConnectionError(f'Kafka delivers nothing of "{topic}"')
            partition, error = message.partition(), message.error()
            if partition not in awaited or (error and error.code() != KafkaError._PARTITION_EOF):
                continue
            consumer.pause([TopicPartition(topic, partition)])
            if message.offset() == awaited.pop(partition) and not error:
                if witness_of(message) == witnesses[partition]:
                    return False
                contradicted = True
    return contradicted
