"""The library call on what users pass: gaps, masks, xarray objects and mistakes."""

import netCDF4
import numpy as np
import pytest
import xarray as xr

from anabranch import InputError, volume
from tests.volume.naive import as_dict

RAMP = np.arange(24.0).reshape(2, 3, 4)


def two_basins():
    """Warm and cold water, each of one value, on either side of a strip of land."""
    field = np.where(np.arange(20) < 10, 2.0, 8.0) * np.ones((6, 8, 1))
    land = np.zeros(field.shape, bool)
    land[:, :, 9:11] = True
    return field, land


def test_nan_a_masked_array_and_a_mask_mean_the_same_and_invent_nothing():
    field, land = two_basins()
    filled = np.where(land, -999, field)
    trees = [
        volume.cluster({"t": np.where(land, np.nan, field)}, depth=3),
        volume.cluster({"t": np.ma.masked_array(filled, land)}, depth=3),
        volume.cluster({"t": filled}, mask=~land[0], depth=3),
    ]
    for tree in trees:
        assert as_dict(tree.histogram) == {(0,): 5 * 7 * 8.5 * 512, (99,): 5 * 7 * 8.5 * 512}
        assert np.array_equal(tree.labels == -1, land)
        assert np.array_equal(tree.density, np.where(land, np.nan, 0.5), equal_nan=True)


def test_a_jump_is_interpolated_unless_it_is_declared():
    field, _ = two_basins()
    assert len(volume.histogram({"t": field}, depth=3).counts) == 10
    assert len(volume.histogram({"t": field}, depth=3, jumps={"t": 1}).counts) == 2
    assert len(volume.histogram({"t": field}, depth=3, materials=field > 5).counts) == 2


def test_a_node_whose_bin_got_no_sample_goes_with_the_nearest_bin():
    field = np.zeros((5, 5))
    field[2, 2] = 1
    tree = volume.cluster(field, bins=100, depth=1, persistence=0)
    assert tree.histogram.indices.max() == 56
    assert tree.labels[2, 2] == tree.cluster_of_bin[-1]


def test_pruning_again_equals_a_new_run():
    fields = volume.examples.tornado(24)
    again, fresh = volume.cluster(fields, persistence=0).pruned(0.2), volume.cluster(fields, persistence=0.2)
    assert again.clusters == fresh.clusters
    assert again.labels.equals(fresh.labels)
    assert again.mask(again.root.id).all()


def test_labels_of_xarray_input_keep_its_axes_and_directions():
    fields = volume.examples.four_clusters(20)
    turned = fields.transpose("x", "z", "y").isel(y=slice(None, None, -1))
    mixed = {"f1": turned["f1"], "f2": turned["f2"].transpose("y", "x", "z")}
    for given in (turned, mixed):
        labels = volume.cluster(given).labels
        assert labels.dims == ("x", "z", "y")
        assert labels.sortby("y").transpose("z", "y", "x").equals(volume.cluster(fields).labels)


def test_a_globe_weighs_by_area_and_has_no_seam():
    latitude, longitude = np.linspace(90, -90, 91), np.arange(0, 360, 30)
    height = np.sin(np.radians(latitude))[:, None] * np.ones(12)
    globe = xr.DataArray(height, {"lat": latitude, "lon": longitude}, name="height")
    assert volume.histogram(globe, bins=4, depth=6).shares == pytest.approx([0.25] * 4, abs=0.003)
    stripe = globe * 0 + (globe["lon"] == 0)
    moved = stripe.roll(lon=5)
    assert as_dict(volume.histogram(stripe, depth=3)) == as_dict(volume.histogram(moved, depth=3))


def test_variables_of_an_open_file_are_read_in_slabs_by_many_threads(tmp_path):
    fields = volume.examples.four_clusters(40)
    fields = fields.where(fields["f1"] < 6)
    fields.to_netcdf(
        tmp_path / "in.nc", encoding={name: {"zlib": True, "_FillValue": -99} for name in fields}
    )
    with netCDF4.Dataset(tmp_path / "in.nc") as file:
        labels = volume.cluster({name: file[name] for name in fields}, depth=2, threads=4).labels
    assert np.array_equal(labels, volume.cluster(fields, depth=2).labels)


def test_a_dataset_names_its_mask():
    field, land = two_basins()
    dataset = xr.Dataset({"t": (("z", "y", "x"), field), "sea": (("y", "x"), ~land[0])})
    assert np.array_equal(volume.cluster(dataset, mask="sea").labels == -1, land)


@pytest.mark.parametrize(
    ("fields", "options", "message"),
    [
        ({}, {}, "0 fields"),
        (dict.fromkeys(range(17), RAMP), {}, "17 fields.*1 to 16"),
        ({"a": RAMP, "b": RAMP.T}, {}, r'"b" has shape \(4, 3, 2\)'),
        ({"a": RAMP.ravel()}, {}, "2D or 3D"),
        ({"a": np.ones((2, 2, 2, 2))}, {}, "2D or 3D"),
        ({"a": RAMP.astype(str)}, {}, "real numbers"),
        ({"a": RAMP * np.nan}, {}, '"a" has no finite value'),
        ({"a": np.where(RAMP < 9, RAMP, np.nan), "b": np.where(RAMP < 9, np.nan, RAMP)}, {}, "every field"),
        ({"a": RAMP}, {"bins": 1}, "bins is 1"),
        ({"a": RAMP}, {"bins": 2.5}, "whole number"),
        ({"a": RAMP}, {"depth": 9}, "0 to 8"),
        ({"a": np.broadcast_to(0.0, (500, 500, 500))}, {"depth": 8}, "Lower the depth to 5"),
        ({"a": RAMP}, {"persistence": float("nan")}, "persistence"),
        ({"a": RAMP}, {"jumps": {"b": 1}}, 'names "b"'),
        ({"a": RAMP}, {"ranges": {"a": (3, 3)}}, "rise"),
        ({"a": RAMP}, {"mask": np.ones(5)}, "mask has shape"),
        ({"a": RAMP}, {"weights": -RAMP}, "weights"),
        ({"a": RAMP}, {"coordinates": [None, [0, 2, 1], None]}, "Axis 1"),
        (xr.DataArray(np.ones((2, 2, 2, 2)), dims=("time", "z", "y", "x")), {}, r"isel\(time=0\)"),
    ],
)
def test_mistakes_are_named(fields, options, message):
    with pytest.raises(InputError, match=message):
        volume.cluster(fields, **options)


def test_a_histogram_past_the_limit_is_refused():
    noise = dict(enumerate(np.random.default_rng(0).random((6, 14, 14, 14))))
    with pytest.raises(InputError, match="8,000,000 occupied bins"):
        volume.histogram(noise, bins=1024, depth=4)
