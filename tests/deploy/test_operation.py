"""Health, settings and logs."""

import json
import subprocess
import sys
import time
from dataclasses import replace

import pytest

from anabranch import InputError
from anabranch_connectors.bus.redis_streams import RedisBus
from anabranch_connectors.bus.sender import Sender
from anabranch_connectors.queries.streams import statuses
from anabranch_service.health.checkup import Health, check, judge
from anabranch_service.hosting import heartbeats
from anabranch_service.hosting.heartbeats import Heartbeat, living
from anabranch_service.hosting.runtime import Runtime
from anabranch_service.hosting.settings import Settings, load_settings
from anabranch_service.processing.redis_loop import RedisLoop
from testbed.kafka import free_ports
from testbed.offline import batch, plant
from testbed.waiting import wait_for


def test_health_follows_the_work_and_not_the_processes(store, redis_url, monkeypatch):
    runtime = Runtime(Settings(redis=redis_url, data_dir=store.data_dir))
    assert (check(runtime).health.status, check(runtime).health.ready) == ("degraded", True)
    Sender(store, RedisBus(store.redis)).send(store.ensure("plant"), batch(plant(1)), "file")
    assert check(runtime).health.status == "failing"

    Heartbeat(store, "processor").beat()
    assert check(runtime).health.status == "ok"
    (waiting,), beats, now = statuses(store), living(store.redis), time.time()
    judge(stalled := Health(), [replace(waiting, lag=25)], beats, now)
    assert (stalled.status, "'plant' is stalled: 200 records wait" in stalled.problems[0]) == (
        "failing",
        True,
    )
    judge(slow := Health(), [replace(waiting, lag=90, updated=now - 1)], beats, now)
    assert (slow.status, slow.lag, "'plant' is behind" in slow.problems[0]) == ("degraded", 90, True)

    loop = RedisLoop(store, "one")
    wait_for(lambda: loop.step() or not check(runtime).health.queued, "the work")
    assert check(runtime).health == Health(processors=1, streams=1)
    elsewhere = Runtime(Settings(redis=redis_url, data_dir=store.data_dir / "elsewhere"))
    assert "has another data folder" in check(elsewhere).health.problems[0]
    monkeypatch.setattr(heartbeats, "ALIVE_SECONDS", -1)
    assert "No processor" in check(runtime).health.problems[0]


def test_health_names_a_server_that_is_down(redis_url, tmp_path):
    closed = f"127.0.0.1:{free_ports(1)[0]}"
    for servers, cause in (
        ({"redis": f"redis://{closed}"}, "Redis"),
        ({"redis": redis_url, "kafka": closed}, "Kafka"),
    ):
        runtime = Runtime(Settings(**servers, data_dir=tmp_path))
        health = check(runtime).health
        runtime.close()
        assert (health.status, health.ready, health.problems[0].startswith(cause)) == ("failing", False, True)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"host": "0.0.0.0"}, "needs a token"),
        ({"host": ""}, "needs a token"),
        ({"read_token": "hunter2-hunter2"}, "needs --token"),
        ({"token": "hunter2 and more"}, "no spaces"),
        ({"token": "hunter2"}, "12 to 1,000"),
        *(
            ({"redis": f"redis://:{word}@host:6379"}, "%2F")
            for word in ("hunter2/x", "hunter2#x", "hunter2?x")
        ),
        *(({"redis": f"redis://:{word}@host"}, "%2F") for word in ("12/hunter2", "#hunter2", "/hunter2=")),
        ({"webhook": ["https://example.org/hunter2"]}, "ANABRANCH_WEBHOOK_SECRET"),
        ({"webhook": ["file:///hunter2"], "webhook_secret": "s"}, "http://"),
        ({"webhook_secret": "whsec_hunter2!"}, "base64"),
        ({"kafka": "broker:9092"}, "needs --redis"),
        ({"kafka_option": ["hunter2"]}, "KEY=VALUE"),
    ],
)
def test_unsafe_or_broken_settings_are_refused_without_repeating_a_secret(given, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        load_settings(**given)
    assert "hunter2" not in str(refusal.value)


LOGGING = """
import logging, structlog
from anabranch_service.hosting.logs import configure_logs
from anabranch_service.hosting.settings import Settings

token = 'a-long-to"ken'
settings = Settings(token=token, redis="redis://:pass%21word@host", kafka_option=["sasl.password=sesame"])
configure_logs("web", "json", "info", settings.secrets())
structlog.get_logger().info("a stream", stream="two\\nlines")
for _ in range(3):
    logging.getLogger("aiokafka").error("refused %s", f"{token} and pass!word", exc_info=ValueError("sesame"))
logging.getLogger("faust").info("chatter")
"""


def test_each_log_entry_is_one_line_of_json_with_secrets_masked():
    lines = subprocess.run(
        [sys.executable, "-c", LOGGING], capture_output=True, text=True
    ).stderr.splitlines()
    own, library = map(json.loads, lines)
    assert (own["stream"], own["process"], own["level"]) == ("two\nlines", "web", "info")
    assert (library["event"], library["exception"]) == ("refused *** and ***", "ValueError: ***")
