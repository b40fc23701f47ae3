import signal
import socket
import subprocess
from contextlib import suppress

import httpx
import numpy as np
import psutil
import pyarrow as pa
import pytest
import redis

from anabranch import InputError
from anabranch_connectors.packing import table_bytes
from anabranch_connectors.store.embedded import embedded_server
from anabranch_connectors.store.server import check_server
from anabranch_connectors.store.versions import check_folder
from anabranch_service.hosting import supervisor
from testbed.service import Service, anabranch, redis_server
from testbed.waiting import wait_for

RECORDS = [{"x": index % 7, "y": index % 3} for index in range(130)]


def family(service):
    return psutil.Process(service.process.pid).children(recursive=True)


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def answers(service):
    with suppress(httpx.TransportError):  # the old connection died with the web process
        return service.http.get("/streams/s").is_success
    return False


def post(service):
    return service.http.post("/streams/s/records?group_size=50", json=RECORDS).status_code


def test_children_are_restarted_nothing_outlives_a_kill_and_nothing_is_lost(tmp_path):
    # A path too long for a socket, with characters that a URL must quote.
    with Service(tmp_path / ("a folder #1 " * 10).strip()) as service:
        assert post(service) == 200
        service.settled("s")
        before = service.children()
        for name in ("redis", "processor", "web"):
            before[name].kill()
        wait_for(lambda: not any(alive(before[name]) for name in ("redis", "processor", "web")), "the deaths")
        wait_for(lambda: answers(service), "the service to recover")
        assert post(service) == 200

        everyone = family(service)
        service.kill()
        wait_for(lambda: not any(map(alive, everyone)), "every process to end", timeout=10)
        status = service.start().settled("s")
        assert (status["records"], status["pending"]) == (250, 10)

        second = anabranch("serve", "--port", 0, "--data-dir", service.data_dir)
        assert second.returncode == 2
        assert f"is in use by another Anabranch (process {service.process.pid})" in second.stderr


def test_a_frozen_child_is_replaced_and_a_busy_one_is_not(monkeypatch):
    monkeypatch.setattr(supervisor, "_FROZEN_TURNS", 40)
    frozen, busy = children = [
        supervisor._Process(name, ["sh", "-c", "while :; do sleep 0.01; done"], restless=True)
        for name in ("frozen", "busy")
    ]
    try:
        for child in children:
            child.revive(0)
        first, other = frozen.running, busy.running
        first.send_signal(signal.SIGSTOP)

        def replaced():
            for child in children:
                child.revive(0)
            return frozen.running not in (None, first)

        wait_for(replaced, "another in the frozen one's place")
        assert (first.returncode, busy.running, other.poll()) == (-signal.SIGKILL, other, None)
    finally:
        supervisor._stop(children)


def test_the_demo_moves_and_ctrl_c_leaves_no_process_behind(tmp_path):
    with Service(tmp_path, command="demo", env={"XDG_CACHE_HOME": tmp_path}) as demo:

        def moving():
            streams = demo.http.get("/streams").json()["items"]
            return {item["name"] for item in streams if item["groups"]} >= {"synthetic", "shuttle"}

        wait_for(moving, "both streams to have groups", timeout=120)
        assert "Synthetic" in demo.status("synthetic")["settings"]["description"]
        everyone = family(demo)
        with demo.http.stream("GET", "/streams/synthetic/events") as events:
            demo.process.send_signal(signal.SIGINT)
            events.read()
        assert demo.process.wait(60) == 0
    assert not any(map(alive, everyone))
    assert "Traceback" not in demo.log.read_text()


def test_a_full_bus_answers_429_and_takes_nothing(tmp_path):
    values = np.random.default_rng(0).normal(size=(50, 45_000))
    body = bytes(table_bytes(pa.table({f"v{index}": column for index, column in enumerate(values)})))
    with Service(tmp_path, "--no-workers") as service:
        responses = [service.http.post("/streams/s/records", content=body) for _ in range(3)]
        assert [response.status_code for response in responses] == [200, 200, 429]
        assert responses[2].headers["Retry-After"] == "1"
        assert service.status("s")["pending"] == 90_000


def test_a_busy_port_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = anabranch("serve", "--data-dir", tmp_path, env={"ANABRANCH_PORT": port})
    assert done.returncode == 2
    assert done.stderr.startswith(f"Error: Port {port} is in use")


@pytest.mark.parametrize(
    ("setting", "bad", "good"),
    [("maxmemory-policy", "allkeys-lru", "noeviction"), ("appendonly", "no", "yes")],
)
def test_a_redis_that_could_lose_results_is_refused_with_the_setting(store, redis_url, setting, bad, good):
    store.redis.config_set(setting, bad)
    try:
        done = anabranch("serve", "--port", 0, "--data-dir", store.data_dir, "--redis", redis_url)
    finally:
        store.redis.config_set(setting, good)
    assert done.returncode == 2
    assert f"Set {setting} {good}" in done.stderr
    assert store.redis.keys() == []


def test_data_of_a_later_format_is_refused_untouched(store, redis_url, tmp_path):
    store.redis.set("anabranch:format", 3)
    with pytest.raises(InputError, match="format 3"), redis.Redis.from_url(redis_url) as client:
        check_server(client)
    (tmp_path / "format").write_text("3\n")
    with pytest.raises(InputError, match="format 3"):
        check_folder(tmp_path)
    done = anabranch("serve", "--port", 0, "--data-dir", tmp_path)
    assert (done.returncode, [path.name for path in tmp_path.iterdir()]) == (2, ["format"])
    assert (store.redis.get("anabranch:format"), (tmp_path / "format").read_text()) == (b"3", "3\n")


def test_a_redis_that_is_still_loading_is_not_taken_for_one_that_does_not_persist(tmp_path):
    with redis_server(tmp_path) as url, redis.Redis.from_url(url) as client:
        step = client.pipeline(transaction=False)
        for _ in range(40_000):
            step.incr("count")
        step.execute()
    with embedded_server(tmp_path) as (command, url), redis.Redis.from_url(url) as client:
        server = subprocess.Popen([*command, "--key-load-delay", "500"])

        def loading():
            with suppress(redis.ConnectionError):
                return client.info()["loading"]
            return False

        try:
            wait_for(loading, "Redis to answer")
            with pytest.raises(redis.BusyLoadingError):
                check_server(client)
        finally:
            server.kill()
            server.wait()
