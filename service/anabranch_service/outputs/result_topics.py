"""Writes streams' labels, windows, incidents and events to Kafka topics: at least once, with stable ids."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

import msgspec
import numpy as np
import structlog

from anabranch.stream.results import OUTLIER
from anabranch_connectors.kafka.cluster import KafkaCluster
from anabranch_connectors.kafka.publisher import Publisher
from anabranch_connectors.queries.view import StreamView
from anabranch_connectors.store import segments
from anabranch_connectors.store.bookmarks import Bookmarks
from anabranch_connectors.store.model import Expired, GroupDetail

PARTITIONS = 6
MAX_MESSAGE_BYTES = 900_000
_STEP_RECORDS, _STEP_EVENTS, _STEP_WINDOWS = 20_000, 1_000, 200

log = structlog.get_logger()
_encode = msgspec.json.Encoder().encode


class Sent(msgspec.Struct):
    """The next group, and the last event, notice and window (with its amendments), that Kafka has."""

    group: int = 0
    event: int = 0
    window: int = 0
    amendments: int = -1
    notice: int = 0


class Outputs:
    def __init__(self, cluster: KafkaCluster, prefix: str) -> None:
        self._cluster, self._prefix = cluster, prefix
        self._created: set[str] = set()
        self._publisher = Publisher(cluster, **{"linger.ms": 5, "compression.type": "lz4"})

    def visit(self, view: StreamView, bookmarks: Bookmarks) -> bool:
        """Sends some of what is new. Returns whether there may be more."""
        if not (wanted := view.info.config.outputs):
            return False
        sent = bookmarks.get("outputs", Sent)
        before = msgspec.structs.astuple(sent)
        makers = {"labels": _labels, "windows": _windows, "incidents": _incidents, "events": _events}
        for output in dict.fromkeys(wanted):
            self._send(output, view.name, makers[output](view, sent))
        if moved := msgspec.structs.astuple(sent) != before:
            bookmarks.put("outputs", sent)
        return moved

    def _send(self, output: str, stream: str, items: Iterable[dict[str, Any]]) -> None:
        topic = f"{self._prefix}.{output}"
        if topic not in self._created:
            self._cluster.ensure_topic(topic, PARTITIONS)
            self._created.add(topic)
        messages = map(_fitted, items)
        while some := list(islice(messages, _STEP_RECORDS)):
            self._publisher.send(topic, stream, some)

    def close(self) -> None:
        self._publisher.close()


def _fitted(item: dict[str, Any]) -> bytes:
    """A message that Kafka would never take must not hold up those behind it."""
    message = _encode(item)
    if len(message) <= MAX_MESSAGE_BYTES:
        return message
    return _encode(
        {key: value for key, value in item.items() if key not in ("data", "record")} | {"too_large": True}
    )


def _labels(view: StreamView, sent: Sent) -> Iterable[dict[str, Any]]:
    groups, count = view.progress().groups, 0
    while sent.group < groups and count < _STEP_RECORDS:
        try:
            group = view.group(sent.group)
        except Expired:
            resume = max(sent.group + 1, segments.first_stored_group(view.storage) or groups)
            log.warning(
                "records left the disk before their labels were sent",
                stream=view.name,
                groups=resume - sent.group,
            )
            sent.group = resume
            continue
        yield from _labelled_records(view, group)
        sent.group, count = sent.group + 1, count + len(group.rows)


def _labelled_records(view: StreamView, group: GroupDetail) -> Iterable[dict[str, Any]]:
    full, *subspaces = group.spaces
    outlier_in: dict[int, list[int]] = {}
    for space in subspaces:
        for index in np.flatnonzero(space.labels == OUTLIER).tolist():
            outlier_in.setdefault(index, []).append(space.id)
    names = [*group.variables, *group.text.column_names]
    texts = [column.to_pylist() for column in group.text.columns]
    times = [group.end_time] * len(group.rows) if group.times is None else group.times.tolist()
    columns = (
        group.rows.tolist(),
        times,
        full.labels.tolist(),
        full.scores.tolist(),
        group.surprises().tolist(),
        group.values.tolist(),
        *texts,
    )
    for index, (row, time, cluster, score, surprise, values, *text) in enumerate(zip(*columns, strict=True)):
        yield {
            "id": f"{view.info.uid}:row:{row}",
            "stream": view.name,
            "row": row,
            "group": group.index,
            "window": group.window,
            "time": time,
            "cluster": cluster,
            "outlier_score": score,
            "surprise": surprise,
            "outlier_subspaces": outlier_in.get(index, ()),
            "record": dict(zip(names, values + text, strict=True)),
        }


def _windows(view: StreamView, sent: Sent) -> Iterable[dict[str, Any]]:
    """Each window as it opens, as it is amended and as it closes, unless it has moved on by now."""
    for window in islice(view.windows_from(sent.window), _STEP_WINDOWS):
        if window.open and (window.id, len(window.amendments)) == (sent.window, sent.amendments):
            return
        stage = f"open:{len(window.amendments)}" if window.open else "closed"
        yield {"id": f"{view.info.uid}:window:{window.id}:{stage}", "stream": view.name, "data": window}
        sent.window, sent.amendments = (
            (window.id, len(window.amendments)) if window.open else (window.id + 1, -1)
        )


def _incidents(view: StreamView, sent: Sent) -> Iterable[dict[str, Any]]:
    for notice in view.notices(sent.notice, _STEP_EVENTS):
        shared = {"stream": view.name, "time": notice.time, "change": notice.kind, "row": notice.row}
        yield {"id": f"{view.info.uid}:notice:{notice.id}", **shared, "data": notice.incident}
        sent.notice = notice.id


def _events(view: StreamView, sent: Sent) -> Iterable[dict[str, Any]]:
    for event in view.events(sent.event, _STEP_EVENTS):
        shared = {"stream": view.name, "time": event.time}
        if event.id > sent.event + 1:
            missed = {"first": sent.event + 1, "last": event.id - 1}
            yield {"id": f"{view.info.uid}:event:{event.id - 1}", "kind": "missed", **shared, "data": missed}
        yield {"id": f"{view.info.uid}:event:{event.id}", "kind": event.kind, **shared, "data": event.data}
        sent.event = event.id
