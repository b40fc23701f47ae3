import pytest

from anabranch_connectors.kafka.cluster import NO_ID, KafkaCluster
from testbed.kafka import Broker
from tests.service.conftest import kernels, name, redis_url, store  # noqa: F401


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture(params=["with ids", "without ids"])
def topic_ids(request, monkeypatch):
    """Brokers before Kafka 2.8 give every topic the same id."""
    describe = KafkaCluster.topic

    def without_id(*arguments):
        return (topic := describe(*arguments)) and topic._replace(id=NO_ID)

    if request.param == "without ids":
        monkeypatch.setattr(KafkaCluster, "topic", without_id)


@pytest.fixture
def cluster(broker):
    return KafkaCluster(broker.hosts)
