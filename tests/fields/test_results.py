"""A written result has its input's names, coordinates and projection."""

import numpy as np
import pytest
import xarray as xr

from anabranch.fields import Selection, crs_of, like_input, vector_field
from anabranch_connectors.fields import open_netcdf, write_netcdf
from testbed.field_samples import globe, plane, roms, wrf


def forecast():
    steps = np.array([0, 6], "m8[h]").astype("m8[ns]")
    dataset = globe([0.0, 1]).expand_dims(step=steps)
    return dataset.assign_coords(valid_time=("step", np.datetime64("2020-01-01", "ns") + steps))


def curvilinear(rows=1):
    dataset = xr.decode_cf(roms()).isel(s_rho=0, eta_rho=slice(None, None, rows))
    return xr.Dataset({"u_eastward": dataset.temp, "v_northward": dataset.temp})


INPUTS = {
    "falling float32": globe(np.float32([0.1, 0.2, 0.3]), np.float32([50.3, 50.2, 50.1])),
    "across the seam": globe(np.array([0.1, 1.1, 358.1, 359.1])),
    "forecast steps": forecast(),
    "swapped names": plane(dims=("Y", "X")).transpose(),
    "mirrored": curvilinear(-1),
    "counted": curvilinear().assign_coords(eta_rho=np.arange(20), xi_rho=np.arange(24)),
}


def written(field, path):
    result = field.result({"a": (field.data.u.dims, field.read("u", float))})
    write_netcdf(result, path)
    return result


@pytest.mark.parametrize("name", INPUTS)
def test_a_result_aligns_with_its_input_and_opens_in_standard_form(tmp_path, name):
    field, source = vector_field(INPUTS[name]), next(iter(INPUTS[name].values()))
    result = written(field, tmp_path / "a.nc")
    stored = xr.load_dataset(tmp_path / "a.nc", decode_timedelta=True)
    assert set(stored.a.dims) == set(source.dims)
    xr.align(stored.a, source, join="exact")
    if field.grid.curvilinear:
        np.testing.assert_array_equal(stored.lat_rho, source.lat_rho)
    else:
        np.testing.assert_array_equal(stored.a - source, 0)
    xr.testing.assert_identical(like_input(like_input(result)), like_input(result))
    with open_netcdf(tmp_path / "a.nc", decode_timedelta=True) as again:
        xr.testing.assert_allclose(again.a.reset_coords(drop=True), result.a.reset_coords(drop=True))
        xr.testing.assert_equal(like_input(again).a, stored.a)


def test_a_result_states_its_projection(tmp_path):
    import pyproj

    written(vector_field(wrf()), tmp_path / "a.nc")
    stored = xr.load_dataset(tmp_path / "a.nc")
    assert stored.a.dims == ("Time", "south_north", "west_east")
    crs = pyproj.CRS(stored[stored.a.grid_mapping].crs_wkt)
    assert crs == crs_of(stored)
    places = pyproj.Proj(crs)(*np.meshgrid(stored.west_east, stored.south_north), inverse=True)
    np.testing.assert_allclose(places, [wrf().XLONG[0], wrf().XLAT[0]], atol=1e-4)
    regridded = globe([0.0, 1], grid_mapping="map").assign(map=stored[stored.a.grid_mapping].variable)
    assert crs_of(written(vector_field(regridded), tmp_path / "b.nc")).to_epsg() == 4326
    assert crs_of(written(vector_field(plane()), tmp_path / "c.nc")) is None


def test_a_result_between_the_nodes_keeps_names_and_places():
    field = vector_field(wrf(), Selection(index={"time": 0}))
    axes = {
        role: (role, (axis[1:] + axis[:-1]) / 2, field.data[role].attrs)
        for role, axis in field.grid.axes.items()
    }
    result = like_input(field.result({"a": (("y", "x"), np.zeros((4, 5))), **axes}))
    assert result.a.dims == ("south_north", "west_east")
    assert float(result.XLAT[0, 0]) == pytest.approx(float(wrf().XLAT[0, :2, :2].mean()), abs=1e-4)
