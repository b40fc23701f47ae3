"""Reading line protocol, remote write and Avro

Values read in one second of CPU time, from bytes to batches, beside the same records as JSON Lines.
A remote write is Prometheus's usual one, of 2,000 samples that each carry their labels, so its JSON Lines
have a sample on each line.
"""

import io
import json
import time

import fastavro
import numpy as np
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient

from anabranch_connectors.config.topics import TopicSource
from anabranch_connectors.ingest.messages import MessageDecoder
from anabranch_connectors.ingest.streams import Ingest
from benchmarks.harness import Row
from testbed.registry import schema_registry
from testbed.remote_write import remote_write

START, VALUES, GOAL = 1_767_225_600, 200_000, "a third"


def rates(values, *readers):
    """The best of five turns each."""
    seconds = np.empty((5, len(readers)))
    for turn, (index, read) in ((turn, one) for turn in range(5) for one in enumerate(readers)):
        start = time.process_time()
        read()
        seconds[turn, index] = time.process_time() - start
    return (values / seconds.min(axis=0)).tolist()


def body(data, content_type=None):
    ingest = Ingest()
    return lambda: ingest.body(data, content_type)


def as_lines(records):
    return "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records).encode()


def row(case, values, ours, json_lines):
    rate, reference = rates(values, ours, json_lines)
    return Row(case, rate, "values/s", "JSON Lines", reference, GOAL)


def rows():
    for width in (5, 40):
        names = [f"sensor_{at}" for at in range(width)]
        table = np.random.default_rng(0).normal(50, 10, (VALUES // width, width)).round(3).tolist()
        fields = [dict(zip(names, values, strict=True)) for values in table]
        records = [{"time": START + at // 10, "host": f"h{at % 10}", **one} for at, one in enumerate(fields)]
        lines = (
            f"plant,host={record['host']} "
            + ",".join(f"{name}={record[name]}" for name in names)
            + f" {record['time']}\n"
            for record in records
        )
        plain = as_lines(records)
        yield row(f"Line protocol, {width} fields", VALUES, body("".join(lines).encode()), body(plain))
        kinds = {"time": "long", "host": "string", **dict.fromkeys(names, "double")}
        schema = {"type": "record", "name": "r", "fields": [{"name": n, "type": t} for n, t in kinds.items()]}
        fastavro.writer(file := io.BytesIO(), schema, records)
        yield row(f"An Avro file, {width} fields", VALUES, body(file.getvalue()), body(plain))
        yield topic_row(f"Avro messages, {width} fields", schema, records, plain.splitlines())
    labels = [
        {
            "__name__": f"node_metric_{at % 25}_total",
            "instance": f"h{at // 200}:9100",
            "job": "node",
            "cpu": str(at // 25 % 8),
        }
        for at in range(2_000)
    ]
    samples = [(one, START * 1_000, at / 7) for at, one in enumerate(labels)]
    plain = as_lines({**one, "time": stamp, "value": value} for one, stamp, value in samples)
    yield row(
        "Remote write", len(samples), body(remote_write(samples), "application/x-protobuf"), body(plain)
    )


def topic_row(case, schema, records, lines):
    with schema_registry() as registry:
        number = SchemaRegistryClient({"url": registry.url}).register_schema("r", Schema(json.dumps(schema)))
        messages, parsed = [], fastavro.parse_schema(schema)
        for record in records:
            fastavro.schemaless_writer(file := io.BytesIO(), parsed, record)
            messages.append(number.to_bytes(5) + file.getvalue())
        avro = MessageDecoder(TopicSource(topic="r", format="avro"), Ingest(), registry.url)
        plain = MessageDecoder(TopicSource(topic="r"), Ingest())
        return row(case, VALUES, lambda: avro.decode(messages), lambda: plain.decode(lines))
