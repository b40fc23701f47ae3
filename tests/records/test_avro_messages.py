"""Avro messages give the same records, whether they are decoded together or one by one."""

import io
import json
from random import Random

import fastavro
import pytest
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient

from anabranch_connectors.config.topics import TopicSource
from anabranch_connectors.ingest import flat_avro
from anabranch_connectors.ingest.messages import MessageDecoder
from anabranch_connectors.ingest.schema_registry import SchemaRegistry
from anabranch_connectors.ingest.streams import Ingest
from testbed.registry import schema_registry

FLAT = {
    "at": {"type": "long", "logicalType": "timestamp-millis"},
    "pump": {"type": "string", "avro.java.string": "String"},
    "flow": ["null", "double"],
    "heat": ["float", "null"],
    "starts": "int",
    "on": "boolean",
}


@pytest.fixture(scope="module")
def url():
    with schema_registry() as registry:
        yield registry.url


def messages(url, kinds=FLAT, **more):
    schema = {"type": "record", "name": "r", "fields": [{"name": n, "type": t} for n, t in kinds.items()]}
    number = SchemaRegistryClient({"url": url}).register_schema("r", Schema(json.dumps(schema)))
    written = []
    for row in range(8):
        record = {"at": 1_767_225_600_500 + 1000 * row, "pump": f"é{row}", "flow": row / 7 or None}
        record |= {"heat": row + 0.1, "starts": -row, "on": row % 2 == 1, **more}
        fastavro.schemaless_writer(file := io.BytesIO(), schema, record)
        written.append(number.to_bytes(5) + file.getvalue())
    return written


def decoded(url, *batches):
    decoder, found = MessageDecoder(TopicSource(topic="t", format="avro"), Ingest(), url), []
    for values in batches:
        for batch in decoder.decode(values).batches:
            found.append((repr(batch.table.to_pylist()), batch.roles, batch.rejected))
    return found


def test_only_a_flat_schema_is_decoded_together(url):
    registry, flat = SchemaRegistry(url), messages(url)
    listed = messages(url, FLAT | {"more": {"type": "array", "items": "int"}}, more=[1])
    for message in (flat[0], listed[0]):
        registry.as_json(message)
    assert registry.at_once(flat).table["starts"].to_pylist() == [-row for row in range(8)]
    assert registry.at_once(listed) is None
    assert registry.at_once([*flat, listed[0]]) is None


def test_torn_long_and_empty_messages_spoil_no_other(url, monkeypatch):
    sound, random = messages(url), Random(0)
    batches = [sound, sound, [*sound, None], [b"", *sound]]
    for row in [*range(8)] * 4:
        torn = random.choice([sound[row][: random.randrange(len(sound[row]))], sound[row] + b"\0\1"])
        batches.append([*sound[:row], torn, *sound[row + 1 :]])
    together = decoded(url, *batches)
    monkeypatch.setattr(flat_avro, "find_spec", lambda name: None)
    for ours, alone in zip(together, decoded(url, *batches), strict=True):
        assert ours == alone
