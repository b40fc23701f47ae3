"""The stream engine as a River clusterer, and the incident detector as an anomaly detector."""

import math
import struct
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from river import base

from anabranch.incidents.detector import IncidentDetector
from anabranch.intake.columns import as_columns
from anabranch.stream.engine import SubspaceStream
from anabranch.stream.results import OUTLIER, GroupResult
from anabranch.stream.settings import DEFAULT_GROUP_SIZE, check_group_teaches

Record = dict[Any, Any]


class NNGStream(base.Clusterer):
    """NNG-Stream: clusters of any shape with lasting ids, in the full space and in subspaces.

    Records are collected, and learnt a group at a time. A prediction is the id of the nearest known
    cluster, or -1 for an outlier and before the first group. No scaling is needed. Text is passed over,
    and a key that is absent, None or NaN is a gap.

    Parameters
    ----------
    group_size
        How many records are learnt together. Take 100 or so for a short stream.
    method, subspaces, threshold, threshold_scale, variable_threshold, accept_after, seed
        As for `SubspaceStream`.

    Attributes
    ----------
    stream
        The `SubspaceStream`, which has the window and the findings.
    result
        The last group's `GroupResult`, or None.

    Examples
    --------
    >>> import random
    >>> noise = random.Random(0).random
    >>> model = NNGStream(group_size=200)
    >>> for level in [0, 10] * 200:
    ...     model.learn_one({"flow": level + noise(), "heat": noise()})
    >>> [model.predict_one({"flow": flow, "heat": 0.5}) for flow in (0.5, 10.5, 1000)]
    [0, 1, -1]
    """

    def __init__(
        self,
        group_size: int = DEFAULT_GROUP_SIZE,
        method: str = "default",
        subspaces: bool = True,
        threshold: float | None = None,
        threshold_scale: float = 1.0,
        variable_threshold: float | None = None,
        accept_after: int = 1_000,
        seed: int | None = 0,
    ) -> None:
        check_group_teaches(group_size)
        self.group_size = group_size
        self.method = method
        self.subspaces = subspaces
        self.threshold = threshold
        self.threshold_scale = threshold_scale
        self.variable_threshold = variable_threshold
        self.accept_after = accept_after
        self.seed = seed
        settings = self._get_params() | {"seed": seed or 0}
        del settings["group_size"]
        self.stream = SubspaceStream(**settings)
        self.result: GroupResult | None = None
        self._waiting = _Rows((), group_size)
        self._count = 0
        self._texts: tuple[Hashable, ...] = ()
        self._key_count = -1
        self._query = _Rows((), 1)
        self._label_query: Callable[[], int] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_label_query": None}

    def learn_one(self, x: Record) -> None:
        waiting, count = self._waiting, self._count
        same_keys = len(x) == self._key_count
        for key in self._texts:
            same_keys = same_keys and type(x.get(key)) is str
        try:
            if same_keys:
                waiting.pack(waiting.memory, count * waiting.row_bytes, *waiting.take(x))
        except (KeyError, struct.error):
            same_keys = False
        if not same_keys:
            self._take_other_keys(x)
        self._count = count + 1
        if count + 1 == self.group_size:
            self._learn_group()

    def learn_many(self, X: Any) -> None:
        """The same as `learn_one` for each row of a data frame, but faster."""
        values, names = as_columns(X)
        done = 0
        while done < values.shape[1]:
            self._make_room(names)
            part = values[:, done : done + self.group_size - self._count].T
            rows = self._waiting.values[self._count : self._count + len(part)]
            rows[:] = np.nan
            rows[:, self._waiting.columns(names)] = part
            done += len(part)
            self._count += len(part)
            if self._count == self.group_size:
                self._learn_group()

    def predict_one(self, x: Record) -> int:
        query = self._query
        if self._label_query is None:
            if (predictor := self.stream.predictor()) is None:
                return OUTLIER
            self._label_query = predictor.labeller(query.values)
        try:
            query.pack(query.memory, 0, *query.take(x))
        except (KeyError, struct.error):
            query.put(0, x)
        return self._label_query()

    def predict_many(self, X: Any) -> Any:
        """A series of the data frame's own library."""
        import narwhals as nw

        frame = nw.from_native(X, eager_only=True)
        labels = nw.new_series("cluster", self.stream.predict(X).labels, backend=frame.implementation)
        return frame.with_columns(labels).get_column("cluster").to_native()

    def _take_other_keys(self, x: Record) -> None:
        numbers = {key: number for key, value in x.items() if (number := _number(value)) is not None}
        self._texts = tuple(x.keys() - numbers.keys())
        self._make_room(list(numbers))
        self._waiting.put(self._count, numbers)
        self._key_count = len(self._waiting.names) + len(self._texts)

    def _make_room(self, keys: Sequence[Hashable]) -> None:
        if not set(keys).issubset(self._waiting.names):
            # Sorted, so that the order of a record's keys changes nothing.
            before, self._waiting = (
                self._waiting,
                _Rows(sorted({*keys, *self._waiting.names}, key=str), self.group_size),
            )
            self._waiting.values[: self._count, self._waiting.columns(before.names)] = before.values[
                : self._count
            ]

    def _learn_group(self) -> None:
        values, names, self._count = self._waiting.values, self._waiting.names, 0
        if np.isnan(values[0]).any() and not (filled := ~np.isnan(values).all(axis=0)).all():
            values, names = values[:, filled], tuple(names[column] for column in np.flatnonzero(filled))
            self._waiting, self._key_count = _Rows(names, self.group_size), -1
        self.result = self.stream.update(values, [_variable(name) for name in names])
        self._label_query = None
        if names != self._query.names:
            self._query = _Rows(names, 1)


class Surprise(base.AnomalyDetector):
    """Scores how unusual a record is after those before it. The score is 0 or more, and has no upper end.

    No scaling is needed. Text is passed over, and a key that is absent, None or NaN is a gap. Every score
    is 0 for the first 96 records.

    Parameters
    ----------
    accept_after
        As for `IncidentDetector`.

    Attributes
    ----------
    detector
        The `IncidentDetector`, which has the incidents.

    Examples
    --------
    >>> import random
    >>> noise = random.Random(0).random
    >>> model = Surprise()
    >>> for _ in range(500):
    ...     model.learn_one({"flow": noise(), "heat": noise()})
    >>> model.score_one({"flow": 9.0, "heat": 0.5}) > 3 * model.score_one({"flow": 0.5, "heat": 0.5})
    True
    """

    def __init__(self, accept_after: int | None = None) -> None:
        self.accept_after = accept_after
        self.detector = IncidentDetector(accept_after)

    def learn_one(self, x: Record) -> None:
        self.detector.update(_numbers(x))

    def score_one(self, x: Record) -> float:
        return self.detector.peek(_numbers(x))


class _Rows:
    """An array with a column for each key. `pack` fills a row several times as fast as NumPy would."""

    def __init__(self, names: Sequence[Hashable], rows: int) -> None:
        self.names, self.row_bytes = tuple(names), 8 * len(names)
        self.memory = bytearray(rows * self.row_bytes)
        self.values: NDArray[np.float64] = np.ndarray((rows, len(names)), np.float64, self.memory)
        self.values[:] = np.nan
        self.pack = struct.Struct(f"{len(names)}d").pack_into
        self.take = itemgetter(*names) if len(names) > 1 else lambda x: [x[name] for name in names]

    def __reduce__(self) -> tuple[Any, ...]:
        return _Rows, (self.names, len(self.values)), self.values

    def __setstate__(self, values: NDArray[np.float64]) -> None:
        self.values[:] = values

    def columns(self, names: Sequence[Hashable]) -> list[int]:
        index = {name: column for column, name in enumerate(self.names)}
        return [index[name] for name in names]

    def put(self, row: int, x: Record) -> None:
        self.values[row] = [_number(x.get(name)) for name in self.names]


def _number(value: Any) -> float | None:
    """None for text. River's CSV reader leaves numbers as strings."""
    with suppress(TypeError, ValueError, OverflowError):
        return math.nan if value is None else float(value)
    return None


def _numbers(x: Record) -> dict[str | int, float]:
    return {_variable(key): number for key, value in x.items() if (number := _number(value)) is not None}


def _variable(key: Hashable) -> str | int:
    return key if isinstance(key, str | int) else str(key)
