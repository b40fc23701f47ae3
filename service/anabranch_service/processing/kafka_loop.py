"""The processor on the Kafka bus: Faust agents, and a watch on the consumer that feeds them."""

import asyncio
import faulthandler
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import redis
import structlog
from aiokafka.errors import KafkaError
from faust.exceptions import ConsumerNotStarted
from faust.types import TP

from anabranch import InputError
from anabranch_connectors.bus.contract import BusUnavailable
from anabranch_connectors.jobs.store import JobStore
from anabranch_connectors.kafka.bus import KafkaBus, stream_named
from anabranch_connectors.kafka.faust_app import ResumingApp
from anabranch_connectors.stalls import StallWatch
from anabranch_service.hosting.runtime import Runtime
from anabranch_service.hosting.settings import Settings
from anabranch_service.processing.kernels import load_kernels
from anabranch_service.processing.partitions import Partitions
from anabranch_service.processing.processor import COMMIT_AFTER

STALLED_AFTER = 15.0
"""Seconds of free time in which a partition has messages, Kafka answers, and the consumer delivers none."""
JOIN_WITHIN = 45.0
HUNG_AFTER = 300.0
"""Faust's heartbeats would hold the partitions of a process whose own thread has hung."""
_WATCH_EVERY, _TRIM_EVERY, _STOP_WITHIN = 1.0, 10.0, 5.0

log = structlog.get_logger()


class Stalled(Exception):
    """The consumer has stopped for good. A new process resumes from the floors."""


_FORESEEN = (Stalled, BusUnavailable, KafkaError, InputError)


class KafkaLoop:
    """The processor runs on the event loop's thread. Faust's heartbeats have a thread of their own."""

    def __init__(self, runtime: Runtime, bus: KafkaBus) -> None:
        self.bus, self.keep = bus, runtime.settings.kafka_keep_hours * 3_600
        self.partitions = Partitions(runtime.store, bus)
        self._troubles = self.partitions.processor.heartbeat
        self.jobs = JobStore(runtime.redis)
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._busy_seconds = 0.0
        self._assigned = False
        self.app = app = ResumingApp(bus.group, bus.cluster, lambda: self._by_tp(self.partitions.next))
        app.agent(app.topic(bus.topic, acks=False), name="streams")(self._process)
        app.agent(app.topic(bus.jobs_topic), name="jobs")(self._record_jobs)
        app.on_partitions_revoked.connect(self._on_revoked)  # type: ignore[arg-type]
        app.on_partitions_assigned.connect(self._on_assigned)  # type: ignore[arg-type]

    def _by_tp(self, offsets: dict[int, int]) -> dict[TP, int]:
        return {TP(self.bus.topic, partition): offset for partition, offset in offsets.items()}

    async def _process(self, stream: Any) -> None:
        async for event in stream.events():
            if self.ended.done():
                continue
            message, start = event.message, time.monotonic()
            try:
                name, data = stream_named(message.key), message.value or b""
                self.partitions.deliver(message.partition, message.offset, name, data)
                self.partitions.tick(idle=self._is_caught_up(message))
            except Exception as error:  # Faust would skip the message and go on.
                self.stop(error)
            self._busy_seconds += time.monotonic() - start

    def _is_caught_up(self, message: Any) -> bool:
        with suppress(AssertionError, KafkaError):  # The partition has just been revoked.
            return message.offset + 1 >= (self.app.consumer.highwater(message.tp) or 0)
        return True

    async def _record_jobs(self, stream: Any) -> None:
        # Nothing is awaited between a request and its record: a cancelled agent would acknowledge it.
        async for request in stream:
            try:
                patiently(lambda: self.jobs.record(request or b""))  # noqa: B023
            except InputError as error:
                log.warning("a job request was dropped", cause=str(error))

    async def _on_revoked(self, _app: Any, _revoked: set[TP], **_: Any) -> None:
        self._assigned = False
        self.partitions.release(save=not self.ended.done())

    async def _on_assigned(self, _app: Any, assigned: set[TP], **_: Any) -> None:
        mine = sorted(tp.partition for tp in assigned if tp.topic == self.bus.topic)
        patiently(lambda: self.partitions.take(mine))
        self.partitions.tick()
        self._assigned = True
        log.info("partitions assigned", partitions=mine)

    async def _tick(self) -> None:
        while True:
            start = time.monotonic()
            self.partitions.tick()
            self._busy_seconds += time.monotonic() - start
            await asyncio.sleep(COMMIT_AFTER)

    async def _keep_floors(self) -> None:
        noted: dict[int, int] = {}
        trimmed = time.monotonic()
        while True:
            await asyncio.sleep(_WATCH_EVERY)
            with suppress(redis.RedisError, BusUnavailable, KafkaError, ConsumerNotStarted, TimeoutError):
                self.partitions.save_floors()
                floors = self.partitions.floors
                if floors and floors != noted:
                    await asyncio.wait_for(asyncio.shield(self._note(floors)), _STOP_WITHIN)
                    noted = floors
            if time.monotonic() - trimmed >= _TRIM_EVERY:
                trimmed = time.monotonic()
                with self._troubles.watching("trimming the bus, which grows meanwhile", BusUnavailable):
                    await asyncio.to_thread(self.bus.trim, self.partitions.floors, self.keep)

    async def _note(self, floors: dict[int, int]) -> None:
        with suppress(KafkaError):
            await self.app.note_offsets(self._by_tp(floors))

    async def _watch(self) -> None:
        """Asks Kafka itself, with another client, whether there is more than the consumer delivers."""
        joining, reading = (StallWatch(limit, self._free_time) for limit in (JOIN_WITHIN, STALLED_AFTER))
        while True:
            await asyncio.sleep(_WATCH_EVERY)
            faulthandler.dump_traceback_later(HUNG_AFTER, exit=True)
            if self.app.crash_reason:
                raise Stalled(f"Faust has stopped: {self.app.crash_reason!r}")
            ends = None
            with suppress(redis.RedisError), self._troubles.watching("the bus", BusUnavailable):
                await asyncio.to_thread(self.bus.check)
                ends = await asyncio.to_thread(self.bus.ends, list(self.partitions.next))
            if self.bus.layout != self.partitions.layout:
                raise Stalled(f'the topic "{self.bus.topic}" was replaced')
            if joining.stalled({} if self._assigned or ends is None else {"group": None}):
                raise Stalled(f"the consumer has not joined its group within {JOIN_WITHIN:.0f} s")
            owed = {each: at for each, at in self.partitions.next.items() if ends and at < ends.get(each, 0)}
            for each in reading.stalled(owed):
                raise Stalled(f"the consumer delivers nothing of partition {each} from offset {owed[each]}")

    def _free_time(self) -> float:
        return time.monotonic() - self._busy_seconds

    def stop(self, error: BaseException | None = None) -> None:
        if not self.ended.done():
            self.ended.set_exception(error) if error else self.ended.set_result(None)

    async def run(self) -> None:
        """Returns after `stop`, or raises what stopped it. It checkpoints first, if that is safe."""

        def end_on_failure(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and task.exception():
                self.stop(task.exception())

        work = (self.app.start(), self._tick(), self._keep_floors(), self._watch())
        tasks = [asyncio.create_task(each) for each in work]
        for task in tasks:
            task.add_done_callback(end_on_failure)
        await asyncio.wait([self.ended])
        for task in tasks:
            task.cancel()
        # After an error that nothing foresaw, memory may hold what the store never got.
        self.partitions.release(save=isinstance(self.ended.exception(), (type(None), *_FORESEEN)))
        await asyncio.wait([asyncio.create_task(self.app.stop())], timeout=_STOP_WITHIN)
        self.ended.result()


def patiently(work: Callable[[], Any]) -> Any:
    """Tries until Redis and Kafka answer."""
    while True:
        try:
            return work()
        except (redis.RedisError, BusUnavailable) as error:
            log.warning("waiting to go on", cause=str(error))
            time.sleep(1)


def main(settings: Settings) -> None:
    runtime = Runtime(settings)
    bus = runtime.bus
    assert isinstance(bus, KafkaBus)
    patiently(lambda: bus.layout)
    load_kernels()

    async def serve() -> None:
        loop = KafkaLoop(runtime, bus)
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, loop.stop)
        status = 0
        try:
            await loop.run()
        except _FORESEEN as error:
            log.error("the processor ends, so that a new one can take over", cause=str(error))
            status = 1
        except Exception:
            log.exception("the processor has failed")
            status = 1
        # A stalled consumer's thread never ends, and the interpreter would wait for it.
        os._exit(status)

    asyncio.run(serve())
