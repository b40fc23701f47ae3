"""The processor on a real Redis. A crash is a loop that is simply abandoned."""

import random
import shutil

import pytest

from anabranch import InputError
from anabranch_connectors.bus import messages, redis_streams
from anabranch_connectors.bus.messages import Accept, Cut, End
from anabranch_connectors.bus.redis_streams import RedisBus
from anabranch_connectors.bus.sender import BusFull, Sender
from anabranch_connectors.config.stream import StreamConfig
from anabranch_connectors.queries.streams import stream_view
from anabranch_connectors.store.redis_store import Conflict, Store
from anabranch_connectors.store.retention import DiskBudget
from anabranch_service.processing import processor as processing
from anabranch_service.processing.processor import Processor
from anabranch_service.processing.redis_loop import RedisLoop
from testbed.offline import SIZE, Offline, batch, batches, plant, results
from testbed.waiting import wait_for

TABLE = plant(100)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return results(Offline(tmp_path_factory.mktemp("whole")).add(batch(TABLE)))


@pytest.fixture
def sender(store):
    return Sender(store, RedisBus(store.redis))


def stream(store, name="plant", **config):
    return store.ensure(name, StreamConfig(**{"group_size": SIZE, **config}))


def run_until(loop, condition, what):
    def stepped():
        for _ in range(5):
            loop.step()
            if value := condition():
                return value
        return False

    return wait_for(stepped, what)


def settle(loop, store, name="plant"):
    run_until(loop, lambda: not stream_view(store, name).status().lag, "the bus to empty")
    return stream_view(store, name)


def test_crashes_and_repeats_anywhere_leave_the_results_of_an_undisturbed_run(store, sender, undisturbed):
    info, chance = stream(store), random.Random(0)
    for part in batches(TABLE, 330):
        for _ in range(chance.choice([1, 1, 2])):
            sender.send(info, part, "file", live=False)
    bus, crashes = RedisBus(store.redis), 0
    while stream_view(store, "plant").status().lag:
        processor, crashes = Processor(store, bus), crashes + 1
        start, goal = (
            processor.adopt("plant"),
            stream_view(store, "plant").status().position + chance.randint(2, 9),
        )
        for _, position, data in bus.read({"plant": start}, goal - start, 0):
            processor.handle("plant", position, data)
            if (draw := chance.random()) < 0.15:
                processor.release(["plant"])
                processor.adopt("plant")
                bus.trim("plant", processor.checkpointed("plant"))
            elif draw < 0.6:
                processor.tick(idle=True)
        assert not processor.take_rewinds()
    view = stream_view(store, "plant")
    assert crashes > 10
    assert results(view) == undisturbed
    events = view.events(0, 10**4)
    assert [event.id for event in events] == list(range(1, len(events) + 1))
    assert sum(sum(event.data["records"]) for event in events if event.kind == "groups") == len(TABLE)


def test_a_stale_owner_is_refused_and_spoils_nothing(store, sender, undisturbed):
    info, bus = stream(store), RedisBus(store.redis)
    for part in batches(TABLE, 1_000):
        sender.send(info, part, "file")
    everything = bus.read({"plant": 0}, 100, 0)
    frozen, successor = Processor(store, bus), Processor(store, bus)
    for processor, count in ((frozen, 5), (successor, len(everything))):
        for message in everything[:count]:
            processor.handle(*message)
        processor.tick(idle=True)
    for message in everything[5:9]:
        frozen.handle(*message)
    frozen.tick(idle=True)
    assert frozen.take_rewinds() == {"plant"}
    assert frozen.oldest_needed(["plant"]) == 2
    assert results(stream_view(store, "plant")) == undisturbed


def test_two_processors_share_the_streams_and_one_takes_over_from_the_other(store, sender):
    infos = [stream(store, f"s{number}") for number in range(6)]
    first, second = RedisLoop(store, "first"), RedisLoop(store, "second")
    for info in infos:
        sender.send(info, batch(TABLE, 0, 300), "file")

    def shared():
        second.step()
        owners = [[loop.processor.checkpointed(info.name) > 0 for loop in (first, second)] for info in infos]
        return all(sum(pair) == 1 for pair in owners) and all(map(any, zip(*owners, strict=True)))

    run_until(first, shared, "each stream to have one owner")
    second.close()
    for info in infos:
        sender.send(info, batch(TABLE, 300, 600), "file")
    assert [settle(first, store, info.name).status().records for info in infos] == [600] * 6


def test_a_live_stream_is_labelled_at_once_and_cut_by_time_and_a_replay_cuts_alike(store, sender):
    info, loop = stream(store, group_time=0.3), RedisLoop(store, "one")
    view = stream_view(store, "plant")
    sender.send(info, batch(TABLE, 0, SIZE + 23), "sensor")
    waiting = run_until(loop, lambda: view.waiting().labels, "provisional labels")
    assert len(waiting) == view.status().waiting == view.status().pending == 23
    sender.send(info, batch(TABLE, SIZE + 23, SIZE + 70), "sensor")
    run_until(loop, lambda: view.status().groups == 2, "the cut")
    sender.mark(info, Cut(1))  # a marker that arrives twice
    sender.send(info, batch(TABLE, SIZE + 70, 2 * SIZE + 70), "sensor")
    settle(RedisLoop(store, "one"), store)
    assert view.river().records.tolist() == [SIZE, 70, SIZE]


def test_neither_a_file_nor_a_handful_of_records_is_cut_by_time(store, sender):
    loop = RedisLoop(store, "one")
    for name, size, live in (("file", 100, False), ("handful", 59, True), ("later", 60, True)):
        sender.send(stream(store, name, group_time=0.01), batch(TABLE, 0, size), name, live=live)
        settle(loop, store, name)
    run_until(loop, lambda: stream_view(store, "later").status().groups, "the cut of the last stream")
    assert [stream_view(store, name).status().groups for name in ("file", "handful")] == [0, 0]
    sender.mark(store.info("file"), End("another file"))
    assert settle(loop, store, "file").status().records == 0
    sender.mark(store.info("file"), End("file"))
    assert settle(loop, store, "file").status().records == 100


def test_a_feed_that_stops_is_reported_silent_until_it_resumes(store, sender):
    info, loop = stream(store, silent_after=0.3), RedisLoop(store, "one")
    view = stream_view(store, "plant")
    sender.send(info, batch(TABLE, 0, 10), "sensor")
    (finding,) = run_until(loop, lambda: view.findings(kind="silent"), "the finding")
    assert (finding.id, finding.active, view.status().state) == (-1, True, "silent")
    sender.send(info, batch(TABLE, 10, 20), "sensor")
    run_until(loop, lambda: not view.finding(-1).active, "the finding to end")
    assert [event.data["active"] for event in view.events() if event.kind == "finding"][:2] == [True, False]


def test_accepting_a_shift_survives_a_crash(store, sender):
    info, loop = stream(store), RedisLoop(store, "one")
    sender.send(info, batch(TABLE, 0, 94 * SIZE), "file")
    shifts = [finding for finding in settle(loop, store).findings(kind="shift") if finding.active]
    for shift in shifts:
        sender.mark(info, Accept(shift.variables, stream_view(store, "plant").incident(shift.incident)))
    settle(loop, store)
    sender.send(info, batch(TABLE), "file")
    view = settle(RedisLoop(store, "one"), store)
    assert shifts
    assert [(view.finding(shift.id).active, view.finding(shift.id).last_group) for shift in shifts] == [
        (False, 93)
    ] * len(shifts)


def test_junk_on_the_bus_is_set_aside_with_its_position_and_cause(store, sender):
    info, bus = stream(store), RedisBus(store.redis)
    whole = messages.encode(info.uid, next(messages.chunks(batch(TABLE, 0, 5), "other")))
    positions = bus.publish("plant", [b"", b"\x80\x04pickle", whole[:200]])
    sender.send(info, batch(TABLE, 0, SIZE), "file")
    view = settle(RedisLoop(store, "one"), store)
    assert [item.position for item in view.rejected()] == positions
    assert all("cannot be read" in item.cause for item in view.rejected())
    assert (view.status().records, view.status().rejected) == (SIZE, 3)


def test_a_stream_that_cannot_write_says_so_stalls_no_other_and_loses_nothing(store, sender, monkeypatch):
    monkeypatch.setattr(processing, "_RETRY_FAILED_AFTER", 0.2)
    broken, healthy, loop = stream(store, "broken"), stream(store, "healthy"), RedisLoop(store, "one")
    store.folder.mkdir()
    store.storage(broken).folder.touch()  # a file where its folder should be
    for info in (broken, healthy):
        sender.send(info, batch(TABLE, 0, 3 * SIZE), "file")
    assert settle(loop, store, "healthy").status().records == 3 * SIZE
    status = stream_view(store, "broken").status()
    assert (status.state, status.pending, "Error" in status.error) == ("failed", 3 * SIZE, True)
    store.storage(broken).folder.unlink()
    status = settle(loop, store, "broken").status()
    assert (status.records, status.error) == (3 * SIZE, None)


def test_messages_lost_from_the_bus_stop_the_stream_instead_of_changing_its_results(store, sender):
    info, loop = stream(store), RedisLoop(store, "one")
    for part in batches(TABLE.slice(0, 1_000), 250):
        sender.send(info, part, "file")
    settle(loop, store)
    store.redis.xdel("anabranch:bus:plant", "0-2")
    error = run_until(
        RedisLoop(store, "one"), lambda: stream_view(store, "plant").status().error, "the error"
    )
    assert "lacks messages" in error


def test_a_full_bus_refuses_senders_and_is_trimmed_behind_the_checkpoint(store, sender, monkeypatch):
    monkeypatch.setattr(redis_streams, "_STREAM_BYTES", 10**6)
    monkeypatch.setattr(processing, "CHECKPOINT_AFTER", 0.1)
    info, loop = stream(store), RedisLoop(store, "one")
    sender.send(info, batch(TABLE), "file")
    assert stream_view(store, "plant").status().queued == len(TABLE)
    with pytest.raises(BusFull, match="20,000 records"):
        sender.check_room(info)
    run_until(loop, lambda: not store.redis.xlen("anabranch:bus:plant"), "the trim")
    sender.check_room(info)
    assert stream_view(store, "plant").status().records == len(TABLE)


def test_the_processor_holds_the_disk_budget(store, sender, redis_url):
    small = Store(redis_url, store.data_dir, DiskBudget(10**6))
    sender.send(stream(store), batch(TABLE), "file")
    run_until(
        RedisLoop(small, "one"),
        lambda: stream_view(store, "plant").status().first_detailed_group > 40,
        "deletion",
    )


def test_a_deleted_stream_leaves_nothing_and_its_messages_do_not_reach_its_namesake(store, sender):
    old, loop, bus = stream(store), RedisLoop(store, "one"), RedisBus(store.redis)
    sender.send(old, batch(TABLE, 0, 1_000), "file")
    settle(loop, store)
    bus.forget("plant")
    store.delete("plant")
    sender.send(old, batch(TABLE, 1_000, 2_000), "file")
    sender.send(stream(store, group_size=50), batch(TABLE, 0, 100), "file")
    status = settle(loop, store).status()
    assert (status.records, status.groups, status.duplicates) == (100, 2, 0)
    assert store.redis.keys(f"*{old.uid}*") == []
    assert not store.storage(old).folder.exists()


def test_the_group_size_can_change_only_until_records_are_sent(store, sender):
    loop = RedisLoop(store, "one")
    stream(store)
    loop.step()
    info, created = store.configure("plant", lambda _: StreamConfig(group_size=50))
    sender.send(info, batch(TABLE, 0, 100), "file")
    assert (settle(loop, store).status().groups, created) == (2, False)
    with pytest.raises(Conflict, match="group size of 50"):
        store.configure("plant", lambda _: StreamConfig(group_size=60))


def test_a_group_too_large_to_checkpoint_is_refused_by_the_sender(store, sender):
    wide = batch(TABLE.select([0] * 60).rename_columns([f"v{index}" for index in range(60)]), 0, 1)
    with pytest.raises(InputError, match="50,000,000 values"):
        sender.send(stream(store, group_size=1_000_000), wide, "file")


def test_records_deleted_by_hand_read_as_expired(store, sender):
    info, loop = stream(store), RedisLoop(store, "one")
    sender.send(info, batch(TABLE, 0, 8 * SIZE), "file")
    view = settle(loop, store)
    shutil.rmtree(store.folder)
    assert view.outliers() == []
    assert view.river().records.sum() == 8 * SIZE
    sender.send(info, batch(TABLE, 8 * SIZE, 9 * SIZE), "file")
    assert settle(loop, store).group(8).rows[0] == 8 * SIZE


def test_a_job_request_is_removed_only_once_it_is_recorded(store):
    bus, recorded = RedisBus(store.redis), []
    bus.publish_job(b"request")
    with pytest.raises(ZeroDivisionError):
        bus.take_job_requests(lambda _: 1 / 0)
    for _ in range(2):
        bus.take_job_requests(recorded.append, wait=0)
    assert recorded == [b"request"]


def test_a_commit_in_the_middle_of_a_status_does_not_hide_its_records(store, sender, monkeypatch):
    sender.send(stream(store), batch(TABLE, 0, SIZE), "file")
    view, loop = stream_view(store, "plant"), RedisLoop(store, "one")
    snapshot = view.storage.snapshot
    assert (view.status().records, view.status().pending) == (0, SIZE)
    monkeypatch.setattr(view.storage, "snapshot", lambda: settle(loop, store) and snapshot())
    status = view.status()
    assert (status.records, status.pending) == (SIZE, 0)


def test_a_marker_left_on_the_bus_does_not_hide_the_records_of_that_commit(store, sender, monkeypatch):
    info, bus = stream(store), RedisBus(store.redis)
    sender.send(info, batch(TABLE, 0, SIZE), "file")
    sender.mark(info, End("file"))
    view, processor, records = (
        stream_view(store, "plant"),
        Processor(store, bus),
        bus.read({"plant": 0}, 1, 0)[0],
    )
    snapshot = view.storage.snapshot
    monkeypatch.setattr(view.storage, "snapshot", lambda: processor.handle(*records) or snapshot())
    status = view.status()
    assert (status.records, status.pending) == (SIZE, 0)


@pytest.mark.parametrize("deleted", [True, False], ids=["the stream is deleted", "Redis is emptied"])
def test_a_commit_to_a_stream_that_is_gone_adds_no_file_and_removes_none(store, sender, deleted):
    info, bus = stream(store), RedisBus(store.redis)
    for part in batches(TABLE.slice(0, 2 * SIZE), SIZE):
        sender.send(info, part, "file")
    processor, folder = Processor(store, bus), store.storage(info).folder
    for message in bus.read({"plant": 0}, 2, 0):
        processor.handle(*message)
    committed = list(folder.iterdir())
    assert committed
    store.delete("plant") if deleted else store.redis.flushall()
    processor.release(["plant"])
    assert list(store.folder.rglob("*")) == ([] if deleted else [folder, *committed])
