"""Volume analysis.

The fields are Gaussian-filtered noise, over 4 nodes ("smooth") or 1 node ("rough"). The peers resample at the
same midpoints with `scipy.ndimage.zoom` and count with NumPy, and their histograms are checked to equal
Anabranch's. Those rows and the trees are on one core, the best of five runs (the peers: of two), and time the
whole library call. The trees' bins come from a smooth volume, or from a normal distribution, where a bin has
thousands of neighbours. The paper's size is filled with noise filtered over 8 nodes; the paper's own time is
for its own data and machine. A command's time includes starting Python and writing every file. A click's time
runs from the click in Chromium, without a graphics card, to the frame in which all ten views have changed;
the 3D views sharpen a moment later.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import xarray as xr
from scipy import ndimage

from anabranch import volume
from anabranch.volume.bins import Histogram
from anabranch.volume.merging import merge_tree
from anabranch.volume.tree import ClusterTree
from benchmarks.harness import Row, best_seconds, one_core
from testbed.browser import chromium, visit
from testbed.service import anabranch
from testbed.volume_page import choose, settled

DEPTH = 4
TREE_BINS = 120_000


def noise_fields(shape, count, sigma, seed=0):
    random = np.random.default_rng(seed)
    return {
        f"f{index}": ndimage.gaussian_filter(random.standard_normal(shape, np.float32), sigma, mode="wrap")
        for index in range(count)
    }


def resampled(field, bins):
    """The field at the subcells' midpoints, in bin units."""
    scaled = (field - field.min()) / np.ptp(field) * bins
    side = 2**DEPTH
    # With `grid_mode`, zoom samples the midpoints of a grid that reaches half a cell past the end nodes.
    inner = (slice(side // 2, -side // 2),) * field.ndim
    return ndimage.zoom(scaled, side, order=1, mode="nearest", grid_mode=True)[inner].ravel()


def with_histogramdd(fields, bins):
    counts, _ = np.histogramdd([resampled(f, bins) for f in fields.values()], bins, [(0, bins)] * len(fields))
    return counts[counts > 0]


def with_unique(fields, bins):
    keys = 0
    for field in fields.values():
        keys = keys * bins + np.minimum(resampled(field, bins).astype(np.int64), bins - 1)
    return np.unique(keys, return_counts=True)[1]


def against_peer(case, shape, count, sigma, bins, goal=""):
    fields = {name: field.astype(float) for name, field in noise_fields(shape, count, sigma).items()}
    peer, name = (with_histogramdd, "histogramdd") if count <= 3 else (with_unique, "unique")
    found = []
    with one_core():
        theirs = best_seconds(lambda: found.append(peer(fields, bins)), 2)
        ours = best_seconds(
            lambda: found.append(volume.histogram(fields, bins=bins, depth=DEPTH, threads=1).counts), 5
        )
    assert np.array_equal(found[0], found[-1]), f"the histograms differ in {case}"
    # The peer is credited with the margin that it resamples and throws away.
    samples, their_samples = found[0].sum() / 1e6, np.prod(shape) * 2 ** (DEPTH * len(shape)) / 1e6
    case = f"{case}, {' x '.join(map(str, shape))}, {count} fields, {bins} bins, depth {DEPTH}"
    return Row(case, samples / ours, "M samples/s", f"zoom + {name}", their_samples / theirs, goal)


def tree_row(case, histogram):
    assert len(histogram.counts) >= TREE_BINS
    rows = np.sort(np.argsort(-histogram.counts, kind="stable")[:TREE_BINS])
    histogram = replace(histogram, indices=histogram.indices[rows], counts=histogram.counts[rows])
    with one_core():
        seconds = best_seconds(lambda: ClusterTree(merge_tree(histogram)).clusters, 5)
    return Row(f"Tree of {TREE_BINS:,} bins in ten dimensions, {case}", seconds, "s", goal="under 1 s")


def normal_histogram():
    points = np.random.default_rng(0).normal(5, 0.8, (400_000, 10)).clip(0, 9).astype(np.int16)
    indices, counts = np.unique(points, axis=0, return_counts=True)
    return Histogram(tuple("abcdefghij"), np.tile([0.0, 10.0], (10, 1)), 10, 0, indices, counts.astype(float))


def command_and_page(case, *arguments):
    with TemporaryDirectory() as out:
        seconds = best_seconds(lambda: anabranch("volume", *arguments, "--out", out, check=True), 1)
        yield Row(f"`anabranch volume`, {case}", seconds, "s")
        with chromium() as browser, visit(browser, Path(out) / "report.html") as page:
            settled(page)
            last = page.evaluate("Volume.trees.choice.count") - 1
            slowest = 0
            for cluster in (0, min(1, last), last // 2, last):
                slowest = max(slowest, choose(page, cluster))
                page.wait_for_timeout(600)
        yield Row("Its page: the slowest of four clicks in the tree", slowest, "ms", goal="under 500 ms")


def rows() -> Iterator[Row]:
    volume.cluster(noise_fields((8, 8, 8), 2, 1))
    yield against_peer("Smooth", (18, 18, 18), 2, 4, 100, "30 times")
    yield against_peer("Smooth", (18, 18, 18), 10, 4, 10, "100 times")
    yield against_peer("Rough", (14, 14, 14), 2, 1, 100)
    yield against_peer("Rough", (12, 12, 12), 10, 1, 10)
    yield against_peer("Smooth", (200, 200), 3, 4, 24)
    yield tree_row("from a volume", volume.histogram(noise_fields((30, 30, 30), 10, 4), bins=10, depth=DEPTH))
    yield tree_row("normal", normal_histogram())

    small = volume.examples.four_clusters()
    yield Row(
        "Four-cluster example, defaults, with segments",
        best_seconds(lambda: volume.cluster(small).segments),
        "s",
    )
    large = noise_fields((124, 124, 226), 10, 8)
    seconds = best_seconds(lambda: volume.cluster(large, bins=10, depth=DEPTH).labels, 1)
    case = "The paper's size, 226 x 124 x 124, 10 fields, 10 bins, depth 4, with tree and labels, two cores"
    yield Row(case, seconds, "s", goal="under 30 s (the paper: 3,646 s)")

    yield from command_and_page("the tornado example", "--example", "tornado")
    with TemporaryDirectory() as folder:
        path = Path(folder) / "large.nc"
        xr.Dataset({name: (("z", "y", "x"), field) for name, field in large.items()}).to_netcdf(path)
        yield from command_and_page("the paper's size from NetCDF, default depth", path)
