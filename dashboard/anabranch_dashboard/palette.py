"""Colours, safe for colour blindness. They come from Paul Tol's sets and Okabe and Ito's."""

from functools import cache, lru_cache

import numpy as np

INK = "#1c2733"
MUTED = "#5f6d7c"
RULE = "#dde3ea"
GRID = "#edf0f4"
ACCENT = "#0b6bb5"
OUTLIER = "#d55e00"
WARNING = "#e69f00"
ALERT = "#b3261e"
HEAT = ("#e3ebf3", "#fbe3a6", "#f4a95a", "#d9552c", "#8c1414")
"""From calm to worst. It darkens all the way, so it reads without colour too."""
OTHER = "#c3cad3"
"""For what has no colour of its own: small clusters taken together, masked cells."""

HUES = ("#4477aa", "#44aa99", "#ddcc77", "#aa4499", "#88ccee", "#117733", "#cc6677", "#332288", "#999933")
_PALE = ("#77aadd", "#ee8866", "#44bb99", "#eedd88", "#ffaabb", "#99ddff", "#bbcc33", "#b7a3e3")
_SHADES = ((0, 0.0), (255, 0.4), (0, 0.35), (255, 0.62), (255, 0.2))
_APART = 65


@lru_cache(maxsize=4096)
def cluster_colour(cluster: int, space: int = 0) -> str:
    """The same colour for the same id everywhere. Negative ids are outliers.

    Ids take the nine hues in turn, then lighter and darker ones, so 45 in a row all differ. Each subspace
    starts at another hue, since its cluster 0 is not the full space's.
    """
    if cluster < 0:
        return OUTLIER
    turn, hue = divmod(cluster, len(HUES))
    towards, share = _SHADES[turn % len(_SHADES)]
    channels = bytes.fromhex(HUES[(hue + 4 * space) % len(HUES)][1:])
    return "#" + bytes(round(value + (towards - value) * share) for value in channels).hex()


@lru_cache(maxsize=256)
def colours_apart(clusters: tuple[int, ...], space: int = 0) -> dict[int, str]:
    """For clusters seen together. Each keeps its own colour, unless an earlier one's is too like it."""
    chosen: dict[int, str] = {}
    colours, gaps = _gaps()
    room = np.full(len(colours), float(_APART))
    for cluster in clusters:
        offers = _offers(cluster % len(colours), space % len(HUES))
        taken = offers[room[offers].argmax()]
        chosen[cluster], room = colours[taken], np.minimum(room, gaps[taken])
    return chosen


@cache
def _gaps() -> tuple[list[str], np.ndarray]:
    """All clusters' colours, and the distance between each two."""
    colours = [cluster_colour(index) for index in range(len(HUES) * len(_SHADES))]
    channels = np.array([list(bytes.fromhex(colour[1:])) for colour in colours])
    return colours, np.linalg.norm(channels[:, None] - channels, axis=2)


@cache
def _offers(cluster: int, space: int) -> np.ndarray:
    """Places in `_gaps`: the cluster's own colour, and then those of the next ids."""
    turn, hue = np.divmod(cluster + np.arange(len(HUES) * len(_SHADES)), len(HUES))
    return turn % len(_SHADES) * len(HUES) + (hue + 4 * space) % len(HUES)


def subspace_colour(subspace: int) -> str:
    """Paler than any cluster's, so that the two are not taken for each other."""
    return _PALE[(subspace - 1) % len(_PALE)]
