"""Drives the pipeline over a reader, and writes the outputs."""

import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa

from anabranch import InputError
from anabranch_connectors.batches import Batch
from anabranch_connectors.config.stream import StreamConfig, StreamInfo
from anabranch_connectors.ingest.reader import Reader
from anabranch_connectors.queries.view import StreamView
from anabranch_connectors.store import segments
from anabranch_connectors.store.incidents import StoredIncident
from anabranch_connectors.store.model import QueuedFinding
from anabranch_connectors.store.retention import DiskBudget
from anabranch_connectors.store.storage import MemoryStorage
from anabranch_service.hosting.startup import lasting_objects
from anabranch_service.offline.labels import LabelWriter
from anabranch_service.offline.read_ahead import ReadAhead
from anabranch_service.processing.kernels import load_kernels

OUTPUTS = ("incidents.json", "labels.parquet", "windows.json", "findings.json", "summary.json", "report.html")
SCRATCH = DiskBudget(256 * 10**6)
"""For the groups that the report may show. Those of the top findings are kept besides."""
_SPARED_FINDINGS = 16
_LISTED_REJECTED = 1_000
_TIDY_GROUPS = 200


class RunResults(NamedTuple):
    summary: dict[str, Any]
    incidents: list[StoredIncident]
    findings: list[QueuedFinding]


def run_offline(
    reader: Reader,
    config: StreamConfig,
    out: Path,
    baseline: Iterable[Batch] = (),
    on_progress: Callable[[int], None] = lambda records: None,
) -> RunResults:
    """Earlier results in `out` stay until the new ones are whole."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".running-", dir=out) as name:
            scratch = Path(name)
            info = StreamInfo(
                ", ".join(Path(source).name for source in reader.sources[:3]), "", time.time(), config
            )
            view = StreamView(info, storage := MemoryStorage(scratch))
            with closing(ReadAhead(reader)) as batches:
                _process(batches, baseline, config, storage, on_progress)
            pa.default_memory_pool().release_unused()
            outcome = _write_outputs(view, reader, scratch)
            for output in OUTPUTS:
                (scratch / output).replace(out / output)
            return outcome
    except OSError as error:
        raise InputError(f"The results cannot be written to {out}: {error.strerror or error}.") from None


def _process(
    batches: Iterable[Batch],
    baseline: Iterable[Batch],
    config: StreamConfig,
    storage: MemoryStorage,
    on_progress: Callable[[int], None],
) -> None:
    load_kernels()
    from anabranch_service.processing.pipeline import Pipeline

    pipeline, view = Pipeline(config), StreamView(StreamInfo("", "", 0, config), storage)
    pipeline.journal.segments = segments.SegmentWriter(
        storage.folder, SCRATCH.segment_size // 4, durable=False
    )
    pipeline.incidents.kept = None
    progress, serial, tidied = pipeline.progress, 0, 0
    for batch in baseline:
        pipeline.add(batch, "baseline", baseline=True)
    with closing(LabelWriter(storage.folder / "labels.parquet")) as labels:
        pipeline.on_group = labels.add
        for batch in batches:
            before = progress.groups
            pipeline.add(batch, "input")
            if progress.groups == before and not batch.rejected:
                continue
            tidy = progress.records - tidied >= _TIDY_GROUPS * min(config.group_size, 1_000)
            storage.commit(serial, pipeline.writes(storage, tidy))
            serial += 1
            if tidy:
                tidied = progress.records
                findings = view.findings(_SPARED_FINDINGS)
                groups = {
                    group for finding in findings for group in (finding.first_group, *finding.groups[:1])
                }
                SCRATCH.enforce([storage], {s.name for g in groups for s in segments.segments(storage, g, g)})
            on_progress(progress.rows)
        pipeline.close_group()
        storage.commit(serial, pipeline.writes(storage, tidy=True))
    if not progress.groups:
        if progress.shape.filtered and not progress.rejected:
            raise InputError(
                f"None of the {progress.rows:,} records matches --where {' '.join(config.where)}."
            )
        causes = view.rejected(limit=1)
        raise InputError(f"No record could be used: {causes[0].cause if causes else 'there is none'}")


def _write_outputs(view: StreamView, reader: Reader, folder: Path) -> RunResults:
    with lasting_objects():
        from anabranch_dashboard.report import write_report

    progress, findings = view.progress(), view.findings(limit=10**6)
    left_out = {**reader.columns.left_out, **progress.left_out}
    variables = progress.variables if progress.shape.reshaped else reader.columns.variables
    summary = {
        "records": progress.records,
        "rejected": progress.rejected,
        "groups": progress.groups,
        "windows": (progress.window or 0) + 1,
        "outliers": progress.outliers,
        "incidents": progress.incidents,
        "alerts": progress.alerts,
        "gaps": progress.gaps,
        "baseline_records": progress.baseline_records,
        "variables": [name for name in variables if name not in left_out],
        "shape": msgspec.to_builtins(progress.shape),
        "left_out": left_out,
        "time_column": progress.time_column,
        "label_column": progress.label_column,
        **({"scores": progress.scores} if progress.scores else {}),
        "group_size": view.info.config.group_size,
        "method": view.info.config.method,
        "notices": progress.notices,
        "rejected_records": msgspec.to_builtins(view.rejected(limit=_LISTED_REJECTED)),
    }
    incidents = list(view.incidents())
    _write_list(folder / "incidents.json", incidents)
    _write_list(folder / "windows.json", view.windows_from(0))
    _write_list(folder / "findings.json", findings)
    (folder / "summary.json").write_bytes(msgspec.json.format(msgspec.json.encode(summary)) + b"\n")
    write_report(view, folder / "report.html")
    return RunResults(summary, incidents, findings)


def _write_list(path: Path, items: Iterable[Any]) -> None:
    """One item to a line, written as it comes."""
    with path.open("wb") as file:
        file.write(b"[")
        for index, item in enumerate(items):
            file.write((b",\n" if index else b"\n") + msgspec.json.encode(item))
        file.write(b"\n]\n")
