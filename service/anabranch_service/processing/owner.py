"""One stream in a worker: its place on the bus, its replay after a crash, and all that goes by the clock."""

import time
from collections import deque

import pyarrow as pa

from anabranch_connectors.batches import Rejected
from anabranch_connectors.bus import messages
from anabranch_connectors.bus.messages import (
    Accept,
    Chunk,
    Content,
    Cut,
    End,
    Judge,
    Message,
    Silence,
    UndoAccept,
)
from anabranch_connectors.config.stream import StreamInfo
from anabranch_connectors.store.model import progress_of
from anabranch_connectors.store.redis_store import Store
from anabranch_connectors.store.segments import SegmentWriter
from anabranch_connectors.store.storage import Stale
from anabranch_connectors.store.versions import FORMAT
from anabranch_service.processing.parts import PART
from anabranch_service.processing.pipeline import Malformed, Pipeline
from anabranch_service.processing.upgrading import upgrade

PROVISIONAL_AFTER = 0.25
_MARKER_PAUSE, _MARKER_REPEAT = 0.25, 5.0
_RATE_SECONDS = 10.0
_MIN_SILENCE, _MIN_FEED_SECONDS = 60.0, 30.0


class LostMessages(Exception):
    """A replay did not end where the last commit did."""


class Owner:
    """Times here are monotonic, except those that are compared with when a message was sent."""

    def __init__(self, store: Store, info: StreamInfo) -> None:
        self.info, self.storage = info, store.storage(info)
        serial, progress, checkpoint = self.storage.documents("serial", "progress", "checkpoint")
        self.serial = int(serial or 0)
        self._committed = progress_of(progress)
        self.pipeline = Pipeline(info.config, checkpoint, self.storage)
        self._progress = self.pipeline.progress
        self._segments = SegmentWriter(self.storage.folder, store.budget.segment_size, durable=True)
        self.checkpointed = self._progress.position
        self.checkpoint_size = len(checkpoint or b"")
        self.first_unsaved: int | None = None
        self.unsaved_bytes = 0
        self.unsaved_since: float | None = None
        self.dirty_since: float | None = None
        self._loaded = time.time()
        self._unlabelled_since: float | None = None
        self._handled = time.monotonic()
        self._marked: tuple[Content | None, float] = (None, 0.0)
        self._counts: deque[tuple[float, int]] = deque()
        self._upgraded = False
        self._end_replay_if_due()

    @property
    def replaying(self) -> bool:
        return self.pipeline.journal.segments is None

    @property
    def held_bytes(self) -> int:
        return self._segments.held

    def handle(self, position: int, message: Message | str, size: int) -> None:
        """`message` is the cause, if it could not be decoded."""
        if position <= self._progress.position:
            return
        if self.replaying and position > self._committed.position:
            raise LostMessages(f"the bus no longer holds message {self._committed.position:,}")
        if self.pipeline.state.format < FORMAT and not self.replaying:
            upgrade(self.pipeline, self.storage)
            self._upgraded = True
        groups, waiting = self._progress.groups, self.pipeline.pending
        if isinstance(message, str):
            self._set_aside(position, 1, message, None)
        else:
            self._apply(position, message)
        self._progress.position = position
        now = time.monotonic()
        self.unsaved_bytes += size
        if self.first_unsaved is None:
            self.first_unsaved, self.unsaved_since = position, now
        if self.replaying:
            self.pipeline.journal.discard()
            self._end_replay_if_due()
            return
        self.dirty_since = self.dirty_since or now
        if not self.pipeline.pending:
            self._unlabelled_since = None
        elif groups != self._progress.groups or (
            waiting != self.pipeline.pending and self._unlabelled_since is None
        ):
            # After a pause, no more are likely to come soon.
            self._unlabelled_since = (
                now - PROVISIONAL_AFTER if now - self._handled > PROVISIONAL_AFTER else now
            )
        self._handled = now

    def label_waiting_if_due(self, now: float) -> bool:
        """A fast stream's groups close before this is due, so it pays nothing."""
        if self._unlabelled_since is None or now - self._unlabelled_since < PROVISIONAL_AFTER:
            return False
        self._unlabelled_since = None
        self.pipeline.label_waiting()
        data = {
            "waiting": self.pipeline.pending,
            "provisional_outliers": self._progress.provisional_outliers,
        }
        self.pipeline.journal.event("waiting", data)
        return True

    def commit(self, checkpoint: bool = False) -> None:
        """After any error the owner is of no further use: load another."""
        self._measure_rate()
        # The first commit fixes the settings with which every replay starts.
        checkpoint = checkpoint or not self.checkpoint_size or self._upgraded
        writes = self.pipeline.writes(self.storage, checkpoint=checkpoint)
        writes.documents["error"] = None
        if checkpoint:
            writes.documents["checkpointed"] = b"%d" % self._progress.position
        writes.drops.append(("queued", 0, self._progress.position))
        try:
            self.storage.commit(self.serial, writes)
        except Stale:
            # If the stream was deleted meanwhile, no disk budget would ever reach what was just written.
            if self.storage.documents("serial") == [None]:
                self._segments.retract()
            raise
        self.serial += 1
        self.dirty_since = None
        if checkpoint:
            self.checkpointed, self._upgraded = self._progress.position, False
            self.checkpoint_size = sum(
                len(part or b"")
                for name, part in writes.documents.items()
                if name == "checkpoint" or name.startswith(PART)
            )
            self.first_unsaved, self.unsaved_since, self.unsaved_bytes = None, None, 0

    def due_marker(self, now: float) -> Content | None:
        """What the clock calls for. It goes round by the bus, so that a replay meets it in the same place."""
        last, sent = self._marked
        if not self._progress.live or now - sent < _MARKER_PAUSE:
            return None
        marker = self._cut() or self._silence()
        repeated = marker == last or (isinstance(marker, Silence) and isinstance(last, Silence))
        if marker is None or (repeated and now - sent < _MARKER_REPEAT):
            return None
        self._marked = marker, now
        return None if isinstance(marker, Silence) and self.storage.snapshot().backlog.size else marker

    def _cut(self) -> Cut | None:
        waiting, config = self.pipeline.uncut, self.info.config
        if waiting.count >= config.timed_group and time.time() - (waiting.since or 0) >= config.group_time:
            return Cut(self._progress.groups)
        return None

    def _silence(self) -> Silence | None:
        state, last = self.pipeline.state, self._progress.last_record_at
        if self._progress.silent or last is None:
            return None
        limit = self.info.config.silent_after
        if limit is None:
            if last - (state.first_record_at or last) < _MIN_FEED_SECONDS:
                return None  # one upload is no feed
            limit = max(_MIN_SILENCE, 10 * state.pause)
        # While the service was down, nothing could have come.
        now = time.time()
        return Silence(state.rows, now - last) if now - max(last, self._loaded) >= limit else None

    def _apply(self, position: int, message: Message) -> None:
        pipeline = self.pipeline
        match message.content:
            case Chunk() as chunk:
                self._add(position, chunk, message.sent)
            case Cut(group) if group == self._progress.groups:
                pipeline.cut(self.info.config.timed_group)
            case End(source) if source in ("", pipeline.state.last_source):
                pipeline.close_group()
                if source:  # a replay that is over has not fallen silent
                    self._progress.live = False
            case Accept(variables, incident) if incident:
                pipeline.accept(incident, variables)
            case UndoAccept(incident):
                pipeline.undo_accept(incident)
            case Judge(incident, verdict):
                pipeline.detector.judge(incident, verdict)
            case Silence(rows, seconds) if rows == pipeline.state.rows and not self._progress.silent:
                pipeline.fall_silent(seconds)

    def _add(self, position: int, chunk: Chunk, sent: float) -> None:
        try:
            batch = chunk.batch()
        except (ValueError, OSError, pa.ArrowException) as error:
            self._set_aside(position, chunk.records, str(error), sent)
            return
        try:
            self.pipeline.add(batch, chunk.source, sent, chunk.live, chunk.baseline)
        except Malformed as error:
            self._set_aside(position, chunk.records, str(error), sent)
            return
        had = self.pipeline.state.files.get(chunk.source)
        if chunk.digest and had and had[0][1] == chunk.stop:
            self.pipeline.journal.writes.documents[f"digest:{chunk.source}"] = chunk.digest.encode()

    def _set_aside(self, position: int, records: int, cause: str, sent: float | None) -> None:
        """One entry for the message, which counts as all the records that it claims."""
        state, records = self.pipeline.state, min(max(1, records), messages.MAX_CHUNK_BYTES)
        item = Rejected(position, f"the message cannot be read: {cause}", where=f"bus position {position:,}")
        self.pipeline.reject(item, "bus", state.rows, sent)
        self._progress.rejected += records - 1
        state.rows += records

    def _end_replay_if_due(self) -> None:
        progress, committed = self._progress, self._committed
        if progress.position < committed.position:
            return
        replayed = progress.records, progress.rejected, self.pipeline.pending
        # Format 1 did not store its rows, and reshaped no record.
        lacks_rows = committed.rows not in (0, self.pipeline.state.rows)
        if lacks_rows or replayed != (committed.records, committed.rejected, committed.waiting):
            raise LostMessages(
                f"the bus lacks messages between {self.checkpointed:,} and {committed.position:,}"
            )
        progress.last_event, progress.updated = committed.last_event, committed.updated
        progress.waiting, progress.provisional_outliers = committed.waiting, committed.provisional_outliers
        self.pipeline.journal.segments = self._segments
        self._counts.append((time.monotonic(), self.pipeline.state.rows))
        if committed.waiting:
            self._unlabelled_since = time.monotonic()

    def _measure_rate(self) -> None:
        counts, now, rows = self._counts, time.monotonic(), self.pipeline.state.rows
        if rows == counts[-1][1]:
            return
        if now - counts[-1][0] > _RATE_SECONDS:
            # A burst after a long pause is timed from its own start.
            counts.append((self.dirty_since or now, counts[-1][1]))
        counts.append((now, rows))
        while len(counts) > 2 and now - counts[0][0] > _RATE_SECONDS:
            counts.popleft()
        self._progress.rate = (rows - counts[0][1]) / max(1.0, now - counts[0][0])
        self._progress.updated = time.time()
