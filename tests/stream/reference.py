"""The default method in plain NumPy, for one space: the kernels' readable twin.

It takes scaled points and a threshold, whose own twins are in `naive`. It leaves out what only saves time or
bounds memory, and the rules for stray pieces at a cluster's thin edge.
"""

import itertools

import numpy as np
from scipy.spatial.distance import cdist

from anabranch.stream.density.basins import (
    CLIMB,
    ELONGATION,
    FAINT,
    LEAST_RECORDS,
    STRANGERS,
    THIN,
    THIN_DIMENSIONS,
    WANDERING,
)
from anabranch.stream.density.neighbours import NEIGHBOURS
from anabranch.stream.density.peaks import MOST_DIMENSIONS, real_valleys
from anabranch.stream.ids.assignment import BIRTH_SIZE
from tests.stream import naive


def neighbours(points):
    distances = cdist(points, points)
    np.fill_diagonal(distances, np.inf)
    nearest = np.argsort(distances, axis=1, kind="stable")[:, :NEIGHBOURS]
    return nearest, np.take_along_axis(distances, nearest, axis=1)


class NeighbourGraph:
    """A sample's graph of nearest neighbours. Sets of records are masks."""

    def __init__(self, points, rows):
        self.points, self.rows = points, rows
        self.nearest, distances = neighbours(points)
        growth = np.median(np.log(distances[:, -1] / distances[:, NEIGHBOURS // 4 - 1]))
        self.dimensions = min(np.log(4) / growth, MOST_DIMENSIONS)
        self.density = -self.dimensions * np.log(np.sqrt((distances**2).mean(axis=1)))
        sets = list(map(set, self.nearest))
        self.shared = np.array(
            [[len(own & sets[other]) for other in row] for own, row in zip(sets, self.nearest, strict=True)]
        )

    def summit(self, record):
        denser = [
            other for other in self.nearest[record, :CLIMB] if self.density[other] > self.density[record]
        ]
        return self.summit(denser[0]) if denser else record

    def links(self, one, two):
        return one[:, None] & two[self.nearest] | two[:, None] & one[self.nearest]

    def valley(self, one, two):
        links, both = self.links(one, two), one | two
        saddle = np.minimum(self.density[:, None], self.density[self.nearest])[links].max()
        depth = min(self.density[one].max(), self.density[two].max()) - saddle
        strangers = 1 - self.shared[links].mean() / self.shared[both].mean()
        axis = self.points[two].mean(axis=0) - self.points[one].mean(axis=0)
        lengthwise = (self.points[both] @ axis).var() / (axis @ axis) / self.points[both].var(axis=0).sum()
        depth *= min(THIN_DIMENSIONS / self.dimensions, 1) if lengthwise > THIN else 1
        return depth + STRANGERS * strangers - ELONGATION * lengthwise

    def wandered(self, one, two):
        both = one | two
        crosses = np.diff(one[both])
        steps = np.linalg.norm(np.diff(self.points[both], axis=0), axis=1)
        pace = steps / np.sqrt(np.diff(self.rows[both]))
        way = np.sqrt(cdist(self.points[one], self.points[two], "sqeuclidean").mean())
        seldom = crosses.sum() < one.sum() * two.sum() / both.sum()
        return (
            seldom and steps[crosses].mean() / way * pace[crosses].mean() / pace[~crosses].mean() < WANDERING
        )

    def link_counts(self, pieces):
        counts = np.zeros((pieces.max() + 1,) * 2)
        np.add.at(counts, (pieces[:, None], pieces[self.nearest]), 1)
        np.fill_diagonal(counts, 0)
        return counts + counts.T


def peaks(points, rows):
    """Each record's basin and peak."""
    graph = NeighbourGraph(points, rows)
    basins = np.unique([graph.summit(record) for record in range(len(points))], return_inverse=True)[1]

    # Join the best linked pieces, unless a valley parts them.
    pieces, parted = basins.copy(), set()
    while True:
        counts, sizes = graph.link_counts(pieces), np.bincount(pieces)
        for pair in parted:
            counts[pair] = counts[pair[::-1]] = 0
        if not counts.any():
            break
        two, one = np.unravel_index((counts / np.maximum(sizes, 1)[:, None]).argmax(), counts.shape)
        if min(sizes[[one, two]]) >= LEAST_RECORDS and graph.valley(pieces == one, pieces == two) > FAINT:
            parted.add((one, two))
        else:
            pieces[pieces == two] = one
            parted = {pair for pair in parted if one not in pair and two not in pair}

    # Join those that the stream only wandered between.
    tried = set()
    for record in range(1, len(points)):
        one, two = pieces[record - 1 : record + 1]
        if one != two and frozenset((one, two)) not in tried:
            tried.add(frozenset((one, two)))
            if graph.wandered(pieces == one, pieces == two):
                pieces[pieces == two] = one

    # Cross the valleys that are left, faintest first, to learn how deep each is among its neighbours.
    massifs, heights, crossed = pieces.copy(), {}, []
    while len(pairs := np.argwhere(np.tril(graph.link_counts(massifs)))):
        score, one, two = min((graph.valley(massifs == one, massifs == two), one, two) for one, two in pairs)
        heights[one] = max(score, heights.get(one, 0), heights.get(two, 0))
        crossed.append((heights[one], one, two))
        massifs[massifs == two] = one
    for massif in np.unique(massifs):
        own = [valley for valley in crossed if massifs[basins == valley[1]][0] == massif]
        deepest = sorted(own, key=lambda valley: -valley[0])
        real = (
            deepest[: real_valleys(np.array([valley[0] for valley in deepest]), graph.dimensions)]
            if own
            else []
        )
        for _, one, two in itertools.filterfalse(real.__contains__, own):
            pieces[pieces == two] = pieces[basins == one][0]
    return basins, pieces


def parts(points, threshold, landmarks, landmark_peaks):
    """Each record's component, cut between the peaks that have half of their landmarks in it."""
    components = naive.components(points, threshold)
    distances = cdist(landmarks, points)
    landed = np.where(distances.min(axis=1) <= threshold, components[distances.argmin(axis=1)], -1)
    found = components.copy()
    for component in np.unique(landed[landed >= 0]):
        here = landed == component
        here &= np.array([here[landmark_peaks == peak].mean() >= 0.5 for peak in landmark_peaks])
        if here.any():
            nearest = distances[here][:, components == component].argmin(axis=0)
            found[components == component] = len(points) + landmark_peaks[here][nearest]
    return np.unique(found, return_inverse=True)[1]


def labels(groups, threshold, sample_size=2_048):
    """Lasting ids for groups of scaled points, with a look at the sample before each group."""
    random, remembered, born, result = np.random.default_rng(0), {}, itertools.count(), []
    for number, points in enumerate(groups, 1):
        seen = np.concatenate(groups[:number])
        rows = np.sort(random.permutation(len(seen))[:sample_size])
        basins, peak = peaks(seen[rows], rows)
        landmarks = np.array([seen[rows][basins == basin].mean(axis=0) for basin in np.unique(basins)])
        part = parts(points, threshold, landmarks, peak[np.unique(basins, return_index=True)[1]])

        # Each cluster claims the part in which most of its remembered records land.
        claims = []
        for cluster, records in remembered.items():
            distances = cdist(records, points)
            votes = np.bincount(
                part[distances.argmin(axis=1)][distances.min(axis=1) <= threshold], minlength=1
            )
            if votes.max() >= 3:
                claims.append((votes.max(), votes.argmax(), cluster))
        ids = {home: cluster for _, home, cluster in sorted(claims)}
        for one in np.flatnonzero(np.bincount(part) >= BIRTH_SIZE):
            ids[one] = ids[one] if one in ids else next(born)
            remembered[ids[one]] = random.choice(points[part == one], 32)
        result.append([ids.get(one, -1) for one in part])
    return np.concatenate(result)
