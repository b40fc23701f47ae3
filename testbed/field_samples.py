"""Small datasets whose values tell where they belong."""

import numpy as np
import xarray as xr

from anabranch.fields import Selection, vector_field
from anabranch_connectors.fields import open_fields


def plane(x=(0.0, 1, 2, 3), y=(10.0, 20, 30), names=("u", "v"), dims=("y", "x"), **attrs):
    """u = x + 1000 y and v = -u."""
    values = np.add.outer(1000.0 * np.asarray(y), np.asarray(x))
    variables = {name: (dims, sign * values, attrs) for name, sign in zip(names, (1, -1), strict=True)}
    return xr.Dataset(variables, {dims[0]: np.asarray(y), dims[1]: np.asarray(x)})


def globe(lon, lat=(-30.0, 0, 30), **attrs):
    return plane(lon, lat, dims=("lat", "lon"), **({"units": "m/s"} | attrs))


def series(members=3, times=4, levels=2):
    """u = 100 member + 10 time + level, on top of `plane`'s 1000 y + x / 10."""
    base = plane()
    coordinates = {
        "realization": np.arange(members),
        "time": np.datetime64("2020-01-01", "ns") + np.arange(times) * np.timedelta64(6, "h"),
        "level": ("level", 1000.0 - 500 * np.arange(levels), {"units": "hPa"}),
    }
    steps = np.ogrid[:members, :times, :levels]
    offset = xr.DataArray(100.0 * steps[0] + 10 * steps[1] + steps[2], coordinates, tuple(coordinates))
    u = offset + 1000 * base.y + base.x / 10
    return xr.Dataset({"u": u, "v": -u})


def saved(folder, *datasets):
    paths = [folder / f"{number}.nc" for number in range(len(datasets))]
    for path, dataset in zip(paths, datasets, strict=True):
        dataset.to_netcdf(path)
    return paths


def found(paths, finder=vector_field, **words):
    """The fields of some files, which stay open for as long as the fields are used."""
    return finder(open_fields(paths), Selection.parse(**words))


def grib(path, sample="regular_ll_pl_grib2", values=(("u", 1.0), ("v", 0.0)), **keys):
    """Adds a message for each (name, constant value)."""
    import eccodes

    with path.open("ab") as file:
        for name, value in values:
            message = eccodes.codes_grib_new_from_samples(sample)
            for key, setting in (keys | {"shortName": name}).items():
                eccodes.codes_set(message, key, setting)
            eccodes.codes_set_values(
                message, np.full(eccodes.codes_get(message, "numberOfDataPoints"), value)
            )
            eccodes.codes_write(message, file)
            eccodes.codes_release(message)
    return path


def wrf(hours=(0, 3), shift=0.0):
    """WRF's layout on a Lambert map. U is the hour plus its face's number, and V ten times its face's."""
    import pyproj

    map_ = pyproj.Proj("+proj=lcc +lat_1=30 +lat_2=60 +lat_0=45 +lon_0=-100 +R=6370000")
    lon, lat = map_(*np.meshgrid(5e5 + 3e4 * np.arange(6), 3e4 * np.arange(5)), inverse=True)
    hour, flat = np.reshape(hours, (-1, 1, 1, 1)), ("Time", "south_north", "west_east")
    ones, speed = np.ones((len(hours), 2, 5, 6)), {"units": "m s-1"}
    levels = np.array([0, 100.0, 400])[:, None, None] * ones[:, :1]
    return xr.Dataset(
        {
            "Times": ("Time", np.array([f"2024-05-01_{h:02}:00:00" for h in hours], "S19")),
            "U": (
                ("Time", "bottom_top", "south_north", "west_east_stag"),
                (hour + np.arange(7)) * ones[..., :1],
                speed,
            ),
            "V": (
                ("Time", "bottom_top", "south_north_stag", "west_east"),
                10 * np.arange(6)[:, None] * ones[:, :, :1],
                speed,
            ),
            "T": (("Time", "bottom_top", *flat[1:]), ones),
            "PH": (("Time", "bottom_top_stag", *flat[1:]), 0 * levels),
            "PHB": (("Time", "bottom_top_stag", *flat[1:]), levels),
        },
        {
            "XLONG": (flat, (lon + shift * hour[:, 0]).astype("f4"), {"units": "degree_east"}),
            "XLAT": (flat, (lat * ones[:, 0]).astype("f4"), {"units": "degree_north"}),
        },
        {
            "DX": 3e4,
            "DY": 3e4,
            "MAP_PROJ": 1,
            "TRUELAT1": 30.0,
            "TRUELAT2": 60.0,
            "MOAD_CEN_LAT": 45.0,
            "STAND_LON": -100.0,
        },
    )


def ring(i, j):
    """Longitude and latitude on a grid of arcs (along j) and radii, whose cells grow outward."""
    place = 2e4 * np.exp(0.04 * (i + 1j * j)) / 111_195
    return place.real, place.imag


def roms(hours=(0, 1)):
    """ROMS's layout on `ring`. The water turns like a wheel, once in 2 pi times 1e5 seconds."""
    j, i = np.indices((20, 24))
    rho, lead = ("eta_rho", "xi_rho"), ("ocean_time", "s_rho")
    ones, (lon, lat) = np.ones((len(hours), 2, 1, 1)), ring(i, j)
    return xr.Dataset(
        {
            "temp": ((*lead, *rho), ones * i),
            "u": ((*lead, "eta_u", "xi_u"), ones * 0 * i[:, 1:], {"units": "meter second-1"}),
            "v": ((*lead, "eta_v", "xi_v"), ones * 0.2 * np.exp(0.04 * i[1:]), {"units": "meter second-1"}),
            "mask_rho": (rho, 1.0 * ((i > 0) | (j > 0))),
            "h": (rho, 100.0 + 100 * (j >= 10)),
            "hc": 0.0,
            "Cs_w": ("s_w", [-1, -0.25, 0]),
        },
        {
            "ocean_time": ("ocean_time", list(hours), {"units": "hours since 2020-01-01"}),
            "s_w": [-1, -0.5, 0],
            "lon_rho": (rho, lon, {"units": "degree_east"}),
            "lat_rho": (rho, lat, {"units": "degree_north"}),
        },
    )


def nemo(days=(0,), first=0):
    """NEMO's T, U and V files on `ring`. Each component is its own position; the first row is land."""
    j, i = np.indices((6, 7))
    files = []
    for name, point, di, dj in (("soce", "t", 0, 0), ("uoce", "u", 0.5, 0), ("voce", "v", 0, 0.5)):
        lon, lat = ring(first + i + di, j + dj)
        values = {"t": 35.0 * (j > 0), "u": i + di, "v": j + dj}[point] * np.ones((len(days), 2, 1, 1))
        time = {"units": "days since 1900-01-01", "calendar": "360_day"}
        coordinates = {
            "nav_lon": (("y", "x"), lon, {"standard_name": "longitude", "units": "degrees_east"}),
            "nav_lat": (("y", "x"), lat, {"standard_name": "latitude", "units": "degrees_north"}),
            f"depth{point}": (f"depth{point}", [5.0, 15], {"units": "m", "positive": "down"}),
            "time_counter": ("time_counter", list(days), time),
        }
        attrs = {} if point == "t" else {"units": "m/s", "long_name": "Zonal or meridional current"}
        files.append(
            xr.Dataset({name: (("time_counter", f"depth{point}", "y", "x"), values, attrs)}, coordinates)
        )
    return files
