"""What each process of the service connects to."""

from functools import cached_property
from typing import TYPE_CHECKING

from anabranch import InputError
from anabranch_connectors.bus.contract import Bus
from anabranch_connectors.bus.redis_streams import RedisBus
from anabranch_connectors.bus.sender import Sender
from anabranch_connectors.store.memory import MemoryBudget
from anabranch_connectors.store.redis_store import Store
from anabranch_connectors.store.retention import DiskBudget
from anabranch_service.hosting.settings import Settings

if TYPE_CHECKING:
    from anabranch_connectors.kafka.cluster import KafkaCluster


class Runtime:
    """The store and the bus that the settings name. Safe to share between threads."""

    def __init__(self, settings: Settings) -> None:
        if settings.redis is None:
            raise InputError(
                "No Redis is named. Pass --redis URL, or use `anabranch serve`, which has its own."
            )
        self.settings = settings
        self.store = Store(
            settings.redis,
            settings.data_dir,
            DiskBudget(settings.disk_budget, settings.retention_days),
            MemoryBudget(settings.redis_memory),
        )
        self.redis = self.store.redis

    @cached_property
    def bus(self) -> Bus:
        settings = self.settings
        if not settings.kafka:
            return RedisBus(self.redis)
        from anabranch_connectors.kafka.bus import KafkaBus
        from anabranch_connectors.kafka.cluster import KafkaCluster

        cluster = KafkaCluster(settings.kafka, settings.kafka_option, settings.kafka_replicas)
        return KafkaBus(cluster, self.store, settings.kafka_prefix, settings.kafka_partitions)

    @cached_property
    def topics(self) -> "KafkaCluster":
        """The cluster of the streams' source and output topics."""
        from anabranch_connectors.kafka.cluster import KafkaCluster

        settings = self.settings
        if settings.topics_kafka:
            return KafkaCluster(settings.topics_kafka, settings.topics_kafka_option, settings.kafka_replicas)
        if settings.kafka:
            return KafkaCluster(settings.kafka, settings.kafka_option, settings.kafka_replicas)
        raise InputError(
            "A stream's source and outputs need Kafka. Start the service with --topics-kafka HOSTS."
        )

    @cached_property
    def sender(self) -> Sender:
        return Sender(self.store, self.bus)

    def close(self) -> None:
        if "bus" in vars(self):
            self.bus.close()
        self.redis.close()
