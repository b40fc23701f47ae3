"""Segments, their stability and the choice of bins."""

import nibabel
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from anabranch import volume
from anabranch.volume.segments import segments_of
from testbed.needs import real_data
from tests.volume.test_tree import histograms, tree_of


def dice(segments, truth):
    """Of the segment that fits best."""
    segments = np.asarray(segments).ravel()
    return (2 * np.bincount(segments, truth.ravel()) / (np.bincount(segments) + truth.sum())).max()


def regions(count, shape=(48, 48, 48), seed=0):
    smooth = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 6)
    return np.searchsorted(np.quantile(smooth, np.arange(1, count) / count), smooth)


def largest(tree):
    return np.sort(tree.segment_shares)[-2:]


@given(histograms(), st.floats(0, 1))
def test_every_bin_gets_a_mode_and_every_mode_keeps_its_peak(counts, persistence):
    tree = tree_of(counts, persistence)
    histogram = tree.histogram
    found = segments_of(tree, histogram.indices + 0.5, np.arange(len(counts)), histogram.shares)
    assert set(found) == set(range(tree.mode_count))
    assert found[tree.peak_bins[: tree.mode_count]].tolist() == list(range(tree.mode_count))


@pytest.mark.parametrize("fields", [1, 2, 3, 6])
def test_noisy_materials_are_found_whole(fields):
    truth, random = regions(3), np.random.default_rng(fields)
    means = np.array([random.permutation(3) for _ in range(fields)])
    noise = ndimage.gaussian_filter(random.normal(size=(fields, *truth.shape)), (0, 1, 1, 1))
    values = means[:, truth] + 0.22 * noise / noise.std()
    values[0, :2] = np.nan
    tree = volume.cluster(dict(enumerate(values)))
    assert np.array_equal(tree.segments < 0, np.isnan(values[0]))
    assert min(dice(tree.segments[2:], truth[2:] == material) for material in range(3)) > 0.95
    assert tree.stability[:3].min() > 0.9


def test_a_ring_of_values_around_a_blob_is_not_cut_by_their_centres():
    inner, random = regions(2, (300, 300)) > 0, np.random.default_rng(0)
    ring = np.where(inner, 0, np.exp(1j * np.arange(300) / 300 * 2 * np.pi))
    values = np.array([ring.real, ring.imag]) + random.normal(0, 0.15, (2, 300, 300))
    assert dice(volume.cluster(dict(enumerate(values))).segments, inner) > 0.98


def test_the_four_clusters_segments_are_the_sides_of_both_surfaces():
    fields = volume.examples.four_clusters()
    tree, sides = volume.cluster(fields), (2 * (fields["f1"] > 0) + (fields["f2"] > 0)).values
    assert min(dice(tree.segments, sides == side) for side in range(4)) > 0.9
    assert tree.segments.where(tree.labels < 4).equals(tree.labels.where(tree.labels < 4))


def test_modes_of_chance_are_unstable_and_multiply_with_the_bins():
    tree = volume.cluster({"f": np.random.default_rng(0).random((40, 40))}, bins=200, persistence=0.0)
    assert np.median(tree.stability) < 0.8
    assert tree.modes_by_bins[50] < tree.modes_by_bins[200] == len(tree.modes) < tree.modes_by_bins[400]


def test_grey_and_white_matter_are_found_with_no_setting():
    scans = {
        name: nibabel.load(real_data(f"volumes/avg152{name}.nii")).get_fdata() for name in ("T1", "T2", "PD")
    }
    truth, segments = (
        nibabel.load(real_data("volumes/avg152_tissue.nii.gz")).get_fdata(),
        volume.cluster(scans).segments,
    )
    assert min(dice(segments, truth == 1), dice(segments, truth == 2)) >= 0.7


@pytest.mark.parametrize(("time", "bins"), [(0, 32), (0, None), (2, None), (4, None)])
def test_the_arctics_large_segments_hold_when_the_bins_change_by_one(time, bins):
    water = xr.load_dataset(real_data("volumes/Arctic20_1to5Feb_2016.nc"))[["temperature", "salinity"]]
    tree = volume.cluster(water.isel(time=time), bins=bins)
    for step in -1, 1:
        other = volume.cluster(water.isel(time=time), bins=tree.histogram.bins + step)
        assert largest(other) == pytest.approx(largest(tree), abs=0.02)
