"""Lasting clusters: their births, splits and merges, and a profile of each."""

from collections import Counter
from dataclasses import replace

import numpy as np

from anabranch_connectors.queries.answers import River
from anabranch_connectors.store.model import LineageEntry
from anabranch_dashboard.formats import count
from anabranch_dashboard.stream import bands
from anabranch_dashboard.stream.focus import RANGE
from anabranch_dashboard.stream.panel import Frame, Panel, as_columns
from anabranch_dashboard.stream.panels.spaces import space_menu
from anabranch_dashboard.stream.scene import Scene
from anabranch_dashboard.templating import render

ROW = 20
_MOST_ROWS, _MOST_PROFILES = 24, 20
_MOST_EVENTS, _MOST_MARKS = 5_000, 100
_EVENTS = {
    "birth": ("circle", "Cluster {cluster} was born"),
    "split": ("triangle", "Cluster {cluster} split from cluster {other}"),
    "merge": ("square", "Cluster {cluster} merged into cluster {other}"),
    "return": ("diamond", "Cluster {cluster} returned"),
    "expiry": ("x", "Cluster {cluster} expired"),
}
MARKS, TIES = "x y marker colour tip", "x y0 y1 colour"


def build(scene: Scene) -> Frame:
    first, last = scene.extent
    river = scene.river(scene.space)
    events = scene.view.lineage(scene.space, first, last, _MOST_EVENTS)
    shares = _shares(river)
    ids, total = _chosen(shares, events)
    centres = {id_: (row + 0.5) * ROW for row, id_ in enumerate(ids)}
    patches: list[bands.Patch] = []
    for row, id_ in enumerate(ids):
        if id_ in shares:
            # The smallest clusters must still be seen.
            thickness = np.where(shares[id_] > 0, 0.2 + 0.8 * np.sqrt(shares[id_]), 0)
            life = bands.Bands([f"Cluster {id_}"], [scene.colour(id_, scene.space)], thickness[None])
            patches += bands.patches(river, life, row * ROW + 2, ROW - 4)
    marks, ties = [], []
    crowded = sum(event.cluster in centres for event in events) > _MOST_MARKS
    for event in events:
        if event.cluster in centres and not (crowded and event.kind in ("return", "expiry")):
            x, y = event.group + 0.5, centres[event.cluster]
            colour = scene.colour(event.cluster, scene.space)
            marker, words = _EVENTS[event.kind]
            marks.append((x, y, marker, colour, words.format(cluster=event.cluster, other=event.other)))
            if event.other in centres:
                ties.append((x, y, centres[event.other], colour))
    unseen = sum(event.other is not None and event.cluster not in centres for event in events)
    left_out = {
        f"the other {total - len(ids):,} clusters": len(ids) < total,
        f"{count(unseen)} of the splits and merges": unseen > 0,
        "returns and expiries": crowded,
        "the earlier events": len(events) == _MOST_EVENTS,
    }
    hidden = ", and ".join(words for words, is_left_out in left_out.items() if is_left_out)
    note = f"{'Not drawn:' if scene.offline else 'Zoom in for'} {hidden}." if hidden else ""
    return Frame(
        html={
            "lineage": render("stream/lineage", ids=ids, row=ROW, space=scene.space, colour=scene.colour),
            "lineage-note": note,
            "clusters-space": space_menu(scene),
        },
        data={
            "lineage.bands": as_columns(bands.PATCH_COLUMNS, patches),
            "lineage.marks": as_columns(MARKS, marks),
            "lineage.ties": as_columns(TIES, ties),
        },
        facts={"lineage": {"clusters": ids, "height": ROW}},
        heights={"lineage": ROW * len(ids)},
    )


def build_profiles(scene: Scene) -> Frame:
    profiles = scene.view.clusters(scene.space, *scene.extent, _MOST_PROFILES, text=False)
    return Frame(html={"profiles": render("stream/profiles", profiles=profiles, colour=scene.colour)})


def build_commonest(scene: Scene) -> Frame:
    """The profiles' column of text, which takes reading the whole range."""
    label = scene.status.label_column
    return Frame(
        html={
            f"commonest-{profile.space}-{profile.id}": render(
                "stream/commonest", profile=profile, label=label
            )
            for profile in scene.view.clusters(scene.space, *scene.extent, _MOST_PROFILES)
        }
    )


def offered(scene: Scene) -> list[int]:
    """The clusters that the lineage and the profiles lead to."""
    drawn, _ = _chosen(_shares(scene.river()), scene.view.lineage(scene.space, *scene.extent, _MOST_EVENTS))
    return sorted({*drawn, *(id_ for id_, _ in bands.largest(scene.river())[:_MOST_PROFILES])})


def _shares(river: River) -> dict[int, bands.Floats]:
    sizes = zip(river.cluster_ids, river.sizes, strict=True)
    return {id_: own / np.maximum(river.records, 1) for id_, own in sizes if own.any()}


def _chosen(shares: dict[int, bands.Floats], events: list[LineageEntry]) -> tuple[list[int], int]:
    """By id, with how many there are in all. Splits and merges are rare, so they come before most sizes."""
    largest = sorted(shares, key=lambda id_: -shares[id_].sum())
    kinds = Counter(event.kind for event in events)
    tied = sorted((event for event in events if event.other is not None), key=lambda event: kinds[event.kind])
    related = [id_ for event in tied for id_ in (event.cluster, event.other) if id_ is not None]
    ranked = dict.fromkeys([*largest[: _MOST_ROWS // 2], *related, *largest, *(e.cluster for e in events)])
    return sorted(list(ranked)[:_MOST_ROWS]), len(ranked)


PANEL = Panel("lineage", build, tab="clusters", depends=("space", *RANGE))
PROFILES = Panel("profiles", build_profiles, tab="clusters", depends=("space", *RANGE), every=3.0)
COMMONEST = replace(PROFILES, name="commonest", build=build_commonest, late=True)
