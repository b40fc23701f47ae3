"""Geometry, colours, formats and links, with no browser."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from anabranch.stream.results import SubspaceSummary
from anabranch_connectors.queries.answers import River
from anabranch_dashboard import formats
from anabranch_dashboard.layout import card, stats, table
from anabranch_dashboard.palette import HUES, OUTLIER, cluster_colour, colours_apart
from anabranch_dashboard.stream import bands
from anabranch_dashboard.stream.focus import Focus, read_focus
from anabranch_dashboard.stream.panels.variables import arrange
from tests.dashboard.page import MARKUP


def river(sizes, outliers):
    sizes, outliers = np.array(sizes), np.array(outliers)
    groups, records = np.arange(len(outliers)), sizes.sum(axis=0) + outliers
    times, present = np.full(len(groups), np.nan), (records > 0).astype(int)
    ids, clusters = list(range(len(sizes))), (sizes > 0).sum(axis=0)
    return River(
        0,
        1,
        groups,
        groups,
        times,
        times,
        0 * groups,
        present,
        records,
        clusters,
        outliers,
        times,
        ids,
        sizes,
        0 * groups,
    )


def thickness_at(patch, x):
    half = len(patch.xs) // 2
    return np.interp(x, patch.xs[:half], patch.ys[half:][::-1] - patch.ys[:half])


@given(st.lists(st.tuples(*[st.sampled_from([0, 0, 1, 30, 500])] * 3), min_size=1, max_size=150))
def test_each_band_is_as_thick_as_its_share_at_every_group(columns):
    *sizes, outliers = np.array(columns).T
    flow = river(sizes, outliers)
    drawn = {patch.tip: patch for patch in bands.patches(flow, bands.cluster_bands(flow), 10, 100)}
    for name, counts in (("Cluster 0", sizes[0]), ("Cluster 1", sizes[1]), ("Outliers", outliers)):
        assert (name in drawn) == counts.any()
        if counts.any():
            shares = 100 * counts / np.maximum(flow.records, 1)
            assert thickness_at(drawn[name], flow.first_group + 0.5) == pytest.approx(shares, abs=0.11)
            assert drawn[name].ys.min() >= 10
            assert drawn[name].ys.max() <= 110


def test_the_papers_bands_follow_clusters_outliers_and_their_share():
    flow = river([[50, 90, 150], [50, 0, 30]], [0, 10, 20])
    shown = bands.count_bands(flow, bands.counts(flow).max(axis=1))
    relative = shown.thickness / shown.thickness.max(axis=1, keepdims=True)
    assert (relative**2).round(9).tolist() == [[1, 0.5, 1], [0, 0.5, 1], [0, 1, 1]]


@given(st.lists(st.integers(1, 90), max_size=40), st.integers(1, 60), st.integers(330, 1800))
def test_subspaces_are_laid_out_apart_and_within_the_figure(sizes, letters, pixels):
    boxes = list(
        arrange([SubspaceSummary(id_, ["x" * letters] * size) for id_, size in enumerate(sizes)], pixels)
    )
    assert len(boxes) == len(sizes)
    assert all(box.left >= 0 and box.left + box.width <= pixels for box in boxes)
    for one, other in combinations(boxes, 2):
        assert one.left != other.left or one.top + one.height < other.top


# Machado, Oliveira and Fernandes (2009), at full severity, for linear RGB.
DEFICIENCIES = {
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


@pytest.mark.parametrize("deficiency", DEFICIENCIES)
def test_the_hues_and_the_outliers_colour_stay_apart_in_colour_blindness(deficiency):
    from skimage.color import rgb2lab

    colours = np.array([list(bytes.fromhex(colour[1:])) for colour in (*HUES, OUTLIER)]) / 255
    seen = rgb2lab((colours**2.2 @ np.array(DEFICIENCIES[deficiency]).T).clip(0, 1) ** (1 / 2.2))
    assert min(np.linalg.norm(one - other) for one, other in combinations(seen, 2)) > 10


def test_clusters_born_near_each_other_differ_in_colour():
    assert len({cluster_colour(cluster) for cluster in range(100, 145)} - {OUTLIER}) == 45


@given(st.sets(st.integers(0, 10).map(lambda turn: 45 * turn) | st.integers(0, 500), max_size=24))
def test_clusters_that_are_seen_together_never_share_a_colour(clusters):
    colours = colours_apart(tuple(sorted(clusters)))
    assert len(set(colours.values())) == len(clusters)
    assert all(colours[oldest] == cluster_colour(oldest) for oldest in sorted(clusters)[:1])


@given(st.sets(st.tuples(*[st.sampled_from(["a", "b", "ab"])] * 3)))
def test_names_that_differ_anywhere_get_different_labels(parts):
    names = [
        f"plant.north.line_{a}.compressor.stage_{b}.bearing_{c}.temperature.celsius" for a, b, c in parts
    ]
    assert len(set(formats.shortened_apart(names).values())) == len(names)


def test_a_damaged_link_keeps_the_values_that_fit():
    params = {
        "tab": "records",
        "group": "12",
        "first": "-4",
        "last": "9" * 30,
        "rows": "1,x",
        "mode": "?",
        "a": "b",
    }
    assert read_focus(params) == Focus(tab="records", group=12)


def test_layout_parts_show_strings_as_text():
    html = card(MARKUP, MARKUP, table([MARKUP], [[MARKUP]]), stats([(MARKUP, MARKUP)]), note=MARKUP).html
    assert "<img" not in html
    assert html.count("&lt;img") == 7


@pytest.mark.parametrize(
    ("format_", "value", "text"),
    [
        (formats.number, 693_375_640.0, "693,375,640"),
        (formats.number, 0.000123456, "0.00012346"),
        (formats.number, None, "gap"),
        (formats.rounded, 999_999, "1M"),
        (formats.percent, 0.0031, "0.31%"),
        (formats.percent, 0.9991, ">99%"),
        (formats.moment, -86_400, "1969-12-31 00:00:00"),
        (formats.moment, 1e18, ""),
        (formats.duration, 7_300, "2 h"),
    ],
)
def test_formats(format_, value, text):
    assert format_(value) == text
