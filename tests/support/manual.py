"""The manual's pages and examples, and small files under the names that those examples use."""

import gzip
import re
from pathlib import Path

import numpy as np
import xarray as xr

from anabranch_connectors.formats.kdd99 import NAMES
from testbed.telemetry import connections, fleet, long_form, steady, sunlit
from tests.support.records import plant

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def fenced(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


def shell_lines(page):
    """Each command of the page's shell examples, on one line and without its comment."""
    lines = "".join(fenced(page, "sh")).replace("\\\n", " ").splitlines()
    return [" ".join(line.partition("  # ")[0].split()) for line in lines if line.strip()]


def write_telemetry(folder):
    """An inverter that stops, a pressure that doubles, and a source that floods."""
    power, readings, log = sunlit(480, 8), steady(1_000, 1), connections(3_000).to_pandas()
    power[402:412, 4], readings[800:, 0, 1] = 0, 2 * readings[800:, 0, 1]
    log.loc[2_000:2_500, ["time", "src"]] = log.time[2_000], "203.0.113.9"
    log.loc[2_501:, "time"] -= log.time[2_501] - log.time[2_000]
    inverters = fleet(power, ("dc_power", "ac_power"), 900).rename_columns({"device": "inverter"})
    inverters.to_pandas().to_csv(folder / "inverters.csv", index=False)
    historian = long_form(fleet(readings, ("FT101", "PT101")).drop_columns("device"))
    historian.to_pandas().to_csv(folder / "historian.csv", index=False)
    log.to_csv(folder / "connections.csv", index=False)


def write_records(folder):
    write_telemetry(folder)
    for seed, name in enumerate(("sensors.csv", "january.csv.gz", "february.csv.gz")):
        plant(400, seed).rename(columns={"pressure in": "pressure"}).to_csv(folder / name, index=False)
    random = np.random.default_rng(0)
    for name in ("fault.dat", "normal.dat"):
        np.savetxt(folder / name, random.normal(size=(480, 5)))
    rows = (
        f"0,tcp,http,SF,{','.join(map(str, row))},normal.\n"
        for row in random.poisson(3, (400, len(NAMES) - 5))
    )
    (folder / "kddcup.data_10_percent.gz").write_bytes(gzip.compress("".join(rows).encode()))


def write_fields(folder):
    random = np.random.default_rng(0)
    coordinates = {
        "realization": np.arange(3),
        "time": np.datetime64("2026-03-01", "ns") + np.arange(4) * np.timedelta64(24, "h"),
        "level": ("level", [850.0, 500.0], {"units": "hPa"}),
        "lat": np.arange(30.0, 76, 5),
        "lon": np.arange(-40.0, 51, 5),
    }
    u, v = (
        xr.DataArray(each, coordinates, attrs={"units": "m/s"})
        for each in random.normal(size=(2, 3, 4, 2, 10, 19))
    )
    forecast = xr.Dataset({"u": u, "v": v})
    forecast.to_netcdf(folder / "forecast.nc")
    wind = forecast.isel(realization=0, time=0, drop=True)
    wind.isel(level=0, drop=True).to_netcdf(folder / "wind.nc")
    for name in "uv":
        wind[name].to_netcdf(folder / f"{name}.nc")
    x, y = (axis.ravel() for axis in np.meshgrid(np.arange(12.0), np.arange(10.0)))
    for name in ("piv.txt", "piv.vec"):
        np.savetxt(folder / name, np.c_[x, y, np.sin(y / 3), np.cos(x / 3)] + [0, 0, 1, 1], header="x y u v")
    volumes = random.normal(size=(3, 8, 8, 8))
    ocean = {
        name: (("z", "y", "x"), each)
        for name, each in zip(("temperature", "salinity"), volumes, strict=False)
    }
    xr.Dataset(ocean).to_netcdf(folder / "ocean.nc")
