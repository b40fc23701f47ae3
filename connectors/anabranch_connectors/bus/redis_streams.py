"""The bus on Redis Streams: one key for each stream, whose entry ids 0-1, 0-2... are the positions."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import redis

from anabranch_connectors.bus.contract import BusUnavailable
from anabranch_connectors.store import keys
from anabranch_connectors.store.failures import redis_failure

_STREAM_BYTES = 32 * 2**20
_TOTAL_BYTES = 256 * 2**20


class RedisBus:
    def __init__(self, client: redis.Redis) -> None:
        self._redis: Any = client

    def capacity(self, streams: int) -> int:
        return min(_STREAM_BYTES, _TOTAL_BYTES // max(1, streams))

    def publish(self, stream: str, messages: Sequence[bytes]) -> list[int]:
        step = self._redis.pipeline()
        for message in messages:
            step.xadd(keys.BUS + stream, {"m": message}, id="0-*")
        step.persist(keys.BUS + stream)
        try:
            positions = [_position(entry) for entry in step.execute()[:-1]]
            if 1 in positions:  # Wakes the readers that do not know of this stream yet.
                self._redis.xadd(keys.BUS_NEWS, {"m": stream}, maxlen=1, approximate=False)
        except redis.RedisError as error:
            raise _unavailable(error) from error
        return positions

    def publish_job(self, request: bytes) -> None:
        try:
            self._redis.xadd(keys.JOB_REQUESTS, {"m": request})
        except redis.RedisError as error:
            raise _unavailable(error) from error

    def forget(self, stream: str) -> None:
        # The empty key stays a while, so that a new stream of this name goes on from the last position.
        step = self._redis.pipeline(transaction=False)  # A full Redis refuses any transaction.
        step.xtrim(keys.BUS + stream, 0, False).expire(keys.BUS + stream, 3600).execute()

    def close(self) -> None:
        """The connection is the store's, and closes with it."""

    def read(self, after: Mapping[str, int], count: int, wait: float) -> list[tuple[str, int, bytes]]:
        """Up to `count` messages of each stream, as (stream, position, message)."""
        cursors = {keys.BUS + stream: f"0-{max(0, position)}" for stream, position in after.items()}
        reply = self._redis.xread(cursors | {keys.BUS_NEWS: "$"}, count, round(wait * 1000) or None)
        return [
            (key.decode().removeprefix(keys.BUS), _position(entry), fields.get(b"m", b""))
            for key, entries in reply
            if key != keys.BUS_NEWS.encode()
            for entry, fields in entries
        ]

    def trim(self, stream: str, position: int) -> None:
        """Drops the messages up to and including `position`."""
        self._redis.xtrim(keys.BUS + stream, minid=f"0-{position + 1}", approximate=False)

    def take_job_requests(self, record: Callable[[bytes], object], wait: float = 1.0) -> None:
        """Calls `record` with each request, waiting a while for one. Two workers may both see a request."""
        for _, entries in self._redis.xread({keys.JOB_REQUESTS: "0"}, 100, round(wait * 1000) or None):
            for entry, fields in entries:
                record(fields[b"m"])
                self._redis.xdel(keys.JOB_REQUESTS, entry)


def _position(entry: bytes) -> int:
    return int(entry[2:])


def _unavailable(error: redis.RedisError) -> BusUnavailable:
    return BusUnavailable(f"{redis_failure(error)} Send it again.")
