"""Masked arrays and object columns, through every entry of the library."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from anabranch import SubspaceStream, river, sklearn
from anabranch.intake.columns import as_columns
from anabranch_connectors.client.frames import _as_table

VALUES = np.random.default_rng(0).normal(size=(400, 3)).round(3)
HIDDEN = (np.arange(400) % 4 == 0)[:, None] & [True, False, False]
GAPPY = np.where(HIDDEN, np.nan, VALUES)
MASKED = np.ma.masked_array(np.where(HIDDEN, -999, VALUES), HIDDEN)
FRAME = pd.DataFrame(GAPPY, columns=["a", "b", "c"])
OBJECTS = FRAME.assign(
    a=pd.Series([None if cell != cell else Decimal(str(cell)) for cell in FRAME.a]), b=FRAME.b.astype(object)
)


def by_river(records):
    model = river.NNGStream(group_size=400)
    model.learn_many(records)
    return model.result.labels


ENTRIES = {
    "update": lambda records: SubspaceStream().update(records).labels,
    "fit": lambda records: sklearn.NNGStream().fit(records).labels_,
    "learn_many": by_river,
    "columns": lambda records: as_columns(records)[0],
    "client": lambda records: _as_table(records).to_pandas().astype(float),
}


@pytest.mark.parametrize("entry", ENTRIES)
@pytest.mark.parametrize(("given", "plain"), [(MASKED, GAPPY), (OBJECTS, FRAME)], ids=["masked", "objects"])
def test_masked_values_are_gaps_and_objects_that_are_numbers_are_variables(entry, given, plain):
    np.testing.assert_array_equal(ENTRIES[entry](given), ENTRIES[entry](plain))


def test_a_list_of_masked_rows_and_polars_objects():
    np.testing.assert_array_equal(as_columns(list(MASKED))[0], GAPPY.T)
    frame = pl.DataFrame([pl.Series("a", OBJECTS.a.tolist(), pl.Object)])
    np.testing.assert_array_equal(as_columns(frame)[0], GAPPY.T[:1])


def test_a_word_among_objects_is_a_gap_and_a_column_of_words_is_no_variable():
    frame = pd.DataFrame(
        {"a": [1.5, "Bad", Decimal(2), pd.NA], "state": ["on", "off", "on", 1]}, dtype=object
    )
    values, names = as_columns(frame)
    assert (names, frame.a[1]) == (("a",), "Bad")
    np.testing.assert_array_equal(values, [[1.5, np.nan, 2, np.nan]])
