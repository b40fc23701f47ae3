"""The volume analysis's page. Its linking runs in the browser, so it works in the report too."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from bokeh.events import Tap
from bokeh.models import CustomJS
from markupsafe import Markup

from anabranch.volume.bins import Histogram
from anabranch.volume.stored import read_histogram, read_result
from anabranch_dashboard.analyses.parts import in_units
from anabranch_dashboard.analyses.shown import Shown
from anabranch_dashboard.analyses.volume import figures, space
from anabranch_dashboard.analyses.volume.download import labels_source
from anabranch_dashboard.analyses.volume.stops import Stops
from anabranch_dashboard.layout import Part, card, columns, join, stack, wrap

_SCRIPTS = ("choice", "brush", "download", "tree", "values", "slices", "rays", "solid")
ASSETS = [
    Path(__file__).with_name(f"volume{name}")
    for name in (".css", *(f"-{part}.js" for part in _SCRIPTS), ".js")
]


def view(shown: Shown) -> Part:
    result = space.thinned(shown.result)
    tree, grid = read_result(result), result["node_bin"]
    points, rows = read_histogram(result, "fine"), result["fine_target"].values
    stops, histogram = Stops(tree, shown.options.min_share, points, rows), tree.histogram
    units = {name: about["units"] for name, about in shown.summary["fields"].items()}
    titles = [in_units(name, units[name]) for name in histogram.names]

    slices = [
        space.slice_view(grid, axis, 300 if grid.ndim == 3 else 560) for axis in "zyx"[: 2 * grid.ndim - 3]
    ]
    data: dict[str, Any] = {
        "titles": titles,
        "bins": histogram.bins,
        "ranges": histogram.ranges.tolist(),
        "stops": stops.data(),
        "start": stops.start,
        "finest_of_atom": stops.finest_of_atom,
        "points": _points(points, stops.atom_of_point),
        "grid": space.grid_data(result, stops),
        "labels": labels_source(shown.result, stops) if shown.live else None,
        "stem": Path(shown.summary["input"].split(",")[0]).name.split(".")[0].replace(" ", "-"),
        "slices": [about for _, about in slices],
    }
    if "segment" in result:  # format 1 had none
        data["stops"][stops.start] |= {"saved": True, "stability": result["mode_stability"].values}
    selector = figures.tree_figure("tree", 280)
    selector.js_on_event(Tap, CustomJS(name="volume", args={"data": data}, code="Volume.trees.tap(cb_obj)"))

    thinning = (
        "" if grid.shape == shown.result["node_bin"].shape else f" Drawn from {grid.size:,} of the nodes."
    )
    views = [
        _slices([frame for frame, _ in slices], titles, thinning),
        card(
            "Segments and clusters", Markup('<div class="scroll" id="volume-table"></div>'), note=_TABLE_NOTE
        ),
        *([_solids(thinning)] if grid.ndim == 3 else []),
        _values(titles, histogram, tree.raw.histogram),
        *_last_row(result, histogram),
    ]
    return wrap(Markup('<div class="volume">'), [_trees(selector, histogram), stack(*views)])


_TABLE_NOTE = (
    "With their fields' means. Stability, from 0 to 1, is how much of a segment is found again with slightly "
    "other bins. Click a row to choose it."
)


def _points(histogram: Histogram, atoms: np.ndarray) -> dict[str, Any]:
    width = np.uint8 if histogram.bins <= 256 else np.uint16
    return {
        "bins": histogram.bins,
        "fields": [column.astype(width) for column in histogram.indices.T],
        "shares": histogram.shares.astype(np.float32),
        "atoms": atoms,
    }


def _trees(selector: Any, histogram: Histogram) -> Part:
    return card(
        "Cluster tree",
        Markup(
            '<div class="control"><label>Show <select id="volume-labelling">'
            "<option>Segments: every node in a mode</option><option>Clusters: dense cores and splits</option>"
            "</select></label></div>"
            '<label class="control"><span>Persistence <b id="volume-persistence"></b></span>'
            '<input type="range" id="volume-pruning" min="0" step="1"></label>'
            '<p class="control muted" id="volume-saved"></p>'
            '<p class="control muted"><output id="volume-brushed"></output>'
            '<button id="volume-clear" hidden>Clear</button></p>'
            '<h3>Depth {}, {} bins: <span id="volume-after"></span></h3>'
        ).format(histogram.depth, histogram.bins),
        selector,
        Markup('<h3>Before upsampling: <span id="volume-before"></span></h3>'),
        figures.tree_figure("raw tree", 200),
        note="Click to choose, shift-click to add, click beside to clear. Modes lie on the rim.",
    )


def _solids(thinning: str) -> Part:
    canvas = Markup('<canvas id="volume-{0}" class="solid" role="img" aria-label="{1}"></canvas>')
    slider = Markup(
        '<label class="control"><span>{}</span>'
        '<input type="range" id="volume-{}" min="{}" max="{}" step="any" value="0"></label>'
    )
    return columns(
        card(
            "Surfaces",
            canvas.format("surfaces", "The chosen clusters' surfaces"),
            Markup('<p class="control muted"><output id="volume-shown"></output></p>'),
            slider.format("Cut away", "cut", 0, 1),
            note=f"Drag to turn, double-click to reset.{thinning}",
        ),
        card(
            "Volume rendering",
            canvas.format("rendering", "A volume rendering of the chosen clusters"),
            slider.format("Opacity", "opacity", -3, 3),
            slider.format("Zoom", "zoom", 0, 2),
            note="Denser bins are more opaque.",
        ),
    )


def _options(titles: list[str]) -> Markup:
    return Markup().join(Markup("<option>{}</option>").format(title) for title in titles)


def _slices(frames: list[Any], titles: list[str], thinning: str) -> Part:
    note = "The labels over a field, which is lighter where it is higher. Click to choose." + thinning
    under = Markup(
        '<div class="control"><label>Field <select id="volume-under">{}</select></label><label>Labels '
        '<input type="range" id="volume-cover" min="0" max="1" step="any" value="0.7"></label></div>'
    ).format(_options(titles))
    if len(frames) == 1:
        return card("Map", under, frames[0], note=note)
    slider = Markup(
        '<label class="control"><span id="volume-plane-{0}"></span>'
        '<input type="range" id="volume-slice-{0}" min="0" step="1"></label>'
    )
    panes = [stack(slider.format(2 - place), frame) for place, frame in enumerate(frames)]
    return card("Slices", under, wrap(Markup('<div class="planes">'), panes), note=note)


def _values(titles: list[str], histogram: Histogram, raw: Histogram) -> Part:
    if len(titles) == 1:
        plot = figures.histogram_figure(titles[0], raw.centres[:, 0], raw.shares, 300)
        return card("Histogram", plot, note="Bars are after upsampling, and dots before. Drag to brush.")
    options = _options(titles)
    chooser = Markup('<label>{0} <select id="volume-{0}">{1}</select></label>')
    return (columns if len(titles) <= figures.SIDE_BY_SIDE else stack)(
        card(
            "Parallel coordinates",
            figures.parallel_figure(histogram.names, histogram.ranges, 350),
            note="Samples of the choice. Drag along an axis to brush a range.",
        ),
        card(
            "Continuous scatterplot",
            join(
                Markup('<div class="control">{}{}</div>').format(*(chooser.format(a, options) for a in "xy"))
            ),
            figures.scatter_figure(315),
            note="Darker is denser, on a log scale. Drag to brush.",
        ),
    )


def _last_row(result: xr.Dataset, histogram: Histogram) -> list[Part]:
    cards = []
    if len(histogram.names) > 1:
        note = "Projected to set the segments apart. Drag an axis by its end."
        cards.append(card("Star coordinates", figures.star_figure(histogram.names, 320), note=note))
    if "sweep_bins" in result:
        plot = figures.sweep_figure(
            result["sweep_bins"].values, result["sweep_modes"].values, histogram.bins, 320
        )
        note = (
            "At the run's persistence, from a sample. Where it is level, the modes do not depend on the bins."
        )
        cards.append(card("Modes against bins", plot, note=note))
    return [columns(*cards)] if cards else []
