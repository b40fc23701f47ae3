"""The processor's loop on the Redis bus."""

import signal
import threading
import time

import redis
import structlog

from anabranch_connectors.bus.redis_streams import RedisBus
from anabranch_connectors.store.failures import redis_failure
from anabranch_connectors.store.redis_store import Store
from anabranch_service.hosting.membership import Membership, worker_name
from anabranch_service.hosting.runtime import Runtime
from anabranch_service.hosting.settings import Settings
from anabranch_service.processing.kernels import load_kernels
from anabranch_service.processing.processor import COMMIT_AFTER, Processor

_READ_BYTES, _MAX_READ = 4 * 2**20, 200
_SMALL_BYTES, _LINGER = 10_000, 0.005
"""After the last few small messages it waits a moment, so that records sent one by one share a commit."""

log = structlog.get_logger()


class RedisLoop:
    """Processors that share a Redis divide the streams between them.

    That only saves work: while two of them think that they own a stream, commits keep it exact.
    """

    def __init__(self, store: Store, name: str) -> None:
        self._membership = Membership(store.redis, "processors", name)
        self._bus = RedisBus(store.redis)
        self.processor = Processor(store, self._bus)
        self._assigned_for: object = None
        self._mine: set[str] = set()
        self._cursors: dict[str, int] = {}
        self._trimmed: dict[str, int] = {}
        self._count = 1
        self._busy = False

    def step(self) -> None:
        processor = self.processor
        self._assign()
        cursors = {name: at for name, at in self._cursors.items() if not processor.is_dropped(name)}
        received = self._bus.read(cursors, self._count, 0 if self._busy else COMMIT_AFTER)
        if not received and not self._busy:
            processor.refresh()
        for index, (stream, position, data) in enumerate(received):
            processor.handle(stream, position, data)
            self._cursors[stream] = position
            if index + 1 < len(received) and (len(data) > 100_000 or received[index + 1][0] != stream):
                processor.tick()
                self._membership.renew()
        self._busy = bool(received)
        processor.tick(idle=not received)
        if received:
            streams, largest = len({item[0] for item in received}), max(len(item[2]) for item in received)
            if largest < _SMALL_BYTES and len(received) < self._count:
                time.sleep(_LINGER)
            self._count = max(1, min(_MAX_READ, 2 * self._count, _READ_BYTES // (streams * largest + 1)))
        for stream in processor.take_rewinds():
            self._cursors.pop(stream, None)
        self._trim()

    def close(self) -> None:
        self.processor.release(self._mine)
        self._membership.leave()

    def _assign(self) -> None:
        self._membership.renew()
        infos = self.processor.infos
        if self._assigned_for != (infos, self._membership.members):
            self._assigned_for = infos, self._membership.members
            mine = {stream for stream in infos if self._membership.owns(stream)}
            self.processor.release(self._mine - mine)
            self._mine = mine
            self._cursors = {stream: at for stream, at in self._cursors.items() if stream in mine}
        for stream in self._mine - self._cursors.keys():
            self._cursors[stream], self._trimmed[stream] = self.processor.adopt(stream), -1
            self._membership.renew()

    def _trim(self) -> None:
        for stream in self._cursors:
            if (position := self.processor.checkpointed(stream)) > self._trimmed[stream]:
                self._bus.trim(stream, position)
                self._trimmed[stream] = position


def main(settings: Settings) -> None:
    load_kernels()
    # A step is never cut short, so that the last checkpoint is of a whole state.
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    loop = RedisLoop(Runtime(settings).store, worker_name())
    while not stopping.is_set():
        try:
            loop.step()
        except redis.RedisError as error:
            log.warning("waiting for Redis", cause=redis_failure(error))
            time.sleep(0.5)
    loop.close()
