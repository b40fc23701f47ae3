import numpy as np

from anabranch import IncidentDetector


def test_a_huge_value_is_told_without_digits_that_no_record_has():
    values = np.random.default_rng(0).normal(50_000, 1_000, size=(3_000, 2))
    values[2_500, 0] = 693_375_640
    [incident] = [one for one in IncidentDetector().update(values).incidents if one.first_row == 2_500]
    assert "at worst 693,376,000;" in incident.sentence
