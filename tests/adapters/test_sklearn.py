import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from anabranch import SubspaceStream
from anabranch.sklearn import NNGStream

X, TRUTH = make_blobs(3000, 4, centers=3, cluster_std=0.3, random_state=0)


@parametrize_with_checks([NNGStream()])
def test_scikit_learns_estimator_checks_pass(estimator, check):
    check(estimator)


def test_fit_gives_the_engines_labels():
    stream = SubspaceStream()
    expected = np.concatenate([stream.update(X[start : start + 700]).labels for start in range(0, 3000, 700)])
    np.testing.assert_array_equal(NNGStream(700).fit_predict(X), expected)


@pytest.mark.parametrize("size", [7, 130, 3000])
def test_the_size_of_the_batches_changes_nothing(size):
    model = NNGStream(group_size=500)
    for start in range(0, 3000, size):
        assert len(model.partial_fit(X[start : start + size]).labels_) == len(X[start : start + size])
    assert model.stream_.to_bytes() == NNGStream(group_size=500).fit(X).stream_.to_bytes()


def test_it_ends_a_pipeline_and_keeps_the_names_of_columns():
    pipeline = make_pipeline(StandardScaler(), PCA(2), NNGStream()).set_output(transform="pandas")
    frame = pd.DataFrame(X, columns=list("abcd"))
    assert adjusted_rand_score(TRUTH, pipeline.fit(frame).predict(frame)) > 0.98
    assert pipeline[-1].stream_.variables == ("pca0", "pca1")


@pytest.mark.parametrize(
    "spoil",
    [lambda frame: frame.assign(e="text"), lambda frame: frame[list("bacd")], lambda frame: frame[:0]],
)
def test_a_later_batch_is_held_to_the_shape_of_the_first(spoil):
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = NNGStream().partial_fit(frame)
    with pytest.raises(ValueError, match=r"feature names|0 sample"):
        model.partial_fit(spoil(frame))
