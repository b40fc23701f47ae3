"""Queries, exports and start-up, beside their floors

The streams are those of the `interfaces` suite, in the embedded service. Each route is asked of every stream,
and its row is of the stream on which it is furthest above its floor. Each figure is the best of ten. The
floor is a bare FastAPI route that sends the same answer from a file, and the answer's parse and encoding by
msgspec or pyarrow. Where the answer needs one of the library's functions (a graph, blame, agreement), the
floor has that call too, on values in memory. Those of `/clusters` and `/agreement` have the decoding of the
groups that they describe. No floor has any read from Redis. A command's floor is a process that only imports
what it must.
"""

import re
import sys
import tempfile
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from anabranch.stream import explain, scores
from anabranch.stream.engine import warm_up
from anabranch.stream.results import OUTLIER
from anabranch_connectors.client import Client
from anabranch_connectors.queries.streams import stream_view
from anabranch_connectors.store import segments
from benchmarks.bare_server import bare_server
from benchmarks.floors import GOAL, graph_of, shapes
from benchmarks.harness import Row, best_seconds
from benchmarks.serving import blocks, whole_process
from testbed.service import ANABRANCH, Service

MANY_STREAMS = 200
PLAIN_ROUTES = (
    *("", "/windows", "/findings", "/river", "/variables/v0", "/events?after=0&follow=false"),
    *("/groups/0?graph=false", "/groups/0?format=csv", "/groups/0?format=parquet"),
)


def rows():
    warm_up()
    with (
        tempfile.TemporaryDirectory() as name,
        Service(name) as service,
        Client(service.url) as client,
        bare_server(Path(name)) as bare,
    ):

        def timed(case, url, work=None):
            answer = service.http.get(url).raise_for_status()
            (Path(name) / "answer").write_bytes(answer.content)
            parts = (lambda: bare.get("/answer"), encoding(answer), work)
            floor = sum(best_seconds(part, 10) for part in parts if part)
            seconds = best_seconds(lambda: service.http.get(url), 10)
            return Row(case, 1e3 * seconds, "ms", "its floor", 1e3 * floor, GOAL)

        streams = {f"s{number}": shape for number, shape in enumerate(shapes())}
        for stream, shape in streams.items():
            client.send(stream, shape.table, group_size=shape.group_size)
        for route, work in (dict.fromkeys(PLAIN_ROUTES) | LIBRARY_ROUTES).items():
            found = []
            for stream, shape in streams.items():
                url = f"/streams/{stream}{route}"
                call = work and work(stream_view(service.store, stream), service.http.get(url))
                found.append(timed(f"`{route or '/'}`: {shape.name}", url, call))
            yield max(found, key=lambda row: row.value / row.reference)
        yield from starts(service)
        for number in range(len(streams), MANY_STREAMS):
            client.send(f"s{number}", blocks(1_000, 8), wait=False)
        service.settled(f"s{MANY_STREAMS - 1}")
        yield timed(f"The list of {MANY_STREAMS} streams", "/streams")


def encoding(answer):
    kind, body = answer.headers["content-type"], answer.content
    if "csv" in kind:
        return partial(written, csv.write_csv, csv.read_csv(pa.BufferReader(body)))
    if "parquet" in kind:
        return partial(written, parquet.write_table, parquet.read_table(pa.BufferReader(body)))
    documents = [body] if "json" in kind else re.findall(rb"^data: (.*)", body, re.M)
    return lambda: [msgspec.json.encode(msgspec.json.decode(document)) for document in documents]


def written(write, table):
    write(table, pa.BufferOutputStream())


def graph(view, _answer):
    group = view.group(0)
    return partial(graph_of, group, group.spaces[0])


def blame(view, answer):
    is_json = "json" in answer.headers["content-type"]
    items = answer.json()["items"] if is_json else csv.read_csv(pa.BufferReader(answer.content)).to_pylist()
    groups = [view.group(index) for index in {item["group"] for item in items}]

    def call():
        for group in groups:
            full = group.spaces[0]
            explain.blame(group.points(full), full.labels, np.flatnonzero(full.labels == OUTLIER))

    return call


def agreement(view, answer):
    count = max((item["groups"] for item in answer.json()["items"]), default=0)
    frames = [segments.frame_of(view.storage, index) for index in range(count)]
    return lambda: [
        scores.agreement(full.labels, other.labels)
        for full, *others in map(segments.read_spaces, frames)
        for other in others
    ]


def medoids(view, answer):
    groups = {item["sample_group"] for item in answer.json()["items"]}
    return lambda: [view.group(index) for index in groups]


LIBRARY_ROUTES = {
    "/clusters": medoids,
    "/groups/0": graph,
    "/outliers": blame,
    "/outliers?limit=10000": blame,
    "/outliers?limit=10000&format=csv": blame,
    "/agreement": agreement,
}


def starts(service):
    def python(code):
        return [sys.executable, "-c", code]

    for case, command, floor in (
        ("import anabranch", python("import anabranch"), "pass"),
        (
            "from anabranch import SubspaceStream",
            python("from anabranch import SubspaceStream"),
            "import numba",
        ),
        ("anabranch --help", [*ANABRANCH, "--help"], "import typer, typer.rich_utils"),
        ("anabranch streams", [*ANABRANCH, "streams", "--url", service.url], "import typer, httpx"),
    ):
        ours, theirs = (1e3 * whole_process(each, 3)[0] for each in (command, python(floor)))
        yield Row(f"`{case}`", ours, "ms", f"`{floor}`", theirs, GOAL)
