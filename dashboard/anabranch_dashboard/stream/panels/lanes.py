"""Level 3: a themeriver for each subspace, and how well each agrees with the full space."""

import math

import numpy as np

from anabranch.stream.results import SubspaceSummary, WindowSummary
from anabranch_connectors.queries.answers import Agreement
from anabranch_dashboard.stream import bands
from anabranch_dashboard.stream.focus import RANGE
from anabranch_dashboard.stream.panel import Frame, Panel, as_columns
from anabranch_dashboard.stream.scene import Scene
from anabranch_dashboard.templating import render

LANE, _CAPTION = 72, 22
PER_PAGE = 8
_POINTS = 500


def build(scene: Scene) -> Frame:
    everything = [subspace for subspace, _ in _subspaces(scene)]
    pages = max(1, math.ceil(len(everything) / PER_PAGE))
    page = min(scene.focus.page, pages - 1)
    subspaces = everything[page * PER_PAGE : (page + 1) * PER_PAGE]
    ids = [subspace.id for subspace in subspaces]
    window, span, points = scene.window, scene.extent, _POINTS
    if scene.offline and scene.focus.window is not None:
        # A report holds many windows, and so only each one's own stretch.
        span, points = (window.first_group, window.last_group), _POINTS // 3
    rivers = scene.view.rivers(ids, *span, points) if ids else []
    # One scale for all lanes, so that they can be compared.
    peaks = np.max([bands.counts(river).max(axis=1, initial=0) for river in rivers] or [np.zeros(3)], axis=0)
    patches: list[bands.Patch] = []
    for lane, river in enumerate(rivers):
        shown = (
            bands.count_bands(river, peaks) if scene.focus.mode == "counts" else bands.cluster_bands(river)
        )
        patches += bands.patches(
            river, shown, lane * LANE + _CAPTION, LANE - _CAPTION - 4, smooth=span == scene.extent
        )
    current = {subspace.id for subspace in window.subspaces}
    return Frame(
        html={
            "lanes": render("stream/lanes", subspaces=subspaces, current=current, window=window, lane=LANE),
            "lanes-head": render(
                "stream/lanes_head", window=window, zoom=scene.window_zoom, page=page, pages=pages
            ),
        },
        data={"lanes.bands": as_columns(bands.PATCH_COLUMNS, patches)},
        heights={"lanes": LANE * len(ids)},
        facts={"lanes": {"spaces": ids, "height": LANE}},
    )


def build_agreement(scene: Scene) -> Frame:
    """Of the window alone, so that a subspace has one pair of figures wherever the window is shown."""
    window = scene.window
    current = {subspace.id for subspace in window.subspaces}
    found = scene.view.agreement(window.first_group, window.last_group) if current else []
    own = [entry for entry in found if entry.space in current]
    html = {f"agreement-{entry.space}": render("stream/agreement", agreement=entry) for entry in own}
    best = max(own, key=lambda e: (_stands_in(e), e.clusters + (e.outliers or 0)), default=None)
    verdict = render("stream/stand_in", best=best, good=best and _stands_in(best), window=window)
    return Frame(html={**html, "stand-in": verdict})


def _stands_in(agreement: Agreement) -> bool:
    return agreement.clusters >= 0.8 and (agreement.outliers is None or agreement.outliers >= 0.5)


def _subspaces(scene: Scene) -> list[tuple[SubspaceSummary, WindowSummary]]:
    """The window's own. Unless a window was chosen, those of the range's longest windows fill the page."""
    chosen = {subspace.id: (subspace, scene.window) for subspace in scene.window.subspaces}
    if scene.focus.window is None and len(chosen) < PER_PAGE:
        for window in sorted(scene.windows, key=lambda w: max(w.first_group, scene.extent[0]) - w.last_group):
            for subspace in window.subspaces:
                if len(chosen) < PER_PAGE:
                    chosen.setdefault(subspace.id, (subspace, window))
    return list(chosen.values())


_WINDOW = ("window", "group", *RANGE)
PANEL = Panel("lanes", build, tab="subspaces", depends=("mode", "page", *_WINDOW))
AGREEMENT = Panel("agreement", build_agreement, tab="subspaces", depends=_WINDOW, every=2.0, late=True)
