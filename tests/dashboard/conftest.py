import pytest

from anabranch.stream.engine import warm_up
from anabranch_connectors.client import Client
from testbed.plant import plant
from testbed.service import Service


@pytest.fixture(scope="session")
def kernels():
    """Compiled once, so that the processes that the tests start find them cached."""
    warm_up()


@pytest.fixture(scope="module")
def service(tmp_path_factory, kernels):
    """Its stream "plant" has three windows."""
    with Service(tmp_path_factory.mktemp("service")) as service:
        with Client(service.url) as client:
            client.send("plant", next(plant(100)))
        yield service
    assert "Traceback" not in service.log.read_text()


@pytest.fixture
def client(service):
    with Client(service.url) as client:
        yield client
