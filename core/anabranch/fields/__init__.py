"""Finds the variables and axes of gridded data in a Dataset, and presents them in one standard form."""

from anabranch.fields.grid import EARTH_RADIUS, Grid
from anabranch.fields.results import crs_of, in_standard_form, like_input
from anabranch.fields.selection import Selection
from anabranch.fields.standard import Fields, scalar_fields, vector_field

__all__ = [
    "EARTH_RADIUS",
    "Fields",
    "Grid",
    "Selection",
    "crs_of",
    "in_standard_form",
    "like_input",
    "scalar_fields",
    "vector_field",
]
