"""`anabranch feed kafka://HOSTS/TOPIC`: reads a topic here, and sends it to a service over HTTP."""

import time
import uuid
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Option

from anabranch import InputError
from anabranch_connectors.config.topics import TopicSource

if TYPE_CHECKING:
    from anabranch_connectors.client.feeding import Feed
    from anabranch_connectors.config.reading import ReadOptions
    from anabranch_connectors.ingest.streams import Ingest
    from anabranch_connectors.kafka.cluster import KafkaCluster
    from anabranch_connectors.kafka.source import TopicFeed
    from anabranch_service.cli.stream_options import StreamOptions

Start = Annotated[
    str,
    Option(
        metavar="WHERE", help="earliest, latest or a time, at the first reading.", rich_help_panel="Kafka"
    ),
]
ColumnNames = Annotated[
    str | None, Option(metavar="A,B", help="The names of a CSV topic's columns.", rich_help_panel="Kafka")
]
Registry = Annotated[
    str | None, Option(metavar="URL", help="For Avro, Protobuf or JSON Schema.", rich_help_panel="Kafka")
]


def find(
    sources: list[str],
    options: "StreamOptions",
    start: str,
    columns: str | None,
    client: list[str] | None,
    registry: str | None,
) -> tuple["KafkaCluster", TopicSource]:
    """Refuses at once what no stream should be made for."""
    from anabranch_connectors.bus.contract import BusUnavailable
    from anabranch_connectors.ingest.messages import check_registry
    from anabranch_connectors.kafka.cluster import KafkaCluster
    from anabranch_service.hosting.setting_types import client_options

    hosts, _, topic = sources[0].removeprefix("kafka://").partition("/")
    if len(sources) > 1 or not hosts or not topic or "@" in hosts:
        raise InputError(
            "Name one topic and nothing else, as in kafka://broker1:9092,broker2:9092/sensors. "
            "A password goes in --kafka-option."
        )
    format = options.format or ("csv" if columns else "json")
    names = [name.strip() for name in columns.split(",")] if columns else None
    source = TopicSource(topic=topic, format=format, columns=names, start=start)
    check_registry(source, registry)
    try:
        cluster = KafkaCluster(hosts, client_options(client or []))
        cluster.existing_topic(topic)
    except (BusUnavailable, ValueError) as error:
        raise InputError(f"{str(error).rstrip('.')}.") from None
    return cluster, source


def send(
    sending: "Feed",
    cluster: "KafkaCluster",
    source: TopicSource,
    options: "ReadOptions",
    to_the_end: bool,
    registry: str | None,
) -> None:
    """Never returns, unless it is to stop at the end of what the topic holds."""
    from anabranch_connectors.client.transport import stream_path
    from anabranch_connectors.kafka.source import TopicFeed

    api, path = sending.api, stream_path(sending.stream)
    reading = f"-{uuid.uuid4().hex[:8]}" if sending.again else ""
    ingest = sending.ingest(options, lenient=True)

    def mark_of(partition: str) -> int:
        return api.json(f"{path}/sources/{partition}")["position"]

    while True:
        api.settled(sending.stream)
        try:
            with closing(
                TopicFeed(cluster, source, ingest, sending.stream, mark_of, reading, registry)
            ) as feed:
                if feed.resumed:
                    sending.say(f'The stream has had part of "{source.topic}", so it goes on from there.')
                _pass_on(sending, feed, ingest, to_the_end)
            api.request("POST", f"{path}/flush", params={"source": feed.name})
            return
        except ConnectionError as error:
            sending.say(f"{str(error).rstrip('.')}. Trying again.")
            time.sleep(1)


def _pass_on(sending: "Feed", feed: "TopicFeed", ingest: "Ingest", to_the_end: bool) -> None:
    described = False
    while not (to_the_end and feed.reader.caught_up):
        batches = feed.read(0.5)
        if not described and (columns := ingest.columns).variables:
            replace(columns, lenient=False).require_asked()  # A misspelt label would be learnt from.
            sending.say(columns.notice())
            described = True
        sending.share(ingest)
        for batch, name in batches:
            for part in sending.pace([batch]):
                sending.post_live(part, name)
        feed.note_sent()
