"""Notices when a stream's share of outliers jumps."""

import math
from collections import deque
from statistics import median

from river.drift import PageHinkley

from anabranch.stream.settings import MIN_GROUP_SIZE

REMEMBERED_GROUPS = 100


class SurgeWatch:
    def __init__(self) -> None:
        # Fires once the shares have run a total of 10 points above their mean, beyond 1 point a group.
        self._detector = PageHinkley(min_instances=10, delta=0.01, threshold=0.1, mode="up")
        self._shares: deque[float] = deque(maxlen=REMEMBERED_GROUPS)

    def update(self, records: int, outliers: int) -> float | None:
        """Takes one group. Returns the usual share if this group confirms a surge."""
        if records < MIN_GROUP_SIZE:
            return None
        self._detector.update(outliers / records)
        self._shares.append(outliers / records)
        if not self._detector.drift_detected:
            return None
        # The detector knows nothing of group sizes, and a small group's share jumps by chance.
        usual = median(self._shares)
        expected = usual * records
        return usual if outliers >= max(2 * expected, expected + 4 * math.sqrt(expected) + 3) else None
