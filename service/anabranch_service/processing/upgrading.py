"""Takes a stream of format 1, which had no incidents, on to this format."""

import math
from contextlib import suppress

import msgspec
import numpy as np

from anabranch.incidents.results import Detection
from anabranch_connectors.store import segments
from anabranch_connectors.store.model import Expired, QueuedFinding
from anabranch_connectors.store.storage import StreamStorage
from anabranch_connectors.store.versions import FORMAT
from anabranch_service.processing.journal import encode
from anabranch_service.processing.pipeline import Pipeline

_RECALLED_VALUES = 10_000_000


def upgrade(pipeline: Pipeline, storage: StreamStorage) -> None:
    """For a pipeline that has caught up with the last commit. Its next commit must hold a checkpoint."""
    _end_findings(pipeline, storage)
    _recall_records(pipeline, storage)
    pipeline.state.format = FORMAT


def _end_findings(pipeline: Pipeline, storage: StreamStorage) -> None:
    """A shift or a silence that still lasts comes back as an incident."""
    state = pipeline.state
    state.progress.silent = False
    for stored in storage.rows("findings", -math.inf, math.inf):
        finding = msgspec.msgpack.decode(stored, type=QueuedFinding)
        if finding.active:
            finding.active = False
            pipeline.journal.writes.replace("findings", finding.id, encode(finding))
        if finding.id < 0:  # a silence
            state.finding_base = min(state.finding_base, finding.id - 1)


def _recall_records(pipeline: Pipeline, storage: StreamStorage) -> None:
    """The detector reads the newest records on disk, so the upgrade does not leave the stream unwatched."""
    state, progress = pipeline.state, pipeline.progress
    pipeline.detector = detector = pipeline.new_detector()
    state.followed, state.unsettled, first_rows, next_row = {}, {}, [], 0
    progress.incidents = progress.open_incidents = progress.alerts = progress.open_alerts = (
        progress.last_notice
    ) = 0
    most = max(1, _RECALLED_VALUES // (state.group_size * max(1, len(state.order))))
    for index in range(
        max(progress.groups - most, segments.first_stored_group(storage) or 0), progress.groups
    ):
        first_rows.append(next_row)
        with suppress(Expired):
            group = segments.read_frame(segments.frame_of(storage, index))
            detector.update(group.values, group.times, variables=group.variables, rows=group.rows)
            next_row = int(group.rows[-1]) + 1
    state.first_rows = [*first_rows, next_row]
    if pipeline.waiting.count:
        records = pipeline.waiting.everything()
        records.surprise = np.zeros(len(records), np.float32)
        if records.variables:
            found = detector.update(
                records.values.T, records.times, variables=records.variables, rows=records.rows
            )
            records.surprise = found.surprise
    lasting = [incident for incident in detector.incidents if incident.open]
    pipeline.incidents.note(
        Detection(surprise=np.empty(0, np.float32), incidents=lasting), progress.last_record_at
    )
