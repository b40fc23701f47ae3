"""The streams of one service: their settings and storages in Redis, and their files in the data folder."""

import secrets
import shutil
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from anabranch_connectors.config.stream import MAX_STREAMS, StreamConfig, StreamInfo, check_name
from anabranch_connectors.store import keys
from anabranch_connectors.store.memory import MemoryBudget
from anabranch_connectors.store.model import NotFound, progress_of
from anabranch_connectors.store.redis_storage import RedisStorage
from anabranch_connectors.store.retention import DiskBudget
from anabranch_connectors.store.server import connect

_info = msgspec.json.Decoder(StreamInfo)

# Without its documents, no owner can commit to the stream again. A full Redis refuses any transaction, but
# runs a script that starts by deleting.
_DELETE = """
local stored = redis.call('HGET', KEYS[1], ARGV[1])
if not stored or not string.find(stored, ARGV[2], 1, true) then return end
redis.call('HDEL', KEYS[1], ARGV[1])
redis.call('UNLINK', KEYS[2])
redis.call('SET', KEYS[3], ARGV[3])
redis.call('PUBLISH', ARGV[4], ARGV[1])
"""


class Conflict(Exception):
    """The request is well formed, but the present state rules it out."""


class Store:
    def __init__(
        self,
        url: str,
        data_dir: Path,
        budget: DiskBudget | None = None,
        memory_budget: MemoryBudget | None = None,
    ) -> None:
        self.redis = connect(url)
        self.data_dir = data_dir
        self.folder = data_dir / "streams"
        self.budget = budget or DiskBudget()
        self.memory_budget = memory_budget or MemoryBudget()

    def revision(self) -> int:
        """Changes when a stream is created, deleted or given other settings.

        It is random: a count would come round again in a Redis that has lost writes, and hide a new stream.
        """
        return int(self.redis.get(keys.STREAMS_REVISION) or 0)

    def count(self) -> int:
        return self.redis.hlen(keys.STREAMS)

    def infos(self) -> list[StreamInfo]:
        return sorted(map(_info.decode, self.redis.hvals(keys.STREAMS)), key=lambda info: info.name)

    def info(self, name: str) -> StreamInfo:
        stored = self.redis.hget(keys.STREAMS, name)
        if stored is None:
            raise NotFound(f"No stream is named {name[:120]!r}.")
        return _info.decode(stored)

    def storage(self, info: StreamInfo) -> RedisStorage:
        return RedisStorage(self.redis, info.name, info.uid, self.folder / info.uid)

    def is_checkpointed(self, name: str) -> bool:
        """Whether the stream's next owner would need nothing of the bus that it has processed."""
        checkpointed, progress = self.storage(self.info(name)).documents("checkpointed", "progress")
        return int(checkpointed or -1) == progress_of(progress).position

    def ensure(self, name: str, config: StreamConfig | None = None) -> StreamInfo:
        """The stream, created with `config` if there is none."""
        try:
            return self.info(name)
        except NotFound:
            return self.configure(name, lambda present: present or config or StreamConfig())[0]

    def configure(
        self, name: str, change: Callable[[StreamConfig | None], StreamConfig]
    ) -> tuple[StreamInfo, bool]:
        """Stores `change(present settings)`. Returns the stream, and whether this created it."""
        check_name(name)

        def attempt(step: Any) -> tuple[StreamInfo, bool]:
            stored = step.hget(keys.STREAMS, name)
            if stored is None:
                if step.hlen(keys.STREAMS) >= MAX_STREAMS:
                    raise Conflict(
                        f"There are {MAX_STREAMS:,} streams, which is the limit. Delete one first."
                    )
                info = StreamInfo(name, uuid.uuid4().hex, time.time(), change(None))
            else:
                before = _info.decode(stored)
                info = StreamInfo(name, before.uid, before.created, change(before.config))
                self._check_change(before, info.config)
            step.multi()
            step.hsetnx(self.storage(info).documents_key, "serial", 0)
            step.hset(keys.STREAMS, name, msgspec.json.encode(info))
            step.set(keys.STREAMS_REVISION, secrets.randbits(62)).publish(keys.CHANGES, name)
            return info, stored is None

        return self.redis.transaction(attempt, keys.STREAMS, value_from_callable=True)

    def delete(self, name: str) -> None:
        info = self.info(name)
        storage = self.storage(info)
        touched = keys.STREAMS, storage.documents_key, keys.STREAMS_REVISION
        self.redis.eval(_DELETE, len(touched), *touched, name, info.uid, secrets.randbits(62), keys.CHANGES)
        if left := list(self.redis.scan_iter(storage.prefix + "*", count=10_000)):
            self.redis.unlink(*left)
        shutil.rmtree(storage.folder, ignore_errors=True)

    def _check_change(self, before: StreamInfo, config: StreamConfig) -> None:
        for name in ("group_size", "method", "by", "long", "every", "where", "only"):
            old, new = getattr(before.config, name), getattr(config, name)
            if old != new and self.storage(before).has_been_sent():
                held = f"a group size of {old:,}" if name == "group_size" else f"another {name} setting"
                held = "other options of the method" if name == "method" else held
                raise Conflict(
                    f"The stream {before.name!r} has had records with {held}, which cannot change now. "
                    "Leave that out, use another stream, or delete this one first."
                )
