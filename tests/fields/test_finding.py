import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from anabranch import InputError
from anabranch.fields import Selection, scalar_fields, units, vector_field
from anabranch.fields.lazy import lazy_variable
from testbed.field_samples import globe, plane, series

ALL = ("member", "time", "z")


def chosen(dataset, keep=("member", "time"), **words):
    return vector_field(dataset, Selection.parse(**words), keep)


@pytest.mark.parametrize(
    "pair",
    [
        "u,v",
        "U,V",
        "u10,v10",
        "uwnd,vwnd",
        "ua,va",
        "uo,vo",
        "UGRD,VGRD",
        "water_u,water_v",
        "10u,10v",
        "x_wind,y_wind",
        "Vx,Vy",
        "ux,uy",
        "velocity_x,velocity_y",
        "eastward_wind,northward_wind",
        "zonal,meridional",
        "wind_u_10m,wind_v_10m",
        "u-component_of_wind_isobaric,v-component_of_wind_isobaric",
    ],
)
def test_components_are_found_by_name(pair):
    first, second = pair.split(",")
    dataset = plane(names=(first, second))
    field = vector_field(dataset[[second, first]].assign(humidity=dataset[first] * 0))
    np.testing.assert_array_equal(field.read("u"), dataset[first])
    np.testing.assert_array_equal(field.read("v"), dataset[second])


def test_components_are_found_by_standard_name():
    dataset = plane(names=("b", "a"))
    dataset.b.attrs["standard_name"] = "eastward_sea_water_velocity"
    dataset.a.attrs["standard_name"] = "northward_sea_water_velocity"
    assert [part.source_name for part in vector_field(dataset).data.values()] == ["b", "a"]


def test_two_vectors_are_listed_and_either_can_be_chosen():
    dataset = xr.merge([plane(names=("u10", "v10")), 2 * plane(names=("u100", "v100"))])
    with pytest.raises(InputError, match="--fields u10,v10 or --fields u100,v100"):
        vector_field(dataset)
    np.testing.assert_array_equal(chosen(dataset, variables="u100,v100").read("v"), dataset.v100)


def test_a_component_dimension_is_split():
    dataset = plane().to_dataarray("component").to_dataset(name="velocity")
    np.testing.assert_array_equal(vector_field(dataset).read("v"), plane().v)


@given(
    st.permutations(["realization", "time", "level", "y", "x"]),
    st.lists(st.booleans(), min_size=4, max_size=4),
)
def test_axes_in_any_order_and_direction_give_the_same_field(order, flips):
    dataset = series().assign(w=lambda own: own.u * 0)
    steps = {
        dim: slice(None, None, -1)
        for dim, flip in zip(("time", "level", "y", "x"), flips, strict=True)
        if flip
    }
    field = vector_field(dataset.isel(steps).transpose(*order).expand_dims(height=[10.0]), keep=ALL)
    assert field.data.u.dims == ("member", "time", "z", "y", "x")
    expected = dataset.u.sortby("level").values
    np.testing.assert_array_equal(field.read("u", float), expected)
    np.testing.assert_array_equal(field.read("u", float, member=2, time=slice(1, 4, 2)), expected[2, 1::2])
    np.testing.assert_array_equal(field.data.u[:, [3, 0], :, ::-1], expected[:, [3, 0], :, ::-1])


def test_only_the_box_that_is_asked_for_is_read():
    boxes = []

    def read(box):
        boxes.append(box)
        return np.zeros([len(range(10**6)[span]) for span in box])

    variable = lazy_variable({"x": 100, "member": 1000, "y": 50}, float, read)
    field = vector_field(xr.Dataset({"u": variable, "v": variable}, {"y": -np.arange(50.0)}))
    assert boxes == []
    assert field.read("u", member=7).shape == (50, 100)
    assert boxes == [(slice(0, 100, 1), slice(7, 8, 1), slice(0, 50, 1))]


def test_reading_never_hands_out_the_callers_own_array():
    dataset = plane()
    vector_field(dataset).read("u", float)[:] = 0
    xr.testing.assert_identical(dataset, plane())


@pytest.mark.parametrize(
    ("words", "corner"),
    [
        ({"select": ["level=500", "member=2", "time=2020-01-01T12:00"]}, [221]),
        ({"select": ["z=1000", "realization=1"], "index": ["time=-1"]}, [130]),
        ({"select": ["level=500", "member=0", "time=2020-01-01 06:00..2020-01-01 12:00"]}, [11, 21]),
        ({"select": ["level=500", "member=0", "time=2020-01"], "index": []}, [1]),
        ({"index": ["level=0", "member=0:3:2", "time=0"]}, [0, 200]),
    ],
)
def test_select_and_index_choose_by_name_or_role(words, corner):
    field = chosen(series(), **words)
    np.testing.assert_array_equal(field.read("u", y=0, x=0).ravel() - 10_000, corner)
    assert field.notes == ()


def test_an_axis_that_the_caller_cannot_use_gives_its_first_value_and_lists_the_rest():
    field = vector_field(series())
    assert field.chosen == {"level": "1000"}
    assert field.notes == ('"level" holds 1000, 500. Using the first; --select level=VALUE chooses another.',)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ({"select": ["level=700"]}, '"level" holds 1000, 500'),
        ({"select": ["level=high"]}, '"level" holds 1000, 500'),
        ({"select": ["time=soon"]}, "2020-01-01T06:00"),
        ({"select": ["height"]}, "DIM=VALUE"),
        ({"select": ["colour=red"]}, r"dimensions are realization \(3\)"),
        ({"select": ["level=500"], "index": ["z=0"]}, "chosen twice"),
        ({"index": ["time=4"]}, "positions 0 to 3"),
        ({"index": ["time=1:1"]}, "positions 0 to 3"),
        ({"index": ["time=::0"]}, "positions 0 to 3"),
        ({"index": ["x=0"]}, "one node"),
        ({"region": "0,1,2"}, "X0,X1,Y0,Y1"),
        ({"region": "0,1,a,b"}, "X0,X1,Y0,Y1"),
        ({"region": "7,9,10,30"}, "The grid spans 0 to 3"),
        ({"region": "0,3,10,30,1,2"}, "keeps no level"),
        ({"variables": "u,speed"}, "holds u, v"),
        ({"variables": "u"}, "needs U,V"),
        ({"variables": "u,u"}, "twice"),
        ({"axes": ["member=run"]}, "one of the dimensions"),
        ({"units": ["wind=m/s"]}, "--units names"),
        ({"mask": "land"}, 'no gridded variable "land"'),
    ],
)
def test_a_wrong_choice_names_what_there_is(words, message):
    with pytest.raises(InputError, match=message):
        chosen(series(), **words)


def test_an_unknown_dimension_must_be_chosen_from_or_given_a_role():
    dataset = series(levels=1).rename(realization="scenario")
    with pytest.raises(InputError, match='"scenario" holds 0, 1, 2'):
        vector_field(dataset)
    assert chosen(dataset, axes=["member=scenario"]).members == 3


def test_plain_arrays_go_by_position():
    values = np.zeros((2, 3, 4, 5))
    both = xr.Dataset({"u": xr.DataArray(values), "v": xr.DataArray(values)})
    assert dict(vector_field(both).data.sizes) == {"member": 2, "time": 3, "y": 4, "x": 5}
    three = both.isel(dim_0=0)
    assert vector_field(three).data.u.dims == ("member", "y", "x")
    assert vector_field(three, keep=("time",)).data.u.dims == ("time", "y", "x")
    assert scalar_fields(three).grid.shape == (3, 4, 5)


@pytest.mark.parametrize(
    ("stored", "expected", "periodic"),
    [
        ([358, 359, 0, 1, 2], [-2, -1, 0, 1, 2], False),
        ([0, 1, 2, 358, 359], [-2, -1, 0, 1, 2], False),
        ([178, 179, -180, -179], [178, 179, 180, 181], False),
        ([20, 10, 0, -10], [-10, 0, 10, 20], False),
        ([0, 90, 180, 270], [0, 90, 180, 270], True),
        ([-180, -90, 0, 90, 180], [-180, -90, 0, 90], True),
        ([0, 60, 120, 180, 240], [0, 60, 120, 180, 240], False),
    ],
)
def test_longitudes_rise_through_the_seam(stored, expected, periodic):
    field = vector_field(globe(np.array(stored, float)))
    np.testing.assert_array_equal(field.grid.x, expected)
    np.testing.assert_array_equal(field.read("u", y=1) % 360, np.mod(expected, 360))
    assert (field.grid.spherical, field.grid.periodic) == (True, periodic)


@pytest.mark.parametrize("region", ["-20,10,0,30", "340,10,30,0"])
def test_a_region_may_cross_the_seam(region):
    field = chosen(globe(np.arange(0.0, 360, 10)), region=region)
    np.testing.assert_array_equal(field.read("u", y=0), [340, 350, 0, 10])
    np.testing.assert_array_equal(np.diff(field.grid.x), 10)
    assert str(field.grid) == "4 x 2 nodes, latitude-longitude, regional, even"


def test_rounded_gaussian_latitudes_make_a_global_grid():
    latitudes = np.degrees(np.arcsin(np.polynomial.legendre.leggauss(64)[0])).round(2)[::-1]
    grid = vector_field(globe(np.arange(128) * 2.8125, latitudes)).grid
    assert grid.whole_globe


def test_a_time_in_a_models_own_calendar_gives_seconds_and_can_be_selected():
    times = xr.date_range("2001-02-29", periods=3, calendar="360_day", use_cftime=True)
    dataset = plane().expand_dims(time=times)
    np.testing.assert_array_equal(vector_field(dataset).times, [0, 86400, 172800])
    assert chosen(dataset, select=["time=2001-02-30"]).chosen == {"time": "2001-02-30 00:00:00"}


@pytest.mark.parametrize(
    ("text", "speed"),
    [
        *(
            (text, 1)
            for text in ("m/s", "m s-1", "m s**-1", "m.s^-1", "ms-1", "meter second-1", "metres per second")
        ),
        *((text, 1 / 3.6) for text in ("km/h", "km h-1", "kilometers/hour")),
        ("cm/s", 0.01),
        ("mm/ms", 1),
        ("knots", 1852 / 3600),
        *((text, None) for text in ("", "K", "px/frame", "m2 s-1")),
    ],
)
def test_speeds_as_files_spell_them(text, speed):
    assert units.metres_per_second(text) == (speed and pytest.approx(speed))


def test_scales_turn_velocities_into_coordinate_units_a_second():
    dataset = plane(units="cm/s").expand_dims(depth=[0.0, 5]).assign(w=lambda own: own.u)
    dataset.x.attrs["units"] = dataset.y.attrs["units"] = "km"
    dataset.depth.attrs.update(units="m", positive="down")
    assert vector_field(dataset, keep=ALL).scales == pytest.approx((1e-5, 1e-5, -1e-2))
    assert chosen(globe([0.0, 1]), units=["u=knots", "v=knots"]).scales == pytest.approx((1852 / 3600,) * 2)
    with pytest.raises(InputError, match="no known speed"):
        vector_field(globe([0.0, 1], units="furlongs"))


def test_components_in_different_units_are_brought_to_one():
    dataset = globe([0.0, 1])
    dataset["v"] = (dataset.v * 100).assign_attrs(units="cm/s")
    field = vector_field(dataset)
    np.testing.assert_allclose(field.read("v"), globe([0.0, 1]).v, rtol=1e-6)
    assert field.scales == (1, 1)


def test_gaps_of_every_kind_become_nan():
    dataset = plane().assign(sea=(("x", "y"), np.ones((4, 3), bool)))
    dataset.u[0, :3] = [np.inf, 9.96921e36, -999]
    dataset.u.attrs["valid_min"] = 0.0
    dataset.sea[3, 2] = False
    gaps = np.argwhere(np.isnan(chosen(dataset, mask="sea").read("u")))
    assert gaps.tolist() == [[0, 0], [0, 1], [0, 2], [2, 3]]


def turned_grid(angle):
    """A projected grid near the equator whose x axis points `angle` north of east, in a west wind."""
    dataset = plane(x=np.arange(4) * 1e3, y=np.arange(3) * 1e3)
    place = (dataset.x + 1j * dataset.y).transpose("y", "x") * np.exp(1j * angle) / 111_195
    dataset = dataset.assign_coords(lon=place.real, lat=place.imag)
    return dataset.assign(
        u=xr.ones_like(dataset.u).assign_attrs(standard_name="eastward_wind"),
        v=xr.zeros_like(dataset.v).assign_attrs(standard_name="northward_wind"),
    )


def test_east_and_north_components_are_rotated_to_a_projected_grid():
    field = vector_field(turned_grid(0.5))
    np.testing.assert_allclose(field.read("u"), np.cos(0.5), atol=1e-5)
    np.testing.assert_allclose(field.read("v"), -np.sin(0.5), atol=1e-5)


@pytest.mark.parametrize(
    ("dataset", "cause"),
    [
        (plane().assign(v=(("y_stag", "x"), np.zeros((4, 4)))), "staggered"),
        (xr.Dataset({"u": ("cell", np.zeros(9)), "v": ("cell", np.zeros(9))}), "lists of points"),
        (plane().rename(x="node", y="time"), "--axis x=DIM"),
        (plane(x=[0.0, 1, 1, 2]), "repeated"),
        (plane(x=[0.0, 1, np.nan]), "missing"),
        (plane().isel(x=slice(0)), "empty"),
        (globe([0.0, 1], [0.0, 100]), "beyond 90"),
        (plane(names=("salt", "heat")), "holds salt, heat"),
    ],
)
def test_grids_that_cannot_be_served_are_refused_with_the_cause(dataset, cause):
    with pytest.raises(InputError, match=cause):
        vector_field(dataset)


def test_two_dimensional_coordinates_of_a_regular_grid_are_accepted():
    grid = vector_field(turned_grid(0).drop_vars(["x", "y"])).grid
    assert grid.spherical
    np.testing.assert_allclose(grid.x, np.arange(4) / 111.195)


def test_scalar_fields_are_those_of_the_largest_grid():
    dataset = series(members=1, times=1).assign(floor=plane().u, mask=lambda own: own.u * 0)
    assert scalar_fields(dataset).names == ("u", "v")
    mixed = scalar_fields(dataset, Selection(variables=("floor", "u")))
    np.testing.assert_array_equal(mixed.read("floor"), [plane().u] * 2)
