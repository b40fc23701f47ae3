"""Scores a detector on public streams whose incidents were labelled by their publishers."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score

from anabranch import IncidentDetector
from testbed.data import data_folder

EARLY, LATE = 2, 10  # records by which an alert may precede or follow its incident


class Labelled(NamedTuple):
    """Records before `start` are normal, and not scored."""

    family: str
    records: pd.DataFrame
    times: pd.Series
    start: int
    incidents: list[dict[str, Any]]


Detector = Callable[[Labelled], tuple[list[tuple[int, list]], NDArray]]
"""Gives each alert's row and variables, in order, and each record's score."""


@dataclass
class Tally:
    incidents: int = 0
    false: int = 0
    repeats: int = 0
    delays: list[int] = field(default_factory=list)
    blames: list[float] = field(default_factory=list)
    precisions: list[float] = field(default_factory=list)

    @property
    def f1(self) -> float:
        return 2 * len(self.delays) / (self.incidents + len(self.delays) + self.false)

    def add(self, stream: Labelled, alerts: list[tuple[int, list]], scores: NDArray) -> None:
        waiting = list(stream.incidents)
        self.incidents += len(waiting)
        for row, variables in (alert for alert in alerts if alert[0] >= stream.start):
            around = [one for one in stream.incidents if one["first"] - EARLY <= row <= one["last"] + LATE]
            if uncaught := [one for one in around if one in waiting]:
                waiting.remove(caught := uncaught[-1])
                self.delays.append(max(row - caught["first"], 0))
                if caught["variables"]:
                    self.blames.append(np.mean([name in caught["variables"] for name in variables[:3]] or 0))
            elif around:
                self.repeats += 1
            else:
                self.false += 1
        inside = np.zeros(len(scores), bool)
        for one in stream.incidents:
            inside[one["first"] : one["last"] + 1] = True
        if inside.any():
            self.precisions.append(average_precision_score(inside[stream.start :], scores[stream.start :]))


def labelled_streams() -> Iterator[Labelled]:
    folder = data_folder() / "incidents"
    for case in json.loads((folder / "cases.json").read_text()):
        records = pd.read_parquet(folder / case["file"])
        times = pd.to_datetime(records.pop("time"), utc=True).dt.tz_localize(None)
        yield Labelled(case["family"], records, times, case["scored_from"], case["incidents"])


def anabranch(stream: Labelled) -> tuple[list[tuple[int, list]], NDArray]:
    found = IncidentDetector().update(stream.records, stream.times)
    alerts = [(incident.raised_row, incident.variables) for incident in found.incidents if incident.alert]
    return alerts, found.surprise


def tallies(detector: Detector, streams: Iterable[Labelled]) -> dict[str, Tally]:
    """One for each family."""
    families: dict[str, Tally] = defaultdict(Tally)
    for stream in streams:
        families[stream.family].add(stream, *detector(stream))
    return families


def headline(families: dict[str, Tally]) -> tuple[float, float]:
    """The mean F1 and the mean average precision over the families."""
    f1, precision = np.mean([(one.f1, np.mean(one.precisions)) for one in families.values()], axis=0)
    return float(f1), float(precision)
