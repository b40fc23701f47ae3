"""A seeded mutation fuzzer for the parsers that are our own.

A parser may read damaged input or refuse it with an `InputError`. Anything else is a fault. A case depends
only on its parser and its number, so `run_case` repeats it.
"""

import math
import signal
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import pyarrow as pa
import xarray as xr

from anabranch import InputError
from anabranch.fields import like_input, scalar_fields, vector_field
from anabranch_connectors.config.reading import ReadOptions
from anabranch_connectors.config.topics import TopicSource
from anabranch_connectors.fields import open_fields
from anabranch_connectors.formats.remote_write import MEDIA_TYPE
from anabranch_connectors.ingest.messages import MessageDecoder
from anabranch_connectors.ingest.streams import Ingest
from testbed import field_samples
from testbed import fuzz_samples as samples

HANG_SECONDS = 5
"""Of CPU time, for a case of well under a megabyte."""
_TOKENS = [
    *"\n\r\t\0\x0b\x1c\x1f\xa0 ,;:.=\"'{}[]()#%@\\/+-*^0eiuxTZé\uff19٣²",
    *(
        "",
        "\n\n",
        ",,,",
        "**",
        "null",
        "true",
        "NaN",
        "-inf",
        "1e999",
        "1e308",
        "1e-320",
        "0x1f",
        "0000",
        "24:00",
    ),
    *("CET", "UTC+99", "Mar", "year", "time", "source", "name", "value", "host", "\\ud800", "\\x"),
    *("9" * 20, "9" * 400, " " * 3_000, "(" * 500, "[" * 2_000, "a " * 2_000),
]
_OPTIONS: list[dict[str, Any]] = [
    *[{}] * 10,
    *({"time": name} for name in ("0", "time")),
    *({"by": (name,)} for name in ("host", "time", "name")),
    *({"header": has_header} for has_header in (False, True)),
    {"timezone": "Europe/Berlin"},
    {"date_order": "ymd"},
    {"decimal": ","},
    {"separator": " "},
    {"label": "-1"},
    {"missing": ("0",)},
    {"long": "name,value"},
]


class Hang(KeyboardInterrupt):
    """No reader catches an interrupt."""


def damaged(random: Random, sound: Sequence[str | bytes]) -> bytes:
    """One of the samples, after a few random edits."""

    def pick(texts: Sequence[str | bytes]) -> bytes:
        text = random.choice(texts)
        return text.encode() if isinstance(text, str) else text

    data = pick(sound)
    for _ in range(random.choice([0, 1, 1, 2, 3, 8])):
        # Headers decide the most, so edits favour the start.
        at, kind = random.randint(0, min(len(data), random.choice([60, 200, len(data)]))), random.random()
        if kind < 0.02:  # shows work that grows with the square of a length
            data = (
                data[:at]
                + random.choice([data[at : at + 1], data[at : at + 4], pick(_TOKENS)[:2]]) * 15_000
                + data[at:]
            )
        elif kind < 0.55:
            data = data[:at] + pick(_TOKENS) + data[at + random.choice([0, 0, 1, 2, 9, 40]) :]
        elif kind < 0.7:
            data = data.replace(data[at : at + random.choice([1, 2, 4])] or b"1", pick(_TOKENS), 12)
        elif kind < 0.85:
            other = pick(sound)
            data = data[:at] + other[random.randrange(len(other)) :][:300]
        else:
            data = data[:at] + random.randbytes(1) + data[at + 1 :]
    return data


def _records(sound: Sequence[str | bytes], formats: Sequence[str], random: Random) -> None:
    """One or two inputs of a stream, as bodies or as a topic's messages. Every record must keep its place."""
    options, stored, format = random.choice(_OPTIONS), None, random.choice(formats)
    for _ in range(random.choice([1, 1, 2])):
        ingest = Ingest(ReadOptions(**options, format=random.choice([None, None, format])), stored)
        data, media_type = damaged(random, sound), None
        if sound is samples.WRITE_REQUESTS:
            data, media_type = pa.compress(data, "snappy", asbytes=True), MEDIA_TYPE
        if random.random() < 0.15:
            messages = [data, *data.splitlines()[:6], None]
            decoded = MessageDecoder(TopicSource(topic="t", format=format), ingest).decode(messages)
            assert set(decoded.messages) == set(range(len(messages)))
            assert len(decoded.messages) == (batches := decoded.batches)[-1].stop
        else:
            try:
                batches = ingest.body(data, media_type)
            except InputError as error:
                str(error).encode()
                continue
        assert [batch.start for batch in batches] == [0, *(batch.stop for batch in batches[:-1])]
        assert all(len(batch.record_positions()) == len(batch.table) for batch in batches)
        stored = ingest.stored()
        ingest.columns.notice().encode()


def _prometheus(random: Random) -> None:
    if random.random() < 0.4:
        _records(samples.WRITE_REQUESTS, ["remote-write"], random)
    else:
        _records(samples.PROMETHEUS_TEXTS, ["prometheus", "prometheus-json"], random)


def _piv(random: Random) -> None:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "field.txt")).write_bytes(damaged(random, samples.PIV))
        try:
            vector_field(open_fields(path)).read("u")
        except InputError as error:
            if error.__cause__:  # a traceback, which `open_fields` has put into words
                raise error.__cause__ from None


@cache
def _datasets() -> list[xr.Dataset]:
    globe = field_samples.globe([0.0, 1, 2]).expand_dims(time=[20200131.0, 20200201.0])
    solid = field_samples.plane(units="m/s").expand_dims(depth=[0.0, 5])
    return [
        field_samples.wrf(),
        field_samples.roms(),
        field_samples.nemo()[1],
        globe,
        solid.assign(w=solid.u, crs=0),
    ]


def _attributes(random: Random) -> None:
    dataset = random.choice(_datasets()).copy(deep=True)
    for key in random.choices(["units"] * 8 + list(samples.ATTRIBUTES), k=random.randint(1, 4)):
        text = damaged(random, samples.ATTRIBUTES[key]).decode(errors="replace")
        holder = random.choice([dataset, *dataset.variables.values()])
        holder.attrs[key] = random.choice([text] * 6 + [1, np.nan, np.arange(3.0)])
    if "Times" in dataset and random.random() < 0.3:
        dataset["Times"] = ("Time", np.array([damaged(random, ["2024-05-01_00:00:00"]), b"2024-05-02"]))
    with suppress(InputError):
        fields = (
            vector_field(dataset, keep=("time", "z")) if random.random() < 0.6 else scalar_fields(dataset)
        )
        name = fields.names[0]
        fields.weights()
        like_input(fields.result({"copy": (fields.data[name].dims, fields.read(name))}))


PARSERS: dict[str, Callable[[Random], None]] = {
    "Line protocol": partial(_records, samples.LINE_PROTOCOL, ["line-protocol"]),
    "Prometheus's formats": _prometheus,
    "ARFF, Zeek and InfluxDB's CSV": partial(
        _records, samples.DECLARED_TABLES, ["arff", "zeek", "influx-csv"]
    ),
    "Tables of text": partial(_records, samples.TABLES, ["csv", "csv", "kdd99"]),
    "JSON": partial(_records, samples.JSON, ["json"]),
    "PIV tables": _piv,
    "Units and other attributes": _attributes,
}


def run_case(parser: str, number: int) -> None:
    with warnings.catch_warnings(action="ignore"):
        PARSERS[parser](Random(number))


@dataclass
class FuzzRun:
    """`faults` has the first case of each kind of error, by the line of ours that it came from."""

    cases: int = 0
    cpu_seconds: float = 0.0
    faults: dict[str, int] = field(default_factory=dict)


def _hang(*_: object) -> None:
    raise Hang


def fuzz(parser: str, seconds: float = math.inf, first_case: int = 0, cases: float = math.inf) -> FuzzRun:
    """Runs cases in order for that much CPU time, or that many. Call it from the main thread."""
    run, start = FuzzRun(), time.process_time()
    former = signal.signal(signal.SIGVTALRM, _hang)
    while time.process_time() < start + seconds and run.cases < cases:
        signal.setitimer(signal.ITIMER_VIRTUAL, HANG_SECONDS)
        try:
            run_case(parser, first_case + run.cases)
        except (Exception, Hang) as error:
            frames = traceback.extract_tb(error.__traceback__)[: -1 if isinstance(error, Hang) else None]
            ours = [frame for frame in frames if "site-packages" not in frame.filename and frame.line][-1]
            place = f"{type(error).__name__} at {Path(ours.filename).name}:{ours.lineno}"
            run.faults.setdefault(place, first_case + run.cases)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        run.cases += 1
    signal.signal(signal.SIGVTALRM, former)
    run.cpu_seconds = time.process_time() - start
    return run
