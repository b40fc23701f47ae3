"""A real `anabranch serve`, and a real Redis, for tests and benchmarks."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import redis

from anabranch_connectors.store.embedded import embedded_server
from anabranch_connectors.store.redis_store import Store
from testbed.waiting import wait_for

ANABRANCH = [sys.executable, "-m", "anabranch_service"]


def environment(extra=None):
    """This process's, without the developer's own settings."""
    own = {name: value for name, value in os.environ.items() if not name.startswith("ANABRANCH_")}
    return own | {name: str(value) for name, value in (extra or {}).items()}


def anabranch(*arguments, env=None, **options):
    """Runs a command to its end."""
    command = [*ANABRANCH, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, env=environment(env), timeout=240, **options
    )


def answers(url):
    with suppress(redis.RedisError), redis.Redis.from_url(url) as client:
        return client.ping()
    return False


@contextmanager
def redis_server(folder, *options):
    """Yields the URL of a server set up as the embedded one is, apart from `options`."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    with embedded_server(Path(folder)) as (command, url), subprocess.Popen([*command, *options]) as server:
        try:
            wait_for(lambda: answers(url), "Redis to start")
            yield url
        finally:
            server.kill()


class Process:
    """A command that can be killed and started again, with its output in `log`."""

    def __init__(self, command, log, env=None):
        self.command, self.log, self._env = list(map(str, command)), Path(log), environment(env)
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=self._env
            )
        return self

    def stop(self, how=signal.SIGTERM):
        """Returns the exit status."""
        self.process.send_signal(how)
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()

    def kill(self):
        return self.stop(signal.SIGKILL)

    def children(self):
        """The living processes that it supervises, by name: redis, web, processor and so on."""
        found = {}
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.Error):
                words = child.cmdline()
                if "anabranch_service.hosting.children" in words:
                    found[words[-1]] = child
                elif words and "-server" in words[0]:
                    found["redis"] = child
        return found


class Service(Process):
    """`anabranch serve` on a free port, with its data and its log in `folder`. A restart keeps the port."""

    def __init__(self, folder, *arguments, env=None, command="serve"):
        self.data_dir, log = Path(folder) / "data", Path(folder) / f"{command}.log"
        log.parent.mkdir(parents=True, exist_ok=True)
        log.touch()
        super().__init__(
            [*ANABRANCH, command, "--data-dir", self.data_dir, *arguments, "--port", 0], log, env
        )
        self.port, self.url, self.http = 0, None, None

    def start(self):
        skipped, self.command[-1] = self.log.stat().st_size, str(self.port)
        super().start()

        def announced():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(rb"Anabranch is at (\S+:(\d+))\n", self.log.read_bytes()[skipped:])

        try:
            found = wait_for(announced, "the service's URL")
            self.url, self.port = found[1].decode(), int(found[2])
            token = self._env.get("ANABRANCH_TOKEN")
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            self.http = httpx.Client(
                base_url=f"{self.url}/api/v1", headers=headers, timeout=120, verify=False, trust_env=False
            )
            self.http.get("/streams")
        except BaseException:
            self.stop()
            print(self.log.read_text())
            raise
        return self

    def stop(self, how=signal.SIGINT):
        if self.http:
            self.http.close()
        return super().stop(how)

    @property
    def redis_url(self):
        return json.loads(self.children()["web"].environ()["ANABRANCH_CHILD_SETTINGS"])["redis"]

    @property
    def store(self):
        return Store(self.redis_url, self.data_dir)

    def status(self, stream):
        return self.http.get(f"/streams/{stream}").raise_for_status().json()

    def settled(self, stream, timeout=180):
        """The stream's status, once nothing of it is queued on the bus."""

        def done():
            status = self.status(stream)
            assert not status["error"], self.log.read_text()
            return not status["queued"] and not status["lag"] and status

        return wait_for(done, f"{stream} to be processed", timeout)
