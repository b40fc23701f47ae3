"""The fault run on three brokers, with several workers, source topics and result topics."""

from contextlib import ExitStack, closing, suppress

import msgspec
import psutil
from confluent_kafka import KafkaException, Producer

from anabranch_connectors.config.topics import TopicSource
from anabranch_connectors.kafka.cluster import KafkaCluster
from anabranch_connectors.kafka.topic_reader import TopicReader
from anabranch_connectors.store.redis_store import Store
from testbed.deployment import Deployment
from testbed.faults import PATIENCE, FaultRun
from testbed.kafka import free_ports
from testbed.links import Link
from testbed.waiting import wait_for

_WITH_OUTPUTS = "stored-source"


class KafkaFaultRun(FaultRun):
    """`broker` has three nodes."""

    FAULTS = (
        "kill_worker",
        "kill_feeder",
        "kill_web",
        "kill_redis",
        "dead_broker",
        "dead_controller",
        "freeze_worker",
        "rebalance",
        "cut_senders",
        "cut_kafka",
        "pause_kafka",
        "cut_redis",
        "pause_redis",
        "full_disk",
        "full_redis",
    )

    def __init__(self, folder, seed, broker):
        super().__init__(folder, seed)
        self.broker = broker

    def start(self):
        (port,) = free_ports(1)
        self._redis_link = self.stack.enter_context(closing(Link(port)))
        env = {
            "ANABRANCH_REDIS": f"redis://127.0.0.1:{self._redis_link.port}",
            "ANABRANCH_KAFKA_PARTITIONS": 6,
        }
        options = ("--bind", "127.0.0.1", "--port", port)
        self.deployment = self.stack.enter_context(
            Deployment(self.folder, self.broker.hosts, workers=2, env=self.env | env, redis_options=options)
        )
        self.web, self.workers = self.deployment.web, self.deployment.workers
        self.store = Store(self.deployment.redis_url, self.web.data_dir)

    def supply_all(self):
        self._supply_topic(_WITH_OUTPUTS, stored=True)
        self._supply_topic("fed-topic", stored=False)
        super().supply_all()

    def _supply_topic(self, stream, stored):
        topic = self.broker.topic(partitions=3)
        producer = Producer(self.broker.client_options() | {"enable.idempotence": True})

        def produce(table, start):
            for index, record in enumerate(table.to_pylist(), start):
                producer.produce(topic, msgspec.json.encode(record), partition=index % 3)
            assert producer.flush(PATIENCE) == 0

        self.merged.add(stream)
        if stored:
            self.supply(stream, produce, source={"topic": topic}, outputs=["labels", "windows", "events"])
        else:
            self.supply(stream, produce)
            self.feed(stream, f"kafka://{self.broker.hosts}/{topic}")

    def outputs_that_differ(self, stream, undisturbed):
        differing = super().outputs_that_differ(stream, undisturbed)
        if stream != _WITH_OUTPUTS:
            return differing
        groups = map(undisturbed.group, range(undisturbed.progress().groups))
        expected = set(enumerate(label for group in groups for label in group.spaces[0].labels.tolist()))
        source, found = TopicSource(topic=f"{self.deployment.prefix}.labels"), set()

        def has_all():
            while len(values := reader.read(0.1).values):
                found.update((each["row"], each["cluster"]) for each in map(msgspec.json.decode, values))
            return len(found) >= len(expected)

        reader = TopicReader(KafkaCluster(self.broker.hosts), source, "checking", lambda *_: None)
        with closing(reader), suppress(TimeoutError):
            wait_for(has_all, "the labels")
        return differing + ([] if found == expected else ["the topic of labels"])

    def kill_worker(self):
        worker = self.random.choice(self.workers)
        worker.kill()
        worker.start()

    def kill_redis(self):
        self.deployment.redis.kill()
        self.deployment.redis.start()

    def dead_broker(self):
        controller = self.broker.controller()
        self._stays_dead(self.random.choice([node for node in self.broker.nodes if node is not controller]))

    def dead_controller(self):
        self._stays_dead(self.broker.controller())

    def _stays_dead(self, node):
        """It comes back only once work has resumed without it."""
        node.kill()
        self.afterwards.callback(self.broker.wait_until_whole)
        self.afterwards.callback(node.start)
        self.health_names(f"broker {node.number} is down")

    def cut_kafka(self):
        self.outage(self._every_link(Link.cut), "Kafka at")

    def pause_kafka(self):
        self.outage(self._every_link(Link.paused), "Kafka at")

    def _every_link(self, fault):
        stack = ExitStack()
        for node in self.broker.nodes:
            stack.enter_context(fault(node.link))
        return stack

    def cut_redis(self):
        self.outage(self._redis_link.cut(), "Redis does not answer")

    def pause_redis(self):
        self.outage(self._redis_link.paused(), "Redis does not answer")

    def freeze_worker(self):
        """It stays frozen past its session, until the others have taken over, and wakes as a stale owner."""
        self._wait_for_members(len(self.workers))
        self.freeze(psutil.Process(self.random.choice(self.workers).process.pid).children())
        self._wait_for_members(len(self.workers) - 1)

    def rebalance(self):
        if len(self.workers) > 2:
            assert self.workers.pop(self.random.randrange(3)).stop() == 0
        else:
            self.deployment.add_worker()
        self._wait_for_members(len(self.workers))

    def _wait_for_members(self, count):
        admin, group = self.broker.admin(), f"{self.deployment.prefix}.workers"

        def has_them():
            with suppress(KafkaException):
                return len(admin.describe_consumer_groups([group])[group].result(60).members) == count

        wait_for(has_them, f"the group to have {count} workers", PATIENCE)
