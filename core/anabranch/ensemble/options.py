"""The ensemble analysis's options."""

from typing import Any, Literal

import numpy as np
from pydantic import Field, field_validator

from anabranch.analysis import Options
from anabranch.ensemble.measures import MOST_POINTS, Device, Measure

MOST_RELEASES = 50


class EnsembleOptions(Options):
    """Times are in hours for dates and on the globe, and otherwise in the time axis's own unit."""

    measure: Measure = Field("aedr", description="How the distance of two pathlines is measured.")
    delta: float | None = Field(
        None,
        gt=0,
        description="Points closer than this match: km on the globe, else the unit of x. "
        "By default 15% of the domain's shorter side.",
    )
    start: float | None = Field(
        None,
        ge=0,
        description="When the paths start, after the first time step (hours for dates). "
        "By default at the first, or at the last when tracing backward.",
    )
    duration: float | None = Field(
        None,
        description="How long paths are traced (hours for dates). A negative duration traces backward. "
        "By default, while half of them last.",
    )
    release: str | None = Field(
        None,
        description="Points X,Y or X,Y,Z, parted by semicolons, from which to export paths "
        "and map where they arrive.",
        json_schema_extra={"repeated": True},
    )
    points: int = Field(101, ge=2, le=MOST_POINTS, description="Points on each path, evenly spaced in time.")
    stride: int = Field(1, ge=1, le=100_000, description="Seed every Nth node along x and y.")
    seed_region: list[float] | None = Field(
        None, description="Seed only within X0,X1,Y0,Y1 (and Z0,Z1). Paths still use the whole grid."
    )
    min_survival: float = Field(
        0.5, ge=0, le=1, description="Mask a seed whose paths last less than this share of the duration."
    )
    correlation: Literal["anselin", "paper"] = Field(
        "anselin",
        description="The correlation of uncertainty (CU) as Anselin's local Moran's I, "
        "or as the paper's equation 12 with its Z-score.",
    )
    rings: int = Field(1, ge=1, le=2, description="Rings of neighbours in NU and CU: 8 seeds, or 24.")
    lu_split: float | None = Field(
        None, ge=0, description="Local uncertainty (LU) above this is high. By default its mean."
    )
    nu_split: float | None = Field(
        None, ge=0, description="Neighbourhood uncertainty (NU) above this is high. By default its mean."
    )
    device: Device = Field(
        "cpu", description="Where paths are compared. cuda needs an NVIDIA GPU and numba-cuda."
    )

    @property
    def releases(self) -> list[tuple[float, ...]]:
        return _points(self.release or "")

    @field_validator("duration")
    @classmethod
    def _takes_time(cls, duration: float | None) -> float | None:
        if duration == 0:
            raise ValueError("it must be above 0, or below 0 to trace backward")
        return duration

    @field_validator("release", mode="before")
    @classmethod
    def _as_text(cls, given: Any) -> str | None:
        """Also takes a point, or a list of points, as text or numbers."""
        if given is not None and not isinstance(given, str):
            points = given if np.iterable(given) and all(map(np.iterable, given)) else [given]
            given = "; ".join(",".join(map(str, np.ravel(point))) for point in points)
        if len(_points(given or "")) > MOST_RELEASES:
            raise ValueError(f"it takes up to {MOST_RELEASES} points")
        return given or None

    @field_validator("seed_region")
    @classmethod
    def _is_a_box(cls, edges: list[float] | None) -> list[float] | None:
        if edges is not None and len(edges) not in (4, 6):
            raise ValueError(f"it has {len(edges)} numbers, but takes X0,X1,Y0,Y1 and optionally Z0,Z1")
        return edges


def _points(text: str) -> list[tuple[float, ...]]:
    try:
        points = [tuple(map(float, point.split(","))) for point in text.split(";") if point.strip()]
    except ValueError:
        points = [()]
    if not all(len(point) in (2, 3) and np.isfinite(point).all() for point in points):
        raise ValueError("each point must be X,Y or X,Y,Z, and points are parted by semicolons")
    return points
