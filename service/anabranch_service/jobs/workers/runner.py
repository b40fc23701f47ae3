"""Takes requests off the bus, claims jobs, and watches the processes that run them.

It has one thread and runs no kernel itself, which is what makes forking it safe.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import wait

import structlog
from redis import RedisError

from anabranch import InputError
from anabranch_connectors.bus.redis_streams import RedisBus
from anabranch_connectors.jobs.folders import JobFolders
from anabranch_connectors.jobs.store import JobStore
from anabranch_service.hosting.runtime import Runtime
from anabranch_service.hosting.settings import Settings
from anabranch_service.jobs.forking import kill_children
from anabranch_service.jobs.warming import compile_in_background
from anabranch_service.jobs.workers.attempt import Attempt, Died
from anabranch_service.jobs.workers.job_process import Done, Failed, JobProcess

BEAT = 0.1
"""Seconds between renewals of a lease. A cancel is seen at the next one."""
IDLE_WAIT = 1.0

log = structlog.get_logger()


class Runner:
    """`listen(seconds)` waits at most so long for a request, and takes it off the bus if that falls to us."""

    def __init__(self, store: JobStore, settings: Settings, listen: Callable[[float], None]) -> None:
        self._store = store
        self._folders = JobFolders(settings.data_dir)
        self._slots, self._lease = settings.job_slots, settings.job_lease
        self._listen = listen
        self._attempts: list[Attempt] = []
        self._idle: JobProcess | None = None

    def run(self) -> None:
        try:
            while True:
                try:
                    self._step()
                except RedisError as error:
                    # Jobs go on meanwhile. Their fences say afterwards whether they are still ours.
                    log.warning("Redis did not answer", error=str(error))
                    time.sleep(1)
        finally:
            for attempt in self._attempts:
                with suppress(RedisError):
                    self._hand_back(attempt)

    def _step(self) -> None:
        for attempt in self._attempts:
            attempt.check()
        for attempt in list(self._attempts):
            if not self._keep(attempt):
                self._attempts.remove(attempt)
        if self._idle and not self._idle.worth_keeping:
            self._set_idle(None)
        if len(self._attempts) < self._slots and (claim := self._store.claim(self._lease)):
            log.info("job started", job=claim.order.id, analysis=claim.order.task.analysis)
            process, self._idle = self._idle or JobProcess(), None
            self._attempts.append(Attempt(claim, self._folders, process))
        elif self._attempts:
            wait([attempt.process.pipe for attempt in self._attempts], BEAT)
            self._listen(0)
        else:
            self._listen(IDLE_WAIT)

    def _keep(self, attempt: Attempt) -> bool:
        """Tells the store how an attempt stands. True while it should go on."""
        claim, forecast = attempt.claim, attempt.forecast
        match attempt.ending:
            case None:
                if self._store.renew(
                    claim, self._lease, forecast.share, forecast.stage, forecast.seconds_left
                ):
                    return True
                log.info("job cancelled, or taken over", job=claim.order.id)
            case Done(headline, files):
                if self._store.succeed(claim, headline, files):
                    log.info("job done", job=claim.order.id)
                    self._set_idle(attempt.process)
                    return False
            case Failed(error):
                if self._store.fail(claim, error):
                    log.warning("job failed", job=claim.order.id, error=error)
            case Died(exit_code):
                self._store.release(claim, counts=True)
                log.warning("job's process died", job=claim.order.id, exit_code=exit_code)
        attempt.discard()
        return False

    def _set_idle(self, process: JobProcess | None) -> None:
        if self._idle:
            self._idle.stop()
        self._idle = process

    def _hand_back(self, attempt: Attempt) -> None:
        if attempt.ending is None:
            attempt.discard()
            self._store.release(attempt.claim, counts=False)
        else:
            self._keep(attempt)


def run_jobs(settings: Settings) -> None:
    redis = Runtime(settings).redis
    store, bus = JobStore(redis), RedisBus(redis)

    def record(payload: bytes) -> None:
        try:
            store.record(payload)
        except InputError as error:
            log.warning("request dropped", error=str(error))

    # On Kafka a Faust agent records the requests.
    listen = store.wait if settings.kafka else lambda seconds: bus.take_job_requests(record, wait=seconds)
    try:
        compile_in_background()
        Runner(store, settings, listen).run()
    finally:
        kill_children()
