"""From a stream's events to a receiver's door."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import numpy as np
import pytest

from anabranch_connectors.bus.redis_streams import RedisBus
from anabranch_connectors.bus.sender import Sender
from anabranch_connectors.config.alerts import AlertSettings
from anabranch_connectors.config.stream import StreamConfig
from anabranch_connectors.queries.streams import stream_view
from anabranch_connectors.store.bookmarks import Bookmarks
from anabranch_connectors.webhooks import signature
from anabranch_service.alerts import outbox as delivery
from anabranch_service.alerts import raising as alerting
from anabranch_service.alerts.outbox import Outbox, alert_counts
from anabranch_service.alerts.raising import Alerts
from anabranch_service.alerts.surge import SurgeWatch
from anabranch_service.processing import journal
from anabranch_service.processing.redis_loop import RedisLoop
from testbed.faults import as_csv
from testbed.offline import SIZE, VARIABLES, batch, plant
from testbed.service import Service
from testbed.waiting import wait_for

SECRET = "a-signing-secret"
CALM = plant(19)


@contextmanager
def receiver(answer=lambda: 204):
    """Yields its URL, and the list of the (status, headers, body) of each call."""
    calls = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status = answer()
            calls.append((status, self.headers, self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/hooks/secret-path", calls
        server.shutdown()


class Watched:
    """A stream, whose alerts are looked at by a new relay each time, as after a crash."""

    URL = "http://127.0.0.1/never-called"

    def __init__(self, store, **alerts):
        config = StreamConfig(group_size=SIZE, alerts=AlertSettings(**{"min_score": 0.3, **alerts}))
        self.store, self.info, self.loop = store, store.ensure("plant", config), RedisLoop(store, "one")
        self._sendings = 0

    def send(self, table):
        self._sendings += 1
        Sender(self.store, RedisBus(self.store.redis)).send(self.info, batch(table), f"part-{self._sendings}")
        wait_for(
            lambda: any(
                self.loop.step() or not stream_view(self.store, "plant").status().queued for _ in range(5)
            ),
            "work",
        )
        return self

    def alerts(self, about=None):
        relay = Alerts(Outbox(self.store.redis, [self.URL], SECRET), "https://plant.example/")
        while relay.visit(stream_view(self.store, "plant"), Bookmarks(self.store, self.info)):
            pass
        letters = self.store.redis.lpop(delivery._key(self.URL), 10_000) or []
        found = [json.loads(letter)["body"] for letter in letters]
        return [alert for alert in found if about in (None, (alert["finding"] or {}).get("kind"))]

    def shift(self):
        return self.send(humid(CALM[: 8 * SIZE]))

    def calm(self):
        return self.send(CALM)


def humid(table):
    return table.set_column(VARIABLES.index("humidity"), "humidity", [table["humidity"].to_numpy() + 300])


def test_the_signature_is_that_of_the_standard_webhooks_example():
    signed = signature(
        "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw",
        "msg_p5jXN8AQM9LWM0D4loKWxJek",
        1614265330,
        b'{"test": 2432232314}',
    )
    assert signed == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


def test_a_shift_is_told_once_with_its_sentence_and_link_and_again_when_it_clears(store):
    watched = Watched(store).calm().calm().shift()
    (alert,) = watched.alerts("shift")
    assert (alert["type"], alert["group"], "humidity" in alert["sentence"]) == ("finding", 38, True)
    assert alert["link"] == f"https://plant.example/streams/plant?finding={alert['finding']['id']}"
    assert watched.shift().alerts("shift") == []
    (cleared,) = watched.calm().alerts("shift")
    assert (cleared["type"], cleared["finding"]["id"]) == ("cleared", alert["finding"]["id"])


def test_a_shift_that_returns_within_the_cool_down_is_told_when_that_ends(store, monkeypatch):
    watched = Watched(store).calm().calm().shift().calm()
    assert [alert["type"] for alert in watched.alerts("shift")] == ["finding", "cleared"]
    assert watched.calm().shift().alerts("shift") == []
    later = time.time() + 301
    monkeypatch.setattr(time, "time", lambda: later)
    (alert,) = watched.alerts("shift")
    assert (alert["type"], alert["finding"]["active"]) == ("finding", True)


@pytest.mark.parametrize("quiet", [{"enabled": False}, {"min_score": 1.0}, "muted"])
def test_what_is_switched_off_scores_too_low_or_is_muted_raises_nothing(store, quiet):
    watched = Watched(store, **({} if quiet == "muted" else quiet)).calm().calm().shift()
    (shift,) = stream_view(store, "plant").findings(kind="shift")
    store.mute("plant", shift.subject, quiet == "muted")
    assert watched.alerts("shift") == []


def test_a_crowd_of_findings_is_capped_and_the_rest_are_counted(store, monkeypatch):
    monkeypatch.setattr(alerting, "MOST_IN_COOL_DOWN", 1)
    watched = Watched(store, min_score=0).send(plant(110))
    told = [alert for alert in watched.alerts() if alert["type"] == "finding"]
    scores = [alert["finding"]["score"] for alert in told]
    assert scores == sorted(set(scores))
    held_back = Bookmarks(store, watched.info).get("alerts", alerting.Memory).held
    everything = {finding.id for finding in stream_view(store, "plant").findings(10_000)}
    assert {alert["finding"]["id"] for alert in told} | held_back.keys() == everything
    assert len(told) < len(everything) / 2


def test_a_finding_whose_event_has_left_the_log_is_still_told(store, monkeypatch):
    monkeypatch.setattr(journal, "KEPT_EVENTS", 2)
    watched = Watched(store).calm().calm()
    watched.alerts()
    watched.shift()
    for _ in range(3):
        watched.send(humid(CALM[:SIZE]))
    assert [alert["type"] for alert in watched.alerts("shift")] == ["finding"]


def test_an_outlier_surge_is_told(store):
    watched = Watched(store, min_score=1).calm()
    assert watched.alerts() == []
    columns, random = CALM[: 3 * SIZE].to_pandas(), np.random.default_rng(0)
    columns.iloc[::8, : len(VARIABLES)] += random.normal(0, 300, (3 * SIZE // 8, len(VARIABLES)))
    (alert,) = [
        each for each in watched.send(type(CALM).from_pandas(columns)).alerts() if each["type"] == "surge"
    ]
    assert (alert["group"] in (19, 20), alert["link"].endswith(f"?group={alert['group']}")) == (True, True)


@pytest.mark.parametrize(("size", "usual"), [(60, 0.01), (60, 0.1), (1_000, 0.002), (1_000, 0.1)])
def test_a_steady_share_of_outliers_is_no_surge_and_a_jump_is(size, usual):
    watch, random = SurgeWatch(), np.random.default_rng(0)
    assert not any(watch.update(size, count) is not None for count in random.binomial(size, usual, 3_000))
    assert any(watch.update(size, count) is not None for count in random.binomial(size, usual + 0.3, 12))


def test_a_webhook_is_retried_in_order_and_an_alert_that_it_refuses_holds_up_no_other(store, monkeypatch):
    monkeypatch.setattr(delivery, "_FIRST_PAUSE", 0.001)
    statuses = [500, 503, 200, *[400] * delivery.MOST_REFUSALS, 200]
    with receiver(iter(statuses).__next__) as (url, calls):
        outbox, stopping = Outbox(store.redis, [url], SECRET), threading.Event()
        with outbox.adding([(name, b"{}") for name in "abc"]):
            threading.Thread(target=outbox.deliver, args=(url, stopping, lambda _: None), daemon=True).start()
        wait_for(lambda: alert_counts(store.redis)["delivered"] == 2, "the deliveries")
        stopping.set()
    assert (
        "".join(headers["webhook-id"] for _, headers, _ in calls)
        == "aaa" + "b" * delivery.MOST_REFUSALS + "c"
    )
    assert alert_counts(store.redis)["abandoned"] == 1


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
