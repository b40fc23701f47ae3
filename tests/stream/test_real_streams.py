"""The defaults on public data."""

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
