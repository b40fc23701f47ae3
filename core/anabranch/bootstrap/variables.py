"""The names, descriptions and units of the result's variables."""

from anabranch.fields import Fields, units

VECTORS = {
    "field": "the field",
    "curl_free": "the curl-free part",
    "divergence_free": "the divergence-free part",
    "harmonic": "the harmonic part",
}
SCALARS = {
    "phi": "potential of the curl-free part",
    "psi": "potential of the divergence-free part",
    "curl": "curl",
    "divergence": "divergence",
}
ERRORS = {
    "velocity_error": "standard error of u, and of v, from the field's own noise",
    "curl_error": "standard error of the curl, from the field's own noise",
    "divergence_error": "standard error of the divergence, from the field's own noise",
}
SPREADS = {
    "velocity_rmse": "RMS difference of the realizations from the field",
    "curl_rmse": "RMS difference of the realizations' curl from the field's",
    "divergence_rmse": "RMS difference of the realizations' divergence from the field's",
}
_LONG_NAMES = {
    **{f"{name}_{part}": f"{part} of {words}" for name, words in VECTORS.items() for part in "uv"},
    **SCALARS,
    **ERRORS,
    **SPREADS,
    "suspect": "the vector fails the normalised median test",
    "noise_length": "side in nodes of a patch that holds one independent value of the noise",
    "circulation": "circulation round each box",
    "circulation_error": "standard error of the circulation, from the field's own noise",
    "circulation_gaps": "vectors on the box's sides that are missing, and were filled in",
    "joint_mds": "place of each reference member, and then of its realizations, in their own MDS plane",
    "distance": "RMS distance from the field",
    "mds": "place in the MDS plane, with the field at the origin",
    "reference_distance": "RMS distance of each reference member from the field",
    "reference_mds": "place of each reference member in the MDS plane",
    "coverage": "share of the reference's values within the range of the realizations",
}


def descriptions(field: Fields) -> dict[str, dict[str, str]]:
    """The attributes of each variable. Where the input states no units, neither does the result."""
    speed, length = (str(field.data[part].attrs.get("units", "")) for part in "ux")
    rate = potential = ""
    if units.metres_per_second(speed) and (field.grid.spherical or units.metres(length)):
        rate = "s-1"
        potential = "m2 s-1" if units.metres_per_second(speed) == 1 else f"({speed})2 s"
    elif speed and length and field.scales[0] == 1:
        rate, potential = f"({speed})/{length}", f"({speed}) {length}"
    units_of = dict.fromkeys(("coverage", "suspect", "noise_length", "circulation_gaps"), "1")
    units_of |= dict.fromkeys(("phi", "psi", "circulation"), potential)
    units_of |= dict.fromkeys(("curl", "divergence"), rate)
    attributes = {}
    for name, words in _LONG_NAMES.items():
        unit = units_of.get(name.removesuffix("_rmse").removesuffix("_error"), speed)
        attributes[name] = {"long_name": words} | ({"units": unit} if unit else {})
    return attributes
