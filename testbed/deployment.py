"""A deployment as plain processes: Redis, `serve --no-workers` and workers, on a given Kafka."""

from contextlib import ExitStack
from pathlib import Path

import psutil

from anabranch_connectors.store.embedded import embedded_server
from testbed.kafka import unique
from testbed.service import ANABRANCH, Process, Service, answers
from testbed.waiting import wait_for


class Web(Service):
    """`serve --no-workers`. Its `children` include Redis and the first worker's."""

    def __init__(self, deployment):
        super().__init__(deployment.folder, "--no-workers", env=deployment.env)
        self._deployment = deployment

    def children(self):
        found = {"redis": psutil.Process(self._deployment.redis.process.pid)}
        for worker in self._deployment.workers[:1]:
            found |= worker.children()
        return found | super().children()


class Deployment:
    """Each has topics of its own, so that many can share one broker."""

    def __init__(self, folder, hosts, workers=1, env=None, redis_options=()):
        self._redis_options = redis_options
        self.folder, self.prefix, self._count = Path(folder), unique("test"), workers
        self.env = {"ANABRANCH_KAFKA": hosts, "ANABRANCH_KAFKA_PREFIX": self.prefix, **(env or {})}
        self.workers = []

    def __enter__(self):
        with ExitStack() as stack:
            self.folder.mkdir(parents=True, exist_ok=True)
            command, self.redis_url = stack.enter_context(embedded_server(self.folder))
            self.redis = stack.enter_context(
                Process([*command, *self._redis_options], self.folder / "redis.log")
            )
            wait_for(lambda: answers(self.redis_url), "Redis to start")
            self.env = {
                "ANABRANCH_REDIS": self.redis_url,
                "ANABRANCH_DATA_DIR": self.folder / "data",
            } | self.env
            stack.callback(lambda: [worker.stop() for worker in self.workers])
            for _ in range(self._count):
                self.add_worker()
            self.web = stack.enter_context(Web(self))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def add_worker(self):
        log = self.folder / f"worker-{len(self.workers)}.log"
        self.workers.append(Process([*ANABRANCH, "worker"], log, self.env).start())
        return self.workers[-1]
