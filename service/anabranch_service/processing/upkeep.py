"""What a processor does for the store between messages: it holds the budgets, and looks for damage."""

import math
import time
from collections.abc import Collection

import redis

from anabranch_connectors.config.stream import StreamInfo
from anabranch_connectors.store.audit import damaged_files, orphans
from anabranch_connectors.store.redis_store import Store
from anabranch_connectors.store.storage import MemoryStorage
from anabranch_service.hosting.heartbeats import Heartbeat

EVERY = 10.0
_SHARE = 0.02  # of the processor's time, at most
_DAMAGE_SECONDS = 3_600.0
"""How long health tells of lost files. Without a backup, nothing can be done about them."""


class Upkeep:
    """`written` is for the processor to add to."""

    def __init__(self, store: Store, heartbeat: Heartbeat) -> None:
        self._store, self._heartbeat = store, heartbeat
        self.written = 0
        self._due = -math.inf
        self._damage: dict[str, tuple[list[str], float]] = {}  # Each stream's, and since when.

    def do_if_due(self, everyone: Collection[StreamInfo], mine: Collection[StreamInfo]) -> None:
        store, start = self._store, time.monotonic()
        if start < self._due and self.written < store.budget.size // 50:
            return
        self.written, storages = 0, list(map(store.storage, everyone))
        with self._heartbeat.watching("deleting old records", OSError, redis.RedisError):
            store.budget.enforce([*storages, *map(MemoryStorage, orphans(store))])
        if start >= self._due:
            with self._heartbeat.watching("checking the store", OSError, redis.RedisError):
                store.memory_budget.enforce(store.redis, storages)
                self._look_for_damage(mine)
            self._due = start + max(EVERY, (time.monotonic() - start) / _SHARE)

    def _look_for_damage(self, streams: Collection[StreamInfo]) -> None:
        found, now = (
            {info.name: damaged_files(self._store.storage(info)) for info in streams},
            time.monotonic(),
        )
        for name in found.keys() | self._damage.keys():
            damage, known = found.get(name), self._damage.pop(name, None)
            cause = None
            if damage:
                self._damage[name] = _, since = known if known and known[0] == damage else (damage, now)
                if now - since < _DAMAGE_SECONDS:
                    cause = damage[0] + (f", and {len(damage) - 1:,} more like it." if damage[1:] else ".")
            self._heartbeat.note(f"the files of {name!r}", cause)
