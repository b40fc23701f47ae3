"""Which parts of each source a stream has had, so that whatever is sent twice counts once."""

import numpy as np
from numpy.typing import NDArray

from anabranch_connectors.batches import TOPIC_SOURCE, Batch, Origins
from anabranch_connectors.store.storage import Writes

MAX_SOURCES = 10_000
"""Of files and topics, and again of requests, so that a flood of requests makes no file count twice."""
REQUEST = "request:"

Ranges = list[tuple[int, int]]


class SeenPositions:
    """`files` and `requests` are the checkpoint's own dictionaries, least recently used first."""

    def __init__(self, files: dict[str, Ranges], requests: dict[str, Ranges]) -> None:
        self._files, self._requests = files, requests

    def take(self, batch: Batch, source: str, writes: Writes) -> NDArray[np.bool_]:
        """Marks the batch as had. Returns, for each of its positions, whether it is new."""
        if batch.origins:
            return self._take_merged(batch.origins, writes)
        had = self._known(source).pop(source, [])
        new = np.ones(batch.stop - batch.start, bool)
        for start, stop in had:
            new[max(0, start - batch.start) : max(0, stop - batch.start)] = False
        start = 0 if source.startswith(TOPIC_SOURCE) else batch.start  # A topic's mark covers all before it.
        self._remember(source, _united([*had, (start, batch.stop)]), writes)
        return new

    def _take_merged(self, origins: Origins, writes: Writes) -> NDArray[np.bool_]:
        lanes, offsets = origins.places.T
        new = np.zeros(len(offsets), bool)
        for lane in np.unique(lanes).tolist():
            source, mine = origins.sources[lane], lanes == lane
            mark = self._known(source).pop(source, [(0, 0)])[-1][1]
            new[mine] = offsets[mine] >= mark
            self._remember(source, [(0, max(mark, int(offsets[mine].max()) + 1))], writes)
        return new

    def _known(self, source: str) -> dict[str, Ranges]:
        return self._requests if source.startswith(REQUEST) else self._files

    def _remember(self, source: str, ranges: Ranges, writes: Writes) -> None:
        known = self._known(source)
        known[source] = ranges
        forgotten = next(iter(known)) if len(known) > MAX_SOURCES else None
        if forgotten is not None:
            del known[forgotten]
        if known is self._files:
            writes.documents[f"source:{source}"] = b"%d" % (0 if ranges[0][0] else ranges[0][1])
            if forgotten is not None:
                writes.documents[f"source:{forgotten}"] = writes.documents[f"digest:{forgotten}"] = None


def _united(ranges: Ranges) -> Ranges:
    united: Ranges = []
    for start, stop in sorted(ranges):
        if united and start <= united[-1][1]:
            united[-1] = (united[-1][0], max(stop, united[-1][1]))
        else:
            united.append((start, stop))
    return united
