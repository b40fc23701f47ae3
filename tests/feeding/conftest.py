import uuid

import pytest

from anabranch_connectors.client import Client
from anabranch_service.cli import main
from testbed.service import Service


@pytest.fixture(scope="package")
def service(tmp_path_factory):
    from anabranch.stream.engine import warm_up

    warm_up()  # compiled here once, so that the service finds the kernels cached
    with Service(tmp_path_factory.mktemp("service")) as service:
        yield service
    assert "Traceback" not in service.log.read_text()


@pytest.fixture
def client(service):
    with Client(service.url) as client:
        yield client


@pytest.fixture
def name():
    return f"s{uuid.uuid4().hex[:8]}"


@pytest.fixture
def command(capsys):
    """Runs the command line in this process, and returns what it printed."""

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        printed = capsys.readouterr()
        assert stop.value.code == status, printed
        return printed.err + printed.out

    return run


@pytest.fixture
def feed(command, service, name):
    def run(*arguments, status=0):
        return command("feed", *arguments, "--stream", name, "--url", service.url, "--wait", status=status)

    return run
