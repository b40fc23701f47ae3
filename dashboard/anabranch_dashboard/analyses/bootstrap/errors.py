"""The curl and the divergence, the field's own errors, and what is measured with an interval."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np
import xarray as xr
from bokeh.models import ColumnDataSource
from markupsafe import Markup

from anabranch import bootstrap
from anabranch_dashboard.analyses.bootstrap.maps import ERRORS, SOURCES, ScalarMaps
from anabranch_dashboard.analyses.parts import axis_values, number, with_units
from anabranch_dashboard.layout import Block, card, join, live_html, table
from anabranch_dashboard.palette import INK

Z95 = 1.96
MOST_MARKED = 5_000


class ErrorCards:
    """A result of format 1 has no errors, and shows only the curl and the divergence."""

    def __init__(self, frame: xr.Dataset, summary: dict[str, Any]) -> None:
        self._summary, self._maps = summary, ScalarMaps(frame, SOURCES | ERRORS)
        self._suspects = ColumnDataSource({"x": [], "y": []}, syncable=False, name="suspects")
        self._centres = ColumnDataSource({"x": [], "y": [], "text": []}, syncable=False, name="vortices")
        self._tables = live_html(name="intervals")
        if errors := self._maps.maps.get("velocity_error"):
            errors.figure.scatter("x", "y", source=self._suspects, size=3, color="cyan", line_color=None)
            curl = self._maps.maps["curl"].figure
            curl.scatter("x", "y", source=self._centres, size=15, fill_color="white", line_color=INK)
            middle: dict[str, Any] = {
                "text_align": "center",
                "text_baseline": "middle",
                "text_font_size": "10px",
            }
            curl.text("x", "y", "text", source=self._centres, text_color=INK, **middle)
            self._mark(frame, 0, summary["vortices"])

    def show(self, frame: xr.Dataset, time: int) -> None:
        self._maps.show(frame)
        if "suspect" in frame:
            found = bootstrap.find_vortices(frame) if frame.field_u.notnull().any() else []
            self._mark(frame, time, [asdict(vortex) for vortex in found])

    def cards(self) -> Block:
        if "velocity_error" not in self._maps.maps:
            return card("Curl and divergence", self._maps.tiles())
        note = (
            "Standard errors from the field's own noise: the truth lies within two of them 95% of the time. "
            "Cyan dots are suspect vectors, which disagree with their neighbours."
        )
        if self._summary["suspects"] > MOST_MARKED:
            note += f" At most {MOST_MARKED:,} are drawn."
        return join(
            card("Curl, divergence and errors", self._maps.tiles(), note=note),
            card("Vortices and circulation", self._tables, note="Each ± is a 95% interval."),
        )

    def _mark(self, frame: xr.Dataset, time: int, vortices: list[dict[str, Any]]) -> None:
        rows, columns = np.nonzero(frame.suspect.to_numpy())
        some = slice(None, None, len(rows) // (MOST_MARKED + 1) + 1)
        y, x = (axis_values(frame.suspect, axis) for axis in (0, 1))
        self._suspects.data = {"x": x[columns[some]], "y": y[rows[some]]}
        numbers = [str(count) for count in range(1, len(vortices) + 1)]
        self._centres.data = {key: [vortex[key] for vortex in vortices] for key in "xy"} | {"text": numbers}
        lines = [
            (name, *(interval(vortex[c], vortex[f"{c}_error"]) for c in "xy"), *_cells(vortex["circulation"]))
            for name, vortex in zip(numbers, vortices, strict=True)
        ]
        for asked in self._summary.get("circulation", []):
            now = {key: np.atleast_1d(asked[key]).astype(float)[time] for key in ("value", "error", "gaps")}
            lines.append(("Your box", "", "", *_cells(asked | now)))
        header = ["Vortex", with_units("x", frame.x), with_units("y", frame.y)]
        header += [with_units("Circulation", frame.psi), "Round the box X0, X1, Y0, Y1"]
        self._tables.text = table(header, lines) if lines else Markup("No vortex stands out from the noise.")


def interval(value: float, error: float) -> str:
    """The value with its 95% interval, to two digits of the interval and at most six of the value."""
    if not math.isfinite(value + error):
        return "none"
    last = math.floor(math.log10(max(Z95 * error, 1e-4 * abs(value)) or 1)) - 1
    power = math.floor(math.log10(abs(value))) if last > 2 and value else 0
    digits = max(0, power - last)
    step = 10.0**-digits
    width = math.ceil(Z95 * error / 10**power / step) * step
    text = f"{value / 10**power:,.{digits}f} ± {width:,.{digits}f}"
    return f"({text}) e{power}" if power else text


def _cells(circulation: dict[str, Any]) -> tuple[str, str]:
    gaps = f" ({number(circulation['gaps'])} vectors on it are filled in)" if circulation["gaps"] > 0 else ""
    box = ", ".join(f"{side:.5g}" for side in circulation["box"])
    return interval(circulation["value"], circulation["error"]), box + gaps
