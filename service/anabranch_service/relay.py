"""The relay's process: a thread for each source and each target, one for outputs and one for alerts."""

import signal
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import NamedTuple

import redis
import structlog

from anabranch import InputError
from anabranch_connectors.config.stream import StreamInfo
from anabranch_connectors.queries.view import StreamView
from anabranch_connectors.store.bookmarks import Bookmarks
from anabranch_connectors.store.keys import CHANGES
from anabranch_connectors.store.model import NotFound
from anabranch_service.alerts.outbox import Outbox
from anabranch_service.alerts.raising import Alerts
from anabranch_service.alerts.targets import targets_of
from anabranch_service.hosting.heartbeats import Heartbeat
from anabranch_service.hosting.membership import Membership, worker_name
from anabranch_service.hosting.runtime import Runtime
from anabranch_service.hosting.settings import Settings
from anabranch_service.inputs.source_topics import read_source
from anabranch_service.outputs.result_topics import Outputs

_PLAN_EVERY, _RETRY_AFTER, _SWEEP_EVERY, _HEALED_AFTER = 0.2, 1.0, 2.0, 15.0

Work = Callable[[threading.Event], None]
Visit = Callable[[StreamView, Bookmarks], bool]

log = structlog.get_logger()


class Worker(NamedTuple):
    """The task is started again when `version` changes."""

    version: object
    thread: threading.Thread
    stopping: threading.Event


class Relay:
    """Relays that share a Redis divide the work. All of it is safe to do twice."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._store, self._settings = runtime, runtime.store, runtime.settings
        self._membership = Membership(runtime.redis, "relays", worker_name())
        self._heartbeat = Heartbeat(runtime.store, "relay")
        self._outbox = Outbox(runtime.redis, targets_of(self._settings))
        self._tasks: dict[str, Worker] = {}
        self._streams: dict[str, StreamInfo] = {}
        self._problems: dict[str, tuple[str, float]] = {}  # Each one's cause, and when it counts as over.
        self._planned_for: object = None

    def step(self) -> None:
        self._membership.renew()
        if (state := (self._store.revision(), self._membership.members)) != self._planned_for:
            self._streams = {
                info.name: info for info in self._store.infos() if self._membership.owns(info.name)
            }
            self._run_only(self._plan())
            self._planned_for = state
        for name, (_, until) in list(self._problems.items()):
            if until < time.monotonic():
                self._report(name, None)
        self._heartbeat.beat(f"{name}: {cause}" for name, (cause, _) in list(self._problems.items()))

    def close(self) -> None:
        tasks = list(self._tasks.values())
        self._run_only({})
        deadline = time.monotonic() + 3
        for task in tasks:
            task.thread.join(max(0.0, deadline - time.monotonic()))
        with suppress(redis.RedisError):
            self._membership.leave()

    def _plan(self) -> dict[str, tuple[object, Work]]:
        plan: dict[str, tuple[object, Work]] = {}
        for info in self._streams.values():
            if info.config.source:
                plan[f"the source of {info.name!r}"] = info, partial(read_source, self._runtime, info)
            if info.config.outputs:
                plan["the outputs"] = None, self._write_outputs
        for target in self._outbox.targets:
            plan["the alerts"] = None, self._raise_alerts
            if self._membership.owns(target.url):
                report = partial(self._report, target.name, lasting=float("inf"))
                plan[target.name] = None, partial(self._outbox.deliver, target, report=report)
        return plan

    def _run_only(self, plan: dict[str, tuple[object, Work]]) -> None:
        for name, task in list(self._tasks.items()):
            if name not in plan or plan[name][0] != task.version:
                self._tasks.pop(name).stopping.set()
                self._problems.pop(name, None)
        for name in plan.keys() - self._tasks.keys():
            (version, work), stopping = plan[name], threading.Event()
            thread = threading.Thread(
                target=self._persist, args=(name, work, stopping), name=name, daemon=True
            )
            self._tasks[name] = Worker(version, thread, stopping)
            thread.start()

    def _persist(self, name: str, work: Work, stopping: threading.Event) -> None:
        while not stopping.is_set():
            try:
                work(stopping)
            except Exception as error:
                self._report_error(name, error)
                stopping.wait(_RETRY_AFTER)

    def _report_error(self, name: str, error: Exception) -> None:
        if isinstance(error, InputError | ConnectionError | redis.RedisError):
            self._report(name, str(error))
            return
        if name not in self._problems:
            log.error("the relay met a fault", task=name, exc_info=error)
        self._report(name, f"{type(error).__name__}: {error}")

    def _report(self, name: str, cause: str | None, lasting: float = _HEALED_AFTER) -> None:
        """Logs a problem once, and keeps it for the health report until it is over."""
        if cause is None:
            if self._problems.pop(name, None):
                log.info("the problem is over", task=name)
            return
        if name not in self._problems:
            log.warning("it will be tried again", task=name, cause=cause)
        self._problems[name] = cause, time.monotonic() + lasting

    def _write_outputs(self, stopping: threading.Event) -> None:
        with closing(Outputs(self._runtime.topics, self._settings.kafka_prefix)) as outputs:
            self._follow("outputs", outputs.visit, stopping)

    def _raise_alerts(self, stopping: threading.Event) -> None:
        self._follow("alerts", Alerts(self._outbox, self._settings.link_base).visit, stopping)

    def _follow(self, what: str, visit: Visit, stopping: threading.Event) -> None:
        """Visits each stream after its commits, and all now and then, as Redis's notices can be lost."""
        due: set[str] = set()
        swept = -_SWEEP_EVERY
        with self._store.redis.pubsub() as changes:
            changes.subscribe(CHANGES)
            while not stopping.is_set():
                while notice := changes.get_message(timeout=0 if due else _PLAN_EVERY):
                    due.add(notice["data"].decode() if notice["type"] == "message" else "")
                if time.monotonic() - swept > _SWEEP_EVERY:
                    due, swept = set(self._streams), time.monotonic()
                infos = filter(None, map(self._streams.get, due))
                due = {info.name for info in infos if self._visit(what, visit, info)}
                stopping.wait(0 if due else 0.02)

    def _visit(self, what: str, visit: Visit, info: StreamInfo) -> bool:
        """One stream's fault holds up no other. When a server is down, all wait together."""
        try:
            return visit(StreamView(info, self._store.storage(info)), Bookmarks(self._store, info))
        except (ConnectionError, redis.RedisError):
            raise
        except NotFound:
            return False
        except Exception as error:
            self._report_error(f"the {what} of {info.name!r}", error)
            return False


def main(settings: Settings) -> None:
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    relay = Relay(Runtime(settings))
    while not stopping.is_set():
        with suppress(redis.RedisError):  # Its tasks report that.
            relay.step()
        time.sleep(_PLAN_EVERY)
    relay.close()
