"""Provisional labels, from the model as it stood after its last group."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from anabranch.simd import WIDTH, aligned
from anabranch.stream.clusters.lookup import look_up
from anabranch.stream.clusters.space import SpaceState
from anabranch.stream.points import blocks_for
from anabranch.stream.results import OUTLIER, Prediction
from anabranch.stream.variables.scale import scaled_points


class Predictor:
    """Labels a record as the nearest one within the threshold, remembered or in the last group."""

    def __init__(
        self,
        space: SpaceState,
        scale: NDArray[np.float64],
        points: NDArray[np.float32],
        labels: NDArray[np.int32],
    ) -> None:
        """`scale` and `points` cover all variables. `labels` are those of `points` in this space."""
        width, slots = len(space.columns), space.slots
        clusters = space.clusters[:slots]
        # A merged or expired cluster must not take records from a living one, so the living are tried first.
        living = clusters["last_seen"] == clusters["last_seen"].max(initial=0)
        order, alive = np.argsort(~living, kind="stable"), int(living.sum())
        raw = space.memory[order].transpose(1, 0, 2).reshape(width, slots * WIDTH)
        remembered = scaled_points(raw, scale[space.columns])
        known = aligned((slots + len(points), width, WIDTH))
        np.concatenate([remembered[:alive], points[:, space.columns], remembered[alive:]], out=known)
        ids, padding = np.repeat(clusters["id"][order], WIDTH), np.full(-len(labels) % WIDTH, OUTLIER)
        known_labels = np.concatenate(
            [ids[: alive * WIDTH], labels, padding, ids[alive * WIDTH :]], dtype=np.int32
        )
        # Where clusters may touch, a few remembered records are too coarse to tell them apart.
        first_tried = alive + len(points) if space.landscape.peaks.size else alive
        by_variable = np.zeros((scale.shape[1], blocks_for(width) * WIDTH))
        by_variable[:, :width] = scale[space.columns].T
        threshold = float(space.state["threshold"][0])
        self._width = width
        self._model = by_variable, known, known_labels, first_tried, threshold

    def many(self, values: NDArray[np.float64]) -> Prediction:
        """`values` has the shape (the space's variables, records)."""
        labels, scores = np.empty(values.shape[1], np.int32), np.empty(values.shape[1], np.float32)
        look_up(np.ascontiguousarray(values.T), *self._model, labels, scores)
        return Prediction(labels, scores)

    def labeller(self, record: NDArray[np.float64]) -> Callable[[], int]:
        """A call that labels what `record`, of shape (1, variables), holds at that moment."""
        if record.shape != (1, self._width):
            raise ValueError(f"the record has the shape {record.shape}, for {self._width} variables")
        return partial(look_up, record, *self._model, np.zeros(1, np.int32), np.zeros(1, np.float32))
