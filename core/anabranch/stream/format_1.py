"""Takes a saved stream of format 1 to format 2. Its clusters, windows and findings go on.

Format 1 had no sample of the stream, so the sample starts from the last records that it kept. It also watched
for shifts, which the incident detector does now: those findings stay, and none is active.
"""

from typing import Any

import numpy as np

from anabranch.stream.clusters.one_space import SPACE
from anabranch.stream.density.sample import StreamSample
from anabranch.stream.ids.assignment import CLUSTER
from anabranch.stream.variables.state import VARIABLE


def _record(*groups: tuple[Any, str]) -> np.dtype:
    return np.dtype([(name, kind) for kind, names in groups for name in names.split()])


_VARIABLE = _record(
    ("(128,)f8", "lows highs minima maxima usual_lows usual_highs"),
    ("f8", "minimum low median high maximum origin width usual_low usual_high activity"),
    ("i8", "seen usual_seen rises falls shifted_for place doubted_for contradicted_for"),
    ("i8", "valley valley_doubts counter"),
)
_SPACE = _record(
    ("i8", "id age correlated window window_clusters window_outliers slots next_id notes last_id"),
    ("f8", "threshold"),
    ("i8", "parts floods"),
    ("(100,)f4", "spacings spacing_records spacing_powers"),
    ("i8", "measured measure_at measured_at"),
    ("f8", "spacing crowd spacing_power"),
    ("i8", "spacing_for"),
)
_CLUSTER = _record(("i8", "id last_seen sightings records apart_for alive counted_in"), ("f8", "share"))


def upgrade(saved: dict[str, Any]) -> dict[str, Any]:
    """`saved` is the decoded MessagePack, in which an array is its shape and its bytes."""
    arrays = saved["arrays"]
    for name in ("variables", "absent"):
        arrays[name] = _converted(arrays[name], _VARIABLE, VARIABLE)
    arrays["scale"] = _saved(np.pad(_read(arrays["scale"], float), ((0, 0), (0, 3))))
    for space in (*saved["spaces"], *saved["dormant"]):
        space["state"] = _converted(space["state"], _SPACE, SPACE)
        space["clusters"] = _converted(space["clusters"], _CLUSTER, CLUSTER)
        space |= {"landmarks": [(0, 0, 32), b""], "peaks": [(2, 0), b""], "looks": [0, 0, 0, 0, False]}

    sample, recent = StreamSample.empty(len(saved["names"])), _read(arrays["recent"], float)
    if recent.size and not saved["settings"]["threshold"]:
        sample.add(recent.copy(), recent.shape[1], saved["settings"]["seed"])
    saved["sample"] = [_saved(sample.values), _saved(sample.rows), sample.seen]

    *_, queue = saved["progress"]
    for entry in queue["entries"].values():
        entry["finding"]["active"] = False
    return saved | {"format": 2}


def _read(array: list[Any], dtype: Any) -> np.ndarray:
    return np.frombuffer(array[1], dtype).reshape(array[0])


def _saved(array: np.ndarray) -> list[Any]:
    return [array.shape, array.tobytes()]


def _converted(array: list[Any], old: np.dtype, new: np.dtype) -> list[Any]:
    before = _read(array, old)
    after = np.zeros(before.shape, new)
    for name in set(old.names or ()) & set(new.names or ()):
        after[name] = before[name]
    return _saved(after)
