"""What graphs and blame are drawn from."""

import numpy as np
import pytest

from anabranch import SubspaceStream
from anabranch.stream.explain import neighbourhood_graph, scaled, space_points
from testbed.data import blobs


def test_a_gap_is_taken_from_the_most_similar_whole_record_so_its_record_is_drawn_in_its_cluster():
    random = np.random.default_rng(0)
    values = blobs(random, 240, 6, clusters=3, spread=40)
    values[np.arange(30), random.integers(6, size=30)] = np.nan
    result = SubspaceStream().update(values)
    points, at_median = space_points(values, result.profile), scaled(values, result.profile)
    for row in range(30):
        known = np.isfinite(values[row])
        donor = 30 + np.linalg.norm((at_median[30:] - at_median[row])[:, known], axis=1).argmin()
        assert points[row].tolist() == np.where(known, at_median[row], at_median[donor]).tolist()
        assert result.labels[row] == result.labels[donor] >= 0
    assert np.array_equal(points[30:], at_median[30:])


@pytest.mark.parametrize(("records", "variables"), [(300, 2), (300, 20), (300, 400), (5, 100)])
def test_a_graph_lies_on_the_two_principal_axes(records, variables):
    points = blobs(np.random.default_rng(0), records, variables).astype(np.float32)
    graph = neighbourhood_graph(points, np.zeros(records, np.int32), 1.0)
    left, spreads, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    assert np.allclose(np.abs(graph.xy), np.abs(left[:, :2] * spreads[:2]), atol=1e-3 * spreads[0])
