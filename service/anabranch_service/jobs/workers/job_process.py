"""A worker's child, which runs the jobs that it is sent, one after another.

It loads the libraries and the kernels for its first job, so the worker stays small and later jobs start warm.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

import msgspec
import structlog

from anabranch import InputError
from anabranch.registry import load_analysis
from anabranch_connectors.jobs.folders import flush
from anabranch_connectors.jobs.request import REPORT
from anabranch_connectors.jobs.store import Order
from anabranch_service.jobs.forking import fork, held_memory
from anabranch_service.jobs.warming import load_libraries

IDLE_SECONDS = 600
IDLE_BYTES = 400e6
"""A process is kept for the next job for so long, unless it holds more memory than this."""

log = structlog.get_logger()


class Loaded(msgspec.Struct, tag=True):
    memory: int


class Step(msgspec.Struct, tag=True):
    share: float
    stage: str


class Done(msgspec.Struct, tag=True):
    headline: str
    files: list[str]


class Failed(msgspec.Struct, tag=True):
    error: str


Message = Loaded | Step | Done | Failed
_decode = msgspec.json.Decoder(Message).decode


class JobProcess:
    def __init__(self) -> None:
        self.pipe, far_end = Pipe()

        def child() -> None:
            self.pipe.close()  # or it would never see the worker's end close
            _serve(far_end)

        self._child = fork(child)
        self._last_heard = time.monotonic()
        far_end.close()

    @property
    def memory(self) -> int:
        return held_memory(self._child.pid)

    @property
    def worth_keeping(self) -> bool:
        recent = time.monotonic() - self._last_heard < IDLE_SECONDS
        return recent and self._child.is_alive() and self.memory < IDLE_BYTES

    def start(self, order: Order, out: Path) -> None:
        with suppress(ConnectionError):  # `receive` tells of its death.
            self.pipe.send_bytes(msgspec.json.encode((order.model_dump_json(), str(out))))

    def receive(self) -> Message:
        """Raises `EOFError` or `ConnectionError` if the process has died."""
        self._last_heard = time.monotonic()
        return _decode(self.pipe.recv_bytes())

    def stop(self) -> int | None:
        """Returns its exit code."""
        self._child.kill()
        self._child.join()
        self.pipe.close()
        return self._child.exitcode


def _serve(pipe: Connection) -> None:
    def send(message: Message) -> None:
        pipe.send_bytes(msgspec.json.encode(message))

    with suppress(EOFError):
        while True:
            order, out = msgspec.json.decode(pipe.recv_bytes())
            send(_ending(Order.model_validate_json(order), Path(out), send))


def _ending(order: Order, out: Path, send: Callable[[Message], None]) -> Done | Failed:
    try:
        return _run(order, out, send)
    except InputError as error:
        return Failed(str(error))
    except MemoryError:
        return Failed(f"The worker ran out of memory. {order.estimate.lower}")
    except Exception as error:
        log.exception("the analysis raised an error", job=order.id)
        return Failed(f"The analysis failed with {type(error).__name__}: {error}")


def _run(order: Order, out: Path, send: Callable[[Message], None]) -> Done:
    load_libraries(order.task.analysis)
    from anabranch_connectors.jobs.inputs import opened, revisited
    from anabranch_service.jobs.execution import execute

    send(Loaded(held_memory(None)))
    last = (0.0, "")

    def progress(share: float, stage: str) -> None:
        nonlocal last
        if time.monotonic() - last[0] > 0.1 or stage != last[1]:
            last = (time.monotonic(), stage)
            send(Step(float(share), stage))

    if not out.parent.is_dir():
        raise InputError("The job's folder is not in this worker's data folder. All hosts must share one.")
    out.mkdir()
    with opened(order.task, out.parent) as inputs:
        summary = execute(order.task, inputs, order.estimate, out, progress)
        # A report is drawn on request, unless it needs a file that its owner may have changed by then.
        if load_analysis(order.task.analysis).revisit and any(file.stamp for file in order.task.files):
            from anabranch_dashboard.analyses.screen import write_report

            progress(1, "Drawing the report")
            write_report(order.task, out, revisited(order.task, inputs, out))
    flush(out)
    return Done(summary["headline"], sorted({REPORT, *(path.name for path in out.iterdir())}))
