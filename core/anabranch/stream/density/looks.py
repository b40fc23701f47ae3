"""Looks: now and then a space finds the peaks of the stream's sample, and keeps landmarks of them."""

from dataclasses import dataclass, field

import numpy as np

from anabranch.simd import WIDTH
from anabranch.stream.density.change import count_one_sided
from anabranch.stream.density.discrete import count_flags
from anabranch.stream.density.peaks import find_peaks
from anabranch.stream.density.sample import HORIZON, LEAST_RECORDS
from anabranch.stream.density.survey import Survey
from anabranch.stream.points import Doubles, Integers, Labels, as_rows, blocks_for
from anabranch.stream.scaling import unscale
from anabranch.stream.variables.scale import GAIN, ORIGIN

SETTLED = 8_192
"""Once a space has looked at this many records, it looks again only if the stream has changed. So does
one whose full sample shows no valley at all."""
GROWTH, SETTLED_GROWTH, SUBSPACE_GROWTH = 0.25, 0.5, 7
"""The next look waits for this share of the records so far. Subspaces are many, so theirs are rare."""
FEW = LEAST_RECORDS // 2
"""A subspace's first look needs this many sampled records. So many old and new ones show a change."""
ONE_SIDED = 5
"""The stream has changed when this many records have all neighbours but one among the old, or the new."""
QUORUM = 0.5
"""A component holds a peak when this share of its landmarks land there."""

UNCHANGED, PEAKS, FLAGS = range(3)


@dataclass(slots=True)
class Landscape:
    """What a space's last look found, and when the next is due. Times count the sample's records.

    `landmarks` are the basins' centres in raw units, of shape (blocks, variables, 32). They are sorted by
    peak, and there are none while there is one peak. `peaks` has two rows: each one's peak, and that
    peak's quorum.
    """

    landmarks: Doubles = field(default_factory=lambda: np.zeros((0, 0, WIDTH)))
    peaks: Labels = field(default_factory=lambda: np.zeros((2, 0), np.int32))
    began: int = 0
    looked: int = 0
    due: int = 0
    valleys: int = 0
    settled: bool = False

    def begin(self, now: int) -> None:
        """Only the records from now on will count."""
        self.began = self.looked = self.due = now
        self.settled = False

    def look(self, survey: Survey, columns: Integers, subspace: bool) -> int:
        """Returns `UNCHANGED`, or what it found."""
        sample, used = survey.sample, survey.scale[columns, GAIN] > 0
        age = sample.seen - self.began
        growth = SUBSPACE_GROWTH if subspace else SETTLED_GROWTH if self.settled else GROWTH
        self.due = sample.seen + int(growth * min(age, HORIZON))
        if not used.any() or (subspace and np.count_nonzero(sample.rows >= self.began) < FEW):
            return UNCHANGED
        held = sample.since(self.began)
        if self.settled and not self._changed(survey, columns[used], held):
            return UNCHANGED
        self.looked, self.peaks = sample.seen, np.zeros((2, 0), np.int32)
        self.settled = age >= SETTLED
        few = _thinned(held, LEAST_RECORDS)
        # Each combination of flags would be a peak of its own.
        if 2 * count_flags(sample.taken(columns[used], few)) > np.count_nonzero(used):
            return FLAGS
        held = few if subspace else held
        found = find_peaks(survey.points(columns[used], held), sample.rows[held], self.valleys)
        self.valleys = found.real_valleys
        self.settled |= not found.valleys and len(held) == (LEAST_RECORDS if subspace else len(sample.rows))
        if (found.peaks != found.peaks[0]).any():
            self._keep(found.centres[:, : used.sum()], found.peaks, survey.scale[columns])
        return PEAKS

    def _changed(self, survey: Survey, columns: Integers, held: Integers) -> bool:
        # The records from before the last look fade out, and then the oldest stand in for them.
        old = max(int(np.searchsorted(survey.sample.rows[held], self.looked)), FEW)
        number = min(FEW, len(held) - old) // WIDTH * WIDTH
        if number <= 0:
            return False
        points = survey.points(columns, np.concatenate([_thinned(held[:old], number), held[-number:]]))
        return count_one_sided(points, as_rows(points, 2 * number)) >= ONE_SIDED

    def _keep(self, centres: Doubles, peaks: Integers, scale: Doubles) -> None:
        order, widths = (
            np.argsort(peaks, kind="stable"),
            np.divide(1, scale[:, GAIN], out=np.zeros(len(scale)), where=scale[:, GAIN] > 0),
        )
        points = np.zeros((blocks_for(len(order)) * WIDTH, len(widths)))
        points[:, widths > 0] = centres[np.resize(order, len(points))]
        raw = unscale(points, scale[:, ORIGIN], widths)
        self.landmarks = raw.reshape(-1, WIDTH, len(widths)).transpose(0, 2, 1).copy()
        self.peaks = np.array([peaks[order], np.ceil(QUORUM * np.bincount(peaks)[peaks[order]])], np.int32)


def _thinned(held: Integers, most: int) -> Integers:
    return held[np.arange(most) * len(held) // most] if len(held) > most else held
