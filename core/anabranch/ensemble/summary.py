"""A result in words and a few figures."""

from typing import Any

import numpy as np
import xarray as xr

from anabranch.ensemble.measures import counts_edits
from anabranch.ensemble.neighbourhood import REGIONS

SATURATED = 0.9  # of mean LU


def on_globe(result: xr.Dataset) -> bool:
    return bool(result.attrs["spherical"])


def where_is(seed: xr.Dataset) -> str:
    """The place of a result that has been narrowed to one seed."""
    names = {"x": "longitude", "y": "latitude"} if on_globe(seed) else {}
    return ", ".join(
        f"{names.get(axis, axis)} {float(seed[axis]):.7g}" for axis in "xyz" if axis in seed.coords
    )


def caveats(given: xr.Dataset) -> list[str]:
    """What must be said first of an ensemble that was drawn from one field."""
    if given.attrs.get("analysis") != "bootstrap" and "caveat" not in given.attrs:
        return []
    return [
        "The members are perturbations of one field. So the maps show where transport is sensitive to "
        "small changes in it, and say nothing of how uncertain a forecast is."
    ]


def summarise(result: xr.Dataset, notes: list[str], warnings: list[str]) -> dict[str, Any]:
    lu, used, notes = result["lu"], result.attrs, [*warnings, *notes]
    peak = result[["lu"]].isel(lu.argmax(...))
    place = {str(name): float(peak[name]) for name in lu.dims[::-1]}
    mean, masked, members = float(lu.mean()), int(lu.isnull().sum()), len(used["members_used"])
    if short := int((lu.isnull() & (result["members"] > 1)).sum()):
        notes.append(f"Masked because their paths end too soon: {short:,} of {lu.size:,} seeds.")
    if counts_edits(used["measure"]) and mean > SATURATED:
        notes.append("LU is near 1 almost everywhere. A shorter duration or a larger delta will show more.")
    backward = " traced backward" if used["duration"] < 0 else ""
    settled = (
        "measure",
        "delta",
        "length_units",
        "start",
        "duration",
        "time_units",
        "points",
        "output_interval",
        "lu_split",
        "nu_split",
    )
    return {
        "headline": ("A sensitivity of one field, not a forecast's uncertainty. " if warnings else "")
        + f"Over {lu.size - masked:,} seeds and {members} members{backward}, "
        f"the local uncertainty (LU) averages {mean:.3g}. "
        f"It peaks at {float(peak['lu']):.3g}, at {where_is(peak)}.",
        "notes": notes,
        "seeds": lu.size,
        "masked_seeds": masked,
        "members": members,
        **{name: used[name] for name in settled},
        "mean_lu": mean,
        "max_lu": float(peak["lu"]),
        "most_uncertain": place,
        "mean_survival": float(result["survival"].mean()),
        "mean_exits": float(result["exits"].mean()),
        "mean_spread": float(result["spread"].mean()),
        "regions": {
            name: int(np.count_nonzero(result["region"] == code)) for code, name in enumerate(REGIONS)
        },
    }
