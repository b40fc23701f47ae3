"""A result in a few figures and sentences."""

import json
from typing import Any

import numpy as np
import xarray as xr

from anabranch.bootstrap.variables import VECTORS

_FIGURES = ("grid", "chosen", "block", "spread", "gain", "field_rms", "closest", "farthest", "masked")
_OF_A_BOX = {"value": "circulation", "error": "circulation_error", "gaps": "circulation_gaps"}
_NOTHING_TO_RESAMPLE = "The field has no curl and no divergence, so there is nothing to resample."
_SENSITIVITY = (
    "The realizations show how sensitive the field's structure is to resampling. Their spread is not an "
    "error, nor a forecast. To draw the field's own noise instead, set --form to noise."
)


def summarize(result: xr.Dataset) -> dict[str, Any]:
    """Plain values, fit for JSON. "headline" has the main figures, and "notes" what a reader should know.

    >>> from anabranch.bootstrap import analyze
    >>> from anabranch.bootstrap.examples import vortices
    >>> summarize(analyze(vortices(), count=5))["count"]
    5
    """
    attrs = {name: np.asarray(value).tolist() for name, value in result.attrs.items()}
    count, units = result.sizes["member"], result["field_u"].attrs.get("units", "")
    summary = {"count": count, "times": result["noise_length"].size, "units": units}
    summary |= {name: attrs[name] for name in _FIGURES}
    summary["relative_spread"] = attrs["spread"] / (attrs["field_rms"] or 1)
    summary["part_rms"] = {name: attrs[f"{name}_rms"] for name in VECTORS if name != "field"}
    summary |= _errors(result) | {"form": attrs["form"]}
    headline = _spread_clause(summary, attrs)
    notes = attrs["notes"].splitlines()
    if attrs["masked"]:
        share = attrs["masked"] / result["field_u"].size
        notes.append(
            f"{attrs['masked']:,} vectors ({share:.1%}) are missing or masked, and stay so in the result."
        )
    if attrs["empty_times"]:
        notes.append(
            f"The field is missing altogether at {attrs['empty_times']} of its {summary['times']} times."
        )
    notes.append(
        "The errors count detail of up to about ten nodes as noise. They miss a bias that is smoother, and "
        "overstate the error of a field whose real detail is that fine, such as wind over mountains."
    )
    if "circulation" in result:
        summary["circulation"] = [
            {"box": box} | {key: result[name].isel(box=i).values.tolist() for key, name in _OF_A_BOX.items()}
            for i, box in enumerate(json.loads(attrs["circulation_boxes"]))
        ]
    if attrs["form"] != "noise":
        still = summary["relative_spread"] < 1e-5 and attrs["rate"]
        notes.append(_NOTHING_TO_RESAMPLE if still else _SENSITIVITY)
    if "coverage" in result:
        members = int((result["reference_distance"] > 0).sum())
        summary["coverage"] = {
            "members": members,
            "in_range": attrs["coverage_in_range"],
            "in_range_if_alike": (count - 1) / (count + 1),
            "in_two_rmse": attrs["coverage_in_two_rmse"],
            "surrounded": attrs["reference_surrounded"],
            "reference_spread": attrs["reference_spread"],
        }
        headline += f", and their range covers {attrs['coverage_in_range']:.0%} of the reference's values"
    return summary | {"headline": f"{headline}. {_error_clause(summary)}.", "notes": notes}


def _errors(result: xr.Dataset) -> dict[str, Any]:
    errors = result["velocity_error"].values
    errors = errors[~np.isnan(errors)]
    return {
        "median_error": float(np.median(errors)) if errors.size else None,
        "largest_error": float(errors.max()) if errors.size else None,
        "noise_length": float(np.nanmedian(result["noise_length"].values)),
        "suspects": int(result["suspect"].values.sum()),
        "vortices": json.loads(result.attrs["vortices"]),
    }


def _speed(summary: dict[str, Any], name: str) -> str:
    return f"{summary[name]:.3g} {summary['units']}".strip()


def _spread_clause(summary: dict[str, Any], attrs: dict[str, Any]) -> str:
    count = summary["count"]
    subject = f"{count:,} realizations differ" if count > 1 else "The realization differs"
    meaning = "the stated error" if attrs["stated_spread"] else "its noise"
    meaning = meaning if attrs["form"] == "noise" else "a sensitivity, not an error"
    return f"{subject} from the field by {_speed(summary, 'spread')} RMS ({meaning})"


def _error_clause(summary: dict[str, Any]) -> str:
    if summary["median_error"] is None:
        return "The field has too many gaps to tell its noise"
    clause = f"The field's own noise gives u and v a median error of {_speed(summary, 'median_error')}"
    if suspects := summary["suspects"]:
        clause += f", and {suspects:,} {'vectors are' if suspects > 1 else 'vector is'} suspect"
    return clause
