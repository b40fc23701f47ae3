"""Builds each frame once, and sends it to every tab that shows it."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
from redis import RedisError

from anabranch_connectors.queries.answers import StreamStatus
from anabranch_connectors.queries.view import StreamView
from anabranch_connectors.store.model import NotFound
from anabranch_dashboard.pages import STORE_AWAY
from anabranch_dashboard.stream.focus import Focus
from anabranch_dashboard.stream.panel import Frame, Panel, encode
from anabranch_dashboard.stream.panels import PANELS
from anabranch_dashboard.stream.scene import Archive, Scene

POLL = 0.08
BEAT, _CROWDED_BEAT, _CROWD = 0.25, 0.33, 10
"""Seconds between two rounds while the stream keeps changing, and the same for a crowd of tabs."""
_HEARTBEAT = 5.0
_PATIENCE = 0.06
"""How long a round waits for a slow panel before it sends the others."""
_MOST_UNSEEN = 12
"""Messages that a tab may leave undrawn. A hidden or slow tab then costs nothing until it catches up."""
_SLOW_SHARE = 0.05
"""The share of the time that a panel with its own period may spend on rebuilding one frame."""

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Viewer:
    """One tab. `send` delivers a message, and `seen` is the number of the last one that it drew."""

    send: Callable[[str], Awaitable[None]]
    focus: Focus
    seen: int = 0
    messages: int = 0
    sending: bool = False
    told: float = 0.0
    has: dict[str, bytes] = field(default_factory=dict)

    @property
    def attentive(self) -> bool:
        return not self.sending and self.messages - self.seen < _MOST_UNSEEN


@dataclass
class _Built:
    frame: bytes = b""
    stamp: Hashable = None
    due: float = 0.0
    busy: bool = False


class Hub:
    """The viewers of one stream. Use it from the event loop only."""

    def __init__(self, open_view: Callable[[], StreamView]) -> None:
        self.viewers: set[Viewer] = set()
        self._open_view = open_view
        self._archive: tuple[str, Archive] | None = None
        self._built: dict[Hashable, _Built] = {}
        self._wake = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._running = False

    def attend(self, viewer: Viewer) -> None:
        """Call it when a tab arrives or changes its focus."""
        self.viewers.add(viewer)
        self._wake.set()
        if not self._running:
            self._running = True
            self._spawn(self._run())

    def hurry(self) -> None:
        """Shows a user's own change at once."""
        for built in self._built.values():
            built.due = 0
        self._wake.set()

    async def _run(self) -> None:
        try:
            while self.viewers:
                self._wake.clear()
                began = time.monotonic()
                changed = await self._round()
                beat = BEAT if len(self.viewers) < _CROWD else _CROWDED_BEAT
                pause = max(POLL, beat - (time.monotonic() - began)) if changed else POLL
                alarm = asyncio.get_running_loop().call_later(pause, self._wake.set)
                await self._wake.wait()
                alarm.cancel()
        finally:
            self._running = False

    async def _round(self) -> bool:
        """Whether anything was built."""
        shown = {panel.key(v.focus) for v in self.viewers for panel in _panels(v.focus)}
        self._built = {key: built for key, built in self._built.items() if key in shown}
        focuses = {viewer.focus for viewer in self.viewers if viewer.attentive}
        if not focuses:
            return False
        try:
            archive, status = await asyncio.to_thread(self._read_status)
        except Exception as error:
            self._built.clear()
            self._built["status",] = _Built(_problem(error))
            self._deliver()
            await asyncio.sleep(1)
            return False
        scenes = [Scene(archive, status, focus) for focus in focuses]
        jobs = self._stale(scenes)
        builds = [self._spawn(self._build(*job)) for job in jobs if not job[0].late]
        late = [self._spawn(self._build(*job, after=builds)) for job in jobs if job[0].late]
        if builds:
            late += (await asyncio.wait(builds, timeout=_PATIENCE))[1]
        for task in late:
            task.add_done_callback(lambda _: self._deliver())
        self._deliver()
        return bool(jobs)

    def _read_status(self) -> tuple[Archive, StreamStatus]:
        view = self._open_view()
        status = view.status()
        if self._archive is None or self._archive[0] != status.uid:
            self._archive = status.uid, Archive(view)
        return self._archive[1], status

    def _stale(self, scenes: list[Scene]) -> list[tuple[Panel, Scene, _Built]]:
        jobs = []
        for scene in scenes:
            for panel in _panels(scene.focus):
                built = self._built.setdefault(panel.key(scene.focus), _Built())
                if built.busy or time.monotonic() < built.due:
                    continue
                if (stamp := (scene.status.uid, panel.stamp(scene))) != built.stamp:
                    built.stamp, built.busy = stamp, True
                    jobs.append((panel, scene, built))
        return jobs

    async def _build(
        self, panel: Panel, scene: Scene, built: _Built, after: Sequence[Awaitable[None]] = ()
    ) -> None:
        await asyncio.gather(*after)
        began = time.monotonic()
        try:
            built.frame, cost = await asyncio.to_thread(_timed, panel, scene)
            built.due = began + max(panel.every, cost / _SLOW_SHARE) if panel.every else 0
        except Exception as error:
            built.frame, built.stamp, built.due = _problem(error), None, began + 5
        finally:
            built.busy = False

    def _deliver(self) -> None:
        for viewer in self.viewers:
            news = {}
            for panel in _panels(viewer.focus) if viewer.attentive else ():
                built = self._built.get(panel.key(viewer.focus))
                if built and built.frame and built.frame != viewer.has.get(panel.name):
                    viewer.has[panel.name] = built.frame
                    news[panel.name] = msgspec.Raw(built.frame)
            if news or (viewer.attentive and time.monotonic() - viewer.told > _HEARTBEAT):
                viewer.told = time.monotonic()
                viewer.messages += 1
                viewer.sending = True
                self._spawn(self._send(viewer, encode({"number": viewer.messages, "frames": news}).decode()))

    async def _send(self, viewer: Viewer, message: str) -> None:
        try:
            await viewer.send(message)
        finally:
            viewer.sending = False

    def _spawn(self, work: Any) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


def _panels(focus: Focus) -> list[Panel]:
    return [panel for panel in PANELS if panel.tab in (None, focus.tab)]


def _timed(panel: Panel, scene: Scene) -> tuple[bytes, float]:
    began = time.thread_time()
    return panel.encoded(scene), time.thread_time() - began


def _problem(error: Exception) -> bytes:
    if isinstance(error, NotFound):
        return encode(Frame(problem=str(error)))
    if isinstance(error, RedisError):
        return encode(Frame(problem=STORE_AWAY))
    log.error("a dashboard panel could not be built", exc_info=error)
    return encode(Frame(problem="This cannot be read just now. The service's log says why. Trying again…"))
