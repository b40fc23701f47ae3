"""The paper's joint MDS: the members of a real ensemble, each among realizations drawn from it."""

from collections.abc import Mapping

import numpy as np

from anabranch.bootstrap.decomposition import decompose_on
from anabranch.bootstrap.inputs import Case
from anabranch.bootstrap.mds import place
from anabranch.bootstrap.moments import Probe
from anabranch.bootstrap.resampling import drawer_for


def joint_points(case: Case, fields: np.ndarray, probes: Mapping[int, Probe], gain: float) -> np.ndarray:
    """(members, 1 + joint, 2): each member and then its realizations, with the field at the origin.

    `fields` is (2, steps, ny, nx).
    """
    assert case.reference is not None
    members, count = case.reference.members, case.settings.joint
    columns, present = [], np.zeros(members, bool)
    for step, probe in probes.items():
        field, rows = fields[:, step], np.zeros((members, 1 + count, 2 * len(probe.nodes)), np.float32)
        for member in range(members):
            values = case.read_reference(step, member)
            if not np.isfinite(values).all(axis=0).any():
                continue
            present[member] = True
            drawer = drawer_for(decompose_on(case.surface, values), case.settings)
            # Each member has draws of its own, or all the clouds would have one shape.
            for row, draw in enumerate(range(member * count, (member + 1) * count), 1):
                rows[member, row] = gain * probe(drawer.deviations(range(draw, draw + 1)))[0]
            rows[member] += np.nan_to_num(probe((values - field)[None]))
        columns.append(rows)
    samples = np.concatenate(columns, axis=2)[present]
    points = np.full((members, 1 + count, 2), np.nan, np.float32)
    points[present] = place(samples.reshape(-1, samples.shape[2])).reshape(-1, 1 + count, 2)
    return points
