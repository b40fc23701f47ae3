"""A long table of a fleet has its wide form's incidents, by every road."""

import json

import msgspec
import numpy as np

from testbed.faults import as_csv
from testbed.service import Service, anabranch
from testbed.telemetry import fleet, long_form, read, steady

TOLD = ("key", "kind", "start_time", "end_time", "score", "alert", "variables", "sentence")


def test_run_http_and_a_topic_agree_with_the_wide_form(tmp_path, broker):
    values = steady(700, 4)
    values[500:560, 1, 0] += 12
    values[600:, 2] = np.nan
    long = long_form(fleet(values), "metric")
    wide = msgspec.to_builtins(list(read(tmp_path / "wide", fleet(values)).incidents()))
    (tmp_path / "long.csv").write_bytes(as_csv(long, header=True))
    assert anabranch("run", tmp_path / "long.csv", "--out", tmp_path / "out").returncode == 0
    roads = [json.loads((tmp_path / "out" / "incidents.json").read_text())]
    broker.produce(topic := broker.topic(), list(map(msgspec.json.encode, long.to_pylist())))
    with Service(tmp_path / "service") as service:
        for start in range(0, len(long), 333):
            body = as_csv(long.slice(start, 333), header=True)
            service.http.post("/streams/http/records", content=body).raise_for_status()
        source = f"kafka://{broker.hosts}/{topic}"
        assert anabranch("feed", source, "--stream", "topic", "--url", service.url, "--wait").returncode == 0
        for stream in ("http", "topic"):
            service.http.post(f"/streams/{stream}/flush")
            assert service.settled(stream)["rows"] == len(long)
            roads.append(service.http.get(f"/streams/{stream}/incidents").json()["items"])
        assert [key["key"] for key in service.http.get("/streams/topic/keys").json()["keys"][:2]] == [
            "d2",
            "d1",
        ]
    assert [incident["key"] for incident in wide] == ["d1", "d2"]
    for incidents in roads:
        told = [
            [incident[name] for name in TOLD] for incident in sorted(incidents, key=lambda one: one["id"])
        ]
        assert told == [[incident[name] for name in TOLD] for incident in wide]
