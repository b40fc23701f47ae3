"""What both buses promise, tested through the processes that a user runs."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from anabranch_connectors.bus.contract import MAX_MESSAGE_BYTES
from anabranch_connectors.bus.messages import End
from anabranch_connectors.config.stream import StreamConfig
from anabranch_connectors.queries.streams import stream_view
from anabranch_service.hosting.children import SETTINGS_VARIABLE
from anabranch_service.hosting.runtime import Runtime
from anabranch_service.hosting.settings import Settings
from testbed.deployment import Deployment
from testbed.jobs import AT_FULL_PRIORITY, BRIEF, job_when, submit
from testbed.offline import SIZE, Offline, batch, batches, plant, results
from testbed.service import Service
from testbed.waiting import wait_for

TABLE = plant(60)
ENVIRONMENT = {"ANABRANCH_JOB_LEASE": 2, **AT_FULL_PRIORITY}


@pytest.fixture(scope="module", params=["redis", "kafka"])
def running(request, tmp_path_factory):
    """On Kafka all streams share one partition, and every client uses TLS and a password."""
    folder = tmp_path_factory.mktemp(request.param)
    with ExitStack() as stack:
        if request.param == "redis":
            web = stack.enter_context(Service(folder, env=ENVIRONMENT))
        else:
            broker = request.getfixturevalue("broker")
            options = " ".join(map("=".join, broker.secure_options.items()))
            env = {"ANABRANCH_KAFKA_PARTITIONS": 1, "ANABRANCH_KAFKA_OPTION": options, **ENVIRONMENT}
            web = stack.enter_context(Deployment(folder, broker.secure_hosts, env=env)).web
        settings = Settings(**json.loads(web.children()["web"].environ()[SETTINGS_VARIABLE]))
        runtime = stack.enter_context(closing(Runtime(settings)))
        yield SimpleNamespace(web=web, store=runtime.store, bus=runtime.bus, sender=runtime.sender)


def stream(running, name, **config):
    return running.store.ensure(name, StreamConfig(**{"group_size": SIZE, **config}))


def reaches(running, name, **figures):
    def reached():
        status = stream_view(running.store, name).status()
        return all(getattr(status, figure) == value for figure, value in figures.items())

    wait_for(reached, f"{name} to have {figures}", 120)
    return stream_view(running.store, name)


def test_positions_rise_and_none_is_given_twice_whatever_the_threads(running, name):
    with ThreadPoolExecutor(4) as pool:
        sendings = list(pool.map(lambda _: running.bus.publish(name, [b"a", b"b", b"c"]), range(12)))
    assert all(positions == sorted(positions) for positions in sendings)
    assert len({position for positions in sendings for position in positions}) == 36


def test_any_chunks_sent_any_number_of_times_give_the_results_of_one_pass(running, name, tmp_path):
    info, chance = stream(running, name), random.Random(0)
    start = 0
    while start < len(TABLE):
        stop = start + chance.choice([1, 7, 333, 1_500])
        running.sender.send(
            info, batch(TABLE, max(0, start - chance.choice([0, 0, 50])), stop), "file", live=False
        )
        start = stop
    assert results(reaches(running, name, records=len(TABLE))) == results(Offline(tmp_path).add(batch(TABLE)))


def test_the_largest_message_passes(running, name):
    stream(running, name)
    running.bus.publish(name, [random.Random(0).randbytes(MAX_MESSAGE_BYTES)])
    reaches(running, name, rejected=1)


def test_a_batch_larger_than_a_message_arrives_whole(running, name):
    table = pa.table(
        list(np.random.default_rng(0).random((30, 10_000))), [f"v{index}" for index in range(30)]
    )
    running.sender.send(stream(running, name, group_size=5_000), batch(table), "file", live=False)
    assert reaches(running, name, records=10_000).group(1).values[-1, -1] == table[-1][-1].as_py()


def test_junk_among_good_messages_is_set_aside_with_its_position_and_cause(running, name):
    info = stream(running, name)
    running.sender.send(info, batch(TABLE, 0, SIZE), "file")
    positions = running.bus.publish(name, [b"", b"\xff\x00 junk"])
    running.sender.send(info, batch(TABLE, SIZE, 2 * SIZE), "file")
    rejected = reaches(running, name, records=2 * SIZE, queued=0, lag=0).rejected()
    assert [item.position for item in rejected] == positions
    assert all("cannot be read" in item.cause for item in rejected)


def test_a_stream_that_fails_stalls_no_other_and_catches_up_exactly(running, name, tmp_path):
    broken, healthy = stream(running, f"{name}-broken"), stream(running, name)
    blocker = running.store.storage(broken).folder
    blocker.parent.mkdir(exist_ok=True)
    blocker.touch()
    for part in batches(TABLE, 1_000):
        for info in (broken, healthy):
            running.sender.send(info, part, "file", live=False)
    expected = results(Offline(tmp_path).add(batch(TABLE)))
    assert results(reaches(running, name, records=len(TABLE))) == expected
    health = running.web.http.get(f"{running.web.url}/healthz")
    assert health.status_code == 503
    assert f"{broken.name}' has stopped" in health.json()["problems"][0]
    blocker.unlink()
    assert results(reaches(running, broken.name, records=len(TABLE), error=None)) == expected


def test_a_live_group_is_cut_by_time_and_a_files_by_its_end(running, name):
    running.sender.send(stream(running, name, group_time=0.2), batch(TABLE, 0, 70), "feed")
    reaches(running, name, groups=1, records=70)
    info = stream(running, f"{name}-file", group_time=0.01)
    running.sender.send(info, batch(TABLE, 0, 70), "file", live=False)
    reaches(running, info.name, groups=0, waiting=70)
    running.sender.mark(info, End("file"))
    reaches(running, info.name, groups=1, records=70)


def test_what_was_sent_to_a_deleted_stream_never_reaches_its_namesake(running, name):
    old = stream(running, name)
    running.sender.send(old, batch(TABLE, 0, SIZE), "file")
    reaches(running, name, records=SIZE)
    assert running.web.http.delete(f"/streams/{name}").status_code == 204
    new = stream(running, name)
    running.sender.send(old, batch(TABLE, SIZE, 3 * SIZE), "file")
    running.sender.send(new, batch(TABLE, 0, 5), "file")
    reaches(running, name, records=0, waiting=5, duplicates=0)


def test_a_job_travels_on_the_bus_and_survives_kill_9_of_its_runner(running):
    running.bus.publish_job(b"junk")
    job = submit(running.web, "bootstrap", **BRIEF)
    job_when(running.web, job, lambda job: job["state"] == "running" and job["progress"])
    runner = running.web.children()["jobs"]
    for attempt in runner.children():
        attempt.suspend()
    runner.kill()
    assert job_when(running.web, job, lambda job: job["state"] == "done")["attempts"] == 2
