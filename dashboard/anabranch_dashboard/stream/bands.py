"""The geometry of a themeriver: bands of changing thickness, stacked about a centre line."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anabranch_connectors.queries.answers import River
from anabranch_dashboard.palette import OTHER, OUTLIER, cluster_colour, colours_apart

Floats = NDArray[np.float64]
PATCH_COLUMNS = "xs ys colour tip"
COUNT_BANDS = {"Clusters": "#4477aa", "Outliers": OUTLIER, "Outlier share": "#ddcc77"}
LEGEND_ENTRIES = 7
_SMOOTH_POINTS, _TOLD_APART = 240, 24


class Bands(NamedTuple):
    """`thickness` has a row for each band and a column for each bucket. No column sums to more than 1."""

    names: list[str]
    colours: list[str]
    thickness: Floats


class Patch(NamedTuple):
    xs: Floats
    ys: Floats
    colour: str
    tip: str


def largest(river: River) -> list[tuple[int, int]]:
    """Each cluster with its records, the largest first."""
    totals = zip(river.cluster_ids, (int(sizes.sum()) for sizes in river.sizes), strict=True)
    return sorted((pair for pair in totals if pair[1]), key=lambda pair: -pair[1])


def colours_of(river: River) -> dict[int, str]:
    """The legend's clusters choose first, and then by age, so that a change of rank recolours nothing."""
    ids = [id_ for id_, _ in largest(river)]
    ranked = (*sorted(ids[:LEGEND_ENTRIES]), *sorted(ids[LEGEND_ENTRIES:_TOLD_APART]))
    return {id_: cluster_colour(id_, river.space) for id_ in river.cluster_ids} | colours_apart(
        ranked, river.space
    )


def cluster_bands(river: River) -> Bands:
    """One band for each lasting cluster, as thick as its share of the records."""
    order = np.argsort(river.cluster_ids)
    ids = [river.cluster_ids[index] for index in order]
    sizes = np.vstack([river.outliers, river.sizes.reshape(-1, len(river.records))[order], river.other])
    where = f" of subspace {river.space}" if river.space else ""
    return Bands(
        ["Outliers", *(f"Cluster {id_}{where}" for id_ in ids), "Smaller clusters"],
        [OUTLIER, *map(colours_of(river).__getitem__, ids), OTHER],
        sizes / np.maximum(river.records, 1),
    )


def counts(river: River) -> Floats:
    """Rows in the order of `COUNT_BANDS`: clusters in a group, outliers in a group, and their share."""
    groups, records = np.maximum(river.groups, 1), np.maximum(river.records, 1)
    return np.vstack([river.clusters * (river.groups > 0), river.outliers / groups, river.outliers / records])


def count_bands(river: River, peaks: Floats) -> Bands:
    """The paper's three bands. Their units differ, so each is measured against its entry in `peaks`.

    A square root keeps quiet stretches visible beside a burst.
    """
    relative = np.sqrt(counts(river) / np.maximum(peaks, 1e-12)[:, None])
    return Bands(list(COUNT_BANDS), list(COUNT_BANDS.values()), relative * [[0.5], [0.3], [0.2]])


def patches(river: River, bands: Bands, top: float, height: float, smooth: bool = True) -> Iterator[Patch]:
    """Each band's outline, between `top` and `top + height`."""
    if not river.records.any():
        return
    x, thickness = _sampled(river, bands.thickness, smooth)
    lower = top + height * (np.cumsum(thickness, axis=0) + (1 - thickness.sum(axis=0)) / 2)
    upper, lower, x = (lower - height * thickness).round(1), lower.round(1), x.round(2)
    # Where a band is absent its two edges coincide, and need no points.
    present = thickness > 0
    drawn = present | np.roll(present, 1, axis=1) | np.roll(present, -1, axis=1)
    for band in np.flatnonzero(present.any(axis=1)):
        xs = x[drawn[band]]
        ys = np.concatenate([upper[band, drawn[band]], lower[band, drawn[band]][::-1]])
        yield Patch(np.concatenate([xs, xs[::-1]]), ys, bands.colours[band], bands.names[band])


def stretches(present: NDArray[np.bool_]) -> list[slice]:
    """The runs of True."""
    edges = np.flatnonzero(np.diff(present, prepend=False, append=False)).tolist()
    return [slice(start, stop) for start, stop in zip(edges[::2], edges[1::2], strict=True)]


def _sampled(river: River, thickness: Floats, smooth: bool) -> tuple[Floats, Floats]:
    """Points at the buckets' centres. Each stretch in which the space existed has square ends."""
    centres = (river.first_group + river.last_group + 1) / 2
    steps = min(8, _SMOOTH_POINTS // len(centres)) if smooth else 1
    xs: list[Floats] = []
    columns, nothing = [], np.zeros((len(thickness), 1))
    for run in stretches(river.records > 0):
        x, curves = _eased(centres[run], thickness[:, run], steps)
        xs += [np.full(2, river.first_group[run.start]), x, np.full(2, river.last_group[run.stop - 1] + 1)]
        columns += [nothing, curves[:, :1], curves, curves[:, -1:], nothing]
    return np.concatenate(xs), np.hstack(columns)


def _eased(x: Floats, thickness: Floats, steps: int) -> tuple[Floats, Floats]:
    """Curves from point to point, which never overshoot."""
    if steps < 2:
        return x, thickness
    along = np.arange(steps) / steps
    eased = along * along * (3 - 2 * along)
    curves = thickness[:, :-1, None] + np.diff(thickness)[:, :, None] * eased
    between = x[:-1, None] + np.diff(x)[:, None] * along
    return np.append(between, x[-1]), np.hstack(
        [curves.reshape(len(thickness), between.size), thickness[:, -1:]]
    )
