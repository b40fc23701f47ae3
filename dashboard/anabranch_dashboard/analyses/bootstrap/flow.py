"""A vector field as streamlines over its magnitude. streamlines.js draws the lines."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from bokeh import plotting
from bokeh.models import ColumnDataSource, CustomJS, MultiLine
from bokeh.palettes import Viridis256

from anabranch_dashboard.analyses.parts import ImagePanel, image_data, is_geographic

SCRIPT = Path(__file__).with_name("streamlines.js")
PALETTE = Viridis256[:192]
"""White lines would not show on its yellows."""
STILL = 1e-4
"""Below this share of the colour range, a direction is rounding noise and gets no line."""

Vector = tuple[xr.DataArray, xr.DataArray]


class FlowMap(ImagePanel):
    """A map over the grid of `grid`, for `show_flow` to fill."""

    def __init__(
        self, grid: xr.DataArray, title: str, like: plotting.figure | None = None, **options: Any
    ) -> None:
        super().__init__(grid, title, PALETTE, 0, 1, like, **options)
        self.lines = ColumnDataSource({"xs": [], "ys": []}, syncable=False, name=f"{self.figure.name} lines")
        self.figure.add_glyph(self.lines, MultiLine(line_color="white", line_alpha=0.9, line_width=1))
        models = {"figure": self.figure, "field": self.source, "lines": self.lines}
        args = {"map": models | {"spherical": is_geographic(grid)}}
        self.source.js_on_change("data", CustomJS(args=args, code="AnabranchFlow.redraw(map, 0)"))
        moved = CustomJS(args=args, code="AnabranchFlow.redraw(map, 60)")
        for size in ("inner_width", "inner_height"):
            self.figure.js_on_change(size, moved)
        for span in (self.figure.x_range, self.figure.y_range):
            span.js_on_change("end", moved)

    def show_flow(self, vector: Vector, high: float) -> None:
        """Colours run from 0 to `high`."""
        east, north = map(image_data, vector)
        u, v = east["image"][0], north["image"][0]
        self.source.data = east | {"image": [np.hypot(u, v)], "u": [u], "v": [v], "still": [STILL * high]}
        self.mapper.update(low=0, high=high)
