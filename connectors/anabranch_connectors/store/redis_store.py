"""The streams of one service: their settings and shelves in Redis, and their files in the data folder."""

import shutil
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from anabranch_connectors.store.config import MAX_STREAMS, StreamConfig, StreamInfo, check_name
from anabranch_connectors.store.model import NotFound, StreamStatus
from anabranch_connectors.store.redis_shelf import CHANGES, RedisShelf, standings
from anabranch_connectors.store.retention import DiskBudget
from anabranch_connectors.store.server import connect
from anabranch_connectors.store.status import status_of
from anabranch_connectors.store.view import StreamView

_STREAMS = "anabranch:streams"
_REVISION = "anabranch:streams:revision"
_info = msgspec.json.Decoder(StreamInfo)


class Conflict(Exception):
    """The request is well formed, but the present state rules it out."""


class Store:
    def __init__(self, url: str, data_dir: Path, budget: DiskBudget | None = None) -> None:
        self.redis = connect(url)
        self.data_dir = data_dir
        self.folder = data_dir / "streams"
        self.budget = budget or DiskBudget()

    def revision(self) -> int:
        """Changes when a stream is created, deleted or given other settings."""
        return int(self.redis.get(_REVISION) or 0)

    def count(self) -> int:
        return self.redis.hlen(_STREAMS)

    def infos(self) -> list[StreamInfo]:
        return sorted(map(_info.decode, self.redis.hvals(_STREAMS)), key=lambda info: info.name)

    def info(self, name: str) -> StreamInfo:
        stored = self.redis.hget(_STREAMS, name)
        if stored is None:
            raise NotFound(f"No stream is named {name[:120]!r}.")
        return _info.decode(stored)

    def shelf(self, info: StreamInfo) -> RedisShelf:
        return RedisShelf(self.redis, info.name, info.uid, self.folder / info.uid)

    def view(self, name: str) -> StreamView:
        return self.view_of(self.info(name))

    def view_of(self, info: StreamInfo) -> StreamView:
        return StreamView(info, self.shelf(info))

    def streams(self) -> list[StreamStatus]:
        infos = self.infos()
        return list(map(status_of, infos, standings(self.redis, map(self.shelf, infos))))

    def is_checkpointed(self, name: str) -> bool:
        """Whether the stream's next owner would need nothing of the bus that it has processed."""
        view = self.view(name)
        return int(view.shelf.documents("checkpointed")[0] or -1) == view.progress().position

    def mute(self, name: str, subject: str, muted: bool = True) -> None:
        self.shelf(self.info(name)).mute(subject, muted)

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
            stored = step.hget(_STREAMS, name)
            if stored is None:
                if step.hlen(_STREAMS) >= MAX_STREAMS:
                    raise Conflict(
                        f"There are {MAX_STREAMS:,} streams, which is the limit. Delete one first."
                    )
                info = StreamInfo(name, uuid.uuid4().hex, time.time(), change(None))
            else:
                before = _info.decode(stored)
                info = StreamInfo(name, before.uid, before.created, change(before.config))
                self._check_change(before, info.config)
            step.multi()
            step.hsetnx(self.shelf(info).documents_key, "serial", 0)
            step.hset(_STREAMS, name, msgspec.json.encode(info)).incr(_REVISION).publish(CHANGES, name)
            return info, stored is None

        return self.redis.transaction(attempt, _STREAMS, value_from_callable=True)

    def delete(self, name: str) -> None:
        def attempt(step: Any) -> RedisShelf:
            shelf = self.shelf(self.info(name))
            step.multi()
            # Without its documents, no owner can commit to the stream again.
            step.hdel(_STREAMS, name).unlink(shelf.documents_key).incr(_REVISION).publish(CHANGES, name)
            return shelf

        shelf = self.redis.transaction(attempt, _STREAMS, value_from_callable=True)
        if keys := list(self.redis.scan_iter(shelf.prefix + "*", count=10_000)):
            self.redis.unlink(*keys)
        shutil.rmtree(shelf.folder, ignore_errors=True)

    def _check_change(self, before: StreamInfo, config: StreamConfig) -> None:
        for name in ("group_size", "method"):
            old, new = getattr(before.config, name), getattr(config, name)
            if old != new and self.shelf(before).has_been_sent():
                held = f"a group size of {old:,}" if name == "group_size" else "other options of the method"
                raise Conflict(
                    f"The stream {before.name!r} has had records with {held}, which cannot change now. "
                    "Leave that out, use another stream, or delete this one first."
                )
