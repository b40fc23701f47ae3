"""The one path from batches to results. `anabranch run` and the workers of both buses all call it.

It reads no clock and does no I/O before a commit, so the same calls always give the same results.
"""

from collections.abc import Callable
from dataclasses import asdict, replace

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from anabranch import IncidentDetector, InputError, SubspaceStream
from anabranch.incidents.detector import SILENCE
from anabranch.incidents.results import Detection, Incident
from anabranch.stream.results import OUTLIER, GroupResult, ProfileRow
from anabranch.stream.scores import LabelScores
from anabranch.stream.settings import MIN_GROUP_SIZE
from anabranch_connectors.batches import Batch, Rejected, offset_at
from anabranch_connectors.config.stream import StreamConfig
from anabranch_connectors.store import fleet, model, windows
from anabranch_connectors.store.model import GroupDetail, RejectedRecord
from anabranch_connectors.store.storage import StreamStorage, Writes
from anabranch_connectors.store.versions import FORMAT
from anabranch_service.processing import state as states
from anabranch_service.processing.grouping import Records, Waiting, in_order, records_of
from anabranch_service.processing.incident_log import IncidentLog
from anabranch_service.processing.journal import Journal, encode
from anabranch_service.processing.parts import Pages, load_parts, save_parts
from anabranch_service.processing.seen import SeenPositions
from anabranch_service.processing.shaping.shaper import Output, Refused
from anabranch_service.processing.telemetry import Telemetry

MAX_LABELS = 1_000
"""Further values of the label column are scored as one."""
_REJECTED_TEXT = 500
_PROVISIONAL_RECORDS = 2_000
_SHOWN_RECORDS, _SHOWN_VALUES = 100, 10_000


class Malformed(ValueError):
    """The batch is not what its roles say. Nothing of it was taken."""


class Pipeline:
    def __init__(
        self, config: StreamConfig, checkpoint: bytes | None = None, storage: StreamStorage | None = None
    ) -> None:
        """A checkpoint's parts are read from `storage`."""
        if checkpoint:
            self.state = states.unpack(checkpoint)
            self.engine = SubspaceStream.from_bytes(self.state.engine)
        else:
            self.state = states.State(config.group_size, FORMAT)
            self.engine = SubspaceStream(**asdict(config.method))
        state, self._accept_after = self.state, config.method.accept_after
        if state.parts and storage:
            self.detector, self.telemetry, self._pages = load_parts(state, storage)
        else:
            self.detector, self._pages = self.new_detector(), Pages({})
            self.telemetry = Telemetry.plain(state.rows > 0) if checkpoint else Telemetry.new(config)
        self._shaper, self._fleet_changed = self.telemetry.shaper, False
        self.progress = state.progress
        self.waiting, self._baseline = Waiting(state.waiting), Waiting(state.baseline)
        state.engine, state.telemetry, state.waiting, state.baseline = b"", b"", None, None
        self._sources = SeenPositions(state.files, state.requests)
        self.journal = Journal(state, self.engine)
        self.incidents = IncidentLog(state, self.journal)
        self.on_group: Callable[[GroupDetail], None] | None = None

    @property
    def pending(self) -> int:
        """How many records wait: for their group, for their peers, or for the shape to be settled."""
        return self.waiting.count + (self._shaper.held if self.telemetry.begun else 0)

    @property
    def uncut(self) -> Waiting:
        """The records that `cut` would move on."""
        return self._shaper.sample if self.telemetry.begun and not self._shaper.settled else self.waiting

    def new_detector(self) -> IncidentDetector:
        groups = self._accept_after
        return IncidentDetector(groups * self.state.group_size) if groups else IncidentDetector()

    def add(
        self, batch: Batch, source: str, sent: float | None = None, live: bool = False, baseline: bool = False
    ) -> None:
        """Takes the part of the batch that is new, and processes each group that this fills."""
        state, progress = self.state, self.progress
        places = batch.record_positions() - batch.start
        records = self._records(batch, places, sent)
        new = self._sources.take(batch, source, self.journal.writes)
        if not (kept := new[places]).all():
            progress.duplicates += int((~kept).sum())
            places = places[kept]
            records = self._records(batch, places, sent, kept)
        if not new.any():
            return
        if len(records):
            self.telemetry.take_stated(batch.roles)
        if baseline and not self.telemetry.begun:
            progress.baseline_records += len(records)
            self._learn(self._shaper.add(records))
            return
        rows = np.cumsum(new) + (state.rows - 1)
        state.rows = int(rows[-1]) + 1
        records.rows = rows[places]
        for item in batch.rejected:
            if new[place := item.position - batch.start]:
                where = source
                if batch.origins:
                    lane, at = batch.origins.places[place].tolist()
                    where, item = batch.origins.sources[lane], replace(item, position=offset_at(at))
                self.reject(item, where, int(rows[place]), sent)
        if baseline:
            self._reject_all(records, source, "a baseline must come before the stream's first record")
            return
        self._note_arrival(batch, source, sent, live, int(rows[new.argmax()]))
        if len(records):
            self._finish_baseline()
            self._read(self._shaper.add(records))

    def cut(self, least: int) -> None:
        """For a live stream whose group is due. Its first records may be too few once they are shaped."""
        if self.uncut is not self.waiting:
            self._read(self._shaper.hurry())
            if self.waiting.count < least:
                return
        self._close_waiting()

    def close_group(self) -> None:
        """Makes a group of all the records that wait, however few."""
        if self.telemetry.begun:
            self._read(self._shaper.end())
        self._close_waiting()

    def accept(self, incident: Incident, variables: list[str]) -> None:
        if self.telemetry.watching:
            self.telemetry.watching.accept(incident, variables, self._shaper.keys.names)
        self._note(self.detector.accept(incident, variables), None)

    def undo_accept(self, incident: Incident) -> None:
        if self.telemetry.watching:
            self.telemetry.watching.undo_accept(incident, self._shaper.keys.names)
        self._note(self.detector.undo_accept(incident), None)

    def reject(self, item: Rejected, source: str, row: int, sent: float | None) -> None:
        text, cause = item.text[:_REJECTED_TEXT], item.cause[:_REJECTED_TEXT]
        count = self.progress.rejected
        self.journal.rejected(
            RejectedRecord(count, row, source, item.position, item.where, cause, text, sent)
        )
        self.progress.rejected += 1

    def fall_silent(self, seconds: float) -> None:
        self.progress.silent = True
        last = self.progress.last_record_at
        self.incidents.note(self.detector.fall_silent(seconds, last and last + seconds), None)

    def label_waiting(self) -> None:
        """Labels the records that wait against the model as it is. The model learns nothing from this."""
        if not self.uncut.count:
            return
        everything = self.uncut.everything()
        records = everything.part(max(0, len(everything) - _PROVISIONAL_RECORDS), len(everything))
        labels, scores = np.full(len(records), OUTLIER), np.zeros(len(records), np.float32)
        self.progress.provisional_outliers = 0
        if records.variables and (self.progress.groups or self.progress.baseline_records):
            labels, scores = self.engine.predict(records.values.T, records.variables)
            self.progress.provisional_outliers = int((labels == OUTLIER).sum())
        shown = min(len(records), _SHOWN_RECORDS, max(1, _SHOWN_VALUES // max(1, len(records.variables))))
        detail = _detail(self.progress.groups, 0, records, np.empty(0), [])
        newest = detail.records(range(len(records) - shown, len(records)))
        waiting = model.ProvisionalLabels(newest, labels[-shown:].tolist(), scores[-shown:].tolist())
        self.journal.writes.documents["waiting"] = encode(waiting)

    def writes(self, storage: StreamStorage, tidy: bool = False, checkpoint: bool = False) -> Writes:
        """All since the last call, for one commit. `tidy` also drops and archives what is no longer kept."""
        state, progress = self.state, self.progress
        if tidy or checkpoint:
            self.journal.forget_findings()
        writes = self.journal.close()
        if tidy or checkpoint:
            windows.archive(storage, progress.window or 0, writes)
        engine_left_out = {str(name): reason for name, reason in self.engine.left_out.items()}
        progress.left_out = {**state.left_out, **engine_left_out}
        progress.rows, progress.shape = state.rows, self.telemetry.status()
        progress.notices = [*self.telemetry.notices(progress.shape), *self.engine.notices]
        progress.waiting, progress.learning = self.pending, bool(self.detector.learning)
        progress.scores = state.scores.summary() if state.scores else None
        writes.documents["progress"] = encode(progress)
        if self._fleet_changed and (summary := self.telemetry.fleet()):
            writes.documents[fleet.DOCUMENT], self._fleet_changed = encode(summary), False
        if checkpoint:
            telemetry, parts = save_parts(state, self.detector, self.telemetry, self._pages)
            writes.documents |= parts
            full = msgspec.structs.replace(
                state,
                engine=self.engine.to_bytes(),
                telemetry=telemetry,
                waiting=self.waiting.pack(),
                baseline=self._baseline.pack(),
            )
            writes.documents["checkpoint"] = states.pack(full)
        return writes

    def _read(self, output: Output) -> None:
        """The detector stops at each group's end, so the group's findings reach it at the same record."""
        size, telemetry = self.state.group_size, self.telemetry
        for shaped in output:
            if isinstance(shaped, Refused):
                self._reject_all(shaped.records, self.state.last_source, shaped.cause)
                continue
            filled, start = self._shaper.filled(shaped), 0
            filled = replace(filled, surprise=(surprise := np.empty(len(filled), np.float32)))
            ends = range(size - self.waiting.count, len(filled), size)
            for scores, detection in telemetry.watch().read(
                self.detector, shaped, self._shaper.keys.names, ends
            ):
                part, start = filled.part(start, stop := start + len(scores)), stop
                surprise[stop - len(scores) : stop], self.progress.surprise = scores, float(scores[-1])
                self._note(detection, filled.sent[1] if filled.sent else None)
                self.waiting.add(part)
                if self.waiting.count == size:
                    self._close_waiting()
            if telemetry.history:
                telemetry.history.add(shaped, surprise)
                self._fleet_changed = True

    def _note(self, detection: Detection, sent: float | None) -> None:
        if self.telemetry.watching:
            self.telemetry.watching.word(detection)
        if self.telemetry.history and detection.incidents:
            self.telemetry.history.note(detection, self._shaper.keys)
            self._fleet_changed = True
        self.incidents.note(detection, sent)

    def _close_waiting(self) -> None:
        if self.waiting.count:
            self._process(self.waiting.take(self.waiting.count))

    def _records(
        self, batch: Batch, places: np.ndarray, sent: float | None, kept: np.ndarray | None = None
    ) -> Records:
        if not len(places):
            return Records((), np.empty((0, 0)), places, None, pa.table({}), None, None)
        try:
            return records_of(
                batch.table if kept is None else batch.table.filter(kept), batch.roles, places, sent
            )
        except (ValueError, KeyError, TypeError, pa.ArrowException) as error:
            raise Malformed(str(error)) from error

    def _note_arrival(self, batch: Batch, source: str, sent: float | None, live: bool, row: int) -> None:
        state, progress = self.state, self.progress
        state.last_source, progress.live = source, live
        if batch.table.num_rows:
            state.left_out = batch.roles.left_out
            progress.time_column, progress.label_column = batch.roles.time, batch.roles.label
            progress.variables = progress.variables or list(batch.roles.variables)
        if sent is None:
            return
        pause = sent - (progress.last_record_at or sent)
        if not progress.silent:
            state.pause = max(pause, 0.99 * state.pause)
        elif batch.table.num_rows:
            progress.silent = False
            self.incidents.note(self.detector.fall_silent(pause, sent, over=True), None)
            # The records may wait for their shape or their peers before the detector reads them.
            self.detector.ledger.close(SILENCE, row)
            self.incidents.note(self.detector.ledger.collect(), sent)
        state.first_record_at = state.first_record_at or sent
        progress.last_record_at = sent

    def _learn(self, output: Output) -> None:
        for shaped in output:
            if isinstance(shaped, Refused):
                self.progress.baseline_records -= len(shaped.records)
                self._reject_all(shaped.records, "baseline", shaped.cause)
                continue
            self.telemetry.watch().learn(self.detector, shaped, self._shaper.keys.names)
            self._baseline.add(self._shaper.filled(shaped))
            while self._baseline.count >= self.state.group_size:
                self._learn_group(self.state.group_size)

    def _finish_baseline(self) -> None:
        if self.telemetry.begun:
            return
        self.telemetry.begun = True
        self._learn(self._shaper.end())
        self._shaper.rewind()
        if self._baseline.count >= MIN_GROUP_SIZE:
            self._learn_group(self._baseline.count)
        self._baseline = Waiting()

    def _learn_group(self, count: int) -> None:
        group = in_order(self._baseline.take(count), self.state.order)
        try:
            self.engine.learn_baseline(group.values.T, group.variables)
        except InputError as error:
            self.progress.baseline_records -= len(group)
            self._reject_all(group, "baseline", str(error))
            return
        self.state.order = group.variables

    def _process(self, group: Records) -> None:
        state, progress = self.state, self.progress
        if progress.waiting:
            self.journal.writes.documents["waiting"] = None
            progress.provisional_outliers = 0
        group = in_order(group, state.order, keep=not self._shaper.shape.is_one_machine)
        span = group.span()
        if not group.variables:
            self._reject_all(group, state.last_source, "no record of its group holds a number")
            return
        try:
            result = self.engine.update(group.values.T, group.variables, group.rows, span)
        except InputError as error:
            self._reject_all(group, state.last_source, str(error))
            return
        state.order = group.variables
        result.profile = result.profile.copy()
        result.profile[ProfileRow.USUAL_LOW :] = self._usual_range(group)
        # A fleet's clusters come and go with its keys, so they explain incidents but raise none.
        noted = replace(result, taught=False) if self._shaper.shape.by else result
        detection = self.detector.note_group(noted, self.engine, group.rows, group.times)
        self.telemetry.watch().name_open(self.detector.ledger, int(group.rows[-1]))
        self._note(detection, group.sent[1] if group.sent else None)
        self._count(group, result, span)
        detail = _detail(
            result.group, result.window, group, result.profile, [result.full, *result.subspaces], span
        )
        self.journal.group(result, detail)
        self.incidents.settle(detail)
        if self.on_group:
            self.on_group(detail)

    def _usual_range(self, group: Records) -> np.ndarray:
        """The one that is stored, and drawn, is the detector's. Records of several keys have none."""
        column = self._shaper.shape.key_column
        keys = group.text[column] if column else None
        if keys is not None and (keys[0] != keys[-1] or len(pc.unique(keys)) > 1):
            return np.full((2, len(group.variables)), np.nan)
        return np.array(self.detector.usual_range(group.variables, None if keys is None else keys[0].as_py()))

    def _count(self, group: Records, result: GroupResult, span: tuple[float, float] | None) -> None:
        progress = self.progress
        progress.records += len(group)
        progress.groups = result.group + 1
        progress.outliers += int(result.full.outliers)
        progress.gaps += int(result.gaps)
        progress.window = result.window
        progress.variables, progress.text_columns = list(group.variables), group.text.column_names
        if span:
            progress.end_time = span[1]
            progress.start_time = span[0] if progress.start_time is None else progress.start_time
        if group.label:
            self._score(group.text[group.label], result.labels)

    def _score(self, truth: pa.ChunkedArray, labels: np.ndarray) -> None:
        state = self.state
        encoded = pc.dictionary_encode(truth.chunk(0) if truth.num_chunks == 1 else truth.combine_chunks())
        codes = state.label_codes
        known = [
            codes.setdefault(name, len(codes)) if len(codes) < MAX_LABELS else codes.get(name, MAX_LABELS)
            for name in encoded.dictionary.to_pylist()
        ]
        indices = encoded.indices
        if indices.null_count:
            labels, indices = labels[indices.is_valid().to_numpy(zero_copy_only=False)], indices.drop_null()
        if known:
            state.scores = state.scores or LabelScores()
            # Not by `to_numpy`, which imports pandas.
            state.scores.add(np.array(known, np.int32)[np.from_dlpack(indices).astype(int)], labels)

    def _reject_all(self, records: Records, source: str, cause: str) -> None:
        for row in records.rows.tolist():
            self.reject(Rejected(row, cause), source, row, records.sent[1] if records.sent else None)


def _detail(
    index: int,
    window: int,
    records: Records,
    profile: np.ndarray,
    spaces: list,
    span: tuple[float, float] | None = None,
) -> GroupDetail:
    start, end = span or records.span() or (None, None)
    return GroupDetail(
        index=index,
        window=window,
        start_time=start,
        end_time=end,
        variables=list(records.variables),
        values=records.values.T,
        rows=records.rows,
        times=records.times,
        text=records.text,
        profile=profile,
        spaces=spaces,
        surprise=records.surprise,
    )
