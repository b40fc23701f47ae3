"""Incidents through `run`, the API, the commands and the client, and what users can say of them."""

import json

import pandas as pd
import pyarrow as pa
import pytest

from anabranch_connectors.client import Client
from anabranch_service.processing import incident_log
from testbed.offline import Offline, batch, machine
from testbed.service import anabranch

CALM = 3_000


def story(*rises):
    """Calm, and 150 records at each rise, with calm after each but the last."""
    parts, start = [], 0
    for rise in rises:
        parts += [machine(CALM, start), machine(150, start + CALM, rise)]
        start += CALM + 150
    return pa.concat_tables(parts)


@pytest.fixture
def client(service):
    with Client(service.url) as client:
        yield client


def test_run_and_the_service_report_the_same_incidents(tmp_path, service, client, name):
    table = story(10, -10)
    table.to_pandas().to_parquet(tmp_path / "in.parquet")
    printed = anabranch("run", tmp_path / "in.parquet", "--out", tmp_path, "--group-size", 200).stdout
    incidents = json.loads((tmp_path / "incidents.json").read_text())
    assert [(one["first_row"], one["open"], one["alert"]) for one in incidents] == [
        (3_000, False, True),
        (6_150, True, True),
    ]
    assert all(one["sentence"] in printed for one in incidents)
    surprise = pd.read_parquet(tmp_path / "labels.parquet").surprise
    assert surprise[3_000:3_150].median() > surprise[1_000:3_000].max()

    client.send(name, table, flush=True, group_size=200)
    assert json.loads(anabranch("incidents", name, "--json", "--url", service.url).stdout) == incidents
    assert incidents[0]["sentence"] in anabranch("incidents", name, "--url", service.url).stdout
    assert incidents[0]["sentence"] in anabranch("findings", name, "--url", service.url).stdout
    assert client.incidents(name, open=True).id.tolist() == [1]
    assert client.group(name, 15).surprise.tolist() == surprise[3_000:3_200].tolist()
    metrics = service.http.get(f"{service.url}/metrics").text
    assert f'anabranch_open_incidents{{stream="{name}"}} 1.0' in metrics
    assert f'anabranch_incidents_total{{stream="{name}"}} 2.0' in metrics
    assert f'anabranch_surprise{{stream="{name}"}}' in metrics
    events = service.http.get(f"/streams/{name}/events", params={"after": 0, "follow": False}).text
    assert events.count("event: incident\n") == 3


def test_incidents_are_paged_in_both_orders_and_their_findings_show_their_records(service, client, name):
    client.send(name, story(10, -10, 20), flush=True, group_size=200)
    for newest, ids in ((False, [0, 1, 2]), (True, [2, 1, 0])):
        found, more = [], {}
        while more.get("cursor", "") is not None:
            page = service.http.get(
                f"/streams/{name}/incidents", params={"limit": 1, "newest": newest, **more}
            ).json()
            found, more = found + page["items"], {"cursor": page["next"]}
        assert [one["id"] for one in found] == ids
    for incident in found:
        finding = service.http.get(f"/streams/{name}/findings/{incident['findings'][0]}").json()
        assert (finding["kind"], finding["incident"]) == ("shift", incident["id"])
        assert finding["first_group"] == incident["first_row"] // 200
        assert incident["first_row"] in [record["row"] for record in finding["records"]]
    assert service.http.get(f"/streams/{name}/incidents/3").status_code == 404


@pytest.mark.parametrize("by", ["verdict", "muting its finding"])
def test_a_false_alarm_quiets_its_like_but_not_a_much_larger_one(service, client, name, by):
    table = story(10, 9, 2_000)
    client.send(name, table[:4_000])
    if by == "verdict":
        client.verdict(name, 0, "false_alarm", "a flush of the line")
        assert client.incidents(name).note[0] == "a flush of the line"
    else:
        service.http.put(f"/streams/{name}/findings/{client.incidents(name).findings[0][0]}/mute")
    client.send(name, table[4_000:], flush=True)
    incidents = client.incidents(name)
    assert (incidents.alert.tolist(), incidents.verdict[0]) == ([True, False, True], "false_alarm")
    assert 2 in client.findings(name, kind="shift").incident.tolist()


def test_a_verdict_can_be_taken_back_and_a_bad_one_is_refused(service, client, name):
    table = story(10, 9)
    client.send(name, table[:4_000])
    client.verdict(name, 0, "false_alarm", "unsure")
    taken_back = service.http.put(f"/streams/{name}/incidents/0/verdict", json={"verdict": None}).json()
    assert (taken_back["verdict"], taken_back["note"]) == (None, "unsure")
    assert (
        service.http.put(f"/streams/{name}/incidents/0/verdict", json={"verdict": "meh"}).status_code == 422
    )
    client.send(name, table[4_000:])
    assert client.incidents(name).alert.tolist() == [True, True]


def test_accepting_takes_the_level_that_was_seen_and_not_what_comes_next(service, client, name):
    client.send(name, story(10))
    assert service.http.post(f"/streams/{name}/incidents/0/accept").status_code == 202
    client.send(name, machine(100, 3_150, 10))
    assert client.incidents(name).open.tolist() == [False]
    client.send(name, machine(100, 3_250, 40))
    assert client.incidents(name)[["first_row", "alert"]].values.tolist() == [[3_000, True], [3_250, True]]


def test_an_acceptance_can_be_undone(service, client, name):
    client.send(name, story(10))
    route = f"/streams/{name}/incidents/0/accept"
    service.http.post(route)
    client.verdict(name, 0, "real")
    client.send(name, machine(100, 3_150, 10))
    assert client.incidents(name)[["open", "accepted"]].values.tolist() == [[False, True]]
    assert service.http.delete(route).status_code == 202
    client.send(name, machine(100, 3_250, 10))
    found = client.incidents(name)[["open", "accepted", "alert"]]
    assert found.values.tolist() == [[False, False, True], [True, False, True]]


def test_a_mute_is_listed_and_marks_what_it_covers_until_it_is_ended(service, client, name):
    client.send(name, story(10))
    mute = client.mute(name, 600, variables=["pressure"], note="new valve")
    assert service.http.get(f"/streams/{name}/mutes").json()["items"] == [mute]
    assert client.incidents(name).muted.tolist() == [True]
    assert service.http.delete(f"/streams/{name}/mutes/{mute['id']}").status_code == 204
    assert client.incidents(name).muted.tolist() == [False]


def test_history_is_bounded_but_an_open_incident_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(incident_log, "KEPT_INCIDENTS", 1)
    monkeypatch.setattr(incident_log, "KEPT_FINDINGS", 1)
    view = Offline(tmp_path).add(batch(story(10, -10, 20, -20)))
    assert [(one.id, one.open) for one in view.incidents()] == [(2, False), (3, True)]
    assert sorted(finding.incident for finding in view.findings(kind="shift")) == [2, 3]
    assert (view.status().incidents, view.status().open_incidents) == (4, 1)
