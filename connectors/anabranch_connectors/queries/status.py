"""A stream's status: what its owner last committed, with what waits on the bus and the time of asking."""

import time

from anabranch_connectors.config.stream import StreamConfig, StreamInfo
from anabranch_connectors.queries.answers import State, StreamStatus
from anabranch_connectors.store.model import Progress, progress_of
from anabranch_connectors.store.segments import decode_segment
from anabranch_connectors.store.storage import StatusSnapshot

IDLE_AFTER = 10.0
BEHIND_AFTER = 5.0
STOPPED_AFTER = 60.0
"""A stream with no group yet is idle after this long without a record."""


def status_of(info: StreamInfo, snapshot: StatusSnapshot) -> StreamStatus:
    progress, backlog, now = progress_of(snapshot.progress), snapshot.backlog, time.time()
    lag = 0.0 if backlog.since is None else max(0.0, now - backlog.since)
    paused = now - (progress.updated or 0) > IDLE_AFTER
    progress.rate = 0.0 if paused else progress.rate
    progress.error = snapshot.error.decode() if snapshot.error else None
    first_segment = snapshot.first_segment
    return StreamStatus(
        **vars(progress),
        name=info.name,
        uid=info.uid,
        created=info.created,
        settings=info.config,
        state=_state(progress, lag, idle=paused and backlog.since is None),
        pending=backlog.records + progress.waiting,
        queued=backlog.records,
        lag=lag,
        needed=_needed(progress, info.config),
        first_detailed_group=decode_segment(first_segment).first if first_segment else progress.groups,
        version=snapshot.version,
    )


def _needed(progress: Progress, config: StreamConfig) -> int:
    """A slow live stream's group closes by time, and then needs only the minimum."""
    slow = not progress.groups or progress.rate * config.group_time < config.group_size
    few = progress.waiting < config.timed_group
    return config.timed_group if progress.live and slow and few else config.group_size


def _state(progress: Progress, lag: float, idle: bool) -> State:
    if progress.error:
        return "failed"
    if lag > BEHIND_AFTER:
        return "behind"
    if progress.silent:
        return "silent"
    if not progress.groups:
        stopped = idle and time.time() - (progress.last_record_at or 0) > STOPPED_AFTER
        return "empty" if not (progress.waiting or lag) else "idle" if stopped else "collecting"
    return "idle" if idle else "live"
