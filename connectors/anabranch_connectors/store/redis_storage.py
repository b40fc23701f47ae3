"""A stream's storage in Redis: a hash of documents, and a sorted set for each table."""

import struct
import time
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import redis

from anabranch_connectors.store import keys
from anabranch_connectors.store.incidents import Mute, Review
from anabranch_connectors.store.storage import SEGMENTS, Backlog, Stale, StatusSnapshot, Writes

_KEPT_REQUESTS = 10_000

# A sorted set's members must differ, so each row starts with its key.
_KEY = struct.Struct(">q")

# Each entry holds the totals sent before it, so a backlog of any length is summed in one subtraction.
_NOTE_SENT = """
if redis.call('EXISTS', KEYS[1]) == 0 then return end
for i = 2, #ARGV, 3 do
    local before = redis.call('HMGET', KEYS[2], 'records', 'bytes')
    redis.call('ZADD', KEYS[3], ARGV[i], (before[1] or 0) .. ' ' .. (before[2] or 0) .. ' ' .. ARGV[1])
    redis.call('HINCRBY', KEYS[2], 'records', ARGV[i + 1])
    redis.call('HINCRBY', KEYS[2], 'bytes', ARGV[i + 2])
end
"""
# One script, since a commit between two reads would pair an empty backlog with the counts before it.
_SNAPSHOT = """
local documents = redis.call('HMGET', KEYS[1], 'progress', 'error', 'serial')
local position = documents[1] and cmsgpack.unpack(documents[1]).position or -1
return {
    documents,
    redis.call('GET', KEYS[2]),
    redis.call('ZRANGE', KEYS[3], 0, 0),
    redis.call('ZRANGE', KEYS[4], position + 1, '+inf', 'BYSCORE', 'LIMIT', 0, 1),
    redis.call('HMGET', KEYS[5], 'records', 'bytes'),
}
"""


def _runs(drops: list[tuple[str, int, int]]) -> list[tuple[str, int, int]]:
    """Neighbouring ranges as one, since each command costs more than what it removes."""
    runs: list[tuple[str, int, int]] = []
    for table, first, last in sorted(drops):
        if runs and runs[-1][0] == table and first <= runs[-1][2] + 1:
            _, first, end = runs.pop()
            last = max(last, end)
        runs.append((table, first, last))
    return runs


class RedisStorage:
    def __init__(self, client: redis.Redis, name: str, uid: str, folder: Path) -> None:
        self.folder = folder
        self._redis: Any = client
        self._name = name
        self.prefix = keys.STREAM.format(uid=uid)
        self.documents_key = self.prefix + "documents"

    def documents(self, *names: str) -> list[bytes | None]:
        return self._redis.hmget(self.documents_key, names)

    def rows(
        self, table: str, first: float, last: float, limit: int | None = None, newest: bool = False
    ) -> list[bytes]:
        ends = (last, first, "BYSCORE", "REV") if newest else (first, last, "BYSCORE")
        count = -1 if limit is None else limit
        members = self._redis.execute_command("ZRANGE", self.prefix + table, *ends, "LIMIT", 0, count)
        return [member[_KEY.size :] for member in members]

    def commit(self, serial: int, writes: Writes) -> None:
        with self._redis.pipeline() as step:
            step.watch(self.documents_key)
            if step.hget(self.documents_key, "serial") != b"%d" % serial:
                raise Stale(self._name)
            step.multi()
            for table, first, last in _runs(writes.drops):
                step.zremrangebyscore(self.prefix + table, first, last)
            for table, rows in writes.rows.items():
                if rows:
                    step.zadd(self.prefix + table, {_KEY.pack(key) + row: key for key, row in rows.items()})
            for table, cap in writes.caps.items():
                step.zremrangebyrank(self.prefix + table, 0, -cap - 1)
            kept = {name: value for name, value in writes.documents.items() if value is not None}
            step.hset(self.documents_key, mapping={**kept, "serial": serial + 1})
            if removed := writes.documents.keys() - kept.keys():
                step.hdel(self.documents_key, *removed)
            step.publish(keys.CHANGES, self._name).publish(f"{keys.CHANGES}:{self._name}", "")
            try:
                step.execute()
            except redis.WatchError:
                raise Stale(self._name) from None

    def drop(self, table: str, key: int) -> None:
        self._redis.zremrangebyscore(self.prefix + table, key, key)

    def mutes(self) -> list[Mute]:
        return [msgspec.json.decode(mute, type=Mute) for mute in self._redis.hvals(self.prefix + "mutes")]

    def mute(self, mute: Mute) -> None:
        """Also forgets those that are over."""
        self.unmute(*(old.id for old in self.mutes() if old.is_over(time.time())))
        self._remark("hset", "mutes", mute.id, msgspec.json.encode(mute))

    def unmute(self, *ids: str) -> None:
        if ids:
            self._remark("hdel", "mutes", *ids)

    def reviews(self, incidents: Sequence[int]) -> list[Review | None]:
        stored = self._redis.hmget(self.prefix + "reviews", incidents)
        return [review and msgspec.json.decode(review, type=Review) for review in stored]

    def review(self, incident: int, review: Review) -> None:
        self._remark("hset", "reviews", incident, msgspec.json.encode(review))

    def _remark(self, command: str, key: str, *arguments: Any) -> None:
        """A user's change. It is no commit, but pages must hear of it."""
        step = self._redis.pipeline().execute_command(command, self.prefix + key, *arguments)
        step.incr(self.prefix + "mutings").publish(keys.CHANGES, self._name).execute()

    def note_sent(self, messages: list[tuple[int, int, int]]) -> None:
        """Counts messages that are on the bus into the backlog: the position, records and bytes of each."""
        touched = self.documents_key, self.prefix + "sent", self.prefix + "queued"
        self._redis.eval(_NOTE_SENT, len(touched), *touched, repr(time.time()), *chain(*messages))

    def note_request(self, key: str, body: str) -> bool | None:
        """Whether the last request with this key had the same body. None if the key is new."""
        requests = self.prefix + "requests"
        known_key, known_body = self._redis.zmscore(requests, [key, key + body])
        if known_key is not None:
            return known_body is not None
        step = self._redis.pipeline().zadd(requests, dict.fromkeys((key, key + body), time.time()))
        step.zremrangebyrank(requests, 0, -2 * _KEPT_REQUESTS - 1).execute()
        return None

    def columns(self) -> bytes | None:
        """What the reader of bodies has learnt of the stream's columns."""
        return self._redis.get(self.prefix + "columns")

    def save_columns(self, columns: bytes) -> None:
        self._redis.set(self.prefix + "columns", columns)

    def has_been_sent(self) -> bool:
        return bool(self._redis.exists(self.prefix + "sent")) or self.documents("serial") != [b"0"]

    def snapshot(self) -> StatusSnapshot:
        return _snapshot(self._ask_snapshot(self._redis))

    def _ask_snapshot(self, client: Any) -> Any:
        touched = [self.prefix + name for name in ("documents", "mutings", SEGMENTS, "queued", "sent")]
        return client.eval(_SNAPSHOT, len(touched), *touched)


def snapshots(client: redis.Redis, storages: Iterable[RedisStorage]) -> list[StatusSnapshot]:
    """In one round trip."""
    query = client.pipeline(transaction=False)
    for storage in storages:
        storage._ask_snapshot(query)
    return list(map(_snapshot, query.execute()))


def _snapshot(reply: list[Any]) -> StatusSnapshot:
    (progress, error, serial), mutings, segments, oldest, (records, size) = reply
    backlog = Backlog()
    if oldest:
        records_before, size_before, since = oldest[0].split()
        backlog = Backlog(int(records) - int(records_before), int(size) - int(size_before), float(since))
    version = int(serial or 0) + int(mutings or 0)
    return StatusSnapshot(progress, error, version, segments[0][_KEY.size :] if segments else None, backlog)
