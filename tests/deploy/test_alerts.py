"""From a stream's events to a receiver's door."""

import json
import threading
import time
from email.utils import formatdate

import httpx
import pytest

from anabranch_connectors.bus.redis_streams import RedisBus
from anabranch_connectors.bus.sender import Sender
from anabranch_connectors.config.alerts import AlertSettings
from anabranch_connectors.config.stream import StreamConfig
from anabranch_connectors.notifying.webhooks import signature
from anabranch_connectors.queries.streams import stream_view
from anabranch_connectors.store.bookmarks import Bookmarks
from anabranch_connectors.store.incidents import Mute
from anabranch_service.alerts import outbox as delivery
from anabranch_service.alerts.outbox import Outbox, alert_counts
from anabranch_service.alerts.raising import Alerts
from anabranch_service.alerts.targets import targets_of
from anabranch_service.hosting.settings import Settings
from anabranch_service.processing import journal
from anabranch_service.processing.redis_loop import RedisLoop
from testbed.faults import as_csv
from testbed.offline import SIZE, batch, machine, plant
from testbed.receiver import SECRET, receiver
from testbed.service import Service
from testbed.waiting import wait_for

CALM = plant(19)


def outbox_of(store, *webhooks):
    return Outbox(store.redis, targets_of(Settings(webhook=list(webhooks), webhook_secret=SECRET)))


class Watched:
    """A stream, whose alerts are looked at by a new relay each time, as after a crash."""

    URL = "http://127.0.0.1/never-called"

    def __init__(self, store, **alerts):
        config = StreamConfig(group_size=SIZE, alerts=AlertSettings(**alerts))
        self.store, self.info, self.loop = store, store.ensure("plant", config), RedisLoop(store, "one")
        self.view, self._sent = stream_view(store, "plant"), 0

    def send(self, records, rise=0):
        table = machine(records, self._sent, rise)
        Sender(self.store, RedisBus(self.store.redis)).send(self.info, batch(table), f"part-{self._sent}")
        self._sent += records
        wait_for(lambda: any(self.loop.step() or not self.view.status().queued for _ in range(5)), "work")
        return self

    def alerts(self):
        relay = Alerts(outbox_of(self.store, self.URL), "https://plant.example/")
        while relay.visit(self.view, Bookmarks(self.store, self.info)):
            pass
        queued = self.store.redis.lpop(delivery._key(self.URL), 10_000) or []
        return [json.loads(alert)["body"] for alert in queued]

    def told(self):
        return [(alert["type"], alert["incident"]["id"]) for alert in self.alerts()]

    def shift(self, rise=10):
        return self.send(130, rise)

    def calm(self):
        return self.send(3_000)

    def mute(self, **mute):
        self.store.storage(self.info).mute(Mute(id="0", until=time.time() + 600, **mute))
        return self


def move_clock(monkeypatch, seconds):
    later = time.time() + seconds
    monkeypatch.setattr(time, "time", lambda: later)


def test_the_signature_is_that_of_the_standard_webhooks_example():
    signed = signature(
        "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw",
        "msg_p5jXN8AQM9LWM0D4loKWxJek",
        1614265330,
        b'{"test": 2432232314}',
    )
    assert signed == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


def test_an_incident_is_told_once_before_its_group_closes_and_again_when_it_clears(store):
    watched = Watched(store).calm().shift()
    (alert,) = watched.alerts()
    assert (alert["type"], alert["group"], watched.view.status().groups) == ("incident", 15, 15)
    assert (alert["incident"]["first_row"], alert["incident"]["variables"]) == (3_000, ["pressure"])
    assert "pressure" in alert["sentence"]
    assert alert["link"] == "https://plant.example/streams/plant?incident=0"
    assert watched.shift().alerts() == []
    assert watched.calm().told() == [("cleared", 0)]


def test_incidents_that_end_before_anyone_looks_are_all_told(store, monkeypatch):
    monkeypatch.setattr(journal, "KEPT_EVENTS", 2)
    watched = Watched(store).calm().shift().calm().shift().calm()
    assert watched.told() == [("incident", 0), ("cleared", 0), ("incident", 1), ("cleared", 1)]


def test_an_incident_that_gets_much_worse_is_told_again(store):
    assert Watched(store).calm().shift().shift(500).told() == [("incident", 0), ("worse", 0)]


def test_an_incident_within_the_cool_down_is_told_when_that_ends(store, monkeypatch):
    watched = Watched(store, cool_down=300).calm().shift().calm()
    assert watched.told() == [("incident", 0), ("cleared", 0)]
    assert watched.shift().alerts() == []
    move_clock(monkeypatch, 301)
    assert watched.told() == [("incident", 1)]


@pytest.mark.parametrize("quiet", [{"enabled": False}, {"min_score": 1.0}])
def test_what_is_switched_off_or_scores_too_low_raises_nothing(store, quiet):
    watched = Watched(store, **quiet).calm().shift().calm()
    assert (watched.view.status().alerts, watched.alerts()) == (1, [])


def test_a_mute_holds_back_what_ends_within_it_and_what_outlasts_it_is_told_then(store, monkeypatch):
    watched = Watched(store).calm().mute().shift().calm().shift()
    assert (watched.alerts(), watched.view.incident(1).muted) == ([], True)
    move_clock(monkeypatch, 601)
    (alert,) = watched.alerts()
    assert (alert["type"], alert["incident"]["id"], alert["held_back"]) == ("incident", 1, 1)


@pytest.mark.parametrize("elsewhere", [{"variables": ["flow"]}, {"key": "pump 2"}, {"start": 2e10}])
def test_a_mute_of_other_variables_keys_or_times_holds_back_nothing(store, elsewhere):
    assert Watched(store).calm().mute(**elsewhere).shift().told() == [("incident", 0)]


def test_a_webhook_is_retried_in_order_and_an_alert_that_it_refuses_holds_up_no_other(store, monkeypatch):
    monkeypatch.setattr(delivery, "_FIRST_PAUSE", 0.001)
    statuses = [500, 503, 200, *[400] * delivery.MOST_REFUSALS, 200]
    with receiver(iter(statuses).__next__) as (url, calls):
        outbox, stopping = outbox_of(store, url), threading.Event()
        with outbox.adding("plant", [(name, b"{}") for name in "abc"]):
            threading.Thread(
                target=outbox.deliver, args=(*outbox.targets, stopping, lambda _: None), daemon=True
            ).start()
        wait_for(lambda: alert_counts(store.redis)["delivered"] == 2, "the deliveries")
        stopping.set()
    assert (
        "".join(headers["webhook-id"] for _, headers, _ in calls)
        == "aaa" + "b" * delivery.MOST_REFUSALS + "c"
    )
    assert alert_counts(store.redis)["abandoned"] == 1


def test_each_target_gets_the_streams_that_it_names(store):
    urls = [f"http://127.0.0.1/{name}?a=b" for name in ("plants", "boiler", "all")]
    outbox = outbox_of(store, f"plant-*={urls[0]}", f"boiler,x={urls[1]}", urls[2], f"pump={urls[0]}")
    for stream in ("plant-1", "boiler", "pump", "other"):
        with outbox.adding(stream, [(stream, b"{}")]):
            pass
    queued = [
        [json.loads(one)["id"] for one in store.redis.lrange(delivery._key(url), 0, -1)] for url in urls
    ]
    assert queued == [["plant-1", "pump"], ["boiler"], ["plant-1", "boiler", "pump", "other"]]


@pytest.mark.parametrize("as_date", [False, True])
def test_a_webhook_is_not_called_again_before_its_retry_after(store, as_date):
    class Stopping(threading.Event):
        def wait(self, seconds):
            self.asked = seconds
            self.set()

    header = formatdate(time.time() + 900, usegmt=True) if as_date else "900"
    with receiver(lambda: 429, {"Retry-After": header}) as (url, _):
        outbox, stopping = outbox_of(store, url), Stopping()
        with outbox.adding("plant", [("a", b"{}")]):
            pass
        outbox.deliver(*outbox.targets, stopping, lambda _: None)
    assert 800 < stopping.asked <= 900


def test_a_silent_feed_reaches_a_webhook_that_was_down_and_health_says_so_meanwhile(tmp_path):
    status = [503]
    with (
        receiver(lambda: status[0]) as (url, calls),
        Service(
            tmp_path, "--webhook", url, "--log-format", "json", env={"ANABRANCH_WEBHOOK_SECRET": SECRET}
        ) as service,
    ):
        service.http.put("/streams/plant", json={"silent_after": 0.5})
        service.http.post("/streams/plant/records", content=as_csv(CALM[:5], header=True))
        trouble = ["Trouble with webhook 1 (127.0.0.1): status 503"]
        wait_for(
            lambda: service.http.get(f"{service.url}/healthz").json()["problems"] == trouble, "health", 120
        )
        service.children()["relay"].kill()
        status[0] = 200
        service.http.put("/streams/plant", json={"silent_after": 3_600})
        service.http.post("/streams/plant/records", content=as_csv(CALM[5:10], header=True))
        wait_for(lambda: b'"resumed"' in calls[-1][2], "the second alert", 120)
        alerts = [json.loads(body) for answer, _, body in calls if answer == 200]
        assert list({alert["id"]: alert["type"] for alert in alerts}.values()) == ["silent", "resumed"]
        assert httpx.get(alerts[0]["link"], timeout=60, trust_env=False).status_code == 200
    for _, headers, body in calls:
        assert headers["webhook-signature"] == signature(
            SECRET, headers["webhook-id"], int(headers["webhook-timestamp"]), body
        )
    entries = [json.loads(line) for line in service.log.read_text().splitlines() if line.startswith("{")]
    assert {"level": "warning", "process": "relay", "cause": "status 503"}.items() <= entries[0].items()
    assert "secret-path" not in service.log.read_text()
