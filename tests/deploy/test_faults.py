"""One fault of each kind, in both modes. The benchmark `long_faults` runs a thousand, and times them."""

import pytest

from testbed.faults import EmbeddedFaultRun
from testbed.kafka import Broker
from testbed.kafka_faults import KafkaFaultRun


@pytest.mark.timeout(900)
def test_on_three_brokers_no_fault_changes_a_result(tmp_path):
    with Broker(tmp_path / "kafka", count=3) as broker, KafkaFaultRun(tmp_path, 0, broker) as run:
        run.run(len(run.faults))
        assert run.differences() == {
            "stored-source": [],
            "fed-topic": [],
            "file": [],
            "requests": [],
            "long": [],
            "fleet": [],
            "jobs": [],
        }
    assert run.alerts


@pytest.mark.timeout(600)
def test_embedded_no_fault_changes_a_result(tmp_path):
    with EmbeddedFaultRun(tmp_path, 0) as run:
        run.run(len(run.faults))
        assert run.differences() == {"file": [], "requests": [], "long": [], "fleet": [], "jobs": []}
