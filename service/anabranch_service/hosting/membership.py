"""Divides work between the processes of one kind that share a Redis."""

import hashlib
import math
import os
import socket
import time
from typing import Any

import redis

from anabranch_connectors.store import keys

LEASE_SECONDS = 4


def worker_name() -> str:
    """After the supervisor, so that a restarted process takes the place of the dead one at once."""
    return f"{socket.gethostname()}:{os.getppid()}"


class Membership:
    """Rendezvous hashing over those whose lease is running. For a moment, two may both own an item."""

    def __init__(self, client: redis.Redis, kind: str, name: str) -> None:
        self._redis: Any = client
        self._key, self._name = keys.LEASE.format(kind=kind), name
        self._renewed = -math.inf
        self.members = [name]

    def renew(self) -> None:
        if time.monotonic() - self._renewed < 1:
            return
        now, _ = self._redis.time()
        step = self._redis.pipeline().zadd(self._key, {self._name: now + LEASE_SECONDS})
        *_, members = step.zremrangebyscore(self._key, 0, now).zrange(self._key, 0, -1).execute()
        self.members, self._renewed = sorted(member.decode() for member in members), time.monotonic()

    def owns(self, item: str) -> bool:
        return self._name == max(
            self.members, key=lambda name: hashlib.sha256(f"{name} {item}".encode()).digest()
        )

    def leave(self) -> None:
        self._redis.zrem(self._key, self._name)
