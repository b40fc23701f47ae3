"""What a file states is understood, or refused by name."""

import netCDF4
import numpy as np
import pytest
import xarray as xr

from anabranch import InputError, ensemble
from anabranch.fields import scalar_fields, units, vector_field
from testbed.field_samples import found, globe, grib, plane, saved, series


def with_units(speed, length, time="hours since 2020-01-01"):
    dataset = plane(units=speed).expand_dims(time=[0, 1])
    dataset.x.attrs["units"] = dataset.y.attrs["units"] = length
    dataset.time.attrs["units"] = time
    return dataset


@pytest.mark.parametrize(
    ("speed", "length", "scale"),
    [
        ("cms-1", "m", 0.01),
        ("cm s-1", "m", 0.01),
        ("ms-1", "100  km", 1e-5),
        ("M/S", "KM", 1e-3),
        ("m s^{-1}", "1e3 m", 1e-3),
        ("0.1 m/s", "US_survey_foot", 0.1 * 3937 / 1200),
        ("km day-1", "nautical_mile", 1000 / 86400 / 1852),
        ("px/ms", "pixels", 1000),
        ("km/h", "", 1 / 3600),
    ],
)
def test_units_give_their_factors(speed, length, scale):
    assert vector_field(with_units(speed, length)).scales == pytest.approx((scale, scale))


@pytest.mark.parametrize(
    ("given", "named"),
    [
        (("wibbles", "m"), "wibbles"),
        (("m/s", "cells"), "cells"),
        (("m/s", "px"), "px"),
        (("m/s", "m", "ticks"), "ticks"),
        (("9**9**9 m/s", "m"), "9"),
    ],
)
def test_units_that_are_not_understood_are_refused_by_name(given, named):
    with pytest.raises(InputError, match=named):
        vector_field(with_units(*given))


def test_scales_with_an_offset_have_no_factor():
    assert [units.factor(*pair) for pair in (("degC", "K"), ("K", "degF"), ("dB", "m"))] == [None] * 3


def test_the_common_units_are_what_pint_makes_of_them():
    for text, (base, size) in units.COMMON.items():
        assert units.factor(f"1.0 {text}", base) == pytest.approx(size)


def test_angles_in_radians_become_degrees():
    dataset = globe(np.radians([0.0, 10]), np.radians([20.0, 30]))
    dataset.lon.attrs["units"] = dataset.lat.attrs["units"] = "radians"
    np.testing.assert_allclose(vector_field(dataset).grid.y, [20, 30])


@pytest.mark.parametrize(
    ("times", "unit"),
    [
        ([20200131.0, 20200131.5, 20200201.0], "day as %Y%m%d.%f"),
        (["2020-01-31", "2020-01-31T12:00Z", "2020-02-01 00:00:00"], ""),
    ],
)
def test_dates_as_numbers_or_text(tmp_path, times, unit):
    dataset = plane().expand_dims(time=times)
    dataset.time.attrs["units"] = unit
    np.testing.assert_array_equal(found(saved(tmp_path, dataset)).times, [0, 43200, 86400])


def test_labels_for_times_can_be_selected_but_give_no_clock(tmp_path):
    paths = saved(tmp_path, plane().expand_dims(month=["Jan", "Feb"]))
    assert found(paths, select=["month=Feb"]).chosen == {"month": "Feb"}
    with pytest.raises(InputError, match="holds text"):
        found(paths)


def test_dates_in_an_unknown_form_are_refused():
    dataset = plane().expand_dims(time=[202001.0, 202002.0])
    dataset.time.attrs["units"] = "month as %Y%m.%f"
    with pytest.raises(InputError, match="month as"):
        vector_field(dataset)


@pytest.mark.parametrize(
    ("depths", "attrs", "end"),
    [(1, {}, 80), (1, {"positive": "DOWN"}, 80), (1, {"positive": "Up"}, 120), (-1, {}, -80)],
)
def test_an_upward_current_lifts_a_particle(depths, attrs, end):
    metres, line = {"units": "m"}, np.linspace(0, 2e4, 3)
    axes = {
        "depth": ("depth", depths * np.array([0, 50.0, 100, 200]), metres | attrs),
        "y": ("y", line, metres),
        "x": ("x", line, metres),
    }
    speeds = {"u": 0.01, "v": 0.0, "w": 0.001}
    dataset = xr.Dataset(
        {
            name: (("member", *axes), np.full((2, 4, 3, 3), speed), {"units": "m/s"})
            for name, speed in speeds.items()
        },
        axes,
    )
    paths = ensemble.pathlines(dataset, [(5000, 5000, 100 * depths)], duration=20_000)
    assert float(paths.values.ravel()[-1]) == pytest.approx(end, abs=0.01)


STEREOGRAPHIC = {
    "grid_mapping_name": "polar_stereographic",
    "straight_vertical_longitude_from_pole": 0.0,
    "latitude_of_projection_origin": 90.0,
    "standard_parallel": 90.0,
}


@pytest.mark.parametrize("said", ["mapping", "proj4", "names", "unknown"])
def test_an_east_wind_is_turned_to_a_polar_map(said):
    dataset = 0 * plane(
        1500 + 50.0 * np.arange(-2, 3), 50.0 * np.arange(-2, 3), ("u_eastward", "v_northward")
    )
    dataset["u_eastward"] += 1
    dataset.x.attrs["units"] = dataset.y.attrs["units"] = "km"
    if said == "names":
        x, y = np.meshgrid(dataset.x, dataset.y)
        dataset.coords.update(
            {
                "lon": (("y", "x"), np.degrees(np.arctan2(x, -y))),
                "lat": (("y", "x"), 90 - np.hypot(x, y) / 111),
            }
        )
    else:
        mappings = {"mapping": STEREOGRAPHIC, "proj4": {"proj4": "+proj=stere +lat_0=90"}}
        dataset["crs"] = (), 0, mappings.get(said, {"grid_mapping_name": "my_own"})
        dataset.u_eastward.attrs["grid_mapping"] = "crs"
    if said == "unknown":
        with pytest.raises(InputError, match="my_own"):
            vector_field(dataset)
    else:
        field = vector_field(dataset)
        np.testing.assert_allclose([field.read(name)[2, 2] for name in "uv"], [0, 1], atol=1e-5)


@pytest.mark.parametrize("stored", ["i2", "u2", "i4", "f4"])
def test_what_was_never_written_is_missing(tmp_path, stored):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("y", 3), file.createDimension("x", 2)
        for name in "uv":
            variable = file.createVariable(name, stored, ("y", "x"))
            variable.scale_factor = 0.01
            variable[:2] = 1.5
    np.testing.assert_allclose(found(tmp_path / "a.nc").read("u")[:, 0], [1.5, 1.5, np.nan])


@pytest.mark.parametrize(
    "attrs",
    [
        {"valid_range": [-100.0, 100]},
        {"valid_min": "-100"},
        {"missing_value": -999.9},
        {"FillValue": "-999.9f"},
    ],
)
@pytest.mark.parametrize("files", [1, 2])
def test_each_files_own_marks_are_gaps(tmp_path, attrs, files):
    datasets = [(0 * plane()).astype("f4").assign_coords(time=hour) for hour in range(files)]
    datasets[-1].u[0, 0] = -999.9
    paths = saved(tmp_path, *datasets)
    with netCDF4.Dataset(paths[-1], "a") as file:
        file["u"].setncatts(attrs)
    assert np.flatnonzero(np.isnan(found(paths).read("u"))).tolist() == [12 * (files - 1)]


def test_era5_and_era5t_are_merged(tmp_path):
    whole = series(members=1, levels=1).squeeze()
    late = whole.time >= whole.time[3]
    both = xr.concat([whole.where(late), whole.where(~late)], xr.Variable("expver", [5, 1]))
    paths = saved(tmp_path, both, whole.isel(time=[0, 1]), both.isel(time=[2, 3]))
    for some in (paths[0], paths[1:]):
        np.testing.assert_array_equal(found(some).read("u", float), whole.u)
    assert np.isnan(found(paths[0], select=["expver=1"]).read("u", time=3)).all()


def test_variables_that_nobody_asked_for_do_not_matter(tmp_path):
    def month(days):
        dataset = globe([0.0, 1]).expand_dims(time=days)
        dataset.time.attrs.update(units=f"days since 2020-0{days[0]}-01", bounds="time_bnds")
        rain = ("time", "lat", "lon"), np.ones((2, 3, 2)), {"units": "mm" if days[0] == 1 else "K"}
        sea = ("lat", "lon"), np.arange(6).reshape(3, 2)
        return dataset.assign(time_bnds=(("time", "bnds"), np.add.outer(days, [0, 1])), rain=rain, sea=sea)

    paths = saved(tmp_path, month([1, 2]), month([2, 3]), globe([5.0, 6, 7]).rename(u="floor")[["floor"]])
    field = found(paths, mask="sea")
    np.testing.assert_array_equal(field.times / 86400, [0, 1, 32, 33])
    assert np.isnan(field.read("u")).sum() == 4
    with pytest.raises(InputError, match=r'"rain" has other units in 1\.nc'):
        found(paths, scalar_fields, variables="rain")


def test_forecast_files_with_two_kinds_of_rain_make_a_series(tmp_path):
    for step in (6, 12):
        path = grib(tmp_path / f"gfs.f{step:03}", values=[("u", step), ("v", 0.0)], step=step)
        for kind in ("instant", "avg"):
            grib(path, "regular_ll_sfc_grib2", [("prate", 1.0)], stepType=kind, endStep=step)
    field = found(sorted(tmp_path.iterdir()))
    assert (field.times.tolist(), field.read("u", x=0, y=0).tolist()) == ([0, 21600], [6, 12])


def levels(path, **held):
    for name, pressures in held.items():
        for level in pressures:
            grib(path, values=[(name, float(level))], level=level)
    return path


def test_grib_variables_keep_their_own_levels(tmp_path):
    path = levels(tmp_path / "a.grib", t=(300, 500, 850), u=(700, 850), v=(700, 850), r=(100, 200))
    with pytest.raises(InputError, match='"r" is at isobaricInhPa 200, 100'):
        found(path, scalar_fields, variables="u,r")
    shared = found(path, scalar_fields, variables="t,u", select=["isobaricInhPa=850"])
    assert [shared.read(name)[0, 0] for name in "tu"] == [850, 850]


@pytest.mark.parametrize("word", ["isobaricInhPa", "level"])
def test_a_level_without_wind_is_refused(tmp_path, word):
    path = levels(tmp_path / "a.grib", t=[500], u=[850], v=[850])
    with pytest.raises(InputError, match="holds 850"):
        found(path, select=[f"{word}=500"])
    assert found(path, select=[f"{word}=850"]).read("u")[0, 0] == 850


@pytest.mark.parametrize("axis", ["time", "level"])
def test_components_from_different_times_or_levels_are_refused(tmp_path, axis):
    whole = series(members=1).isel(time=slice(2))
    one, other = whole.isel(time=0, level=0), whole.isel({"time": 0, "level": 0, axis: 1})
    with pytest.raises(InputError, match=f'"v" is at {axis}'):
        found(saved(tmp_path, one[["u"]], other[["v"]]))
