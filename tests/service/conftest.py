import uuid

import pytest

from anabranch_connectors.store.redis_store import Store
from testbed.service import Service, redis_server


@pytest.fixture(scope="session", autouse=True)
def kernels():
    """Compiled here once, so that the processes that the tests start find them cached."""
    from anabranch.stream.engine import warm_up

    warm_up()


@pytest.fixture(scope="module")
def redis_url(tmp_path_factory):
    with redis_server(tmp_path_factory.mktemp("redis"), "--appendfsync", "no") as url:
        yield url


@pytest.fixture
def store(redis_url, tmp_path):
    store = Store(redis_url, tmp_path)
    store.redis.flushall()
    yield store
    store.redis.close()


@pytest.fixture(scope="package")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("service"), "--max-body", "20MB") as service:
        yield service
    assert "Traceback" not in service.log.read_text()


@pytest.fixture
def name():
    return f"s{uuid.uuid4().hex[:8]}"
