import pytest

from anabranch_connectors.kafka.cluster import KafkaCluster
from testbed.kafka import Broker
from tests.service.conftest import kernels, name, redis_url, store  # noqa: F401


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture
def cluster(broker):
    return KafkaCluster(broker.hosts)
