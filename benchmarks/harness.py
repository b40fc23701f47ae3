"""What every benchmark suite shares: the row that it reports, and timing."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil
from threadpoolctl import threadpool_limits


@dataclass(frozen=True)
class Row:
    """One line of a table in docs/benchmarks.md.

    `reference` is the figure of what it is set `against` (a peer, a kernel, a bare read), in the same unit
    and from the same run. `goal` is the target in words, if there is one.
    """

    case: str
    value: float
    unit: str
    against: str = ""
    reference: float | None = None
    goal: str = ""


def best_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The shortest wall time of several calls: the one least disturbed by the rest of the machine."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def _pin(cores: set[int]) -> None:
    for thread in psutil.Process().threads():
        with suppress(ProcessLookupError):
            os.sched_setaffinity(thread.id, cores)


@contextmanager
def one_core() -> Iterator[None]:
    """Holds all this process's threads, and the processes that it starts, to one core."""
    cores = os.sched_getaffinity(0)
    _pin({max(cores)})
    try:
        with threadpool_limits(1):
            yield
    finally:
        _pin(cores)
