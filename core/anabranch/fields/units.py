"""Units as files spell them, understood by pint. An unknown unit, or one of another kind, gives None."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

import numpy as np

from anabranch.errors import InputError

# Loading pint takes longer than reading most files, so the units that most files use do without it.
COMMON = {
    **dict.fromkeys(("m", "meter", "meters", "metre", "metres"), ("m", 1.0)),
    **dict.fromkeys(("m/s", "m s-1", "m s**-1", "meter second-1"), ("m/s", 1.0)),
    **dict.fromkeys(("hPa", "millibar", "millibars"), ("Pa", 100.0)),
    "km": ("m", 1e3),
    "mm": ("m", 1e-3),
    "Pa": ("Pa", 1.0),
    "s": ("s", 1.0),
    "hours": ("s", 3600.0),
}
# What field files mean by these. To pint, mb is a millibarn and px a 96th of an inch.
_MEANT = {"mb": "mbar", "hpa": "hPa", "pa": "Pa", "kmh": "kph", "gpm": "m", "px": "pixel", "pix": "pixel"}
_POWER = re.compile(r"(?<=[a-zA-Z])(?:\s*(?:\*\*|\^)\s*)?(?:[({](-?\d)[)}]|(-?\d))")


def stated(holder: Any) -> str:
    """The units of a variable, or "" where it has none or says so."""
    text = str(holder.attrs.get("units", "")).strip()
    return "" if re.fullmatch(r"[1-]|none|unknown|(non-?dimensional|dimensionless|unitless)", text) else text


def stated_number(attrs: Mapping[Any, Any], key: str, default: float = 0) -> float:
    """An attribute that must be one number, if it is there."""
    with suppress(TypeError, ValueError):
        if math.isfinite(number := float(np.asarray(attrs.get(key, default)).item())):
            return number
    raise InputError(f'The attribute {key} is "{str(attrs[key])[:60]}", but it must be one number.')


@cache
def _registry() -> Any:
    import pint

    registry: Any = pint.UnitRegistry()
    registry.define("frame = [frame]")
    registry.define("@alias survey_foot = US_survey_foot")
    return registry


def _quantities(text: str) -> list[Any]:
    """Each way to read the text: as it is, in lower case, and with "cms-1" as "cm s-1"."""
    found = []
    for spelt in (text, text.lower(), re.sub(r"(?<=m)(?=s\W*-1)", " ", text.lower())):
        rest = re.sub(r"^[\d.]+(e[-+]?\d+)?", "", spelt)
        number = spelt.removesuffix(rest) if rest else spelt
        rest = re.sub(r"(?<=[a-z])\.(?=[a-z])|_(?=per_)|(?<=_per)_", " ", rest)
        rest = re.sub(r"[a-z]+", lambda word: _MEANT.get(word[0], word[0]), _POWER.sub(r"**\1\2", rest))
        # pint would work out 9**9**9, however long that takes.
        if len(text) < 80 and rest.strip() and not re.search(r"(?<![a-zA-Z]\*\*)(?<![a-zA-Z]\*\*-)\d", rest):
            try:
                quantity = _registry().Quantity(float(number or 1), rest.strip())
                # Celsius and decibels have no factor: twice as many are not twice as much.
                if (quantity + quantity).to_base_units() == 2 * quantity.to_base_units():
                    found.append(quantity.to_base_units())
            except Exception:  # pint's parser raises errors of many kinds
                continue
    return found


@lru_cache(maxsize=1024)
def factor(units: str, wanted: str) -> float | None:
    """How many of `wanted` make one of `units`.

    >>> factor("cm s-1", "m/s"), factor("100 km", "m"), factor("K", "m")
    (0.01, 100000.0, None)
    """
    units, wanted = units.strip(), wanted.strip()
    if not units or not wanted or units == wanted:
        return 1.0 if units and wanted else None
    if units in COMMON and wanted in COMMON:
        return COMMON[units][1] / COMMON[wanted][1] if COMMON[units][0] == COMMON[wanted][0] else None
    for own in _quantities(units):
        for other in _quantities(wanted):
            if own.units == other.units and other.magnitude:
                ratio = float(f"{own.magnitude / other.magnitude:.15g}")
                return ratio if 0 < ratio < math.inf else None
    return None


def metres(units: str) -> float | None:
    return factor(units, "m")


def pascals(units: str) -> float | None:
    return factor(units, "Pa")


def seconds(units: str) -> float | None:
    return factor(units.split(" since ")[0], "s")


def metres_per_second(units: str) -> float | None:
    return factor(units, "m/s")
