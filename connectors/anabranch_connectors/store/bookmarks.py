"""How far each follower of a stream has got. Bookmarks lie among its keys, and are deleted with them."""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from anabranch_connectors.config.stream import StreamInfo
from anabranch_connectors.store.redis_store import Store

Bookmark = TypeVar("Bookmark")

_PUT = "if redis.call('EXISTS', KEYS[1]) == 1 then redis.call('HSET', KEYS[2], ARGV[1], ARGV[2]) end"


class Bookmarks:
    def __init__(self, store: Store, info: StreamInfo) -> None:
        storage = store.storage(info)
        self._redis = store.redis
        self._keys = storage.documents_key, storage.prefix + "relay"

    def get(self, name: str, kind: Callable[[], Bookmark]) -> Bookmark:
        stored = self._redis.hget(self._keys[1], name)
        return msgspec.json.decode(stored, type=kind) if stored else kind()

    def put(self, name: str, bookmark: object, step: Any = None) -> None:
        """With `step`, as part of that transaction."""
        (self._redis if step is None else step).eval(
            _PUT, 2, *self._keys, name, msgspec.json.encode(bookmark)
        )
