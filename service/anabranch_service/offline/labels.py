"""labels.parquet: one row for each accepted record."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from anabranch.stream.results import OUTLIER
from anabranch_connectors.records.numbers import as_arrow
from anabranch_connectors.store.model import GroupDetail

SCHEMA = pa.schema(
    {
        "row": pa.int64(),
        "group": pa.int64(),
        "window": pa.int64(),
        "cluster": pa.int32(),
        "outlier_score": pa.float32(),
        "surprise": pa.float32(),
        "outlier_subspaces": pa.list_(pa.int32()),
    }
)
_ROW_GROUP = 250_000


class LabelWriter:
    def __init__(self, path: Path) -> None:
        encodings = dict.fromkeys(("row", "group", "window"), "DELTA_BINARY_PACKED")
        self._writer = pq.ParquetWriter(path, SCHEMA, use_dictionary=["cluster"], column_encoding=encodings)
        self._start()

    def _start(self) -> None:
        self._groups: list[tuple[int, int, int]] = []
        self._columns: list[tuple[np.ndarray, ...]] = []
        self._outliers: list[tuple[int, np.ndarray]] = []
        self._held = 0

    def add(self, group: GroupDetail) -> None:
        full, *subspaces = group.spaces
        self._groups.append((group.index, group.window, len(group.rows)))
        self._columns.append((group.rows, full.labels, full.scores, group.surprises()))
        for subspace in subspaces:
            if subspace.outliers:
                self._outliers.append((subspace.id, np.flatnonzero(subspace.labels == OUTLIER) + self._held))
        self._held += len(group.rows)
        if self._held >= _ROW_GROUP:
            self._flush()

    def close(self) -> None:
        if self._held:
            self._flush()
        self._writer.close()

    def _flush(self) -> None:
        groups, windows, sizes = np.array(self._groups).T
        rows, *of_rows = map(np.concatenate, zip(*self._columns, strict=True))
        records = np.concatenate([np.empty(0, np.int64), *(found for _, found in self._outliers)])
        spaces = np.repeat(
            [space for space, _ in self._outliers], [len(found) for _, found in self._outliers]
        )
        offsets = np.concatenate([[0], np.bincount(records, minlength=self._held).cumsum()])
        in_order = spaces[np.argsort(records, kind="stable")]
        lists = pa.ListArray.from_arrays(
            as_arrow(offsets.astype(np.int32)), as_arrow(in_order.astype(np.int32))
        )
        columns = [*map(as_arrow, (rows, groups.repeat(sizes), windows.repeat(sizes), *of_rows)), lists]
        self._writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=SCHEMA))
        self._start()
