"""Recognises records that were sent before, by their content, whatever the file is now called."""

import hashlib
from collections.abc import Iterable, Mapping
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from anabranch_connectors.batches import Batch
from anabranch_connectors.config.reading import MAX_COLUMNS
from anabranch_connectors.records.numbers import floats

_ODD = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


@lru_cache(maxsize=MAX_COLUMNS)
def _salt(name: str) -> np.uint64:
    return np.uint64(int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest()) | 1)


def _mixed(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    bits = (bits ^ (bits >> _HALF)) * _ODD
    return bits ^ (bits >> _HALF)


def _record_hashes(batch: Batch) -> NDArray[np.uint64]:
    """Of each record's position, variables and time. A gap counts as an absent column does."""
    hashes = _mixed(batch.record_positions().astype(np.uint64))
    for name in filter(None, (*batch.roles.variables, batch.roles.time)):
        values = floats(batch.table.column(name).combine_chunks())
        hashes += _mixed(values.view(np.uint64) ^ _salt(name)) * (values == values)
    hashes = _mixed(hashes)
    # Whether such a record is set aside depends on those after it, which a growing file may not have had.
    hashes[batch.record_positions().searchsorted(batch.blemished)] = 0
    return hashes


def fingerprint(batch: Batch) -> str:
    """Of the first record alone, so that it stays the same while a file grows."""
    hashes = _record_hashes(batch)
    return f"{hashes[np.argmax(hashes != 0)]:016x}"


class Digests:
    """The digest of all that comes before a position. Give it a source's batches in order."""

    def __init__(self) -> None:
        self._start = 0
        self._sums = np.zeros(1, np.uint64)

    def add(self, batch: Batch) -> None:
        sums = np.zeros(batch.stop - batch.start + 1, np.uint64)
        sums[0] = self._sums[-1]
        sums[batch.record_positions() - batch.start + 1] = _record_hashes(batch)
        self._start, self._sums = batch.start, np.cumsum(sums)

    def at(self, position: int) -> str:
        """In two parts, without and with the last record, which may have been read while it was written."""
        before, through = self._sums[position - self._start - 1 : position - self._start + 1]
        return f"{before:016x}-{through:016x}"


def digests_at(batches: Iterable[Batch], positions: Iterable[int]) -> Mapping[int, str]:
    """For those positions that the source reaches."""
    wanted, digests = set(positions), Digests()
    found: dict[int, str] = {}
    for batch in batches:
        digests.add(batch)
        found |= {
            position: digests.at(position) for position in wanted if batch.start < position <= batch.stop
        }
        if len(found) == len(wanted):
            break
    return found
