"""Streams of many shapes, and the least that any interface must spend on them."""

import os
import tempfile
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import msgspec
import numpy as np
import pyarrow as pa
from pyarrow import csv

from anabranch import SubspaceStream
from anabranch.stream.explain import neighbourhood_graph
from benchmarks.harness import best_seconds
from testbed import data

GOAL = "3 times at most"
BODY_VALUES = 400_000


@dataclass
class Shape:
    name: str
    values: np.ndarray
    group_size: int = 1_000

    @cached_property
    def table(self) -> pa.Table:
        return pa.table({f"v{index}": column for index, column in enumerate(self.values.T.copy())})

    def parts(self) -> list[pa.Table]:
        """As a sender would cut it into requests."""
        step = BODY_VALUES // self.table.num_columns
        return [self.table.slice(start, step) for start in range(0, len(self.table), step)]

    @cached_property
    def method_seconds(self) -> float:
        def learn():
            stream = SubspaceStream()
            for start in range(0, len(self.values), self.group_size):
                stream.update(self.values[start : start + self.group_size])

        return best_seconds(learn, 2)

    @cached_property
    def synced_seconds(self) -> float:
        """To write each request's values to a file, and sync that."""

        def write():
            with tempfile.TemporaryFile(buffering=0) as file:
                for body in bodies:
                    file.write(body)
                    os.fsync(file.fileno())

        bodies = [np.array(part).tobytes() for part in self.parts()]
        return best_seconds(write, 2)


def shapes() -> Iterator[Shape]:
    """With four decimals, as sensors give them. No two records are alike."""
    random = np.random.default_rng(7)

    def shape(name, values, group_size=1_000):
        return Shape(name, values.round(4), group_size)

    yield shape("1,000 records of 8 variables", data.blocks(random, 1_000, 8))
    yield shape("5 variables", data.blobs(random, 1_000_000, 5))
    yield shape("40 variables, 10 subspaces", data.blocks(random, 300_000, 40))
    yield shape("1,000 variables, 250 subspaces", data.blocks(random, 10_000, 1_000))
    yield shape("groups of 50", data.blocks(random, 50_000, 40), 50)
    yield shape("groups of 100,000", data.blobs(random, 300_000, 20), 100_000)
    scattered = data.blobs(random, 200_000, 20)
    scattered[::20] = random.uniform(-20, 20, scattered[::20].shape)
    yield shape("5% outliers", scattered)
    yield shape("300 clusters, groups of 5,000", data.blobs(random, 200_000, 20, 300, 12), 5_000)


def stored_in(client, shape: Shape, send: Callable[[str], object], repeats: int = 2) -> float:
    """The best time that `send` takes to get the shape into a new stream."""
    times = []
    for stream in (uuid.uuid4().hex for _ in range(repeats)):
        client.configure(stream, group_size=shape.group_size)
        times.append(best_seconds(partial(send, stream), 1))
        assert client.status(stream)["records"] == len(shape.values)
        client.delete(stream)
    return min(times)


def graph_of(group, space):
    return neighbourhood_graph(group.points(space), space.labels, space.threshold)


def as_csv(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    csv.write_csv(table, sink)
    return sink.getvalue().to_pybytes()


def as_json_lines(table: pa.Table) -> bytes:
    return msgspec.json.Encoder().encode_lines(table.to_pylist())
