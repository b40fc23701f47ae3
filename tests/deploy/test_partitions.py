"""A worker's partitions on a real Kafka and Redis, with the test in the place of Faust's consumer."""

import subprocess
import sys
from contextlib import closing, suppress

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import OffsetSpec

from anabranch_connectors.bus.contract import BusUnavailable
from anabranch_connectors.bus.redis_streams import RedisBus
from anabranch_connectors.bus.sender import Sender
from anabranch_connectors.config.stream import StreamConfig
from anabranch_connectors.kafka.bus import KafkaBus
from anabranch_connectors.kafka.cluster import KafkaCluster
from anabranch_connectors.queries.streams import stream_view
from anabranch_service.health.checkup import check
from anabranch_service.hosting.runtime import Runtime
from anabranch_service.hosting.settings import Settings
from anabranch_service.processing import processor as processing
from anabranch_service.processing.partitions import Partitions
from anabranch_service.processing.redis_loop import RedisLoop
from testbed.kafka import free_ports, unique
from testbed.offline import SIZE, Offline, batch, batches, plant, results
from testbed.service import environment
from testbed.waiting import wait_for

TABLE = plant(30)
PARTS = batches(TABLE, 500)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return results(Offline(tmp_path_factory.mktemp("whole")).add(batch(TABLE)))


@pytest.fixture
def bus(cluster, store):
    with closing(KafkaBus(cluster, store, unique("test"), partitions=1)) as bus:
        yield bus


def send(store, bus, parts, name="plant"):
    for part in parts:
        Sender(store, bus).send(store.ensure(name, StreamConfig(group_size=SIZE)), part, "file", live=False)


def owner(store, bus):
    partitions = Partitions(store, bus)
    partitions.take([0])
    partitions.tick()
    return partitions


def messages(bus, start=0):
    found, stop = [], bus.ends([0])[0]
    while start < stop:
        some, start = bus.reread(0, start, stop)
        found += [(0, offset, stream, data) for stream, offset, data in some]
    return found


def work(partitions, bus):
    for message in messages(bus, partitions.next[0]):
        partitions.deliver(*message)
        partitions.tick(idle=True)


def finished(partitions, store):
    wait_for(
        lambda: partitions.tick(idle=True) or not stream_view(store, "plant").status().queued, "the stream"
    )
    return results(stream_view(store, "plant"))


def test_a_consumer_that_repeats_and_skips_messages_changes_nothing(store, bus, undisturbed):
    send(store, bus, PARTS)
    partitions, everything = owner(store, bus), messages(bus)
    for index in (0, 0, 3, 1, 4, 9, 2, 11):
        partitions.deliver(*everything[index])
    assert finished(partitions, store) == undisturbed
    assert stream_view(store, "plant").status().duplicates == 0


def test_the_floor_stays_below_what_is_in_no_checkpoint_and_trimming_below_the_floor(store, bus, monkeypatch):
    monkeypatch.setattr(processing, "CHECKPOINT_AFTER", 1e9)
    send(store, bus, PARTS[:4])
    work(partitions := owner(store, bus), bus)
    partitions.save_floors()
    assert bus.floors(bus.layout) == {0: 1}  # A stream's first commit is a checkpoint.

    def earliest_after_trim(keep_seconds):
        bus.trim(bus.floors(bus.layout), keep_seconds)
        return bus.cluster.offsets(bus.topic, [0], OffsetSpec.earliest())[0]

    assert (earliest_after_trim(3_600), earliest_after_trim(0)) == (0, 1)
    monkeypatch.setattr(processing, "CHECKPOINT_AFTER", 0)
    wait_for(
        lambda: partitions.tick() or partitions.save_floors() or bus.floors(bus.layout) == {0: 4},
        "a checkpoint",
    )


def test_a_stale_owner_is_refused_and_catches_up(store, bus, undisturbed):
    send(store, bus, PARTS[:4])
    work(stale := owner(store, bus), bus)
    send(store, bus, PARTS[4:8])
    work(owner(store, bus), bus)
    send(store, bus, PARTS[8:])
    work(stale, bus)
    assert finished(stale, store) == undisturbed


def test_commits_that_a_restarted_redis_has_lost_are_made_again(store, bus, undisturbed):
    send(store, bus, PARTS[:4])
    work(partitions := owner(store, bus), bus)
    send(store, bus, PARTS[4:])
    earlier = {key: store.redis.dump(key) for key in store.redis.keys()}  # noqa: SIM118
    work(partitions, bus)
    partitions.save_floors()
    store.redis.flushall()
    for key, value in earlier.items():
        store.redis.restore(key, 0, value)
    partitions._redis_run = "that of the server before its restart"
    partitions.save_floors()
    assert finished(partitions, store) == undisturbed


def test_a_stream_moves_from_the_redis_bus_to_kafka_once_it_is_checkpointed(store, bus, undisturbed):
    send(store, RedisBus(store.redis), PARTS[:5])
    with pytest.raises(BusUnavailable, match="'plant' has messages on another bus"):
        send(store, bus, PARTS[5:])
    loop = RedisLoop(store, "embedded")
    wait_for(lambda: loop.step() or not stream_view(store, "plant").status().queued, "the first bus to empty")
    loop.close()
    send(store, bus, PARTS[5:])
    work(partitions := owner(store, bus), bus)
    assert finished(partitions, store) == undisturbed


def test_a_bus_topic_that_is_made_again_loses_nothing_that_it_confirms(
    broker, store, bus, undisturbed, topic_ids
):
    send(store, bus, PARTS[:5])
    work(partitions := owner(store, bus), bus)
    partitions.release()
    broker.delete(bus.topic)
    broker.topic(name=bus.topic)

    def confirmed():
        with suppress(BusUnavailable):
            return not send(store, bus, PARTS[5:6])

    wait_for(confirmed, "the new topic to take a message")
    send(store, bus, PARTS[6:])
    work(partitions := owner(store, bus), bus)
    assert finished(partitions, store) == undisturbed


def test_after_redis_comes_back_empty_new_streams_work_and_health_says_what_happened(
    store, redis_url, bus, undisturbed
):
    send(store, bus, PARTS[:5])
    work(partitions := owner(store, bus), bus)
    store.redis.flushall()
    send(store, bus, PARTS)
    assert KafkaBus(bus.cluster, store, bus.topic.removesuffix(".bus"), 1).layout == partitions.layout
    work(partitions, bus)
    assert finished(partitions, store) == undisturbed
    health = check(Runtime(Settings(redis=redis_url, data_dir=store.data_dir))).health
    assert "does not know 1 of the streams in the data folder" in health.problems[0]


def test_trimming_releases_no_reference_that_it_does_not_own(broker, cluster):
    request = [TopicPartition(broker.topic(), 0, 0)]
    holders = [request] * 10
    before = sys.getrefcount(request)
    for answer in cluster.admin.delete_records(holders[0]).values():
        answer.result()
    assert sys.getrefcount(request) == before


def test_messages_of_strangers_on_the_topic_stop_nothing(broker, store, bus, undisturbed):
    send(store, bus, PARTS[:2])
    broker.produce(bus.topic, [b"no key", None])
    send(store, bus, PARTS[2:])
    work(partitions := owner(store, bus), bus)
    assert finished(partitions, store) == undisturbed


def test_without_a_broker_nothing_is_acknowledged(store, bus):
    with closing(
        KafkaBus(KafkaCluster(f"127.0.0.1:{free_ports(1)[0]}", {"message.timeout.ms": "300"}), store, "x", 1)
    ) as lost:
        lost.layout = bus.layout
        with pytest.raises(BusUnavailable, match="did not confirm"):
            lost.publish("plant", [b"message"])


STALLING_WORKER = """
from faust.transport.drivers.aiokafka import Consumer
from anabranch_service.processing import kafka_loop
from anabranch_service.hosting.settings import Settings

fetch = Consumer._getmany

async def fetch_until_the_last_offset(self, *arguments, **options):
    fetched = await fetch(self, *arguments, **options)
    return {key: [each for each in records if each.offset < 11] for key, records in fetched.items()}

Consumer._getmany = fetch_until_the_last_offset
kafka_loop.STALLED_AFTER = 1.5
kafka_loop.main(Settings())
"""


def test_faust_starts_at_the_floor_in_redis_and_a_stalled_consumer_ends_its_process(
    broker, store, redis_url, bus, undisturbed
):
    send(store, bus, PARTS)
    with closing(bus.cluster.consumer(bus.group, "error")) as consumer:
        consumer.commit(offsets=[TopicPartition(bus.topic, 0, len(PARTS))], asynchronous=False)
    settings = {"REDIS": redis_url, "DATA_DIR": store.data_dir, "KAFKA": broker.hosts}
    settings["KAFKA_PREFIX"] = bus.topic.removesuffix(".bus")
    env = environment({f"ANABRANCH_{name}": value for name, value in settings.items()})
    env["BROKER_URL"] = "amqp://meant-for-another-program"
    ended = subprocess.run(
        [sys.executable, "-c", STALLING_WORKER],
        env=env,
        cwd=store.data_dir,
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert ended.returncode == 1
    assert not list(store.data_dir.glob("*-data"))
    assert "delivers nothing of partition 0 from offset 11" in ended.stdout + ended.stderr
    assert stream_view(store, "plant").status().queued == 500
    work(partitions := owner(store, bus), bus)
    assert finished(partitions, store) == undisturbed
