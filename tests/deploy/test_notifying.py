"""Alerts for people. Slack and PagerDuty are stand-ins on loopback, which Apprise's own plugins call."""

import json
import re
from pathlib import Path

import msgspec
import pytest
from apprise.plugins import pagerduty, slack
from standardwebhooks import Webhook

from anabranch import InputError
from anabranch_connectors.store.incidents import StoredIncident
from anabranch_service.alerts.message import Alert
from anabranch_service.alerts.targets import targets_of
from anabranch_service.hosting.settings import load_settings
from testbed.faults import as_csv
from testbed.offline import machine
from testbed.receiver import SECRET, receiver
from testbed.service import Service, anabranch
from testbed.waiting import wait_for

MANUAL = Path(__file__).parents[2] / "docs" / "alerts.md"


def send(url, folder, kind="incident", number=4, sentence="pressure rose to 60, from a usual 47 to 53."):
    rows = dict.fromkeys(("first_row", "raised_row", "peak_row", "last_row"), 0)
    incident = StoredIncident(id=number, key="pump 2", kind="level", start_time=1_772_352_000, **rows)
    link = f"https://example.org/streams/plant?incident={number}"
    alert = Alert(
        id=f"9f1c-{kind}-{number}",
        type=kind,
        stream="plant",
        time=1_772_352_060,
        sentence=sentence,
        link=link,
        group=0,
        incident=incident,
    )
    (target,) = targets_of(load_settings(notify=[url], data_dir=folder))
    return target.send(alert.id, msgspec.json.encode(alert))


def test_an_incidents_end_resolves_its_own_page_in_pagerduty(tmp_path, monkeypatch):
    with receiver(lambda: 202) as (url, calls):
        monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, pagerduty.PagerDutyRegion.US, url)
        for turn in (("incident", 4), ("incident", 5), ("worse", 4), ("cleared", 4)):
            assert send("pagerduty://routing-key@api-key", tmp_path, *turn) is None
    events = [json.loads(body) for *_, body in calls]
    assert [(event["event_action"], event["dedup_key"]) for event in events] == [
        ("trigger", "9f1c-4"),
        ("trigger", "9f1c-5"),
        ("trigger", "9f1c-4"),
        ("resolve", "9f1c-4"),
    ]
    # What the Events API v2 requires of a trigger.
    payload = events[0]["payload"]
    assert (events[0]["routing_key"], payload["severity"], bool(payload["source"])) == (
        "routing-key",
        "critical",
        True,
    )
    assert payload["summary"].splitlines() == [
        "plant, pump 2: incident 4",
        "pressure rose to 60, from a usual 47 to 53.",
        "Since 1 Mar 2026 08:00:00 UTC",
        "https://example.org/streams/plant?incident=4",
    ]


def test_a_name_from_the_data_is_no_mention_in_slack(tmp_path, monkeypatch):
    with receiver(lambda: 200, body=b"ok") as (url, calls):
        monkeypatch.setattr(slack.NotifySlack, "webhook_url", url)
        hook = "slack://T00000000/B00000000/XXXXXXXXXXXXXXXXXXXXXXXX"
        assert send(hook, tmp_path, sentence="<!channel> rose.") is None
    ((*_, body),) = calls
    assert b"&lt;!channel&gt; rose." in body
    assert b"<!channel>" not in body


@pytest.mark.parametrize(("status", "refused"), [(400, True), (503, False)])
def test_a_failure_names_the_status_and_not_the_url(tmp_path, status, refused):
    with receiver(lambda: status) as (url, _):
        assert send(url.replace("http", "json"), tmp_path) == (f"status {status}", refused, 0)


def test_the_test_alert_verifies_with_the_library_and_with_the_manuals_example(tmp_path):
    with receiver() as (url, calls), receiver(lambda: 500) as (broken, _):
        targets = "--webhook", url, "--notify", broken.replace("http", "json"), "--data-dir", tmp_path
        done = anabranch("test-alert", *targets, env={"ANABRANCH_WEBHOOK_SECRET": SECRET})
    assert (done.returncode, done.stderr) == (1, "")
    assert done.stdout == "webhook 1 (127.0.0.1): delivered\nnotification 1 (JSON): failed, status 500\n"
    example = {}
    exec(re.search(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1], example)
    assert [Webhook(SECRET).verify(body, dict(headers))["type"] for _, headers, body in calls] == [
        "incident",
        "cleared",
    ]
    assert all(example["is_genuine"](SECRET, headers, body) for _, headers, body in calls)


@pytest.mark.parametrize("secret", ["a plain secret", "00ff00ff", "whsec_", "whsec_!!!!"])
def test_a_secret_that_the_standards_libraries_would_read_otherwise_is_refused(secret):
    with pytest.raises(InputError, match="whsec_ and then a key in base64"):
        load_settings(webhook=["http://127.0.0.1/hook"], webhook_secret=secret)


def test_a_url_that_apprise_cannot_use_is_refused_and_not_repeated(tmp_path):
    refused = anabranch("serve", "--port", 0, "--data-dir", tmp_path, "--notify", "nowhere://the-key")
    assert (refused.returncode, "--notify" in refused.stderr) == (2, True)
    assert "the-key" not in refused.stderr


def test_an_incident_reaches_a_notification_service_that_failed_at_first(tmp_path):
    statuses = iter([503])
    with (
        receiver(lambda: next(statuses, 200)) as (url, calls),
        Service(
            tmp_path, "--notify", "plant=" + url.replace("http", "json"), "--log-level", "debug"
        ) as service,
    ):
        service.http.post("/streams/plant/records", content=as_csv(machine(3_000), header=True))
        service.http.post("/streams/plant/records", content=as_csv(machine(20, 3_000, 10), header=True))
        wait_for(lambda: calls and calls[-1][0] == 200, "the alert", 180)
        said = "".join(service.http.get(service.url + path).text for path in ("/healthz", "/metrics", "/"))
    message = json.loads(calls[-1][2])
    assert (message["title"], message["type"]) == ("plant: incident 0", "failure")
    assert "pressure" in message["message"]
    assert "secret-path" not in said + service.log.read_text()
