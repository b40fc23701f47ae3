"""Paths from a few of a finished run's seeds, traced again from its input."""

from typing import Any

import numpy as np
import xarray as xr

from anabranch.ensemble.flow import Flow
from anabranch.fields import Fields
from anabranch.fields.selection import label

MOST_SHOWN = 100  # members: more would not answer a click in time, nor be told apart


class Tracer:
    """Holds the velocities that `result` was made from, and answers an `Explorer`."""

    def __init__(self, fields: Fields, result: xr.Dataset) -> None:
        used = result.attrs
        self._flow = Flow(fields, float(used["start"]), float(used["duration"]))
        self._members = np.atleast_1d(used["members_used"])[:MOST_SHOWN].tolist()
        self._names = np.array([label(name) for name in fields.data["member"].values[self._members]])
        self._elapsed = np.linspace(0, abs(used["duration"]), int(used["points"]))
        self._common_time = bool(used.get("common_time"))  # results of format 1 compared whole paths
        self._measure = used["measure"]
        self._seeds, self._positions = None, np.empty(0)

    def __call__(self, question: dict[str, Any]) -> dict[str, np.ndarray]:
        from anabranch.ensemble.distances import pair_distances

        space, seeds = self._flow.space, question["seeds"]
        # A new delta needs no new paths, for which an ensemble too large to hold would be read again.
        if seeds != self._seeds:
            self._positions = self._flow.trace(space.place(np.array(seeds)), self._elapsed, self._members)
            self._seeds = seeds
        compared = self._positions[..., : space.compared]
        return {
            "members": self._names,
            "coordinates": space.coordinates(self._positions),
            "distances": pair_distances(
                compared, question["delta"], self._measure, common_time=self._common_time
            ),
            "radius": np.array(space.radius),
            "held": np.array(self._flow.held),
        }
