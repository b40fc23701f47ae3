"""Reads the topic that a stream's settings name onto the bus."""

import threading
from contextlib import closing

from anabranch import InputError
from anabranch_connectors.bus.sender import BusFull
from anabranch_connectors.config.stream import StreamConfig, StreamInfo
from anabranch_connectors.ingest.messages import check_registry
from anabranch_connectors.ingest.streams import Ingest
from anabranch_connectors.kafka.source import TopicFeed
from anabranch_connectors.queries.view import StreamView
from anabranch_service.hosting.runtime import Runtime


def check_topics(runtime: Runtime, config: StreamConfig) -> None:
    """Refuses settings that could never work, while their user is there to be told."""
    if config.source is None and not config.outputs:
        return
    cluster = runtime.topics
    if config.source is None:
        return
    topic, prefix = config.source.topic, runtime.settings.kafka_prefix
    if topic in (f"{prefix}.bus", f"{prefix}.jobs"):
        raise InputError(f'"{topic}" is the service\'s own bus, and cannot be a source.')
    check_registry(config.source, runtime.settings.schema_registry)
    cluster.existing_topic(topic)


def read_source(runtime: Runtime, info: StreamInfo, stopping: threading.Event) -> None:
    """After any error, call it again: it resumes from what the stream has had."""
    assert info.config.source
    storage = runtime.store.storage(info)
    view, saved = StreamView(info, storage), storage.columns()
    ingest = Ingest(info.config.reading, saved)
    with closing(
        TopicFeed(
            runtime.topics,
            info.config.source,
            ingest,
            info.name,
            view.source_position,
            registry=runtime.settings.schema_registry,
        )
    ) as feed:
        while not stopping.is_set():
            if not (batches := feed.read(0.5)):
                continue
            # Saved first, so that a reader that takes over gives each column the role that it had.
            if (learnt := ingest.stored()) != saved:
                storage.save_columns(saved := learnt)
            while not _has_room(runtime, info):
                if stopping.wait(0.05):
                    return
            for batch, source in batches:
                runtime.sender.send(info, batch, source)
            feed.note_sent()


def _has_room(runtime: Runtime, info: StreamInfo) -> bool:
    try:
        runtime.sender.check_room(info)
    except BusFull:
        return False
    return True
