"""Level 1: the themeriver of the full space, under the surprise, the findings and the windows."""

from urllib.parse import urlencode

import numpy as np

from anabranch_connectors.queries.answers import River
from anabranch_dashboard.formats import count, rounded
from anabranch_dashboard.stream import bands
from anabranch_dashboard.stream.focus import RANGE
from anabranch_dashboard.stream.panel import Columns, Frame, Panel, as_columns
from anabranch_dashboard.stream.panels.findings import KINDS, destination, reported
from anabranch_dashboard.stream.scene import MOST_WINDOWS, Scene
from anabranch_dashboard.templating import render

# The strips, in pixels from the top.
INCIDENTS_BOTTOM, SURPRISE_TOP, MARKS_TOP = 15, 18, 48
WINDOWS_TOP, WINDOWS_BOTTOM = 66, 84
BANDS_TOP, BANDS_HEIGHT = 88, 126
BARS_HEIGHT, HEIGHT = 24, 240

_MOST_MARKS = 60
_CALM_PEAK = 20
"""The strip of surprise reaches at least this high, so that a calm range looks calm."""
MARK_COLUMNS = "x marker colour tip go"
WINDOW_COLUMNS = "left right id colour tip"


def build(scene: Scene) -> Frame:
    first, last = scene.extent
    river = scene.river()
    counts = bands.counts(river)
    peaks = counts.max(axis=1, initial=0)
    shown = bands.count_bands(river, peaks) if scene.focus.mode == "counts" else bands.cluster_bands(river)
    return Frame(
        html={"river": _legend(scene, river, peaks)},
        data={
            "river.bands": as_columns(
                bands.PATCH_COLUMNS, bands.patches(river, shown, BANDS_TOP, BANDS_HEIGHT)
            ),
            "river.outliers": _outlier_bars(river, counts[2]),
            "river.surprise": _surprise_bars(river),
            **_windows(scene, river),
        },
        facts={
            "extent": [first, last],
            "strips": {"incidents": MARKS_TOP, "marks": WINDOWS_TOP, "windows": BANDS_TOP},
            "buckets": {
                "first": river.first_group,
                "last": river.last_group,
                "start": river.start_time.round(2),
                "end": river.end_time.round(2),
                "records": river.records,
                "clusters": river.clusters.round(1),
                "outliers": river.outliers,
            },
        },
    )


def _legend(scene: Scene, river: River, peaks: bands.Floats) -> str:
    largest = bands.largest(river)[: bands.LEGEND_ENTRIES]
    records = max(1, int(river.records.sum()))
    return render(
        "stream/river",
        mode=scene.focus.mode,
        clusters=[(id_, scene.colour(id_), total / records) for id_, total in largest],
        surprise=float(np.fmax.reduce(river.surprise, initial=0)),
        colours=bands.COUNT_BANDS,
        peaks=peaks.tolist(),
        tops={
            "surprise": SURPRISE_TOP,
            "marks": MARKS_TOP,
            "windows": WINDOWS_TOP,
            "bands": BANDS_TOP,
            "bars": HEIGHT - BARS_HEIGHT,
        },
        crowded=len(scene.window_ids) > MOST_WINDOWS,
        clock=_clock(scene),
    )


def _clock(scene: Scene) -> str:
    if scene.status.end_time is None:
        return "Group"
    return "Record time, UTC" if scene.status.time_column else "Arrival time, UTC"


def _outlier_bars(river: River, shares: bands.Floats) -> Columns:
    some = shares > 0
    # A square root keeps single outliers visible beside a burst.
    heights = BARS_HEIGHT * np.sqrt(shares[some] / shares.max(initial=1e-9))
    return {
        "left": river.first_group[some],
        "right": river.last_group[some] + 1,
        "top": (HEIGHT - np.maximum(heights, 2)).round(1),
        "tip": ["Outliers"] * len(heights),
    }


def _surprise_bars(river: River) -> Columns:
    some = river.surprise > 0
    heights = (MARKS_TOP - SURPRISE_TOP) * river.surprise[some] / river.surprise[some].max(initial=_CALM_PEAK)
    return {
        "left": river.first_group[some],
        "right": river.last_group[some] + 1,
        "top": (MARKS_TOP - np.maximum(heights, 1)).round(1),
        "tip": [f"Highest surprise {rounded(value)}" for value in river.surprise[some].tolist()],
    }


def build_marks(scene: Scene) -> Frame:
    """Where findings crowd, the most important one gets the mark."""
    first, last = scene.extent
    rows: list[tuple[float, str, str, str, str]] = []
    room = (last + 1 - first) / _MOST_MARKS
    found = reported(scene) if scene.offline else scene.view.findings(4 * _MOST_MARKS, first=first, last=last)
    for finding in found:
        groups = (*finding.groups[:1], finding.first_group, *finding.groups, finding.last_group)
        x = next((group + 0.5 for group in groups if first <= group <= last), None)
        if x is not None and all(abs(x - row[0]) >= room for row in rows):
            kind = KINDS[finding.kind]
            rows.append(
                (x, kind.marker, kind.colour, finding.sentence, urlencode(destination(scene, finding)))
            )
    return Frame(data={"river.marks": as_columns(MARK_COLUMNS, rows)})


def _windows(scene: Scene, river: River) -> dict[str, Columns]:
    """Windows are drawn from their onsets. Where they crowd, those of one bucket count as one."""
    crowded = len(scene.window_ids) > MOST_WINDOWS
    if crowded:
        ids, index = np.unique(river.window, return_index=True)
        starts = [
            (left, id_, f"Window {id_:,}. Zoom in to see each window.")
            for left, id_ in zip(river.first_group[index].tolist(), ids.tolist(), strict=True)
        ]
    else:
        starts = [
            (
                w.change.began_group,
                w.id,
                f"Window {w.id:,}, {count(w.records, 'record')}\n{w.change.sentence}",
            )
            for w in scene.windows
        ]
    ends = [left for left, _, _ in starts[1:]] + [scene.last + 1]
    strips: list[tuple[object, ...]] = []
    for (left, id_, tip), right in zip(starts, ends, strict=True):
        strips.append(
            (left, right, id_, "#d5e2ef" if (len(strips) if crowded else id_) % 2 else "#e9eff6", tip)
        )
    lines = [] if len(starts) > MOST_WINDOWS else [left for left, id_, _ in starts if id_]
    return {
        "river.windows": as_columns(WINDOW_COLUMNS, strips),
        "river.lines": {"x": lines},
    }


PANEL = Panel("river", build, depends=("mode", *RANGE))
MARKS = Panel("marks", build_marks, depends=RANGE, every=1.0)
