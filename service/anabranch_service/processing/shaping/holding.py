"""A slow sensor holds its last value, so that the records between its reports can be clustered."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import kernel
from anabranch.intake.columns import realign
from anabranch.intake.growing import grown
from anabranch_service.processing.grouping import Records

STALE_AFTER = 10
"""Times the longest wait between two of its reports."""
_FIRST_WAIT = 1_000  # records that are assumed as that wait, until a second report
_LEAST_RECORDS = 4  # after its first report, before a variable can count as slow
_MANY = 100  # records

_SENSOR = np.dtype(
    [("value", "f8"), *((name, "i8") for name in ("reports", "first", "last", "longest_wait"))]
)


@dataclass
class Holding:
    """A variable is slow while under half the records have had it. With `always`, all are held.

    Ages are counted in the records of the same key, so a pause of the whole stream makes nothing stale.
    """

    always: bool
    names: tuple[str, ...] = ()
    sensors: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), _SENSOR))
    records: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))

    def fill(self, records: Records, keys: NDArray[np.int64]) -> Records:
        if records.variables != self.names:
            self.names = tuple(dict.fromkeys((*self.names, *records.variables)))
        count = keys.max(initial=0) + 1
        self.sensors, self.records = grown(self.sensors, count, len(self.names)), grown(self.records, count)
        values = realign(records.values, records.variables, self.names)
        if count == 1 and len(keys) > _MANY and not np.isnan(values.min(initial=0)):
            self._pass(values)
            return records
        values = values.copy(order="C")
        if not _fill(values, keys, self.always, self.sensors, self.records):
            return records
        return replace(records, variables=self.names, values=values)

    def _pass(self, values: NDArray[np.float64]) -> None:
        """Records of one key, with no gap. Those after the first two only move the counts on."""
        _fill(values[:, :2].copy(), np.zeros(2, np.int64), self.always, self.sensors, self.records)
        sensors, rest = self.sensors[0], values.shape[1] - 2
        sensors["value"] = values[:, -1]
        sensors["reports"] += rest
        sensors["last"] += rest
        self.records[0] += rest


@kernel
def _fill(
    values: NDArray[np.float64],
    keys: NDArray[np.int64],
    always: bool,
    sensors: Any,
    counts: NDArray[np.int64],
) -> int:
    """Fills gaps in `values` (variables, records), and returns how many."""
    filled = 0
    for index in range(len(keys)):
        key = keys[index]
        now = counts[key]
        counts[key] += 1
        for row in range(len(values)):
            sensor, value = sensors[key, row], values[row, index]
            if value == value:
                if sensor.reports:
                    sensor.longest_wait = max(sensor.longest_wait, now - sensor.last)
                else:
                    sensor.first = now
                sensor.value, sensor.last = value, now
                sensor.reports += 1
            elif sensor.reports:
                slow = always or now - sensor.first >= max(_LEAST_RECORDS, 2 * sensor.reports)
                if slow and now - sensor.last <= STALE_AFTER * (sensor.longest_wait or _FIRST_WAIT):
                    values[row, index] = sensor.value
                    filled += 1
    return filled
