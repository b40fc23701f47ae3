"""One fault of each kind, in both modes. The benchmark `long_faults` runs a hundred, and times them."""

from testbed.faults import EmbeddedFaultRun, KafkaFaultRun


def test_on_kafka_no_fault_changes_a_result(broker, tmp_path):
    with KafkaFaultRun(tmp_path, 0, broker) as run:
        run.run(len(run.FAULTS))
        assert run.differences() == {"stored-source": [], "fed-topic": [], "file": [], "requests": []}


def test_embedded_no_fault_changes_a_result(tmp_path):
    with EmbeddedFaultRun(tmp_path, 0) as run:
        run.run(len(run.FAULTS))
        assert run.differences() == {"file": [], "requests": []}
