"""A seeded fault run: records flow in by every road while the service's processes are killed and frozen."""

import io
import random
import signal
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import msgspec
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import redis
from confluent_kafka import Producer
from pyarrow import csv

from anabranch_connectors.queries.streams import stream_view
from anabranch_connectors.store.redis_store import Store
from testbed.deployment import Deployment
from testbed.offline import SIZE, Offline, batches, plant, results
from testbed.service import ANABRANCH, Process, Service
from testbed.waiting import wait_for

RATE = 500
"""Records a second into each stream."""
STEP = 130
"""Records in one sending: no multiple of the group size, so that faults fall inside groups."""
PATIENCE = 180
# No group is cut by the clock, so an undisturbed run has the same groups.
SETTINGS = {
    "group_size": SIZE,
    "label": "state",
    "time": "time",
    "group_time": 86_400,
    "silent_after": 86_400,
}
_EPOCH, _CYCLE_GROUPS = 1_700_000_000, 120


class Supply(threading.Thread):
    """Calls `send(table, start)` with new records at a steady rate. A record's time is its serial number."""

    def __init__(self, seed, send):
        super().__init__(daemon=True)
        self.stopping, self.count, self._parts = threading.Event(), 0, []
        self._seed, self._send = seed, send

    def run(self):
        while not self.stopping.wait(STEP / RATE):
            while sum(map(len, self._parts)) < self.count + STEP:
                self._parts.append(self._cycle(len(self._parts)))
            self._send(pa.concat_tables(self._parts).slice(self.count, STEP), self.count)
            self.count += STEP

    def _cycle(self, index):
        table = plant(_CYCLE_GROUPS, seed=1_000 * self._seed + index)
        return table.set_column(len(table.columns) - 1, "time", pc.add(table["time"], index * len(table)))

    def everything(self):
        return pa.concat_tables(self._parts).slice(0, self.count)


def as_csv(table, header):
    text = io.BytesIO()
    csv.write_csv(table, text, csv.WriteOptions(include_header=header))
    return text.getvalue()


class FaultRun:
    """Subclasses start the service, and have a method for each of their `FAULTS`.

    What a fault kills is started again at once, as an orchestrator would.
    """

    FAULTS = ()

    def __init__(self, folder, seed):
        self.folder, self.random, self._seed = Path(folder), random.Random(seed), seed
        self.folder.mkdir(parents=True, exist_ok=True)
        self.supplies, self.feeders, self.resumed_after = {}, [], []
        self.merged = set()

    def __enter__(self):
        with ExitStack() as self.stack:
            self.start()
            self._supply_file()
            self._supply_requests()
            self._wait_until_past(dict.fromkeys(self.supplies, 0))
            self.stack = self.stack.pop_all()
        return self

    def __exit__(self, *_):
        self.stack.close()

    def supply(self, stream, send, **settings):
        self.web.http.put(f"/streams/{stream}", json=SETTINGS | settings).raise_for_status()
        self.supplies[stream] = supply = Supply(10 * self._seed + len(self.supplies), send)
        self.stack.callback(supply.stopping.set)
        supply.start()

    def feed(self, stream, source, *options):
        command = [*ANABRANCH, "feed", source, "--stream", stream, "--url", self.web.url, *options]
        self.feeders.append(self.stack.enter_context(Process(command, self.folder / f"feed-{stream}.log")))

    def _supply_file(self):
        path = self.folder / "growing.csv"
        file = self.stack.enter_context(path.open("wb", buffering=0))
        self.supply("file", lambda table, start: file.write(as_csv(table, header=not start)))
        self.feed("file", path, "--follow")

    def _supply_requests(self):
        http = self.stack.enter_context(httpx.Client(timeout=30, verify=False, trust_env=False))

        def post(table, start):
            headers = {"Idempotency-Key": str(start), "Content-Type": "text/csv"}
            while not http.is_closed:
                with suppress(httpx.TransportError):
                    url = f"{self.web.url}/api/v1/streams/requests/records"
                    status = http.post(url, content=as_csv(table, header=True), headers=headers).status_code
                    assert status in (200, 429, 503), status
                    if status == 200:
                        return
                time.sleep(0.2)

        self.supply("requests", post)

    def run(self, count):
        """Takes the faults in shuffled rounds, so that each kind comes about equally often."""
        plan = []
        while len(plan) < count:
            plan += self.random.sample(self.FAULTS, len(self.FAULTS))
        for fault in plan[:count]:
            time.sleep(self.random.uniform(0, 0.5))
            start = time.monotonic()
            with ExitStack() as self.afterwards:
                getattr(self, fault)()
                self._wait_until_past({stream: each.count for stream, each in self.supplies.items()}, fault)
                self.resumed_after.append((fault, time.monotonic() - start))

    def _wait_until_past(self, counts, after="the start"):
        """Work has resumed once every stream has grouped a record that was made after the fault."""

        def is_past():
            with suppress(redis.RedisError):
                return all(
                    stream_view(self.store, name).progress().records > count + STEP
                    for name, count in counts.items()
                )

        wait_for(is_past, f"work to resume after {after}", PATIENCE)

    def differences(self):
        """Ends the supply. Returns, for each stream, how its results differ from an undisturbed run's."""
        for supply in self.supplies.values():
            supply.stopping.set()
        return {stream: self._differences(stream, supply) for stream, supply in self.supplies.items()}

    def _differences(self, stream, supply):
        supply.join(PATIENCE)
        view = stream_view(self.store, stream)
        wait_for(lambda: (now := view.progress()).records + now.waiting >= supply.count, stream, PATIENCE)
        self.web.http.post(f"/streams/{stream}/flush").raise_for_status()
        status = self.web.settled(stream)
        order = np.concatenate([view.group(index).times for index in range(status["groups"])]) - _EPOCH
        if not np.array_equal(np.sort(order) if stream in self.merged else order, np.arange(supply.count)):
            distinct = len(np.unique(order))
            return [f"{supply.count - distinct} lost, {len(order) - distinct} doubled, or out of order"]
        undisturbed = Offline(self.folder / f"undisturbed-{stream}", segment_size=2**26)
        undisturbed.add(*batches(supply.everything().take(order.astype(int)), 10_000))
        undisturbed.pipeline.close_group()
        expected, found = results(undisturbed.commit()), results(view)
        return [part for part in expected if expected[part] != found[part]]

    def kill_feeder(self):
        feeder = self.random.choice(self.feeders)
        assert feeder.process.poll() is None, feeder.log.read_text()
        feeder.kill()
        feeder.start()

    def kill_web(self):
        self.child("web").kill()

    def child(self, name):
        return wait_for(lambda: self.web.children().get(name), f"the {name} process")

    def freeze(self, processes):
        for process in processes:
            process.send_signal(signal.SIGSTOP)
        self.afterwards.callback(_thaw, processes)


def _thaw(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(signal.SIGCONT)


class EmbeddedFaultRun(FaultRun):
    FAULTS = (
        "kill_serve",
        "kill_processor",
        "kill_feeder",
        "kill_web",
        "kill_redis",
        "freeze_processor",
        "rebalance",
    )

    def start(self):
        self.web = self.stack.enter_context(Service(self.folder))
        self.store, self._redis_url = self.web.store, self.web.redis_url
        self._guest = None

    def kill_serve(self):
        self.web.kill()
        self.web.start()
        self.store, self._redis_url = self.web.store, self.web.redis_url
        if self._guest:  # Its URL may have gone with the old server.
            self.rebalance()

    def kill_processor(self):
        self.child("processor").kill()

    def kill_redis(self):
        self.child("redis").kill()

    def freeze_processor(self):
        """A second worker takes over once the lease has run out, and the first wakes as a stale owner."""
        if not self._guest:
            self.rebalance()
        self.freeze([self.child("processor")])

    def rebalance(self):
        if self._guest:
            self._guest, _ = None, self._guest.stop()
            return
        command = [*ANABRANCH, "worker", "--redis", self._redis_url, "--data-dir", self.web.data_dir]
        self._guest = self.stack.enter_context(Process(command, self.folder / "worker.log"))
        members = "anabranch:lease:processors"
        wait_for(lambda: self.store.redis.zcard(members) > 1, "the second worker", PATIENCE)


class KafkaFaultRun(FaultRun):
    FAULTS = (
        "kill_worker",
        "kill_feeder",
        "kill_web",
        "kill_redis",
        "kill_broker",
        "freeze_worker",
        "rebalance",
    )

    def __init__(self, folder, seed, broker):
        super().__init__(folder, seed)
        self.broker, self._admin = broker, broker.admin()

    def start(self):
        self.deployment = self.stack.enter_context(Deployment(self.folder, self.broker.hosts, workers=2))
        self.web, self.workers = self.deployment.web, self.deployment.workers
        self.store = Store(self.deployment.redis_url, self.web.data_dir)
        self._supply_topic("stored-source", stored=True)
        self._supply_topic("fed-topic", stored=False)

    def _supply_topic(self, stream, stored):
        topic = self.broker.topic(partitions=3)
        options = {"enable.idempotence": True, "reconnect.backoff.max.ms": 500, "log_level": 0}
        producer = Producer({"bootstrap.servers": self.broker.hosts, **options})

        def produce(table, start):
            for index, record in enumerate(table.to_pylist(), start):
                producer.produce(topic, msgspec.json.encode(record), partition=index % 3)
            assert producer.flush(PATIENCE) == 0

        self.merged.add(stream)
        self.supply(stream, produce, source={"topic": topic} if stored else None)
        if not stored:
            self.feed(stream, f"kafka://{self.broker.hosts}/{topic}")

    def kill_worker(self):
        worker = self.random.choice(self.workers)
        worker.kill()
        worker.start()

    def kill_redis(self):
        self.deployment.redis.kill()
        self.deployment.redis.start()

    def kill_broker(self):
        self.broker.nodes[0].kill()
        self.broker.nodes[0].start()
        self.broker.wait_until_whole()

    def freeze_worker(self):
        """It stays frozen past its session, until the others have taken over, and wakes as a stale owner."""
        self.freeze(psutil.Process(self.random.choice(self.workers).process.pid).children())
        wait_for(lambda: self._members() < len(self.workers), "the frozen worker's session to end", PATIENCE)

    def rebalance(self):
        if len(self.workers) > 2:
            assert self.workers.pop(self.random.randrange(3)).stop() == 0
        else:
            self.deployment.add_worker()
        wait_for(lambda: self._members() == len(self.workers), "the rebalance", PATIENCE)

    def _members(self):
        group = f"{self.deployment.prefix}.workers"
        return len(self._admin.describe_consumer_groups([group])[group].result(60).members)
