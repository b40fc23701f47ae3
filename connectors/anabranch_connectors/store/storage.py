"""The little that a stream's results need of a store: named documents, and tables ordered by an integer."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Protocol

from anabranch_connectors.store.incidents import Mute, Review

SEGMENTS = "segments"
"""The table that names the segment files."""


class Stale(Exception):
    """Another owner has committed since this one loaded, or the stream was deleted."""


@dataclass
class Writes:
    """One atomic step. A document of None is removed.

    `drops` (table, first key, last key) come before the rows. After them, a table in `caps` keeps only so
    many of its newest.
    """

    documents: dict[str, bytes | None] = field(default_factory=dict)
    rows: dict[str, dict[int, bytes]] = field(default_factory=lambda: defaultdict(dict))
    drops: list[tuple[str, int, int]] = field(default_factory=list)
    caps: dict[str, int] = field(default_factory=dict)

    def append(self, table: str, key: int, value: bytes, cap: int | None = None) -> None:
        """For a key that the table cannot hold yet. With `cap`, keys must rise."""
        rows = self.rows[table]
        rows[key] = value
        if cap is not None:
            self.caps[table] = cap

    def replace(self, table: str, key: int, value: bytes) -> None:
        if key not in self.rows[table]:
            self.drops.append((table, key, key))
        self.rows[table][key] = value

    def remove(self, table: str, key: int) -> None:
        self.drops.append((table, key, key))
        self.rows[table].pop(key, None)


class Backlog(NamedTuple):
    """What has been sent to a stream and not yet committed. `since` is when the oldest of it was sent."""

    records: int = 0
    size: int = 0
    since: float | None = None


class StatusSnapshot(NamedTuple):
    """What a status is made of, as of one instant. `version` rises with each commit, mute and verdict."""

    progress: bytes | None
    error: bytes | None
    version: int
    first_segment: bytes | None
    backlog: Backlog = Backlog()


class StreamStorage(Protocol):
    """One stream's storage. Its segment files and archived windows are in `folder`."""

    folder: Path

    def documents(self, *names: str) -> list[bytes | None]:
        """As of one instant. The document "serial" counts the commits."""

    def rows(
        self, table: str, first: float, last: float, limit: int | None = None, newest: bool = False
    ) -> list[bytes]:
        """The rows with keys from `first` to `last`, rising, or falling if `newest`."""

    def commit(self, serial: int, writes: Writes) -> None:
        """Applies all the writes, or raises `Stale` if `serial` is not the number of commits so far."""

    def drop(self, table: str, key: int) -> None:
        """Removes a row that no owner will write again."""

    def mutes(self) -> list[Mute]:
        """Some may be over, or yet to start."""

    def reviews(self, incidents: Sequence[int]) -> list[Review | None]: ...

    def snapshot(self) -> StatusSnapshot: ...


class MemoryStorage:
    """For a run with no server."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._documents: dict[str, bytes | None] = {"serial": b"0"}
        self._tables: dict[str, dict[int, bytes]] = defaultdict(dict)

    def documents(self, *names: str) -> list[bytes | None]:
        return [self._documents.get(name) for name in names]

    def rows(
        self, table: str, first: float, last: float, limit: int | None = None, newest: bool = False
    ) -> list[bytes]:
        keys = sorted(self._keys(table, first, last), reverse=newest)
        return [self._tables[table][key] for key in keys[:limit]]

    def commit(self, serial: int, writes: Writes) -> None:
        if serial != int(self._documents["serial"] or 0):
            raise Stale
        for table, first, last in writes.drops:
            for key in self._keys(table, first, last):
                del self._tables[table][key]
        for table, rows in writes.rows.items():
            self._tables[table].update(rows)
        for table, kept in writes.caps.items():
            for key in list(islice(self._tables[table], max(0, len(self._tables[table]) - kept))):
                del self._tables[table][key]
        self._documents.update(writes.documents, serial=b"%d" % (serial + 1))

    def drop(self, table: str, key: int) -> None:
        self._tables[table].pop(key, None)

    def mutes(self) -> list[Mute]:
        return []

    def reviews(self, incidents: Sequence[int]) -> list[Review | None]:
        return [None] * len(incidents)

    def snapshot(self) -> StatusSnapshot:
        progress, error, serial = self.documents("progress", "error", "serial")
        return StatusSnapshot(
            progress, error, int(serial or 0), next(iter(self.rows(SEGMENTS, 0, math.inf, 1)), None)
        )

    def _keys(self, table: str, first: float, last: float) -> Sequence[int]:
        rows = self._tables[table]
        if first == last:
            return [int(first)] if first in rows else []
        return [key for key in rows if first <= key <= last]
