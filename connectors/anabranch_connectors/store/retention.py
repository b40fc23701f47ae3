"""Keeps the segment files of all streams within a disk budget."""

import os
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from anabranch_connectors.store import segments
from anabranch_connectors.store.storage import SEGMENTS, StreamStorage


class _File(NamedTuple):
    name: str
    size: int
    written: float


@dataclass(frozen=True)
class DiskBudget:
    size: int = 5 * 10**9
    days: float | None = None

    @property
    def segment_size(self) -> int:
        return min(16 * 2**20, self.size // 20)

    def enforce(self, storages: Collection[StreamStorage], spared: Collection[str] = ()) -> None:
        """Deletes the oldest files of whichever stream holds most, so a busy one evicts no quiet one."""
        files = {storage: _files(storage.folder, spared) for storage in storages}
        used = {storage: sum(file.size for file in held) for storage, held in files.items()}
        if self.days is not None:
            for storage, held in files.items():
                while held and held[-1].written < time.time() - self.days * 86_400:
                    used[storage] -= _delete(storage, held.pop())
        while sum(used.values()) > self.size:
            storage = max(used, key=used.__getitem__)
            used[storage] -= _delete(storage, files[storage].pop())


def _files(folder: Path, spared: Collection[str]) -> list[_File]:
    """Newest first."""
    files = []
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.endswith(segments.SUFFIX) and entry.name not in spared:
                with suppress(FileNotFoundError):
                    status = entry.stat()
                    files.append(_File(entry.name, status.st_size, status.st_mtime))
    return sorted(files, reverse=True)


def _delete(storage: StreamStorage, file: _File) -> int:
    first = int(file.name.partition("-")[0])
    for segment in segments.segments(storage, 0, first):
        if segment.name == file.name or not (storage.folder / segment.name).exists():
            storage.drop(SEGMENTS, segment.first)
    (storage.folder / file.name).unlink(missing_ok=True)
    return file.size
