"""Starts the service's processes, replaces any that dies or freezes, and leaves none behind."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count

import psutil
import structlog

from anabranch_connectors.stalls import StallWatch
from anabranch_connectors.store.embedded import embedded_server
from anabranch_service.hosting.children import DESCRIPTOR_VARIABLE, SETTINGS_VARIABLE, Child
from anabranch_service.hosting.logs import configure_logs
from anabranch_service.hosting.preflight import (
    check_kafka_options,
    is_alive,
    locked,
    prepare_folder,
    wait_for_redis,
)
from anabranch_service.hosting.settings import Settings

_STOP_SECONDS = 8.0
_STEADY_SECONDS, _LONGEST_PAUSE = 10.0, 10.0
_TURN_SECONDS = 0.1
_FROZEN_TURNS = 300
"""Counted in the supervisor's own turns, so that a pause of the whole machine is not held against a child."""

# It leads the children's process group, and kills that once its input closes, however the supervisor ended.
_WARDEN = ["/bin/sh", "-c", "trap '' INT TERM HUP; read line; kill -s KILL 0"]

log = structlog.get_logger()


@dataclass
class _Process:
    name: str
    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    descriptors: Sequence[int] = ()
    running: subprocess.Popen | None = None
    started: float = 0.0
    pause: float = 0.0
    due: float = 0.0
    restless: bool = False
    watch: StallWatch = field(default_factory=lambda: StallWatch(_FROZEN_TURNS, clock=count().__next__))

    def start(self, group: int) -> None:
        self.started = time.monotonic()
        self.running = subprocess.Popen(
            self.command,
            stdin=subprocess.DEVNULL,
            env=os.environ | self.environment,
            pass_fds=self.descriptors,
            process_group=group,
        )

    def revive(self, group: int) -> None:
        now = time.monotonic()
        if self.running is None:
            if now >= self.due:
                self.start(group)
        elif (status := self.running.poll()) is not None:
            steady = now - self.started > _STEADY_SECONDS or status == -signal.SIGKILL
            self.pause = 0.0 if steady else min(_LONGEST_PAUSE, 2 * self.pause + 0.5)
            log.warning("a process ended, and will be restarted", child=self.name, status=status)
            self.running, self.due = None, now + self.pause
        elif self.restless and self._is_frozen(self.running.pid):
            log.warning("a process is frozen, and will be replaced", child=self.name)
            self.running.kill()

    def _is_frozen(self, pid: int) -> bool:
        """A long group or a compilation is busy, and an idle loop still wakes. A frozen one does neither."""
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            return bool(self.watch.stalled({pid: (process.cpu_times(), process.num_ctx_switches())}))
        return False


def supervise(
    settings: Settings,
    children: Sequence[Child],
    descriptors: dict[str, int] | None = None,
    on_start: Callable[[], None] | None = None,
) -> None:
    """Runs until SIGINT, SIGTERM or SIGHUP. Starts the embedded server if the settings name no Redis.

    `descriptors` gives a child, by name, a file that outlives its restarts, as ANABRANCH_CHILD_DESCRIPTOR.
    """
    configure_logs("supervisor", settings.log_format, settings.log_level, settings.secrets())
    prepare_folder(settings.data_dir)
    check_kafka_options(settings)
    settings = settings.model_copy(update={"data_dir": settings.data_dir.resolve()})
    with ExitStack() as stack:
        servers = []
        if settings.redis is None:
            lock = stack.enter_context(locked(settings.data_dir))
            command, url = stack.enter_context(embedded_server(settings.data_dir))
            # The server holds the lock too, so no second one can open its files while it lives.
            servers.append(_Process("redis", command, descriptors=[lock], restless=True))
            settings = settings.model_copy(update={"redis": url})
        stopping = _stop_signals()
        group = stack.enter_context(_process_group())
        stack.callback(_stop, servers)
        for server in servers:
            server.start(group)
        if not wait_for_redis(settings, servers[0].running if servers else None, stopping):
            return
        processes = [
            _child(child, settings, (descriptors or {}).get(child.name))
            for child in children
            if child.wanted(settings)
        ]
        stack.callback(_stop, processes)
        for process in processes:
            process.revive(group)
        if on_start:
            on_start()
        while not stopping.is_set():
            for process in (*servers, *processes):
                process.revive(group)
            time.sleep(_TURN_SECONDS)


def _stop_signals() -> threading.Event:
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda *_: stopping.set())
    return stopping


def _child(child: Child, settings: Settings, descriptor: int | None) -> _Process:
    command = [sys.executable, "-P", "-m", "anabranch_service.hosting.children", child.target, child.name]
    environment = {SETTINGS_VARIABLE: settings.model_dump_json(), **child.environment}
    process = _Process(
        child.name, command, environment, due=time.monotonic() + child.delay, restless=child.restless
    )
    if descriptor is not None:
        process.environment[DESCRIPTOR_VARIABLE], process.descriptors = str(descriptor), [descriptor]
    return process


@contextmanager
def _process_group() -> Iterator[int]:
    with subprocess.Popen(_WARDEN, stdin=subprocess.PIPE, process_group=0) as warden:
        yield warden.pid
    # The children's own children have been killed by now, but may take a moment to go.
    deadline = time.monotonic() + _STOP_SECONDS
    while any(_in_group(pid, warden.pid) for pid in psutil.pids()) and time.monotonic() < deadline:
        time.sleep(0.02)


def _in_group(pid: int, group: int) -> bool:
    try:
        return os.getpgid(pid) == group and is_alive(str(pid))
    except OSError:
        return False


def _stop(processes: list[_Process]) -> None:
    running = [process.running for process in processes if process.running]
    for process in running:
        process.terminate()
    deadline = time.monotonic() + _STOP_SECONDS
    for process in running:
        try:
            process.wait(max(0.0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
