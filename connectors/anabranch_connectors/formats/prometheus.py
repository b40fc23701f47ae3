"""Prometheus's answers to queries, and its exposition text. A record is all of one instance at one time."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from anabranch.errors import InputError
from anabranch_connectors.batches import StatedRole
from anabranch_connectors.config.reading import MAX_DOCUMENT_BYTES
from anabranch_connectors.formats import series
from anabranch_connectors.formats.contract import Content, Format
from anabranch_connectors.formats.json_records import JsonRecords
from anabranch_connectors.records.pieces import Piece, with_roles

_ANSWER = re.compile(rb'\s*+\{.{0,200}?"(?:resultType|errorType)"\s*+:', re.S)
_EXPOSITION = re.compile(rb"\s*+# (?:HELP [a-zA-Z_:][\w:]*[ \n]|TYPE [a-zA-Z_:][\w:]* [a-z]+\s)")

Sample = tuple[float | None, dict[str, str], str, float]
"""Its time, the columns that name its machine, its variable and its value."""


class _AnsweredSeries(msgspec.Struct):
    metric: dict[str, str]
    values: list[tuple[float, str]] = []
    value: tuple[float, str] | None = None


class _Data(msgspec.Struct):
    result: list[_AnsweredSeries]


class _Answer(msgspec.Struct):
    data: _Data | None = None
    error: str = "it holds no data"


def name_series(labels: dict[str, str], by: tuple[str, ...]) -> tuple[dict[str, str], str]:
    """The columns that name a series' machine, and its variable's name."""
    own = {label: value for label, value in labels.items() if label != "__name__"}
    keys, suffix = series.identify(own, by, are_labels=True)
    return keys, labels.get("__name__", "result") + suffix


def _whole(content: Content) -> bytes:
    data = bytearray()
    for chunk in content.chunks:
        data += chunk
        if len(data) > MAX_DOCUMENT_BYTES:
            raise InputError(
                f"it is over {MAX_DOCUMENT_BYTES >> 20} MiB, which is the limit. Ask for less time."
            )
    return bytes(data)


def _read_answer(content: Content) -> Iterator[Piece]:
    samples: list[Sample] = []
    try:
        answer = msgspec.json.decode(_whole(content), type=_Answer)
        for one in answer.data.result if answer.data else ():
            keys, name = name_series(one.metric, content.columns.options.by)
            samples += [
                (time, keys, name, float(value)) for time, value in ([one.value] if one.value else one.values)
            ]
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not Prometheus's answer with a vector or a matrix ({error}).") from None
    if answer.data is None:
        raise InputError(f"Prometheus answered with an error: {answer.error[:200]}.")
    return _pieces(samples, content, {})


def _read_exposition(content: Content) -> Iterator[Piece]:
    from prometheus_client.parser import text_string_to_metric_families

    samples: list[Sample] = []
    counters: dict[str, StatedRole] = {}
    try:
        for family in text_string_to_metric_families(_whole(content).decode()):
            for sample in family.samples:
                keys, name = name_series(
                    {**sample.labels, "__name__": sample.name}, content.columns.options.by
                )
                time = None if sample.timestamp is None else float(sample.timestamp)
                samples.append((time, keys, name, sample.value))
                sums_up = family.type in ("histogram", "summary") and sample.name != family.name
                if family.type == "counter" or sums_up:
                    counters[name] = "counter"
    except (ValueError, IndexError, OverflowError) as error:
        raise InputError(f"it is not Prometheus's exposition text ({str(error)[:200]}).") from None
    return _pieces(samples, content, counters)


def _pieces(samples: Iterable[Sample], content: Content, roles: dict[str, StatedRole]) -> Iterator[Piece]:
    """Without times, a series that comes again starts the next scrape."""
    records: dict[tuple[Any, ...], dict[str, Any]] = {}
    scrapes: dict[tuple[str, ...], int] = {}
    for time, keys, name, value in samples:
        machine = tuple(keys.values())
        scrape = scrapes[*machine, name] = 0 if time else scrapes.get((*machine, name), -1) + 1
        record = records.setdefault(
            (time or 0, scrape, machine), {series.TIME: time, **keys} if time else dict(keys)
        )
        record[name] = value
    in_order = (records[place] for place in sorted(records))
    pieces = JsonRecords(content.columns).from_values(enumerate(in_order, 1))
    return with_roles(pieces, {series.TIME: "time", series.SOURCE: "key", **roles})


QUERY_ANSWER = Format(read=_read_answer, recognises=lambda content: _ANSWER.match(content.head))
EXPOSITION = Format(read=_read_exposition, recognises=lambda content: _EXPOSITION.match(content.head))
