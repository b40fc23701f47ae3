"""Keeps what all streams hold in Redis within a budget, and senders from filling the server."""

import heapq
import math
import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from anabranch_connectors.store import keys, windows
from anabranch_connectors.store.model import progress_of
from anabranch_connectors.store.redis_storage import RedisStorage
from anabranch_connectors.store.storage import Writes

_HISTORY = ("events", "rejected", "lineage", "river", windows.TABLE)
"""The tables that can do without their oldest rows. Windows move to files."""
_FEWEST_ROWS = 64
_THIN_ABOVE, _THIN_TO = 0.9, 0.8
_SENDERS_SHARE = 0.9  # of maxmemory, so that processors can still commit, and so empty the bus
_REFUSE_SECONDS = 120


@dataclass(frozen=True)
class MemoryBudget:
    size: int = 5 * 10**9

    def enforce(self, client: Any, storages: Collection[RedisStorage]) -> None:
        """Halves the largest tables of history. If that is not enough, senders are refused until it is."""
        used = client.info("memory")["used_memory"]
        if used > _THIN_ABOVE * self.size:  # Only then is it worth asking how much of that is ours.
            sizes = _sizes(client)
            used = sum(sizes.values())
            if used > _THIN_ABOVE * self.size:
                used -= _thin(client, storages, sizes, used - _THIN_TO * self.size)
        if used <= self.size:
            client.delete(keys.OVER_BUDGET)
            return
        cause = (
            f"Redis is full: the streams need {used / 1e6:,.1f} MB even without their history, and "
            f"--redis-memory allows {self.size / 1e6:,.1f} MB. Raise that, or delete streams."
        )
        client.set(keys.OVER_BUDGET, cause, ex=_REFUSE_SECONDS)


def _sizes(client: Any) -> dict[str, int]:
    """Of the streams' keys. The bus has a bound of its own."""
    found = list(client.scan_iter(keys.STREAM.format(uid="*") + "*", count=5_000))
    query = client.pipeline(transaction=False)
    for key in found:
        query.memory_usage(key, samples=_FEWEST_ROWS)
    return {key.decode(): size or 0 for key, size in zip(found, query.execute(), strict=True)}


def _thin(client: Any, storages: Collection[RedisStorage], sizes: dict[str, int], excess: float) -> float:
    """Returns about how many bytes it has freed."""
    owners = {storage.prefix: storage for storage in storages}
    length = len(next(iter(owners), ""))
    tables = [
        (-float(size), key) for key, size in sizes.items() if key[length:].partition(":")[0] in _HISTORY
    ]
    heapq.heapify(tables)
    freed = 0.0
    while tables and freed < excess:
        size, key = heapq.heappop(tables)
        rows = client.zcard(key)
        if key[length:] == windows.TABLE:
            dropped = _archive_windows(client, owners[key[:length]]) if key[:length] in owners else 0
        else:
            dropped = client.zremrangebyrank(key, 0, -max(_FEWEST_ROWS, rows // 2) - 1)
        if dropped and rows:
            freed -= size * dropped / rows
            heapq.heappush(tables, (size * (1 - dropped / rows), key))
    return freed


def _archive_windows(client: Any, storage: RedisStorage) -> int:
    writes, newest = Writes(), progress_of(*storage.documents("progress")).window or 0
    windows.archive(storage, newest, writes, kept=0)
    return sum(client.zremrangebyscore(storage.prefix + table, *ends) for table, *ends in writes.drops)


class Headroom:
    """Whether Redis can take more records."""

    def __init__(self, client: Any) -> None:
        self._redis, self._boundless_until = client, -math.inf

    def refusal(self, adding: int = 0) -> str | None:
        """The cause, if so many bytes more are too many."""
        if time.monotonic() < self._boundless_until:
            return None
        over, memory = self._redis.pipeline(transaction=False).get(keys.OVER_BUDGET).info("memory").execute()
        if over:
            return over.decode()
        used, most = memory["used_memory"], memory.get("maxmemory")
        if not most:
            self._boundless_until = time.monotonic() + 1
        elif used + adding > _SENDERS_SHARE * most:
            return (
                f"Redis is full: it uses {used / 1e6:,.1f} MB, and its maxmemory is {most / 1e6:,.1f} MB. "
                "Raise that, lower --redis-memory, or delete streams."
            )
        return None
