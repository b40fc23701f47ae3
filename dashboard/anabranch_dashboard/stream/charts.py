"""Variables record by record, as SVG. The river's axis counts groups, and is too coarse for an onset."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from anabranch_connectors.queries.series import Series
from anabranch_dashboard.formats import clock_labels, count, shortened_apart
from anabranch_dashboard.stream.bands import Floats, stretches
from anabranch_dashboard.templating import render

WIDTH, HEIGHT = 1_000, 100
"""Of the drawing's own coordinates. The page stretches it."""
_MARGIN, _LINE_BINS, _BAND_BINS = 8, 400, 120
_TICKS = (0.1, 0.3, 0.5, 0.7, 0.9)
_PEERS = (0.1, 0.9)


class Usual(NamedTuple):
    low: float
    high: float


@dataclass(kw_only=True)
class Chart:
    """What to draw. The three series have the same variables.

    Attributes:
        own: The line. Its `marked` rows, each span from a first to a last, stand out.
        peers: The other keys' records.
        earlier: The records of earlier days, with their times moved to this one.
        timed: Whether the records have times of their own. If not, they lie by row.
    """

    variables: list[str]
    own: Series
    timed: bool
    marked: Sequence[tuple[int, int]] = ()
    usual: dict[str, Usual] = field(default_factory=dict)
    peers: Series | None = None
    earlier: Series | None = None


class _Lane(NamedTuple):
    name: str
    low: float
    high: float
    line: str
    marked: str
    usual: tuple[float, float] | None
    bands: dict[str, str]


def draw_chart(chart: Chart) -> Markup:
    own = chart.own
    timed = bool(chart.timed and np.isfinite(own.times).all() and np.ptp(own.times) > 0)
    along = own.times if timed else own.rows
    start, span = along.min(), np.ptp(along) or 1

    def placed(series: Series) -> tuple[Floats, Series]:
        x = ((series.times if timed else series.rows) - start) / span * WIDTH
        order = np.argsort(x, kind="stable")
        order = order[(x[order] >= 0) & (x[order] <= WIDTH)]
        return x[order], series.part(order)

    x, own = placed(own)
    marks = [(own.rows >= first) & (own.rows <= last) for first, last in chart.marked]
    marked = np.any([np.zeros(len(x), bool), *marks], axis=0)
    others = {"earlier": chart.earlier if timed else None, "peers": chart.peers}
    behind = {kind: placed(series) for kind, series in others.items() if series is not None}
    lanes = []
    for index, name in enumerate(chart.variables):
        bands = {
            kind: _band(at, series.values[index], _PEERS if kind == "peers" else (0, 1))
            for kind, (at, series) in behind.items()
        }
        lanes.append(_lane(name, x, own.values[index], marked, chart.usual.get(name), bands))
    if np.isfinite(own.surprise).any():
        lanes.append(_lane("", x, own.surprise, marked, None, {}))
    ticks = start + span * np.array(_TICKS)
    labels = clock_labels(ticks.tolist()) if timed else [count(tick) for tick in ticks]
    return render(
        "stream/chart",
        lanes=lanes,
        names=shortened_apart(chart.variables),
        spans=[(round(x[mark].min(), 1), round(np.ptp(x[mark]), 1)) for mark in marks if mark.any()],
        ticks=zip(_TICKS, labels, strict=True),
        timed=timed,
        drawn={kind for lane in lanes for kind, path in lane.bands.items() if path},
    )


def _lane(
    name: str,
    x: Floats,
    values: Floats,
    marked: NDArray[np.bool_],
    usual: Usual | None,
    bands: dict[str, Floats],
) -> _Lane:
    floor = () if name else (0,)  # surprise, which has no name, is drawn from 0
    shown = np.concatenate([values, usual or floor, *(band[1:].ravel() for band in bands.values())])
    shown = shown[np.isfinite(shown)]
    low, high = (shown.min(), shown.max()) if shown.size else (np.nan, np.nan)

    def y(value: Floats) -> Floats:
        share = (value / 2 - low / 2) / (high / 2 - low / 2) if high > low else value * 0 + 0.5
        return HEIGHT - _MARGIN - share * (HEIGHT - 2 * _MARGIN)

    def line(chosen: NDArray[np.bool_]) -> str:
        kept = _extremes(x, np.where(chosen, values, np.nan))
        heights = np.where(chosen[kept], y(values[kept]), np.nan)
        # "h0" makes a dot of a record that stands alone.
        return "".join(_path(x[kept][run], heights[run]) + "h0" for run in stretches(np.isfinite(heights)))

    top, bottom = y(np.array(usual[::-1])).round(1).tolist() if usual else (0, 0)
    return _Lane(
        name=name,
        low=float(low),
        high=float(high),
        line=line(np.ones(len(x), bool)),
        marked=line(marked),
        usual=(top, round(bottom - top, 1)) if usual else None,
        bands={kind: "".join(_outlines(band[0], y(band[1]), y(band[2]))) for kind, band in bands.items()},
    )


def _extremes(x: Floats, values: Floats) -> NDArray[np.intp]:
    """The lowest and the highest record of each bin, so that no spike is lost. An empty bin gives a gap."""
    if len(x) <= 2 * _LINE_BINS:
        return np.arange(len(x))
    bins = (x * (_LINE_BINS / WIDTH)).astype(int)
    starts = np.flatnonzero(np.diff(bins, prepend=-1))
    sizes, places = np.diff(starts, append=len(x)), np.arange(len(x))
    kept = []
    for extreme in (np.fmin, np.fmax):
        at = values == np.repeat(extreme.reduceat(values, starts), sizes)
        kept.append(np.maximum(np.maximum.reduceat(np.where(at, places, 0), starts), starts))
    return np.union1d(*kept)


def _band(x: Floats, values: Floats, quantiles: tuple[float, float]) -> Floats:
    """Rows: the middle of each bin that has records, and their two quantiles."""
    known = np.isfinite(values)
    x, values = x[known], values[known]
    starts = np.flatnonzero(np.diff((x * (_BAND_BINS / WIDTH)).astype(int), prepend=-1))
    columns = []
    for start, stop in zip(starts, np.append(starts[1:], len(x)), strict=False):
        ranked = np.sort(values[start:stop])
        low, high = (ranked[round(share * (len(ranked) - 1))] for share in quantiles)
        columns.append(((x[start] + x[stop - 1]) / 2, low, high))
    return np.array(columns, np.float64).reshape(-1, 3).T


def _outlines(x: Floats, lower: Floats, upper: Floats) -> Iterator[str]:
    if len(x) > 1:
        yield _path(np.concatenate([x, x[::-1]]), np.concatenate([lower, upper[::-1]])) + "z"


def _path(x: Floats, y: Floats) -> str:
    return "M" + " ".join(["%.1f,%.0f"] * len(x)) % tuple(np.column_stack([x, y]).ravel().tolist())
