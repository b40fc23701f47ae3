"""A disk that fails, files that are damaged, and a Redis that is full or has come back empty."""

import errno
import os
import re
import shutil
import stat
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
import xarray as xr

import anabranch
from anabranch import InputError
from anabranch_connectors.bus.contract import BusUnavailable
from anabranch_connectors.bus.redis_streams import RedisBus
from anabranch_connectors.bus.sender import Sender
from anabranch_connectors.config.stream import StreamConfig
from anabranch_connectors.fields.netcdf import write_netcdf
from anabranch_connectors.queries.streams import stream_view
from anabranch_connectors.store import embedded, windows
from anabranch_connectors.store.memory import MemoryBudget, _sizes
from anabranch_connectors.store.model import Expired
from anabranch_connectors.store.retention import DiskBudget
from anabranch_connectors.store.segments import SegmentWriter
from anabranch_connectors.store.server import check_server
from anabranch_service.health.checkup import check
from anabranch_service.hosting import heartbeats, preflight
from anabranch_service.hosting.runtime import Runtime
from anabranch_service.hosting.settings import Settings
from anabranch_service.processing import upkeep
from anabranch_service.processing.processor import Processor
from anabranch_service.processing.redis_loop import RedisLoop
from testbed.disks import small_disk
from testbed.offline import SIZE, batch, batches, plant
from testbed.service import redis_server
from testbed.waiting import wait_for

TABLE = plant(12)


class Plant:
    """A processor in this thread, and the health report."""

    def __init__(self, store, url):
        self.store, self.loop = store, RedisLoop(store, "one")
        self._runtime = Runtime(Settings(redis=url, data_dir=store.data_dir))

    def send(self, part, name="plant"):
        info = self.store.ensure(name, StreamConfig(group_size=SIZE))
        Sender(self.store, RedisBus(self.store.redis)).send(info, part, "file")
        view = stream_view(self.store, name)
        self.until(lambda: not view.status().queued)
        return view

    def until(self, condition):
        wait_for(lambda: self.loop.step() or condition(), "the processor", 30)

    def problems(self):
        return " ".join(check(self._runtime).health.problems)


@pytest.fixture
def running(store, redis_url, monkeypatch):
    monkeypatch.setattr(upkeep, "EVERY", 0)
    monkeypatch.setattr(heartbeats, "_EVERY", 0)
    return Plant(store, redis_url)


def test_an_owner_whose_commit_failed_never_saves_even_if_its_guard_failed_too(store, running, monkeypatch):
    info, bus = store.ensure("plant", StreamConfig(group_size=SIZE)), RedisBus(store.redis)
    for part in batches(TABLE, 6 * SIZE):
        Sender(store, bus).send(info, part, "file")
    processor = Processor(store, bus)
    for message in bus.read({"plant": 0}, 2, 0):
        processor.handle(*message)

    def no_space(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as broken:
        broken.setattr(SegmentWriter, "_with_room", no_space)
        broken.setattr(Processor, "_guarded", contextmanager(lambda *_: (yield)))
        with pytest.raises(OSError, match="No space"):
            processor.tick(idle=True)
    processor.release(["plant"])
    view = stream_view(store, "plant")
    running.until(lambda: not view.status().queued)
    assert [view.group(index).rows[0] for index in range(12)] == list(range(0, 12 * SIZE, SIZE))


@pytest.mark.parametrize("state", ["is cut short", "is missing"])
def test_a_damaged_file_loses_only_its_own_groups_and_health_names_it(running, state):
    view = running.send(batch(TABLE, 0, 8 * SIZE))
    (path,) = view.storage.folder.glob("*.segment")
    whole = path.read_bytes()
    path.unlink() if state == "is missing" else os.truncate(path, len(whole) // 2)
    running.send(batch(TABLE, 8 * SIZE))
    assert [view.group(index).rows[0] for index in (8, 11)] == [8 * SIZE, 11 * SIZE]
    assert state == "is missing" or view.group(1).rows[0] == SIZE
    with pytest.raises(Expired, match=f"are lost.*{path.name}.*{state}"):
        view.group(7)
    running.until(lambda: f"groups 0 to 7, {state}" in running.problems())
    path.write_bytes(whole)
    running.until(lambda: not running.problems())
    assert view.group(7).rows[0] == 7 * SIZE


def test_an_emptied_redis_is_named_hides_no_new_stream_and_its_files_count_in_the_budget(store, running):
    orphan = running.send(batch(TABLE)).storage.folder
    store.redis.flushall()
    assert running.send(batch(TABLE, 0, SIZE), "another").status().records == SIZE
    assert "come back empty" in running.problems()
    store.budget = DiskBudget(sum(path.stat().st_size for path in orphan.iterdir()))
    running.until(lambda: not any(orphan.iterdir()))
    assert stream_view(store, "another").group(0).rows[0] == 0
    shutil.rmtree(orphan)
    assert not running.problems()


def test_a_full_redis_is_named_and_its_streams_can_be_deleted(store, running):
    running.send(batch(TABLE))
    store.redis.config_set("maxmemory", 1)
    try:
        assert running.problems().startswith("Redis is full")
        with pytest.raises(BusUnavailable, match="Redis is full"):
            running.send(batch(TABLE))
        RedisBus(store.redis).forget("plant")
        store.delete("plant")
    finally:
        store.redis.config_set("maxmemory", 0)
    assert (store.infos(), store.redis.keys("anabranch:stream:*")) == ([], [])


def test_the_memory_budget_thins_history_first_and_then_refuses_senders(store, running, monkeypatch):
    monkeypatch.setattr(windows, "PER_FILE", 2)
    views = [running.send(batch(plant(80)), name) for name in ("one", "other")]
    told = list(views[0].windows_from(0))
    for view in views:
        old_events = {b"%0200d" % number: -number for number in range(1, 5_000)}
        store.redis.zadd(view.storage.prefix + "events", old_events)
    size = sum(_sizes(store.redis).values())
    store.memory_budget = MemoryBudget(size * 3 // 4)
    running.until(lambda: sum(_sizes(store.redis).values()) < store.memory_budget.size)
    assert (running.problems(), views[0].events()[0].id) == ("", 1)

    store.memory_budget = MemoryBudget(1_000)
    running.until(lambda: "--redis-memory" in running.problems())
    with pytest.raises(BusUnavailable, match="--redis-memory"):
        running.send(batch(TABLE))
    assert any(views[0].storage.folder.glob("*.windows"))
    assert (list(views[0].windows_from(0)), views[0].river().records.sum()) == (told, 80 * SIZE)
    store.memory_budget = MemoryBudget()
    running.until(lambda: not running.problems())


def test_a_redis_without_an_append_only_file_can_be_accepted_knowingly(store):
    store.redis.config_set("appendonly", "no")
    try:
        with pytest.raises(InputError, match="--allow-volatile-redis"):
            check_server(store.redis)
        check_server(store.redis, volatile=True)
    finally:
        store.redis.config_set("appendonly", "yes")


def test_a_server_on_the_path_is_passed_over_if_it_is_old_or_cannot_read_the_folder(tmp_path, monkeypatch):
    fetched, real = tmp_path / "cache" / "anabranch" / "valkey", shutil.which("redis-server")
    fetched.mkdir(parents=True)
    (fetched / "complete").touch()
    monkeypatch.setattr(embedded, "user_cache_path", lambda _: fetched.parent)
    (tmp_path / "bin").mkdir()
    (program := tmp_path / "bin" / "redis-server").symlink_to(real)
    monkeypatch.setenv("PATH", str(program.parent))
    with redis_server(tmp_path, "--aof-use-rdb-preamble", "yes"):  # as the first release ran it
        (snapshot,) = tmp_path.glob("redis/*/*.rdb")
    assert embedded.server_program(tmp_path / "redis") == str(program)
    snapshot.write_bytes(b"VALKEY999" + snapshot.read_bytes()[9:])
    assert embedded.server_program(tmp_path / "redis") == str(fetched / "bin" / "valkey-server")
    program.unlink()
    program.write_text("#!/bin/sh\necho Redis server v=6.0.16 sha=00000000:0\n")
    program.chmod(0o700)
    assert embedded.server_program(tmp_path / "new") == str(fetched / "bin" / "valkey-server")


def test_files_in_an_open_folder_are_closed_to_others_and_a_read_only_folder_is_refused(tmp_path):
    before = os.umask(0o022)
    try:
        with small_disk(tmp_path / "data") as disk:
            (disk.folder / "streams").mkdir()
            disk.folder.chmod(0o755)
            preflight.prepare_folder(disk.folder)
            (disk.folder / "new").touch()
            assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in disk.folder.iterdir()} == {0}
            disk.make_read_only()
            with pytest.raises(InputError, match="cannot be written: Read-only"):
                preflight.prepare_folder(disk.folder)
    finally:
        os.umask(before)


@pytest.mark.parametrize("room", [0, 2**17])
def test_a_result_that_does_not_fit_on_the_disk_says_so_and_leaves_nothing(tmp_path, room):
    result = xr.Dataset({"u": (("y", "x"), np.random.default_rng(0).random((400, 400)))})
    with small_disk(tmp_path / "out") as disk:
        (disk.folder / "room").write_bytes(bytes(room))
        with disk.full():
            (disk.folder / "room").unlink()
            with pytest.raises(OSError, match=r"No space left on device: .*/result\.nc"):
                write_netcdf(result, disk.folder / "result.nc")
        assert not list(disk.folder.iterdir())


def test_a_read_only_install_with_no_home_imports_every_kernel(tmp_path):
    with small_disk(tmp_path / "install") as disk:
        shutil.copytree(anabranch.__path__[0], disk.folder / "anabranch", ignore=lambda *_: ["__pycache__"])
        kernels = [
            path for path in disk.folder.rglob("*.py") if re.search("njit|compiling", path.read_text())
        ]
        names = [".".join(path.relative_to(disk.folder).with_suffix("").parts) for path in kernels]
        disk.make_read_only()
        code = f"import {', '.join(names)}; print(anabranch.compiling.CAN_CACHE)"
        done = subprocess.run(
            [sys.executable, "-c", code],
            cwd=disk.folder,
            env={"HOME": str(disk.folder)},
            capture_output=True,
            text=True,
        )
    assert done.stdout == "False\n", done.stderr
