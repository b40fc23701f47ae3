"""A slow sensor's value is held alike, however the records are divided."""

from itertools import pairwise

import numpy as np
import pyarrow as pa

from anabranch_service.processing.grouping import Records
from anabranch_service.processing.shaping.holding import Holding


def test_a_long_batch_with_no_gap_counts_as_its_records_do_one_by_one():
    values = np.arange(4_000.0).reshape(2, -1)
    values[0, 3:10] = values[1, 500:] = np.nan
    records = Records(("a", "b"), values, np.arange(2_000), None, pa.table({}), None, None)

    def held(*cuts):
        holding = Holding(always=True)
        parts = [records.part(start, stop) for start, stop in pairwise(cuts)]
        filled = np.hstack([holding.fill(part, np.zeros(len(part), np.int64)).values for part in parts])
        return np.nan_to_num(filled, nan=-1).tolist(), holding.sensors.tolist(), holding.records.tolist()

    assert held(0, 10, 500, 2_000) == held(*range(0, 2_001, 10))
    assert held(0, 10, 500, 2_000)[0][1][509:511] == [2_499, -1]
