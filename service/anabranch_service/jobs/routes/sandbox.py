"""Processes that open users' files for the web process, which opens none itself.

The formats' C libraries can crash or hang on a damaged file, and a small file can unpack to a huge one.
"""

import io
import multiprocessing
import multiprocessing.forkserver
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import msgspec
import numpy as np
import psutil
from pydantic import TypeAdapter
from rich.filesize import decimal

from anabranch import InputError
from anabranch.analysis import Estimate
from anabranch_connectors.jobs.limits import Limits, duration
from anabranch_connectors.jobs.request import Task
from anabranch_service.jobs.forking import held_memory

INSPECTION_SECONDS = 60
IDLE_SECONDS = 300

_ANSWERS = "anabranch_service.jobs.routes.sandboxed"
_WAY_OUT = "If it is sound, save it as NetCDF or Zarr, which are read in parts."
_ACCEPTED = TypeAdapter(tuple[Task, Estimate])

# Each reader is a fork of one process, which has the libraries loaded and no threads.
_context = multiprocessing.get_context("forkserver")


def start_sandbox(niceness: int) -> None:
    """Lets that process load now, and not at the first request. Returns at once."""
    _context.set_forkserver_preload(
        [__name__, _ANSWERS, "h5py", "anabranch_service.hosting.logs", "anabranch_service.hosting.settings"]
    )
    web = psutil.Process()
    others = set(web.children())
    multiprocessing.forkserver.ensure_running()
    for server in set(web.children()) - others:
        server.nice(min(19, web.nice() + niceness))


class _Reader:
    def __init__(self) -> None:
        self._pipe, far_end = _context.Pipe()
        self.child = _context.Process(target=_serve, args=[far_end], daemon=True)
        self.child.start()
        far_end.close()

    def ask(self, work: str, task: Task, folder: Path, question: object, limits: Limits) -> bytes:
        """`work` names a function in answers.py."""
        try:
            memory = held_memory(self.child.pid)
            self._pipe.send_bytes(msgspec.json.encode((work, task.model_dump_json(), str(folder), question)))
            if limit := self._passed_limit(limits, memory):
                raise InputError(f"Opening {task.source} takes more than the limit of {limit}. {_WAY_OUT}")
            refusal, answer = msgspec.msgpack.decode(self._pipe.recv_bytes())
        except (EOFError, ConnectionError):
            refusal = f"The reader crashed on {task.source}, which is probably damaged."
        if refusal:
            raise InputError(refusal)
        return answer

    def close(self) -> None:
        self.child.kill()
        self._pipe.close()

    def _passed_limit(self, limits: Limits, base_memory: int) -> str | None:
        """Waits for the reply."""
        start = time.monotonic()
        while not self._pipe.poll(0.05):
            if held_memory(self.child.pid) - base_memory > limits.memory:
                return f"{decimal(limits.memory)} of memory"
            if limits.seconds is not None and time.monotonic() - start > limits.seconds:
                return duration(limits.seconds)
        return None


def _serve(pipe: Connection) -> None:
    # Under any other method, numba's lock is a named semaphore, which a killed process leaves behind.
    multiprocessing.set_start_method("fork", force=True)
    resolve_name(f"{_ANSWERS}:serve")(pipe)  # By name, so that the web process need not import xarray.


class _Pool:
    """Lends so many readers at once. The last `kept` that came back wait for more work under their keys."""

    def __init__(self, at_once: int, kept: int) -> None:
        self._turns, self._kept, self._lock = threading.Semaphore(at_once), kept, threading.Lock()
        self._idle: list[tuple[object, _Reader, threading.Timer]] = []

    @contextmanager
    def reader(self, key: object = None) -> Iterator[_Reader]:
        with self._turns:
            reader = self._take(key)
            reader = reader if reader and reader.child.is_alive() else _Reader()
            try:
                yield reader
            except BaseException:
                reader.close()
                raise
            self._keep(key, reader)

    def _take(self, key: object) -> _Reader | None:
        with self._lock:
            for place, (own, reader, timer) in enumerate(self._idle):
                if own == key:
                    timer.cancel()
                    del self._idle[place]
                    return reader
        return None

    def _drop(self, key: object) -> None:
        if reader := self._take(key):
            reader.close()

    def _keep(self, key: object, reader: _Reader) -> None:
        timer = threading.Timer(IDLE_SECONDS, self._drop, [key])
        timer.daemon = True
        with self._lock:
            self._idle.append((key, reader, timer))
            surplus = self._idle[: -self._kept]
        timer.start()
        for oldest, _, _ in surplus:
            self._drop(oldest)


class Sandbox:
    """Its calls raise `InputError` for an input that cannot be read or served, or that passes the limits."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._inspecting, self._revisiting = _Pool(at_once=4, kept=1), _Pool(at_once=2, kept=2)

    def inspect(self, draft: Task, folder: Path) -> tuple[Task, Estimate]:
        """The first look at a request and its files."""
        limits = Limits(memory=self._limits.memory, seconds=INSPECTION_SECONDS)
        with self._inspecting.reader() as reader:
            return _ACCEPTED.validate_json(reader.ask("inspect", draft, folder, None, limits))

    def revisit(self, task: Task, folder: Path, question: dict[str, Any]) -> Mapping[str, np.ndarray]:
        """A question from the page of the result in `folder`. Its reader keeps the input for the next one."""
        with self._revisiting.reader(folder) as reader:
            return dict(np.load(io.BytesIO(reader.ask("revisit", task, folder, question, self._limits))))
