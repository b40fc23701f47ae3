"""Uncertainty of transport in an ensemble vector field. Start with `analyze`."""

from typing import TYPE_CHECKING

from anabranch.ensemble.measures import MEASURES
from anabranch.exports import lazy_exports

if TYPE_CHECKING:
    from anabranch.ensemble.distances import aedr, distance, local_uncertainty, pair_distances
    from anabranch.ensemble.examples import double_gyre
    from anabranch.ensemble.releases import release_paths
    from anabranch.ensemble.trends import patterns
    from anabranch.ensemble.uncertainty import analyze, pathlines

__all__ = [
    "MEASURES",
    "aedr",
    "analyze",
    "distance",
    "double_gyre",
    "local_uncertainty",
    "pair_distances",
    "pathlines",
    "patterns",
    "release_paths",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "distances": ("aedr", "distance", "local_uncertainty", "pair_distances"),
        "examples": ("double_gyre",),
        "releases": ("release_paths",),
        "trends": ("patterns",),
        "uncertainty": ("analyze", "pathlines"),
    },
)
