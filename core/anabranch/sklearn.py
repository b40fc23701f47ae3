"""The stream engine as a scikit-learn clusterer."""

from contextlib import suppress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from anabranch.errors import InputError
from anabranch.intake.columns import as_columns, unmasked
from anabranch.stream.engine import SubspaceStream
from anabranch.stream.settings import DEFAULT_GROUP_SIZE, MIN_GROUP_SIZE, check_group_teaches, group_size_for

GROUP_OF_TINY_BATCHES = 100


class NNGStream(ClusterMixin, BaseEstimator):
    """NNG-Stream: clusters of any shape with lasting ids, learnt from the rows in their order.

    Outliers get the label -1. No scaling is needed, and NaN and infinity are gaps.

    Parameters
    ----------
    group_size : int, default=None
        How many rows are learnt together. By default, `fit` takes 1,000, or fewer for short input, and
        `partial_fit` takes the length of its first batch, up to 1,000. Rows that do not fill a group wait
        for the next `partial_fit`, and are labelled as `predict` would label them.
    method, subspaces, threshold, threshold_scale, variable_threshold, accept_after
        As for `SubspaceStream`.
    random_state : int, default=0
        Chooses the records that are sampled and remembered.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Of the rows of the last call.
    stream_ : SubspaceStream
        It has the window, with its subspaces, and the findings.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> X, _ = make_moons(20_000, noise=0.03, random_state=0)
    >>> sorted(NNGStream().fit(X).predict([[0, 1], [1, -0.5], [9, 9]]).tolist())
    [-1, 0, 1]
    """

    def __init__(
        self,
        group_size: int | None = None,
        *,
        method: str = "default",
        subspaces: bool = True,
        threshold: float | None = None,
        threshold_scale: float = 1.0,
        variable_threshold: float | None = None,
        accept_after: int = 1_000,
        random_state: int | None = 0,
    ) -> None:
        self.group_size = group_size
        self.method = method
        self.subspaces = subspaces
        self.threshold = threshold
        self.threshold_scale = threshold_scale
        self.variable_threshold = variable_threshold
        self.accept_after = accept_after
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learns from the start. The last rows form a group, however few, as at the end of a file."""
        values = self._validated(X, reset=True)
        self._start(group_size_for(len(values)))
        return self._learn(values, to_the_end=True)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Goes on with the next rows of the stream."""
        first = not hasattr(self, "stream_")
        values = self._validated(X, reset=first)
        if first:
            self._start(
                GROUP_OF_TINY_BATCHES
                if len(values) < MIN_GROUP_SIZE
                else min(len(values), DEFAULT_GROUP_SIZE)
            )
        return self._learn(values, to_the_end=False)

    def predict(self, X: Any) -> NDArray[np.int32]:
        """The id of each row's nearest known cluster, or -1. Nothing is learnt."""
        check_is_fitted(self)
        return self.stream_.predict(self._validated(X, reset=False), self._variables).labels

    def _validated(self, X: Any, reset: bool) -> NDArray[np.float64]:
        # scikit-learn's checks take as long as the method, so they are for input that is unlike the first.
        if not reset:
            with suppress(InputError):
                values, names = as_columns(X)
                if names == self._variables and values.size and values.T.shape == getattr(X, "shape", None):
                    return values.T
        return validate_data(self, unmasked(X), reset=reset, dtype=np.float64, ensure_all_finite=False)

    def _start(self, usual_size: int) -> None:
        settings = self.get_params()
        size, seed = settings.pop("group_size"), settings.pop("random_state")
        if size is not None:
            check_group_teaches(size)
        self.group_size_ = size or usual_size
        self.stream_ = SubspaceStream(seed=seed or 0, **settings)
        self._variables = tuple(getattr(self, "feature_names_in_", range(self.n_features_in_)))
        self._waiting = np.empty((0, self.n_features_in_))

    def _learn(self, values: NDArray[np.float64], to_the_end: bool) -> Self:
        waited, size = len(self._waiting), self.group_size_
        values = np.concatenate([self._waiting, values]) if waited else values
        end = len(values) if to_the_end else len(values) // size * size
        labels = [
            self.stream_.update(values[start : start + size], self._variables).labels
            for start in range(0, end, size)
        ]
        self._waiting = values[end:].copy()
        if len(self._waiting):
            labels.append(self.stream_.predict(self._waiting, self._variables).labels)
        self.labels_ = np.concatenate(labels)[waited:]
        return self
