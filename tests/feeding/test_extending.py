"""A new source, a new format and a new setting are each written once."""

import json
from pathlib import Path

import pytest

from anabranch_connectors import registry
from anabranch_connectors.config.declaring import declared
from anabranch_connectors.config.stream import StreamConfig
from anabranch_service.cli import root_command
from testbed.service import Service
from tests.feeding.toy_source import waves

TWO_LINES = """
registry.FORMATS["toy"] = "tests.feeding.toy_format:TOY"
registry.SOURCES["waves:"] = "tests.feeding.toy_source:Waves"
"""


@pytest.fixture
def toys():
    exec(TWO_LINES)
    yield
    del registry.FORMATS["toy"], registry.SOURCES["waves:"]


@pytest.mark.usefixtures("toys", "service")
def test_a_toy_source_and_a_toy_format_are_read_by_run_and_over_http(command, tmp_path, monkeypatch):
    command("run", "waves:200", "--out", tmp_path / "out")
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert (summary["records"], summary["variables"]) == (200, ["flow", "level"])

    (tmp_path / "sitecustomize.py").write_text(f"from anabranch_connectors import registry{TWO_LINES}")
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{Path(__file__).parents[2]}")
    with Service(tmp_path) as service:
        for body, headers in ((b"TOY\n" + waves(50), {}), (waves(50), {"Content-Type": "text/x-toy"})):
            receipt = service.http.post("/streams/toy/records", content=body, headers=headers).json()
            assert (receipt["accepted"], receipt["variables"]) == (50, ["flow", "level"])
        assert "holds 300 records" in command(
            "feed", "waves:200", "--stream", "toy", "--url", service.url, "--wait"
        )


def test_each_declared_setting_is_an_option_a_parameter_and_stored(service, name):
    settings = {setting for setting, *_ in declared(StreamConfig)}
    assert {"label", "date_order", "group_size"} < settings
    for command in ("run", "feed"):
        assert settings < {option.name for option in root_command(command).commands[command].params}
    routes = service.http.get(f"{service.url}/openapi.json").json()["paths"]
    parameters = routes["/api/v1/streams/{name}/records"]["post"]["parameters"]
    assert settings < {parameter["name"] for parameter in parameters}
    assert settings < set(service.http.put(f"/streams/{name}").json()["settings"])
