import numpy as np
import pyproj
import xarray as xr

from anabranch import bootstrap
from anabranch.fields import in_standard_form
from anabranch_dashboard.analyses.parts import map_frame


def test_a_projected_map_in_kilometres_has_its_coast_in_place():
    crs = pyproj.CRS(32629)
    x, y = np.arange(400.0, 600, 10), np.arange(4000.0, 4200, 10)
    axes = {
        name: (name, values, {"units": "km", "standard_name": f"projection_{name}_coordinate"})
        for name, values in (("y", y), ("x", x))
    }
    wind = (("y", "x"), np.ones((20, 20)), {"units": "m/s", "grid_mapping": "utm"})
    field = xr.Dataset({"u": wind, "v": wind, "utm": ((), 0, crs.to_cf())}, axes)
    frame = map_frame(in_standard_form(bootstrap.analyze(field, count=1)).curl)
    coast = next(line for line in frame.renderers if line.name == "coastlines").data_source.data
    cape = np.array(pyproj.Proj(crs)(-9, 37.02)) / 1000  # St Vincent
    assert np.nanmin(np.hypot(coast["x"] - cape[0], coast["y"] - cape[1])) < 5
