"""The defaults on public data."""

import numpy as np
import pytest

from anabranch import SubspaceStream
from testbed.data import KDD99, kdd99
from testbed.kdd99_quality import quality
from testbed.needs import real_data


def test_kdd99_meets_every_bar_at_once():
    real_data(KDD99)
    found = quality(*kdd99())
    bars = {
        "purity": 0.98,
        "group_ari": 0.48,
        "stream_ari": 0.9,
        "recall": 0.95,
        "precision": 0.75,
        "root_escalations": 35,
    }
    assert {name: found[name] for name, bar in bars.items() if found[name] < bar} == {}


@pytest.mark.parametrize("fault", ["d01_te.dat", "d06_te.dat"])
def test_a_tennessee_eastman_fault_is_named_from_its_start_to_the_end(fault):
    stream = SubspaceStream()
    for group in np.split(np.loadtxt(real_data("streams/d00_te.dat")), 6):
        stream.learn_baseline(group)
    for group in np.split(np.loadtxt(real_data(f"streams/{fault}")), 6):
        stream.update(group)
    top = stream.findings[0]
    assert (top.kind, top.first_group, top.last_group, top.active) == ("shift", 1, 5, True)
    assert {0, 43} <= set(top.variables)  # the A feed and its valve
    assert min(finding.first_group for finding in stream.findings) == 1
