"""Keeps each key's figures, for the list of a fleet's worst keys and its heat map."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from anabranch.incidents.results import Detection
from anabranch.incidents.turns import known
from anabranch.intake.growing import grown
from anabranch_connectors.store.fleet import LISTED_KEYS, FleetSummary, KeySummary
from anabranch_service.processing.shaping.codes import Codes
from anabranch_service.processing.shaping.shaper import Shaped

SPANS = 128
# Each field lies on a multiple of its size, or `np.add.at` takes thirty times as long.
_KEY = np.dtype(
    [("time", "f8"), ("score", "f8"), ("records", "i8"), ("open", "i8"), ("peak", "f4"), ("incidents", "i4")]
)
_LEAST, _MOST = 1e-4, 6e4  # of a surprise as a float16, in which 0 stands for no record


@dataclass
class KeyHistory:
    """`heat` has a row for each key, and a column for each span of `width` ticks."""

    ticks: int = 0
    next_id: int = 0
    width: int = 1
    keys: np.ndarray = field(default_factory=lambda: np.zeros(0, _KEY))
    heat: np.ndarray = field(default_factory=lambda: np.zeros((0, SPANS), np.float16))
    first_rows: list[int] = field(default_factory=list)
    start_times: list[float | None] = field(default_factory=list)
    end_time: float | None = None

    def add(self, shaped: Shaped, surprise: NDArray[np.float32]) -> None:
        keys, rows = shaped.keys, shaped.records.rows
        times = np.full(len(keys), np.nan) if shaped.records.times is None else shaped.records.times
        self.keys, self.heat = grown(self.keys, keys.max() + 1), grown(self.heat, keys.max() + 1)
        ticks = self.ticks + shaped.ends.cumsum() - shaped.ends
        self.ticks = int(ticks[-1]) + 1
        while self.ticks > SPANS * self.width:
            bits = self.heat.view(np.uint16)  # which order as the numbers do, and far faster
            bits[:, : SPANS // 2], bits[:, SPANS // 2 :] = np.maximum(bits[:, ::2], bits[:, 1::2]), 0
            self.first_rows, self.start_times, self.width = (
                self.first_rows[::2],
                self.start_times[::2],
                2 * self.width,
            )
        spans = ticks // self.width
        for first in spans.searchsorted(np.arange(len(self.first_rows), spans[-1] + 1)):
            self.first_rows.append(int(rows[first]))
            self.start_times.append(known(times[first]))
        heat = surprise.clip(_LEAST, _MOST).astype(np.float16).view(np.uint16)
        np.maximum.at(self.heat.view(np.uint16).reshape(-1), keys * SPANS + spans, heat)
        np.maximum.at(self.keys["peak"], keys, surprise)
        np.add.at(self.keys["records"], keys, 1)
        self.keys["time"][keys], self.end_time = times, known(times[-1])

    def note(self, detection: Detection, codes: Codes) -> None:
        self.keys = grown(self.keys, len(codes))
        for notice in detection.notices:
            incident = notice.incident
            if incident.key is not None and notice.kind in ("opened", "alert", "closed"):
                key = self.keys[codes[incident.key]]
                key["open"] += -1 if notice.kind == "closed" else incident.id >= self.next_id
                key["incidents"] += incident.id >= self.next_id
            self.next_id = max(self.next_id, incident.id + 1)
        for incident in detection.incidents:
            if incident.key is not None:
                key = self.keys[codes[incident.key]]
                key["score"] = max(key["score"], incident.score)

    def summary(self, column: str | None, names: list[str], silent: dict[int, int]) -> FleetSummary:
        keys = self.keys[: np.count_nonzero(self.keys["records"])]
        rank = 2.0 * (keys["open"] > 0) + keys["score"] + 1e-6 * np.arctan(keys["peak"], dtype=float)
        least = np.partition(rank, -LISTED_KEYS)[-LISTED_KEYS] if len(rank) > LISTED_KEYS else 0
        worst = np.flatnonzero(rank >= least)
        worst = worst[np.argsort(-rank[worst], kind="stable")[:LISTED_KEYS]]
        heat = self.heat[worst, : len(self.first_rows)].tolist()
        listed = [
            KeySummary(
                key=names[code],
                records=records,
                last_time=known(time),
                silent=code in silent,
                incidents=incidents,
                open_incidents=opened,
                score=score,
                surprise=[value or None for value in spans],
            )
            for code, (time, score, records, opened, _, incidents), spans in zip(
                worst.tolist(),
                keys[worst].tolist(),
                heat,
                strict=True,
            )
        ]
        return FleetSummary(
            column=column,
            count=len(keys),
            first_rows=self.first_rows,
            start_times=self.start_times,
            end_time=self.end_time,
            keys=listed,
        )
