import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from anabranch import InputError, volume
from anabranch.volume.counting import Counter
from anabranch.volume.grid import Volume
from anabranch.volume.scatter import fine_histogram
from tests.volume.naive import as_dict, brute_force


@st.composite
def cases(draw, gaps=False):
    """Fields of whole numbers from 0 to 256, some smooth and some rough, with bins and a depth."""
    axes = draw(st.sampled_from([2, 3]))
    depth = draw(st.integers(1, 5 if axes == 3 else 7))
    shape = tuple(
        draw(st.integers(2, 4 if depth < 4 else 3 if depth * axes < 13 else 2)) for _ in range(axes)
    )
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    fields = {}
    for index in range(draw(st.sampled_from([1, 2, 3, 7, 16]))):
        spread = random.choice([1, 8, 60, 257])
        field = (random.integers(0, 258 - spread) + random.integers(0, spread, shape)).astype(float)
        if gaps and random.random() < 0.5:
            field[random.random(shape) < 0.1] = np.nan
        field.flat[0], field.flat[-1] = 0, 256
        fields[f"f{index}"] = field
    return fields, draw(st.sampled_from([2, 4, 7, 30, 300, 1024])), depth


def smooth(shape, count, seed=0):
    random = np.random.default_rng(seed)
    return {f"f{index}": ndimage.gaussian_filter(random.normal(size=shape), 2) for index in range(count)}


@given(cases())
def test_adaptive_equals_brute_force(case):
    fields, bins, depth = case
    assert as_dict(volume.histogram(fields, bins=bins, depth=depth)) == brute_force(fields, bins, depth)


@pytest.mark.parametrize(
    ("count", "bins", "depth"), [(2, 40, 4), (3, 12, 3), (10, 6, 4), (16, 5, 3), (2, 9, 5)]
)
def test_adaptive_equals_brute_force_on_smooth_fields(count, bins, depth):
    fields = {
        name: np.round((field - field.min()) / np.ptp(field) * 4096)
        for name, field in smooth((3, 4, 7), count).items()
    }
    assert as_dict(volume.histogram(fields, bins=bins, depth=depth)) == brute_force(fields, bins, depth)


@given(cases(gaps=True), st.booleans(), st.booleans())
def test_gaps_jumps_and_materials_equal_brute_force(case, skip, some):
    fields, bins, depth = case
    materials = np.indices(fields["f0"].shape)[0] > 1
    options = {
        "jumps": {"f0": 200},
        "materials": materials.astype(int),
        "sharp": list(fields)[-1:] if some else None,
    }
    expected = brute_force(fields, bins, depth, skip=skip, **options)
    if expected:
        found = volume.histogram(fields, bins=bins, depth=depth, skip_breaks=skip, **options)
        assert as_dict(found) == expected
    else:
        with pytest.raises(InputError, match="nothing to cluster"):
            volume.histogram(fields, bins=bins, depth=depth, skip_breaks=skip, **options)


@given(cases())
def test_uneven_cells_weigh_by_their_volume(case):
    fields, bins, depth = case
    widths = [np.array([0.25, 1.0, 0.5])[-(size - 1) :] for size in fields["f0"].shape]
    cells = np.prod(np.meshgrid(*widths, indexing="ij"), axis=0)
    coordinates = [np.append(0, along.cumsum()) for along in widths]
    found = volume.histogram(fields, bins=bins, depth=depth, coordinates=coordinates)
    assert as_dict(found) == brute_force(fields, bins, depth, cell_weights=cells / cells.max())


@pytest.mark.parametrize("shape", [(9, 8, 7), (20, 30), (5, 1, 9), (1, 12, 6), (6, 7, 1)])
@pytest.mark.parametrize("depth", [1, 3, 5])
def test_mass_is_conserved(shape, depth):
    sides = [size - 1 for size in shape if size > 1]
    counts = volume.histogram(smooth(shape, 3), bins=25, depth=depth).counts
    assert counts.sum() == np.prod(sides) * 2 ** (depth * len(sides))


def test_a_missing_node_takes_away_exactly_its_own_volume():
    fields = smooth((6, 6, 6), 2)
    fields["f0"][2, 3, 3], fields["f1"][4, 1, 2] = np.nan, np.inf
    assert volume.histogram(fields, depth=3).counts.sum() == (5**3 - 2) * 8**3


def test_depth_zero_is_numpys_histogram_of_the_nodes():
    fields = smooth((11, 12, 13), 3)
    expected, _ = np.histogramdd([field.ravel() for field in fields.values()], bins=9)
    assert np.array_equal(volume.histogram(fields, bins=9, depth=0).marginal(*fields), expected)


def test_no_result_depends_on_slabs_or_threads():
    fields = smooth((23, 9, 10), 4)
    fields["f1"][5:9, :4] = np.nan
    random = np.random.default_rng(1)
    grid = Volume(fields, weights=random.random((23, 9, 10)), coordinates=[np.arange(23) ** 1.5, None, None])
    results = []
    for threads, planes in [(1, 100), (1, 1), (2, 3), (5, 2)]:
        counter = Counter(grid, threads, planes)
        counter.survey()
        (nodes, rows), upsampled = counter.nodes(20), counter.upsampled_by_default(20)
        thinned = counter.upsampled(20, 1, share=0.3)
        results.append([as_dict(nodes), rows.tolist(), as_dict(upsampled), as_dict(thinned)])
    assert all(result == results[0] for result in results)


def test_a_constant_field_takes_one_bin_and_the_maximum_falls_in_the_last():
    ramp = np.tile([0.0, 1.0, 1.0], (3, 1))
    histogram = volume.histogram({"flat": np.full((3, 3), 7.0), "ramp": ramp}, bins=4, depth=2)
    assert as_dict(histogram) == {(0, 0): 8, (0, 1): 8, (0, 2): 8, (0, 3): 40}


def test_a_given_range_keeps_a_spike_from_squeezing_the_rest_into_one_bin():
    field = np.tile(np.linspace(0, 1, 50), (20, 1))
    field[0, 0] = 1e9
    assert volume.histogram({"f": field}, bins=10, depth=0).counts.tolist() == [999, 1]
    assert volume.histogram({"f": field}, bins=10, depth=0, ranges={"f": (0, 1)}).counts.min() == 99


def test_the_default_depth_follows_the_steepest_unbroken_cell():
    field = np.tile([0.0, 10, 20, 100], (3, 1))
    assert volume.histogram({"f": field}, bins=100).depth == 7
    assert volume.histogram({"f": field}, bins=100, jumps={"f": 50}).depth == 4


def test_the_default_depth_gives_way_when_noise_fills_too_many_bins(monkeypatch):
    monkeypatch.setattr("anabranch.volume.counting.USUAL_OCCUPIED", 20_000)
    noise = np.random.default_rng(0).random((12, 6, 6, 6))
    assert volume.histogram(dict(enumerate(noise)), bins=16).depth == 2


def test_the_thinned_scatterplot_keeps_the_shares(monkeypatch):
    monkeypatch.setattr("anabranch.volume.scatter.MOST_VALUES", 60_000)
    counter = Counter(Volume(smooth((16, 16, 16), 3)))
    counter.survey()
    coarse = counter.upsampled(5, 4)
    fine = fine_histogram(counter, coarse.bins)
    rows = coarse.holding(fine)
    assert len(rows) < 21_000
    assert np.bincount(rows, fine.shares, len(coarse.counts)) == pytest.approx(coarse.shares, abs=0.002)
