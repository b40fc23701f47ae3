"""A seeded fault run: records flow in by every road while processes die, and networks and disks fail."""

import io
import json
import random
import re
import signal
import threading
import time
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import redis
from pyarrow import csv

from anabranch_connectors.queries.streams import stream_view
from testbed.disks import can_mount, small_disk
from testbed.jobs import AT_FULL_PRIORITY
from testbed.links import Link
from testbed.offline import SIZE, Offline, batches, plant, results
from testbed.receiver import SECRET, receiver
from testbed.service import ANABRANCH, Process, Service
from testbed.telemetry import long_form, read
from testbed.waiting import wait_for

RATE = 500
"""Records a second into each stream."""
STEP = 130
"""Records in one sending: no multiple of the group size, so that faults fall inside groups."""
AHEAD = 1_500
"""Records that a supply may run ahead, so that a machine that is busy with other work can catch up."""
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
_JOB, _JOB_EVERY = {"analysis": "bootstrap", "example": "vortices", "options": {"count": 50}}, 8


class Supply(threading.Thread):
    """Calls `send(table, start)` with new records at a steady rate. A record's time is its serial number."""

    def __init__(self, seed, send, shape=None):
        super().__init__(daemon=True)
        self.stopping, self.count, self._parts = threading.Event(), 0, []
        self._seed, self._send, self.shape = seed, send, shape
        self.allowed = AHEAD

    def run(self):
        while not self.stopping.wait(STEP / RATE):
            if self.count >= self.allowed:
                continue
            while sum(map(len, self._parts)) < self.count + STEP:
                self._parts.append(self._cycle(len(self._parts)))
            self._send(pa.concat_tables(self._parts).slice(self.count, STEP), self.count)
            self.count += STEP

    def _cycle(self, index):
        table = plant(_CYCLE_GROUPS, seed=1_000 * self._seed + index)
        table = table.set_column(len(table.columns) - 1, "time", pc.add(table["time"], index * len(table)))
        return self.shape(table) if self.shape else table

    def everything(self):
        return pa.concat_tables(self._parts).slice(0, self.count)


def as_long(table):
    return long_form(table.select(["time", "inlet", "humidity"]))


def as_fleet(table):
    """Four devices with a counter, of which one is silent now and then."""
    serial = (table["time"].to_numpy() - _EPOCH).astype(int)
    columns = {
        "time": _EPOCH + serial // 4.0,
        "device": np.char.add("d", (serial % 4).astype(str)),
        "inlet": table["inlet"],
        "humidity": table["humidity"],
        "sent_total": 100.0 * serial + table["noise"].to_numpy().round(),
    }
    return pa.table(columns).filter((serial % 4 > 0) | (serial % 5_000 < 4_800))


def as_csv(table, header):
    text = io.BytesIO()
    csv.write_csv(table, text, csv.WriteOptions(include_header=header))
    return text.getvalue()


class FaultRun:
    """Subclasses start the service, and have a method for each of their `FAULTS`.

    What a `kill_` fault kills is started again at once, as an orchestrator would. An outage lasts until
    health has named its cause.

    Attributes:
        resumed_after, named_after: Each fault's kind, and the seconds from its end until work resumed; for
            each outage, the seconds from its start until health named it.
    """

    FAULTS = ()

    def __init__(self, folder, seed):
        self.folder, self.random, self._seed = Path(folder), random.Random(seed), seed
        self.folder.mkdir(parents=True, exist_ok=True)
        self.faults = [fault for fault in self.FAULTS if fault != "full_disk" or can_mount()]
        self.supplies, self.feeders, self.resumed_after, self.named_after = {}, [], [], []
        self.merged, self.jobs, self.alerts = set(), [], 0

    def __enter__(self):
        with ExitStack() as self.stack:
            if "full_disk" in self.faults:
                self._disk = self.stack.enter_context(small_disk(self.folder / "data"))
            webhook, self._calls = self.stack.enter_context(receiver())
            self.env = {
                "ANABRANCH_WEBHOOK": webhook,
                "ANABRANCH_WEBHOOK_SECRET": SECRET,
                **AT_FULL_PRIORITY,
            }
            self.start()
            self._link = self.stack.enter_context(closing(Link(self.web.port)))
            self._url = f"http://127.0.0.1:{self._link.port}"
            self.supply_all()
            self._wait_until_past(dict.fromkeys(self.supplies, 0))
            self.stack = self.stack.pop_all()
        return self

    def supply_all(self):
        self._supply_file()
        self._supply_requests("requests")
        self._supply_requests("long", as_long)
        self._supply_requests("fleet", as_fleet)

    def __exit__(self, *_):
        self.stack.close()

    def supply(self, stream, send, shape=None, **settings):
        self.web.http.put(f"/streams/{stream}", json=SETTINGS | settings).raise_for_status()
        self.supplies[stream] = supply = Supply(10 * self._seed + len(self.supplies), send, shape)
        self.stack.callback(supply.stopping.set)
        supply.start()

    def feed(self, stream, source, *options):
        command = [*ANABRANCH, "feed", source, "--stream", stream, "--url", self._url, *options]
        self.feeders.append(self.stack.enter_context(Process(command, self.folder / f"feed-{stream}.log")))

    def _supply_file(self):
        path = self.folder / "growing.csv"
        file = self.stack.enter_context(path.open("wb", buffering=0))
        self.supply("file", lambda table, start: file.write(as_csv(table, header=not start)))
        self.feed("file", path, "--follow")

    def _supply_requests(self, stream, shape=None):
        http = self.stack.enter_context(httpx.Client(timeout=30, verify=False, trust_env=False))

        def post(table, start):
            headers = {"Idempotency-Key": str(start), "Content-Type": "text/csv"}
            while not http.is_closed:
                with suppress(httpx.TransportError):
                    url = f"{self._url}/api/v1/streams/{stream}/records"
                    status = http.post(url, content=as_csv(table, header=True), headers=headers).status_code
                    assert status in (200, 429, 503), status
                    if status == 200:
                        return
                time.sleep(0.2)

        self.supply(stream, post, shape, label=None if shape else SETTINGS["label"])

    def run(self, count):
        """Takes the faults in shuffled rounds, so that each kind comes about equally often."""
        plan = []
        while len(plan) < count:
            plan += self.random.sample(self.faults, len(self.faults))
        for index, self._fault in enumerate(plan[:count]):
            if index % _JOB_EVERY == 0:
                self.jobs.append(self._answer("POST", "/jobs", json=_JOB)["id"])
            for supply in self.supplies.values():
                supply.allowed = supply.count + AHEAD
            time.sleep(self.random.uniform(0, 0.5))
            self._since = time.monotonic()
            with ExitStack() as self.afterwards:
                getattr(self, self._fault)()
                counts = {stream: supply.count for stream, supply in self.supplies.items()}
                self._wait_until_past(counts, self._fault)
                self.resumed_after.append((self._fault, time.monotonic() - self._since))

    def _answer(self, method, path, statuses=(200, 202), **arguments):
        def answered():
            with suppress(httpx.TransportError):
                response = self.web.http.request(method, path, **arguments)
                return response.status_code in statuses and [response.json()]

        return wait_for(answered, f"an answer to {path}", PATIENCE)[0]

    def health_names(self, cause):
        def is_named():
            problems = self._answer("GET", f"{self.web.url}/healthz", (200, 503))["problems"]
            return any(cause in problem for problem in problems) or time.sleep(0.2)

        wait_for(is_named, f"health to say {cause!r}", PATIENCE)
        self.named_after.append((self._fault, time.monotonic() - self._since))

    def outage(self, condition, cause=None):
        with condition:
            if cause:
                self.health_names(cause)
            time.sleep(self.random.uniform(0.5, 1.5))  # Long enough for every process to meet it.
        self._since = time.monotonic()

    def _wait_until_past(self, counts, after="the start"):
        """Work has resumed once every stream has grouped a record that was made after the fault."""

        for supply in self.supplies.values():
            supply.allowed = max(supply.allowed, supply.count + AHEAD // 2)

        def is_past():
            with suppress(redis.RedisError):
                return all(
                    stream_view(self.store, name).progress().records * (2 if name == "long" else 1)
                    > count + STEP
                    for name, count in counts.items()
                )

        wait_for(is_past, f"work to resume after {after}", PATIENCE)

    def differences(self):
        """Ends the supply. Returns how each stream, and the jobs, differ from those of an undisturbed run."""
        for supply in self.supplies.values():
            supply.stopping.set()
        streams = {stream: self._differences(stream, supply) for stream, supply in self.supplies.items()}
        return streams | {"jobs": self._job_differences()}

    def _job_differences(self):
        """A job may fail on a full disk, if it says so. All others must give one result."""

        def ended(job_id):
            return (job := self._answer("GET", f"/jobs/{job_id}"))["finished"] and job

        jobs = [wait_for(partial(ended, job_id), "the jobs", PATIENCE) for job_id in self.jobs]
        errors = [job["error"] for job in jobs if job["state"] != "done"]
        headlines = {job["headline"] for job in jobs if job["state"] == "done"}
        return [error for error in errors if not re.search("disk|space", error)] + sorted(headlines)[1:]

    def _differences(self, stream, supply):
        supply.join(PATIENCE)
        view = stream_view(self.store, stream)
        wait_for(lambda: view.progress().rows >= supply.count, stream, PATIENCE)
        wait_for(lambda: self.web.http.post(f"/streams/{stream}/flush").is_success, "the flush", PATIENCE)
        status = self.web.settled(stream)
        if supply.shape:
            whole = read(self.folder / f"undisturbed-{stream}", supply.everything(), segment_size=2**26)
            return self._parts_that_differ(stream, view, whole)
        order = np.concatenate([view.group(index).times for index in range(status["groups"])]) - _EPOCH
        if not np.array_equal(np.sort(order) if stream in self.merged else order, np.arange(supply.count)):
            distinct = len(np.unique(order))
            return [f"{supply.count - distinct} lost, {len(order) - distinct} doubled, or out of order"]
        undisturbed = Offline(self.folder / f"undisturbed-{stream}", segment_size=2**26)
        undisturbed.add(*batches(supply.everything().take(order.astype(int)), 10_000))
        undisturbed.pipeline.close_group()
        return self._parts_that_differ(stream, view, undisturbed.commit())

    def _parts_that_differ(self, stream, view, undisturbed):
        expected, found = results(undisturbed), results(view)
        differing = [part for part in expected if expected[part] != found[part]]
        return differing + self.outputs_that_differ(stream, undisturbed)

    def outputs_that_differ(self, stream, undisturbed):
        """An alert may come twice, under one id."""
        expected, told = set(), set()
        for notice in undisturbed.notices(limit=10**6):
            if (incident := notice.incident).id in told:
                expected.add(("cleared" if notice.kind == "closed" else "worse", incident.id, notice.group))
            elif incident.alert:
                expected.add(("incident", incident.id, notice.group))
                told.add(incident.id)

        def received():
            alerts = (json.loads(body) for *_, body in self._calls)
            return {
                (each["type"], each["incident"]["id"], each["group"])
                for each in alerts
                if each["stream"] == stream
            }

        with suppress(TimeoutError):
            wait_for(lambda: received() >= expected, "the alerts")
        self.alerts += len(expected)
        return [] if received() == expected else ["alerts"]

    def full_disk(self):
        self.outage(self._disk.full(), "is full. Make room")

    def full_redis(self):
        self.store.redis.config_set("maxmemory", 1)
        full = ExitStack()
        full.callback(self.store.redis.config_set, "maxmemory", 0)
        self.outage(full, "Redis is full")

    def cut_senders(self):
        self.outage(self._link.cut())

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
        "cut_senders",
        "full_disk",
        "full_redis",
    )

    def start(self):
        self.web = self.stack.enter_context(Service(self.folder, env=self.env))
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
        self._guest = self.stack.enter_context(Process(command, self.folder / "worker.log", self.env))
        members = "anabranch:lease:processors"
        wait_for(lambda: self.store.redis.zcard(members) > 1, "the second worker", PATIENCE)
