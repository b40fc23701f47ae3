"""Prometheus, InfluxDB's client and a schema registry's serializers, each as it comes."""

import json
from contextlib import closing
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from confluent_kafka import Producer
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, timestamp_pb2
from influxdb_client import InfluxDBClient, Point
from influxdb_client.client.write_api import SYNCHRONOUS
from influxdb_client.rest import ApiException

from anabranch_connectors.config.topics import TopicSource
from anabranch_connectors.ingest.messages import MessageDecoder
from anabranch_connectors.ingest.streams import Ingest
from anabranch_connectors.queries.streams import stream_view
from testbed.faults import as_csv
from testbed.kafka import unique
from testbed.offline import machine
from testbed.prometheus import monitoring
from testbed.registry import schema_registry
from testbed.remote_write import REMOTE_WRITE_HEADERS, remote_write
from testbed.service import Service, anabranch
from testbed.waiting import wait_for

T = 1_767_225_600


@pytest.fixture(scope="module")
def registry():
    with schema_registry() as registry:
        yield registry


@pytest.fixture(scope="module")
def service(tmp_path_factory, broker, registry):
    options = "--topics-kafka", broker.hosts, "--schema-registry", registry.url
    with Service(tmp_path_factory.mktemp("integrations"), *options) as service:
        yield service
    assert "Traceback" not in service.log.read_text()


def column(service, name, variable):
    service.http.post(f"/streams/{name}/flush")
    service.settled(name)
    view = stream_view(service.store, name)
    groups = [group for group in map(view.group, range(view.status().groups)) if variable in group.variables]
    values = (
        value for group in groups for value in group.values[:, group.variables.index(variable)].tolist()
    )
    return [value for value in values if value == value]


def test_influxdbs_client_writes_unchanged_and_a_retry_counts_once(service, name, monkeypatch):
    points = [Point("pump").tag("host", "h1").field("flow", at % 7).time(T + at, "s") for at in range(100)]
    with InfluxDBClient(service.url, "unused", org="any", enable_gzip=True) as client:
        assert client.ping()
        writer = client.write_api(SYNCHRONOUS)
        for moment in (T, T + 60):  # gzip's header holds it
            monkeypatch.setattr("gzip.time", SimpleNamespace(time=lambda moment=moment: moment))
            writer.write(name, record=points, write_precision="s")
        with pytest.raises(ApiException, match="not line protocol") as refused:
            writer.write(name, record="pump flow")
    assert refused.value.status == 422
    assert column(service, name, "pump.flow") == [at % 7 for at in range(100)]
    assert service.status(name)["duplicates"] == 100


def test_remote_write_takes_metadata_counts_a_retry_once_and_refuses_what_is_bad(service, name):
    def post(body):
        return service.http.post(f"/streams/{name}/records", content=body, headers=REMOTE_WRITE_HEADERS)

    body = remote_write(
        [({"__name__": "load", "instance": "h1"}, (T + at) * 1000, at % 7) for at in range(100)]
    )
    assert [post(one).status_code for one in (remote_write([], [b"load"]), body, body, body[:50])] == [
        200,
        200,
        200,
        422,
    ]
    assert column(service, name, "load") == [at % 7 for at in range(100)]


def test_prometheus_feeds_a_stream_and_an_incident_reaches_alertmanager(service, tmp_path):
    only = "--collector.disable-defaults", "--collector.cpu", "--collector.loadavg"
    with monitoring(tmp_path, service, "250ms", only) as alerts:
        service.http.post("/streams/boiler/records", content=as_csv(machine(3_000), header=True))
        service.http.post("/streams/boiler/records", content=as_csv(machine(20, 3_000, 10), header=True))
        wait_for(lambda: any(alert.get("stream") == "boiler" for alert in alerts()), "Alertmanager", 120)

        def rates():
            return service.http.get("/streams/hosts").json().get("shape", {}).get("rates", [])

        user = "node_cpu_seconds_total{cpu=0,mode=user}"
        wait_for(lambda: user in rates() and service.status("hosts")["pending"] >= 30, "the counter", 120)
    assert 0 <= column(service, "hosts", user)[-1] < 2  # seconds for each second, not since the start
    assert "node_load1" in set(service.status("hosts")["variables"]) - set(rates())
    assert service.status("hosts")["rejected"] == 0


def avro(registry, fields):
    schema = {
        "type": "record",
        "name": "reading",
        "fields": [{"name": name, "type": "double"} for name in fields],
    }
    schema["fields"].append({"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}})
    return AvroSerializer(registry, json.dumps(schema))


def json_schema(registry, fields):
    schema = {"title": "reading", "type": "object", "required": fields}
    return JSONSerializer(
        json.dumps(schema), registry, lambda record, _: record | {"at": record["at"].isoformat()}
    )


def protobuf(registry, fields):
    """Its message is the second of its file, so that the message's place in the file counts."""
    file = descriptor_pb2.FileDescriptorProto(name="plant.proto", package="plant", syntax="proto3")
    file.dependency.append("google/protobuf/timestamp.proto")
    file.message_type.add(name="Other")
    message = file.message_type.add(name="Reading")
    message.field.add(name="at", number=1, type="TYPE_MESSAGE", type_name=".google.protobuf.Timestamp")
    for number, name in enumerate(fields, 2):
        message.field.add(name=name, number=number, type="TYPE_DOUBLE")
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    pool.Add(file)
    kind = message_factory.GetMessageClass(pool.FindMessageTypeByName("plant.Reading"))
    serialize = ProtobufSerializer(kind, registry)
    return lambda record, context: serialize(kind(**record), context)


def messages(serializer, registry, topic):
    """Sixty records, whose schema gains a field half way."""
    for start, fields in ((0, ["flow"]), (30, ["flow", "heat"])):
        serialize = serializer(SchemaRegistryClient({"url": registry.url}), fields)
        for at in range(start, start + 30):
            record = {"at": datetime.fromtimestamp(T + at, UTC), **dict.fromkeys(fields, float(at % 7))}
            yield serialize(record, SerializationContext(topic, "value"))


@pytest.mark.parametrize(
    ("format", "serializer", "reader"),
    [("avro", avro, "feed"), ("protobuf", protobuf, "service"), ("json", json_schema, "feed")],
)
def test_a_topic_is_read_through_its_schemas_change(
    service, broker, cluster, registry, name, format, serializer, reader
):
    cluster.ensure_topic(topic := unique(format), 1)
    with closing(Producer({"bootstrap.servers": broker.hosts})) as producer:
        for message in (*messages(serializer, registry, topic), b"\0\0\0\1\0{", b"plain text"):
            producer.produce(topic, message)
        producer.flush()
    if reader == "feed":
        options = "--format", format, "--schema-registry", registry.url, "--url", service.url, "--wait"
        fed = anabranch("feed", f"kafka://{broker.hosts}/{topic}", "--stream", name, *options)
        assert fed.returncode == 0, fed.stderr
    else:
        service.http.put(
            f"/streams/{name}", json={"source": {"topic": topic, "format": format}}
        ).raise_for_status()
    wait_for(lambda: service.status(name)["rejected"] == 2, "the last messages", 120)
    assert column(service, name, "flow") == [at % 7 for at in range(60)]
    assert column(service, name, "heat") == [at % 7 for at in range(30, 60)]
    assert (service.status(name)["time_column"], service.status(name)["start_time"]) == ("at", T)
    assert "no schema 256" in service.http.get(f"/streams/{name}/rejected").json()["items"][0]["cause"]


@pytest.mark.parametrize("fault", ["down", "a wrong path"])
def test_no_message_is_set_aside_for_a_fault_of_the_registry(registry, monkeypatch, fault):
    written = list(messages(avro, registry, "waiting"))
    url = registry.url + "/elsewhere" * (fault != "down")
    decoder = MessageDecoder(TopicSource(topic="waiting", format="avro"), Ingest(), url)
    monkeypatch.setattr(registry, "down", fault == "down")
    with pytest.raises(ConnectionError, match="schema registry"):
        decoder.decode(written)
