"""Looks: now and then a space finds the peaks of the stream's sample, and keeps landmarks of them."""

from dataclasses import dataclass, field

import numpy as np

from anabranch.simd import WIDTH
from anabranch.stream.density.discrete import flags_among, rounding_steps
from anabranch.stream.density.neighbours import NEIGHBOURS, nearest_neighbours
from anabranch.stream.density.peaks import find_peaks
from anabranch.stream.density.sample import HORIZON, LEAST_RECORDS, StreamSample
from anabranch.stream.explain import space_points
from anabranch.stream.points import FLOOR, Doubles, Integers, Labels, Singles, blocks_for
from anabranch.stream.results import ProfileRow
from anabranch.stream.scaling import unscale

SETTLED = 8_192
"""Until a space has seen this many records, it looks whenever they have grown by a quarter. After that it
waits for a half, and looks only if the stream has changed. Subspaces are many, and wait for a doubling."""
FEW = LEAST_RECORDS // 2
"""A subspace's first look needs this many sampled records. So many old and new ones show a change."""
ONE_SIDED = 5
"""The stream has changed when this many records have all neighbours but one among the old, or the new."""
QUORUM = 0.5

UNCHANGED, PEAKS, FLAGS = range(3)


@dataclass(slots=True)
class Survey:
    """What a look is given: the sample, the last group's profile, and each variable's rounding step."""

    sample: StreamSample
    profile: Doubles
    steps: Doubles
    seed: int

    def find_steps(self) -> None:
        self.steps[:] = rounding_steps(np.sort(self.sample.values[:, : min(self.sample.seen, LEAST_RECORDS)]))

    def points(self, columns: Integers, held: Integers) -> Singles:
        """Of shape (variables, records), with noise that hides rounding and parts copies."""
        profile, random = self.profile[:, columns], np.random.default_rng([self.seed, self.sample.seen])
        points = space_points(self.sample.values[columns][:, held].T, profile).T
        blur = np.maximum(2 * self.steps[columns] / _widths(profile), FLOOR).astype(np.float32)
        points = points + blur[:, None] * (random.random(points.shape, np.float32) - 0.5)
        # A line with no width falls apart at its widest gap.
        return (
            np.vstack([points, FLOOR * random.random(points.shape, np.float32)])
            if len(points) == 1
            else points
        )


@dataclass(slots=True)
class Landscape:
    """What a space's last look found, and when the next is due. Times count the sample's records.

    `landmarks` are the basins' centres in raw units, of shape (blocks, variables, 32). They are sorted by
    peak, and there are none while there is one peak. `peaks` has each one's peak.
    """

    landmarks: Doubles = field(default_factory=lambda: np.zeros((0, 0, WIDTH)))
    peaks: Labels = field(default_factory=lambda: np.zeros((2, 0), np.int32))
    began: int = 0
    looked: int = 0
    due: int = 0

    def begin(self, now: int) -> None:
        """Only the records from now on will count."""
        self.began = self.looked = self.due = now

    def look(self, survey: Survey, columns: Integers, subspace: bool) -> int:
        """Returns `UNCHANGED`, or what it found."""
        sample, used = survey.sample, _widths(survey.profile)[columns] > 0
        age, held = sample.seen - self.began, sample.since(self.began)
        self.due = sample.seen + min(age // (1 if subspace else 4 if age < SETTLED else 2), HORIZON)
        if not used.any() or (subspace and len(held) < FEW):
            return UNCHANGED
        if self.looked - self.began >= SETTLED and not self._changed(survey, columns[used], held):
            return UNCHANGED
        self.looked, self.peaks = sample.seen, np.zeros((2, 0), np.int32)
        few = _thinned(held, LEAST_RECORDS)
        # Each combination of flags would be a peak of its own.
        if flags_among(np.sort(sample.values[columns[used]][:, few])).mean() > 0.5:
            return FLAGS
        held = few if subspace else held
        centres, peaks = find_peaks(survey.points(columns[used], held), sample.rows[held])
        if np.ptp(peaks):
            self._keep(centres[:, : used.sum()], peaks, survey.profile[:, columns])
        return PEAKS

    def _changed(self, survey: Survey, columns: Integers, held: Integers) -> bool:
        old = int(np.searchsorted(survey.sample.rows[held], self.looked))
        number = min(FEW, old, len(held) - old)
        if number <= NEIGHBOURS:
            return old < len(held)
        both = np.concatenate([_thinned(held[:old], number), held[-number:]])
        new = np.arange(2 * number) >= number
        unlike = (new[nearest_neighbours(survey.points(columns, both))[0]] != new[:, None]).sum(axis=1)
        return bool((unlike <= 1).sum() >= ONE_SIDED)

    def _keep(self, centres: Doubles, peaks: Integers, profile: Doubles) -> None:
        order, widths = np.argsort(peaks, kind="stable"), _widths(profile)
        points = np.zeros((blocks_for(len(order)) * WIDTH, len(widths)))
        points[:, widths > 0] = centres[np.resize(order, len(points))]
        raw = unscale(points, profile[ProfileRow.SCALE_LOW], widths)
        self.landmarks = raw.reshape(-1, WIDTH, len(widths)).transpose(0, 2, 1).copy()
        self.peaks = np.array([peaks[order], np.ceil(QUORUM * np.bincount(peaks)[peaks[order]])], np.int32)


def _widths(profile: Doubles) -> Doubles:
    return profile[ProfileRow.SCALE_HIGH] - profile[ProfileRow.SCALE_LOW]


def _thinned(held: Integers, most: int) -> Integers:
    return held[np.arange(most) * len(held) // most] if len(held) > most else held
