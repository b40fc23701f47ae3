"""Users' own topics, into and out of an embedded service."""

import json
import time
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import NewPartitions

from anabranch_connectors.config.topics import TopicSource
from anabranch_connectors.kafka import topic_reader
from anabranch_connectors.kafka.topic_reader import TopicReader
from anabranch_connectors.packing import table_bytes
from anabranch_connectors.queries.streams import stream_view
from anabranch_service.cli import main
from testbed.kafka import PASSWORD, unique
from testbed.offline import SIZE, plant
from testbed.service import ANABRANCH, Process, Service
from testbed.waiting import wait_for

PREFIX = unique("results")


@pytest.fixture(scope="module")
def service(broker, tmp_path_factory):
    with Service(
        tmp_path_factory.mktemp("topics"), "--topics-kafka", broker.hosts, "--kafka-prefix", PREFIX
    ) as service:
        yield service
    assert "Traceback" not in service.log.read_text()


@pytest.fixture
def feed(service, broker, name, capsys):
    """Runs the command to the topic's end, and returns its status and what it said."""

    def run(topic, *options, hosts=broker.hosts):
        with pytest.raises(SystemExit) as ended:
            main(
                [
                    "feed",
                    f"kafka://{hosts}/{topic}",
                    "--stream",
                    name,
                    "--url",
                    service.url,
                    "--wait",
                    *options,
                ]
            )
        return ended.value.code, capsys.readouterr().err

    return run


def numbered(start, stop):
    return [b'{"n": %d, "x": %d}' % (number, number % 7) for number in range(start, stop)]


def stored(service, name, variable="n"):
    view = stream_view(service.store, name)
    groups = map(view.group, range(view.status().groups))
    return [value for group in groups for value in group.values[:, group.variables.index(variable)].tolist()]


def read_all(reader):
    found = []
    wait_for(lambda: found.extend(reader.read(0.1).values) or reader.caught_up, "the topic's end")
    return found


def test_a_feed_resumes_and_again_starts_anew(service, broker, feed, name):
    topic = broker.topic()
    broker.produce(topic, numbered(0, 100))
    assert feed(topic)[0] == 0
    broker.produce(topic, numbered(100, 150))
    assert "Sent 50 records" in feed(topic)[1]
    feed(topic, "--again")
    assert stored(service, name) == [*range(150), *range(150)]
    assert service.status(name)["duplicates"] == 0


def test_bad_messages_are_set_aside_with_their_offsets_and_the_lag_reaches_0(
    service, broker, cluster, feed, name
):
    topic = broker.topic(partitions=2)
    broker.produce(
        topic, [*numbered(0, 1_100), None, b"\x00junk", b'[{"n": 1100, "x": 1}, {"n": "many", "x": 1}]'], 1
    )
    feed(topic)
    rejected = service.http.get(f"/streams/{name}/rejected").json()["items"]
    assert [(item["position"], item["where"].removeprefix(topic)) for item in rejected] == [
        (1_100, ", partition 1, offset 1100"),
        (1_101, ", partition 1, offset 1101"),
        (1_102, ", partition 1, offset 1102, record 2"),
    ]
    assert stored(service, name) == list(range(1_101))
    with closing(cluster.consumer(f"anabranch.{name}", "error")) as lag_tool:
        wait_for(lambda: lag_tool.committed([TopicPartition(topic, 1)], 10)[0].offset == 1_103, "the commit")


def test_latest_is_decided_once_even_for_partitions_that_have_had_nothing(service, broker, feed, name):
    topic = broker.topic(partitions=3)
    broker.produce(topic, numbered(0, 10))
    feed(topic, "--start", "latest")
    for partition in range(3):
        broker.produce(topic, numbered(10 + partition, 11 + partition), partition)
    feed(topic, "--start", "latest")
    assert sorted(stored(service, name)) == [10, 11, 12]


def test_a_feed_can_start_at_a_time(service, broker, feed, name):
    topic, producer, now = (
        broker.topic(partitions=2),
        Producer({"bootstrap.servers": broker.hosts}),
        int(time.time()),
    )
    for number, value in enumerate(numbered(0, 10)):
        producer.produce(topic, value, partition=number > 2, timestamp=1_000 * (now - 10 + number))
    producer.flush()
    feed(topic, "--start", datetime.fromtimestamp(now - 4, UTC).isoformat())
    assert stored(service, name) == [6, 7, 8, 9]


def test_aborted_transactions_are_left_out_and_their_gaps_do_no_harm(service, broker, feed, name):
    topic = broker.topic()
    producer = Producer({"bootstrap.servers": broker.hosts, "transactional.id": topic, "log_level": 0})
    producer.init_transactions()
    for start, end in (
        (0, producer.commit_transaction),
        (5, producer.abort_transaction),
        (10, producer.commit_transaction),
    ):
        producer.begin_transaction()
        for value in numbered(start, start + 5):
            producer.produce(topic, value)
        producer.flush()
        end()
    wait_for(lambda: feed(topic) and len(stored(service, name)) >= 10, "the last transaction")
    assert stored(service, name) == [*range(5), *range(10, 15)]


def test_messages_that_kafka_deleted_unread_are_reported_once(service, broker, cluster, feed, name):
    topic = broker.topic()
    broker.produce(topic, numbered(0, 10))
    feed(topic)
    broker.produce(topic, numbered(10, 30))
    (deleted,) = cluster.admin.delete_records([TopicPartition(topic, 0, 25)]).values()
    deleted.result()
    assert "offset 10: Kafka deleted 15 messages" in feed(topic)[1]
    feed(topic)
    assert (stored(service, name), service.status(name)["rejected"]) == ([*range(10), *range(25, 30)], 1)


def test_a_commit_marker_is_no_lost_message_and_an_open_transaction_no_stall(
    service, broker, cluster, feed, name, monkeypatch
):
    topic = broker.topic()
    producer = Producer(broker.client_options() | {"transactional.id": topic})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(topic, numbered(0, 1)[0])
    producer.commit_transaction()
    wait_for(lambda: feed(topic) and stored(service, name), "the transaction")
    cluster.delete_before(topic, {0: 2})
    producer.begin_transaction()
    producer.produce(topic, b"not yet")
    producer.flush()
    assert (feed(topic)[0], service.status(name)["rejected"]) == (0, 0)
    monkeypatch.setattr(topic_reader, "REFRESH_SECONDS", 0)
    monkeypatch.setattr(topic_reader, "STALLED_SECONDS", 0)
    with closing(TopicReader(cluster, TopicSource(topic=topic), "open", lambda *_: None)) as reader:
        assert not any(len(reader.read(0.05).values) for _ in range(3))


def test_a_topic_that_is_made_again_is_read_from_its_start(service, broker, feed, name, topic_ids):
    topic, start = unique("again"), 0
    for stop in (10, 30, 35):  # It ends past where the last one did, and then before.
        broker.produce(broker.topic(name=topic), numbered(start, stop))
        assert (feed(topic)[0], feed(topic)[0]) == (0, 0)
        broker.delete(topic)
        start = stop
    assert stored(service, name) == list(range(35))


def test_a_feed_outlasts_its_topics_absence(service, broker, name, tmp_path):
    broker.produce(topic := broker.topic(), numbered(0, 5))
    command = [*ANABRANCH, "feed", f"kafka://{broker.hosts}/{topic}", "--stream", name, "--url", service.url]
    service.http.put(f"/streams/{name}").raise_for_status()
    with Process(command, tmp_path / "log") as feeder:
        wait_for(lambda: service.status(name)["pending"] == 5, "the first topic")
        broker.delete(topic)
        wait_for(lambda: f'has no topic "{topic}" now. Trying again' in feeder.log.read_text(), "the absence")
        broker.produce(broker.topic(name=topic), numbered(5, 12))
        wait_for(lambda: service.status(name)["pending"] == 12, "the second topic")


def test_csv_and_arrow_topics(service, broker, feed, name):
    lines, tables = broker.topic(), broker.topic()
    broker.produce(lines, [b"0;1,5", b"1;2,5"])
    broker.produce(tables, [bytes(table_bytes(pa.table({"n": [2, 3], "x": [3.5, 4.5]})))])
    feed(lines, "--columns", "n,x", "--separator", ";")
    feed(tables, "--format", "arrow")
    assert stored(service, name, "x") == [1.5, 2.5, 3.5, 4.5]


def test_tls_and_a_password_pass_through_and_a_wrong_one_is_named(service, broker, feed, name, monkeypatch):
    topic = broker.topic()
    broker.produce(topic, numbered(0, 3))
    options = [f"--kafka-option={key}={value}" for key, value in broker.secure_options.items()]
    assert feed(topic, *options, hosts=broker.secure_hosts)[0] == 0
    assert stored(service, name) == [0, 1, 2]
    monkeypatch.setattr("anabranch_connectors.kafka.cluster.TIMEOUT", 2.0)
    status, said = feed(
        topic, *(option.replace(PASSWORD, "mistyped") for option in options), hosts=broker.secure_hosts
    )
    assert (status, "Authentication failed" in said, "mistyped" in said) == (2, True, False), said


@pytest.mark.parametrize(
    ("topic", "options", "cause"),
    [
        ("absent", [], 'no topic "absent"'),
        ("", [], "Name one topic"),
        ("t", ["--start", "yesterday"], '"earliest", "latest" or a time'),
        ("t", ["--format", "avro"], "needs --schema-registry"),
        ("t", ["--kafka-option", "sasl.passwrod=x"], '"sasl.passwrod"'),
    ],
)
def test_mistakes_are_refused_before_a_stream_is_made(service, feed, name, topic, options, cause):
    status, said = feed(topic, *options)
    assert (status, cause in said) == (2, True), said
    assert service.http.get(f"/streams/{name}").status_code == 404


def test_a_misspelt_label_is_refused_before_anything_is_sent(service, broker, feed, name):
    broker.produce(topic := broker.topic(), numbered(0, 3))
    assert feed(topic, "--label", "y")[0] == 2
    assert service.status(name)["pending"] == 0


def test_a_backlog_of_uneven_partitions_is_merged_by_time_in_bounded_memory(broker, cluster, monkeypatch):
    monkeypatch.setattr(topic_reader, "MAX_HELD_BYTES", 0)
    monkeypatch.setattr(topic_reader, "PATIENCE_SECONDS", 120)
    monkeypatch.setattr(topic_reader, "BATCH", 500)
    topic, producer = broker.topic(partitions=4), Producer({"bootstrap.servers": broker.hosts})
    values, now = [b"%1000d" % number for number in range(16_000)], int(1_000 * time.time())
    for number, value in enumerate(values):  # Partition 1 holds only late messages, and 3 holds none.
        producer.produce(
            topic,
            value,
            partition=2 * (number % 9 == 0) + (number > 9_000 and number % 9 > 0),
            timestamp=now + number,
        )
    producer.flush()
    with closing(TopicReader(cluster, TopicSource(topic=topic), "merging", lambda *_: None)) as reader:
        found, held = [], []
        while not reader.caught_up:
            found += reader.read(0.1).values.tolist()
            held.append(len(reader._held.values))
    assert found == values
    assert max(held) < 4_000


def test_a_partition_added_later_is_read_from_its_start(broker, cluster, monkeypatch):
    monkeypatch.setattr(topic_reader, "REFRESH_SECONDS", 0)
    topic = broker.topic()
    with closing(
        TopicReader(cluster, TopicSource(topic=topic, start="latest"), "growing", lambda *_: None)
    ) as reader:
        assert read_all(reader) == []
        cluster.admin.create_partitions([NewPartitions(topic, 2)])[topic].result()
        wait_for(lambda: cluster.topic(topic).partitions == 2, "the partition")
        broker.produce(topic, [b"new"], partition=1)
        assert wait_for(lambda: read_all(reader), "its message") == [b"new"]


def test_a_partition_that_stops_delivering_beside_a_busy_one_is_seen_but_an_idle_one_is_not(
    broker, cluster, monkeypatch
):
    monkeypatch.setattr(topic_reader, "REFRESH_SECONDS", 0)
    monkeypatch.setattr(topic_reader, "STALLED_SECONDS", 0)
    topic = broker.topic(partitions=2)
    with closing(TopicReader(cluster, TopicSource(topic=topic), "stalling", lambda *_: None)) as reader:
        assert not any(len(reader.read(0.05).values) for _ in range(5))
        reader._consumer.pause([TopicPartition(topic, 0)])
        broker.produce(topic, [b"never delivered"])

        def read_the_busy_one():
            broker.produce(topic, [b"busy"], partition=1)
            reader.read(5)

        with pytest.raises(topic_reader.TopicChanged, match="stopped delivering"):
            wait_for(read_the_busy_one, "the stall to be seen", 20)


def test_a_source_names_only_a_topic_that_exists(service, name):
    for source, cause in (({"topic": "absent"}, "no topic"), ({"topic": "t", "hosts": "elsewhere"}, "hosts")):
        refusal = service.http.put(f"/streams/{name}", json={"source": source})
        assert (refusal.status_code, cause in refusal.json()["detail"]) == (422, True)


def test_a_stored_source_and_the_outputs_survive_a_restart(service, broker, cluster, name):
    topic, table = broker.topic(), plant(60)
    values = [json.dumps(record).encode() for record in table.to_pylist()]
    settings = {"source": {"topic": topic}, "outputs": ["labels", "windows", "events"], "group_size": SIZE}
    service.http.put(f"/streams/{name}", json=settings).raise_for_status()
    broker.produce(topic, values[:5_050])
    wait_for(lambda: service.status(name)["records"] == 5_000, "the first records")
    service.kill()
    broker.produce(topic, values[5_050:])
    service.start()
    wait_for(lambda: service.status(name)["records"] == len(table), "the rest", 120)
    assert stored(service, name, "flow") == table["flow"].to_pylist()
    view = stream_view(service.store, name)

    def output(kind, complete):
        """By id, since a message may come twice."""
        found = {}
        with closing(
            TopicReader(cluster, TopicSource(topic=f"{PREFIX}.{kind}"), kind, lambda *_: None)
        ) as reader:
            wait_for(
                lambda: (
                    found.update((each["id"], each) for each in map(json.loads, read_all(reader)))
                    or complete(found)
                ),
                kind,
            )
        return list(found.values())

    labels = output("labels", lambda found: len(found) == len(table))
    assert [each["row"] for each in labels] == list(range(len(table)))
    assert [each["cluster"] for each in labels] == np.concatenate(
        [view.group(index).spaces[0].labels for index in range(60)]
    ).tolist()
    assert labels[7]["record"] | {"time": labels[7]["time"]} == table.to_pylist()[7]
    windows = list(view.windows_from(0))
    told = output(
        "windows", lambda found: any(each["data"]["id"] == windows[-1].id for each in found.values())
    )
    assert len(windows) > 1
    assert [each["data"]["records"] for each in told if not each["data"]["open"]] == [
        window.records for window in windows[:-1]
    ]
    events = view.events()
    assert [each["kind"] for each in output("events", lambda found: len(found) >= len(events))][
        : len(events)
    ] == [event.kind for event in events]
