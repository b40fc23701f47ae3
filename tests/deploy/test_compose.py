"""The Compose file's commands and settings, run as plain processes, and the manual's backup and restore."""

import re
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import httpx
import yaml

from anabranch_connectors.queries.streams import stream_view
from anabranch_connectors.store.redis_store import Store
from testbed.faults import SETTINGS, as_csv
from testbed.kafka import free_ports, unique
from testbed.needs import program
from testbed.offline import SIZE, Offline, batch, plant, results
from testbed.service import ANABRANCH, Process, anabranch, answers
from testbed.waiting import wait_for

COMPOSE = Path(__file__).parents[2] / "docker" / "compose.yaml"
TOKEN = "a-compose-token"
TABLE = plant(60)


class Composed:
    """Only the addresses and the folders differ from the file's."""

    def __init__(self, folder, broker, stack):
        self.folder, self._stack, self._prefix = folder, stack, unique("test")
        self.redis_port, self.port = free_ports(2)
        self.url, self.redis_url = f"http://127.0.0.1:{self.port}", f"redis://127.0.0.1:{self.redis_port}"
        text = re.sub(r"\$\{ANABRANCH_TOKEN:\?.*?\}", TOKEN, COMPOSE.read_text())
        text = re.sub(r"\$\{\w+:-(.*?)\}", r'"\1"', text).replace("0.0.0.0", "127.0.0.1")
        text = text.replace("kafka:9092", broker.hosts).replace("redis://redis:6379", self.redis_url)
        self.services = yaml.safe_load(re.sub(r"http://(web|127\.0\.0\.1):8000", self.url, text))["services"]
        self.http = stack.enter_context(
            httpx.Client(
                base_url=self.url, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=120, trust_env=False
            )
        )

    def redis(self, folder):
        name, *options = self.services["redis"]["command"]
        folder.mkdir(exist_ok=True)
        command = [program(name), *options, "--bind", "127.0.0.1", "--port", self.redis_port, "--dir", folder]
        server = self._stack.enter_context(Process(command, self.folder / "redis.log"))
        wait_for(lambda: answers(self.redis_url), "Redis to start")
        return server

    def up(self, name, data):
        service = self.services[name]
        own = {"DATA_DIR": data, "PORT": self.port, "KAFKA_PREFIX": self._prefix, "LOG_FORMAT": "json"}
        env = service["environment"] | {f"ANABRANCH_{key}": value for key, value in own.items()}
        return self._stack.enter_context(
            Process([*ANABRANCH, *service["command"]], self.folder / f"{name}.log", env)
        )

    def is_healthy(self):
        return not subprocess.run(
            [ANABRANCH[0], *self.services["web"]["healthcheck"]["test"][2:]], capture_output=True
        ).returncode

    def send(self, start, stop):
        self.http.post(
            "/api/v1/streams/plant/records", content=as_csv(TABLE[start:stop], True)
        ).raise_for_status()
        wait_for(
            lambda: self.http.get("/api/v1/streams/plant").json()["records"] == stop // SIZE * SIZE,
            "work",
            120,
        )


def test_the_composed_service_works_stops_cleanly_and_a_live_backup_restores_it_exactly(broker, tmp_path):
    with ExitStack() as stack:
        composed, data, backup = Composed(tmp_path, broker, stack), tmp_path / "data", tmp_path / "backup"
        server = composed.redis(tmp_path / "redis")
        web, worker = composed.up("web", data), composed.up("worker", data)
        wait_for(composed.is_healthy, "the web's health check", 120)
        replay = composed.up("replay", data)
        wait_for(
            lambda: composed.http.get("/api/v1/streams/shuttle").json().get("records"), "the replay", 120
        )
        assert composed.http.get("/healthz").json()["status"] == "ok"
        replay.stop()
        composed.http.put("/api/v1/streams/plant", json=SETTINGS).raise_for_status()
        composed.send(0, 4_050)

        backup.mkdir()
        snapshot = [program("redis-cli"), "-u", composed.redis_url, "--rdb", backup / "redis.rdb"]
        subprocess.run(snapshot, check=True, capture_output=True)
        composed.send(4_050, 8_000)
        shutil.copytree(data, backup / "data")
        composed.send(8_000, len(TABLE))

        assert (web.stop(), worker.stop()) == (0, 0)
        assert Store(composed.redis_url, data).is_checkpointed("plant")
        assert "Traceback" not in web.log.read_text() + worker.log.read_text()
        refused = anabranch("worker", "--redis", composed.redis_url, "--data-dir", data)
        assert (refused.returncode, "Pass --kafka" in refused.stderr) == (2, True)
        server.stop()

        (restored := tmp_path / "restored").mkdir()
        shutil.copy(backup / "redis.rdb", restored / "appendonly.aof")
        composed.redis(restored)
        view = stream_view(Store(composed.redis_url, backup / "data"), "plant")
        assert view.status().records == 4_000
        composed.up("worker", backup / "data")
        wait_for(lambda: view.status().records == len(TABLE), "the bus to be replayed", 120)
        assert results(view) == results(Offline(tmp_path / "undisturbed").add(batch(TABLE)))
