"""What the suites of `run` and the service share."""

import itertools
import json
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator

import msgspec
import numpy as np
import pyarrow as pa

from anabranch_connectors.batches import Batch, Roles
from anabranch_connectors.bus.messages import CHUNK_MEDIA_TYPE, Chunk, chunks
from testbed.service import Service, environment

# A process inherits its parent's peak memory, so a small one stands between.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)
"""


def whole_process(command: list, repeats: int = 1, env: dict | None = None) -> tuple[float, float]:
    """The shortest wall time in seconds, and the highest peak of memory in MB."""
    runs = []
    for _ in range(repeats):
        measured = [sys.executable, "-c", _MEASURE, *map(str, command)]
        done = subprocess.run(measured, capture_output=True, text=True, env=environment(env))
        if done.returncode:
            raise RuntimeError(done.stderr)
        runs.append([float(word) for word in done.stdout.split()])
    return min(seconds for seconds, _ in runs), max(peak for _, peak in runs)


def blocks(records: int, variables: int = 40, arrangement: int = 0, seed: int = 0) -> pa.Table:
    """Blocks of four variables at r = 0.9, with no two records alike."""
    random = np.random.default_rng([arrangement, seed])
    values = np.repeat(random.normal(size=(variables // 4, records)), 4, axis=0)
    values += 0.33 * random.normal(size=values.shape)
    order = np.random.default_rng(arrangement).permutation(variables)
    return pa.table({f"v{column}": values[row] for column, row in enumerate(order)})


def packed(table: pa.Table) -> list[Chunk]:
    return list(chunks(Batch(table, Roles(tuple(table.column_names)), 0, len(table)), "benchmark"))


def bodies(rounds: list[list[Chunk]]) -> Iterator[tuple[bytes, int]]:
    """Requests without end, each with its number of records. Chunks come round again at new positions."""
    position = 0
    for ready in itertools.cycle(rounds):
        moved = [
            msgspec.structs.replace(chunk, start=position + chunk.start, stop=position + chunk.stop)
            for chunk in ready
        ]
        position = moved[-1].stop
        yield msgspec.msgpack.encode(moved), ready[-1].stop


def post(service: Service, stream: str, body: bytes) -> None:
    """Waits while the bus is full."""
    headers, deadline = {"Content-Type": CHUNK_MEDIA_TYPE}, time.monotonic() + 600
    while True:
        response = service.http.post(f"/streams/{stream}/records", content=body, headers=headers)
        if response.status_code != 429 or time.monotonic() > deadline:
            response.raise_for_status()
            return
        time.sleep(0.02)


def warmed(service: Service) -> Service:
    """Once its processor has loaded its kernels and done a group."""
    post(service, "warm", next(bodies([packed(blocks(2_000))]))[0])
    service.settled("warm")
    return service


def event_delays(service: Service, stream: str, sendings: list[Callable], groups: int) -> np.ndarray:
    """The median and p99, in ms, from a group's last sending to its event, at 50 groups a second."""
    due, arrived = np.zeros(len(sendings)), np.zeros(groups)
    each = len(sendings) // groups

    def send() -> None:
        start = time.perf_counter()
        for index, sending in enumerate(sendings):
            # Counted from when it was due, so that a slow sending also delays those behind it.
            due[index] = start + index / each / 50
            time.sleep(max(0.0, due[index] - time.perf_counter()))
            sending()

    first = service.status(stream)["groups"]
    with service.http.stream("GET", f"/streams/{stream}/events") as events:
        (sender := threading.Thread(target=send)).start()
        kind = None
        for line in events.iter_lines():
            if line.startswith("event: "):
                kind = line.removeprefix("event: ")
            elif line.startswith("data: ") and kind == "groups":
                data = json.loads(line.removeprefix("data: "))
                arrived[data["first_group"] - first : data["last_group"] - first + 1] = time.perf_counter()
                if arrived[-1]:
                    break
        sender.join()
    return np.percentile(1_000 * (arrived - due[each - 1 :: each]), [50, 99])
