"""Window summaries: the newest in storage, and older ones in files, a thousand to each."""

import math
import uuid
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import msgspec

from anabranch.stream.results import WindowSummary
from anabranch_connectors.disk import sync
from anabranch_connectors.packing import compress, decompress
from anabranch_connectors.store.storage import StreamStorage, Writes

TABLE = "windows"
KEPT = 10_000
PER_FILE = 1_000
_PAGE = 200

_window = msgspec.msgpack.Decoder(WindowSummary).decode


def _path(storage: StreamStorage, window: int) -> Path:
    return storage.folder / f"{window // PER_FILE * PER_FILE:012d}.windows"


def archive(storage: StreamStorage, newest: int, writes: Writes, kept: int | None = None) -> None:
    """Moves the oldest summaries to files, if there are enough beyond those that are kept."""
    last = newest - (KEPT if kept is None else kept) - PER_FILE
    if last < 0 or not (oldest := storage.rows(TABLE, 0, last, 1)):
        return
    for first in range(_window(oldest[0]).id, last + 1, PER_FILE):
        rows = storage.rows(TABLE, first, first + PER_FILE - 1)
        if len(rows) < PER_FILE:
            return  # the rest are in this very commit
        _write_file(storage, first, rows)
        writes.drops.append((TABLE, first, first + PER_FILE - 1))


def _write_file(storage: StreamStorage, first: int, rows: list[bytes]) -> None:
    storage.folder.mkdir(parents=True, exist_ok=True)
    partial = storage.folder / f"{uuid.uuid4().hex}.partial"
    partial.write_bytes(compress(msgspec.msgpack.encode(rows)))
    sync(partial)
    partial.replace(_path(storage, first))
    sync(storage.folder)


@lru_cache(maxsize=8)
def _archived(path: Path) -> list[bytes]:
    return msgspec.msgpack.decode(decompress(path.read_bytes()))


def read_windows(storage: StreamStorage, first: int, last: float = math.inf) -> Iterator[WindowSummary]:
    """By id. Ids have no gaps, so one that is not in storage is in a file or does not exist yet."""
    while 0 <= first <= last:
        rows = storage.rows(TABLE, first, min(last, first + _PAGE - 1))
        if not rows or _window(rows[0]).id != first:
            try:
                rows = _archived(_path(storage, first))[first % PER_FILE :]
            except FileNotFoundError:
                if not (later := storage.rows(TABLE, first + 1, last, 1)):
                    return
                first = _window(later[0]).id
                continue
        for row in rows[: int(min(len(rows), last - first + 1))]:
            yield _window(row)
            first += 1
