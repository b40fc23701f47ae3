import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import checks, compose, datasets, preprocessing
from river.checks import common

from anabranch import InputError, SubspaceStream
from anabranch.river import NNGStream

DATA_CHECKS = [
    common.check_learn_one,
    common.check_pickling,
    common.check_shuffle_features_no_impact,
    common.check_emerging_features,
    common.check_disappearing_features,
    common.check_radically_disappearing_features,
    common.check_predict_one_pure,
    common.check_predict_one_before_any_learn,
    common.check_no_state_aliasing_with_input,
    common.check_clone_is_independent,
    common.check_seeding_is_idempotent,
    common.check_bounded_memory_growth,
    common.check_predict_many_matches_predict_one,
    common.check_learn_many_matches_learn_one,
]


def blobs(records=1000):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(records, 3)), columns=["a", "b", "c"])
    frame.loc[::2, ["a", "b"]] += 30
    return frame


def test_rivers_estimator_checks_pass():
    checks.check_estimator(NNGStream())


@pytest.mark.parametrize("check", DATA_CHECKS, ids=lambda check: check.__name__)
@pytest.mark.parametrize("dataset", [datasets.Phishing, datasets.ImageSegments])
def test_the_data_checks_that_river_skips_for_clusterers_pass(check, dataset):
    check(NNGStream(group_size=30), dataset().take(400))


def test_records_and_frames_of_any_size_teach_what_groups_teach_the_engine():
    frame, stream = blobs(), SubspaceStream()
    results = [stream.update(frame[start : start + 200]) for start in range(0, 1000, 200)]
    one, many = NNGStream(group_size=200), NNGStream(group_size=200)
    for record in frame.assign(note="text").to_dict("records"):
        one.learn_one(dict(reversed(record.items())))
    for start in range(0, 1000, 330):
        many.learn_many(pl.from_pandas(frame[start : start + 330]))
    expected = stream.predict(frame).labels.tolist()
    assert {0, 1} <= set(expected)
    for model in (one, many, pickle.loads(pickle.dumps(one))):
        assert model.result.labels.tolist() == results[-1].labels.tolist()
        assert [model.predict_one(record) for record in frame.to_dict("records")] == expected
        assert model.predict_many(frame).tolist() == expected


def test_keys_may_come_go_and_hold_numbers_as_text():
    model = NNGStream(group_size=100)
    records = blobs(300).to_dict("records")
    for record in records[:100]:
        model.learn_one({"a": str(record["a"]), "b": record["b"], "c": "off"})
    assert model.stream.variables == ("a", "b")
    for record in records[100:200]:
        model.learn_one(record)
    assert model.stream.window.change.added == ["c"]
    for record in records[200:]:
        model.learn_one(record | {"a": None})
    assert model.stream.window.change.removed == ["a"]


def test_it_ends_a_pipeline():
    frame = blobs()
    model = compose.Select("a", "b") | preprocessing.MaxAbsScaler() | NNGStream(group_size=200)
    for record in frame.to_dict("records"):
        model.learn_one(record)
    assert {model.predict_one({"a": level, "b": level}) for level in (0, 30)} == {0, 1}
    batched = compose.Select("a", "b") | NNGStream(group_size=200)
    batched.learn_many(frame)
    assert set(batched.predict_many(frame[:2])) == {0, 1}


def test_a_group_size_that_would_teach_nothing_is_refused():
    with pytest.raises(InputError, match="group size"):
        NNGStream(group_size=5)
