"""A finding's evidence: its variables against their usual range, and its sample records."""

from collections.abc import Iterator

import numpy as np

from anabranch_connectors.queries.answers import Trace
from anabranch_dashboard.formats import number, shortened_apart
from anabranch_dashboard.palette import ACCENT, OUTLIER
from anabranch_dashboard.stream.bands import Floats, stretches
from anabranch_dashboard.stream.focus import RANGE
from anabranch_dashboard.stream.panel import Frame, Panel, as_columns
from anabranch_dashboard.stream.panels.findings import KINDS, up_to_date
from anabranch_dashboard.stream.scene import Scene
from anabranch_dashboard.stream.table import Entry, table_of
from anabranch_dashboard.templating import render

_LANES, _PADDING = (110, 110, 76, 60, 54), 7
"""A lane's height for each number of traces, and its margin."""
_MOST_TRACES = 4
AREAS, LINES = "xs ys colour alpha tip", "xs ys colour width"


def build(scene: Scene) -> Frame:
    finding, chosen = scene.finding, scene.focus.variable
    blamed = [str(name) for name in finding.variables] if finding else []
    names = list(dict.fromkeys([*([chosen] if chosen else []), *blamed]))[:_MOST_TRACES]
    traces = scene.view.traces(names, *scene.extent, 300) if names else []
    # One outlier does not move its group's quantiles, so the records themselves are drawn.
    records = scene.view.samples(finding) if finding and finding.kind == "outlier" else []
    first, last = scene.extent
    areas, lines, labels, samples = [], [], [], []
    height = _LANES[len(traces)]
    for index, trace in enumerate(traces):
        name, lane = trace.variable, (index * height, (index + 1) * height)
        values = [
            (r, value)
            for r in records
            if first <= r.group <= last and (value := r.values.get(name)) is not None
        ]
        low, high = _limits(trace, [value for _, value in values])
        for record, value in values:
            y = float(_pixels(np.array(value), lane, low, high))
            samples.append((record.group + 0.5, y, f"Row {record.row:,}: {name} = {number(value)}"))
        labels.append((trace.variable, low, high))
        for x, (usual_low, usual_high, lower, median, upper) in _pieces(trace, lane, low, high):
            outline = np.concatenate([x, x[::-1]])
            usual, spread = (
                np.concatenate([usual_low, usual_high[::-1]]),
                np.concatenate([lower, upper[::-1]]),
            )
            areas.append((outline, usual, "#8fa0b2", 0.28, f"{trace.variable}: usual range"))
            areas.append((outline, spread, ACCENT, 0.25, f"{trace.variable}: 1% to 99% of the records"))
            lines.append((x, median, ACCENT, 1.5))
            # y grows downwards.
            for edge, beyond in ((upper, upper < usual_high - 1), (lower, lower > usual_low + 1)):
                if beyond.any():
                    lines.append((x, np.where(beyond, edge, np.nan), OUTLIER, 2))
    kind = finding and KINDS[finding.kind]
    return Frame(
        html={
            "finding": render(
                "stream/finding",
                finding=finding and up_to_date(finding),
                kind=kind,
                variable=chosen,
                traced=len(traces),
            ),
            "traces": render("stream/traces", labels=labels, names=shortened_apart(names), lane=height),
        },
        data={
            "traces.areas": as_columns(AREAS, areas),
            "traces.lines": as_columns(LINES, lines),
            "traces.samples": as_columns("x y tip", samples),
        },
        heights={"traces": height * len(traces)},
    )


def build_samples(scene: Scene) -> Frame:
    finding = scene.finding
    records = scene.view.samples(finding) if finding else []
    if not finding or not records:
        return Frame()
    blamed = [str(name) for name in finding.variables[:3]]
    table = table_of(scene, [Entry(record, blame=blamed, space=finding.space) for record in records], blamed)
    table.title = "Sample records of this finding"
    return Frame(tables={"samples": table})


def _series(trace: Trace) -> Floats:
    return np.vstack([trace.usual_low, trace.usual_high, trace.low, trace.median, trace.high])


def _pixels(values: Floats, lane: tuple[int, int], low: float, high: float) -> Floats:
    shares = (values / 2 - low / 2) / (high / 2 - low / 2) if high > low else values * 0 + 0.5
    return np.round(lane[1] - _PADDING - shares * (lane[1] - lane[0] - 2 * _PADDING), 1)


def _limits(trace: Trace, samples: list[float]) -> tuple[float, float]:
    values = np.append(_series(trace), samples)
    known = values[np.isfinite(values)]
    return (float(known.min()), float(known.max())) if known.size else (0.0, 0.0)


def _pieces(trace: Trace, lane: tuple[int, int], low: float, high: float) -> Iterator[tuple[Floats, Floats]]:
    """The series as steps in pixels, in one piece for each stretch in which the variable was present."""
    values = _series(trace)
    # Until a usual range is learnt, it has no width.
    values[:2] = np.where(np.isfinite(values[:2]), values[:2], trace.median)
    pixels = _pixels(values, lane, low, high)
    for run in stretches(np.isfinite(pixels.sum(axis=0))):
        x = np.column_stack([trace.first_group[run], trace.last_group[run] + 1]).ravel()
        ys = np.repeat(pixels[:, run], 2, axis=1)
        # A point between two like ones adds nothing.
        needed = np.ones(len(x), bool)
        needed[1:-1] = (ys[:, :-2] != ys[:, 2:]).any(axis=0)
        yield x[needed], ys[:, needed]


PANEL = Panel("traces", build, tab="records", depends=("finding", "variable", *RANGE))
SAMPLES = Panel("samples", build_samples, tab="records", depends=("finding",), every=2.0)
