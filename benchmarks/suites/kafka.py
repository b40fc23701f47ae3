"""On Kafka, beside Quix Streams

One JSON record a message, in topics of six partitions on a local Apache Kafka 4. KDD99 is every fourth
group of the 10% file, with its 41 fields. The other records are random, with six decimals. CPU time is that
of whole processes, with their threads, and never the broker's. Reading is the best of three passes:
Anabranch makes typed columns, and Quix Streams hands each record to a function that counts it. The whole
path adds up the relay, the processor and Redis, with every commit synced to disk. Against it, Quix Streams
log-scales every tenth group of those records for River's DBSTREAM, tuned on the labels, and stores nothing.
Arrow chunks are timed in the processor, from a backlog, and are the best of three passes: the system's time
for writing files varies several-fold on a virtual machine. Delay runs from when a group's last record is
due to be sent until its event arrives over HTTP, for 400 groups at 50,000 records a second, with all
processes on two cores. Those records have 40 variables by HTTP, and are KDD99's from the topic. At that
pace each group is a commit of its own, so the costs of that run are the higher ones.

The last rows take shapes of the `interfaces` suite through Kafka, by the wall clock, from the Python client
and as a topic of JSON that holds the first 4,000,000 values, or 200,000 records. Their floors are that
suite's, with Kafka's own client for the first synced write: it carries the values, or reads the topic.
"""

import math
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import filterfalse, islice
from pathlib import Path

import msgspec
import numpy as np
import psutil
import pyarrow as pa
from confluent_kafka import Message, Producer, TopicPartition
from confluent_kafka.admin import OffsetSpec
from pyarrow import json
from quixstreams import Application
from river.cluster import DBSTREAM

from anabranch.stream.engine import warm_up
from anabranch_connectors.bus.contract import MAX_MESSAGE_BYTES
from anabranch_connectors.client import Client
from anabranch_connectors.config.reading import ReadOptions
from anabranch_connectors.config.topics import TopicSource
from anabranch_connectors.ingest.reader import Reader
from anabranch_connectors.ingest.streams import Ingest
from anabranch_connectors.kafka.cluster import KafkaCluster
from anabranch_connectors.kafka.source import TopicFeed
from anabranch_connectors.queries.streams import stream_view
from benchmarks.floors import GOAL, shapes, stored_in
from benchmarks.harness import Row, best_seconds
from benchmarks.serving import blocks, bodies, event_delays, packed, post, warmed
from testbed.data import KDD99, data_folder
from testbed.deployment import Deployment
from testbed.kafka import Broker, unique
from testbed.waiting import wait_for

PARTITIONS, PACED_GROUPS = 6, 400
UNIT = "records/CPU s"


def rows():
    warm_up()
    table = every(
        4,
        pa.concat_tables(
            batch.table for batch in Reader([data_folder() / KDD99], ReadOptions(format="kdd99"))
        ),
    )
    table = table.drop_columns("label")
    messages = as_messages(table)
    with tempfile.TemporaryDirectory() as name, Broker(Path(name) / "broker") as broker:
        topic = filled(broker, messages)
        yield reading("KDD99", broker, topic, len(messages), "2 times")
        for fields, count in ((41, 60_000), (4, 150_000)):
            values = np.random.default_rng(0).normal(size=(fields, count)).round(6)
            others = as_messages(pa.table({f"sensor_{index}": column for index, column in enumerate(values)}))
            yield reading(
                f"{fields} random fields", broker, filled(broker, others), count, "2 times" * (fields > 4)
            )
        sample = every(10, table)
        peer = quix(broker, filled(broker, as_messages(sample)), len(sample), dbstream(table))
        with Deployment(Path(name) / "deployment", broker.hosts) as deployment:
            web = warmed(deployment.web)
            ours = whole_path(web, topic, len(messages))
            yield Row(
                "KDD99 as JSON: decoded, clustered and stored",
                ours,
                UNIT,
                "Quix and DBSTREAM",
                peer,
                "5 times",
            )
            yield from arrow_chunks(web, table)
            yield from delays(web, broker, messages)
            yield from beside_floors(web, broker)
            yield labels_out(deployment, broker)


def every(step, table):
    return table.filter(np.arange(len(table)) // 1_000 % step == 0)


def as_messages(table):
    """Whole numbers are written without a decimal point, as in the file."""
    for index, column in enumerate(table.columns):
        if column.type == pa.float64() and not (column.to_numpy() % 1).any():
            table = table.set_column(index, table.column_names[index], column.cast(pa.int64()))
    return [msgspec.json.encode(record) for record in table.to_pylist()]


def filled(broker, messages):
    topic, now = broker.topic(PARTITIONS), int(1_000 * time.time()) - len(messages)
    producer = Producer(
        {"bootstrap.servers": broker.hosts, "queue.buffering.max.messages": 0, "linger.ms": 20}
    )
    for index, message in enumerate(messages):
        producer.produce(topic, message, partition=index % PARTITIONS, timestamp=now + index)
    producer.flush()
    return topic


def reading(case, broker, topic, count, goal):
    ours = max(anabranch(broker, topic, count) for _ in range(3))
    theirs = max(quix(broker, topic, count) for _ in range(3))
    return Row(f"{case} as JSON: read and decoded", ours, UNIT, "Quix Streams", theirs, goal)


def anabranch(broker, topic, count):
    with closing(
        TopicFeed(KafkaCluster(broker.hosts), TopicSource(topic=topic), Ingest(), "benchmark", lambda _: 0)
    ) as feed:
        start, read = time.process_time(), 0
        while read < count:
            read += sum(len(batch.table) for batch, _ in feed.read(0.5))
        return count / (time.process_time() - start)


def quix(broker, topic, count, learn=None):
    """Timed from its first record to its last."""
    with tempfile.TemporaryDirectory() as state:
        app = Application(
            broker.hosts,
            consumer_group=unique("quix"),
            auto_offset_reset="earliest",
            loglevel=None,
            state_dir=state,
        )
        seen, marks = 0, []

        def note(_record):
            nonlocal seen
            seen += 1
            if seen in (1, count):
                marks.append(time.process_time())
                if seen == count:
                    app.stop()

        frame = app.dataframe(app.topic(topic, value_deserializer="json"))
        (frame.update(learn) if learn else frame).update(note)
        app.run()
    return count / (marks[1] - marks[0])


def dbstream(table):
    model = DBSTREAM(clustering_threshold=1.3, fading_factor=1e-3, cleanup_interval=100)
    numeric = [name for name in table.column_names if table[name].type == pa.float64()]
    spans = {name: math.log1p(table[name].to_numpy().max()) or 1.0 for name in numeric}

    def learn(record):
        scaled = {name: math.log1p(record[name]) / span for name, span in spans.items()}
        model.learn_one(scaled)
        model.predict_one(scaled)

    return learn


def cpu_seconds(*processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def reaches(web, stream, records):
    view = stream_view(web.store, stream)
    wait_for(lambda: (now := view.progress()).records + now.waiting >= records, stream)


def whole_path(web, topic, count):
    """The first pass loads the relay's code, and is not timed."""
    processes = [web.children()[name] for name in ("relay", "processor", "redis")]
    for stream in ("first", "second"):
        start = cpu_seconds(*processes)
        web.http.put(f"/streams/{stream}", json={"source": {"topic": topic}}).raise_for_status()
        reaches(web, stream, count)
        seconds = cpu_seconds(*processes) - start
        web.http.delete(f"/streams/{stream}")
    return count / seconds


def arrow_chunks(web, kdd99):
    numeric = kdd99.select([name for name in kdd99.column_names if kdd99[name].type == pa.float64()])
    cases = (
        ("KDD99's numbers", numeric, 4_000, 500_000),
        ("40 variables in 10 subspaces", blocks(100_000), 2_000, 300_000),
        ("40 variables in 10 subspaces", blocks(10_000), 50, 50_000),
    )
    for number, (case, table, size, count) in enumerate(cases):
        rounds = [packed(table.slice(start, size)) for start in range(0, len(table) - size + 1, size)]
        ready = [msgspec.msgpack.decode(body) for body, _ in islice(bodies(rounds), count // size)]
        passes = [backlog(web, f"chunks-{number}-{turn}", ready, count) for turn in range(3)]
        rates, stored = [count / seconds for seconds, _ in passes], passes[0][1]
        goal = "400,000" * (size > 50)
        yield Row(f"Arrow chunks of {size:,}: {case}", max(rates), UNIT, "its slowest pass", min(rates), goal)
        if size > 50:
            sent = sum(len(chunk.table) for each in rounds for chunk in each) / (size * len(rounds))
            yield Row(f"{case}: one record on disk", stored / count, "bytes", "on the bus", sent)


def backlog(web, stream, ready, count):
    """The processor's CPU seconds for these chunks, and the bytes that it stores."""
    processor = web.children()["processor"]
    processor.suspend()  # For less than its session, so that it has a backlog and no idle time.
    for start in range(0, len(ready), 20):
        post(
            web,
            stream,
            msgspec.msgpack.encode([chunk for each in ready[start : start + 20] for chunk in each]),
        )
    start = cpu_seconds(processor)
    processor.resume()
    reaches(web, stream, count)
    seconds = cpu_seconds(processor) - start
    stored = sum(path.stat().st_size for path in stream_view(web.store, stream).storage.folder.iterdir())
    web.http.delete(f"/streams/{stream}")
    return seconds, stored


def delays(web, broker, messages):
    children = web.children() | {"broker": psutil.Process(broker.process.pid)}
    processes = {name: children[name] for name in ("web", "relay", "broker", "processor", "redis")}
    web.http.put("/streams/posted")
    requests = islice(bodies([packed(blocks(1_000, seed=seed)) for seed in range(50)]), PACED_GROUPS)
    by_http = [partial(post, web, "posted", body) for body, _ in requests]

    topic, producer = broker.topic(PARTITIONS), Producer({"bootstrap.servers": broker.hosts, "linger.ms": 2})
    web.http.put("/streams/produced", json={"source": {"topic": topic}})

    def produce(start):
        for message in messages[start % 100_000 : start % 100_000 + 500]:
            producer.produce(topic, message)
        producer.poll(0)

    for start in range(0, 10_000, 500):
        produce(start)
    reaches(web, "produced", 10_000)
    by_topic = [partial(produce, start) for start in range(0, 1_000 * PACED_GROUPS, 500)]
    for case, stream, sendings in (
        ("Arrow by HTTP", "posted", by_http),
        ("JSON from a topic", "produced", by_topic),
    ):
        start = {name: cpu_seconds(process) for name, process in processes.items()}
        median, worst = event_delays(web, stream, sendings, PACED_GROUPS)
        yield Row(f"{case}: delay to a group's event, median", median, "ms")
        yield Row(f"{case}: delay to a group's event, p99", worst, "ms", goal="under 100 ms")
        for name, process in processes.items():
            if name != ("relay" if stream == "posted" else "web"):
                cost = (cpu_seconds(process) - start[name]) * 1_000 / PACED_GROUPS
                yield Row(f"{case}, paced: cost in {name}", cost, "CPU s/million records")
    producer.flush()


def beside_floors(web, broker):
    with Client(web.url) as client:
        for shape in islice(shapes(), 1, 5):
            ours = stored_in(client, shape, partial(client.send, records=shape.table))
            floor = shape.method_seconds + shape.synced_seconds + carried(broker, shape.values.tobytes())
            yield Row(f"Python client: {shape.name}", ours, "s", "its floor", floor, GOAL)

            head = replace(shape, values=shape.values[: min(200_000, 4_000_000 // shape.values.shape[1])])
            topic, count = filled(broker, as_messages(head.table)), len(head.values)

            def read(stream, topic=topic, count=count):
                client.configure(stream, source={"topic": topic})
                reaches(web, stream, count)

            parse = best_seconds(partial(parsed, broker, topic, count), 2)
            floor = head.method_seconds + head.synced_seconds + parse
            yield Row(
                f"JSON topic: {shape.name}", stored_in(client, head, read), "s", "its floor", floor, GOAL
            )


def labels_out(deployment, broker):
    web, table, topic = deployment.web, blocks(100_000), f"{deployment.prefix}.labels"
    cluster, producer = (
        KafkaCluster(broker.hosts),
        Producer({"bootstrap.servers": broker.hosts, "compression.type": "lz4"}),
    )
    partitions = range(cluster.ensure_topic(topic, PARTITIONS).partitions)
    post(web, "labelled", next(bodies([packed(table)]))[0])
    web.settled("labelled")

    def write():
        web.http.put("/streams/labelled", json={"outputs": ["labels"]}).raise_for_status()
        wait_for(
            lambda: sum(cluster.offsets(topic, partitions, OffsetSpec.latest()).values()) >= len(table), topic
        )

    def bare():
        for values in np.array(table).tolist():
            producer.produce(topic, msgspec.json.encode(dict(zip(names, values, strict=True))), "bare")
        producer.flush()

    names = table.column_names
    seconds, floor = best_seconds(write, 1), best_seconds(bare, 1)
    return Row("100,000 labelled records to a topic", seconds, "s", "msgspec and Kafka's client", floor, GOAL)


def carried(broker, data):
    """Seconds to get the bytes into a topic, and out again."""
    topic, producer = broker.topic(1), Producer({"bootstrap.servers": broker.hosts, "linger.ms": 0})
    messages = [data[start : start + MAX_MESSAGE_BYTES] for start in range(0, len(data), MAX_MESSAGE_BYTES)]

    def carry():
        for message in messages:
            producer.produce(topic, message)
        producer.flush()
        consumed(broker, topic, len(messages), 1)

    return best_seconds(carry, 1)


def consumed(broker, topic, count, partitions=PARTITIONS):
    with closing(KafkaCluster(broker.hosts).consumer(unique("floor"), "error")) as consumer:
        consumer.assign([TopicPartition(topic, partition, 0) for partition in range(partitions)])
        values = []
        while len(values) < count:
            values += filter(
                None, map(Message.value, filterfalse(Message.error, consumer.consume(3_000, 0.01)))
            )
    return values


def parsed(broker, topic, count):
    return json.read_json(pa.BufferReader(b"\n".join(consumed(broker, topic, count))))
