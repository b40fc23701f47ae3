"""Calls that load the kernels of every shape, or compile them, so that no stream's first records wait."""

import numpy as np
import pyarrow as pa

from anabranch import IncidentDetector
from anabranch_connectors.records.numbers import as_arrow, strings
from anabranch_service.processing.grouping import Records
from anabranch_service.processing.shaping.holding import Holding
from anabranch_service.processing.shaping.rates import Rates
from anabranch_service.processing.shaping.shape import Shape
from anabranch_service.processing.shaping.shaper import Shaped
from anabranch_service.processing.shaping.spans import Spans
from anabranch_service.processing.shaping.ticks import Ticks
from anabranch_service.processing.watching import Watching

_KEYS = np.zeros(2, np.int64)


def _records() -> Records:
    text = pa.table({"key": strings(as_arrow(_KEYS))})
    return Records(("value",), np.ones((1, 2)), np.arange(2), np.arange(2.0), text, None, None)


def shaping() -> None:
    Holding(always=False).fill(_records(), _KEYS)
    Ticks(0.0, patient=False).place(_KEYS, None)
    Spans(1.0, ()).add(_records(), _KEYS)
    list(Rates().convert(_records(), _KEYS, _KEYS == 0))


def _watch(shape: Shape) -> None:
    Watching.of(shape).learn(IncidentDetector(), Shaped(_records(), _KEYS, _KEYS == 0, ()), ["0"])


def fleets() -> None:
    _watch(Shape(by=("key",)))


def events() -> None:
    _watch(Shape(events=True))
