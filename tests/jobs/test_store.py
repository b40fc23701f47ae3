from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from redis import Redis

from anabranch import InputError
from anabranch.analysis import Estimate
from anabranch_connectors.jobs.limits import Limits
from anabranch_connectors.jobs.request import Task
from anabranch_connectors.jobs.store import JobStore, Order
from testbed.service import redis_server

LONG, LAPSED = 600, -1


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    with redis_server(tmp_path_factory.mktemp("redis")) as url, Redis.from_url(url) as client:
        yield client


@pytest.fixture
def store(redis):
    redis.flushall()
    return JobStore(redis)


def name(number):
    return f"{number:012x}"


def order(number):
    return (
        Order(
            id=name(number),
            submitted=datetime(2025, 1, 1, tzinfo=UTC) + timedelta(microseconds=number),
            task=Task(analysis="bootstrap", source="a.nc", options={}),
            limits=Limits(memory=10**9),
            estimate=Estimate(1, 1, 1, "Lower it."),
        )
        .model_dump_json()
        .encode()
    )


def test_a_job_can_be_claimed_only_once_the_bus_has_delivered_it(store):
    store.record(order(1), due=False)
    assert store.get(name(1)).state == "queued"
    assert store.claim(LONG) is None
    store.record(order(1))
    assert store.claim(LONG).order.id == name(1)


def test_a_request_that_arrives_again_runs_once(store):
    store.record(order(1))
    claim = store.claim(LONG)
    store.record(order(1))
    assert store.claim(LONG) is None
    store.succeed(claim, "Fine.", ["result.nc"])
    store.record(order(1))
    assert store.claim(LONG) is None
    assert store.get(name(1)).files == ["result.nc"]


def test_a_request_that_arrives_again_does_not_revive_a_deleted_job(store, redis):
    store.record(order(1))
    store.forget(name(1))
    store.record(order(1))
    assert (store.get(name(1)), store.claim(LONG), store.newest(10)) == (None, None, [])
    assert all(redis.ttl(key) > 0 for key in redis.keys("anabranch:job:*"))


def test_racing_workers_get_each_job_once(store):
    for number in range(30):
        store.record(order(number))
    with ThreadPoolExecutor(6) as workers:
        claims = list(workers.map(lambda _: store.claim(LONG), range(60)))
    assert sorted(claim.order.id for claim in claims if claim) == [name(number) for number in range(30)]


def test_jobs_are_claimed_in_the_order_of_arrival(store):
    for number in (7, 3, 5):
        store.record(order(number))
    assert [store.claim(LONG).order.id for _ in range(3)] == [name(7), name(3), name(5)]


def test_a_worker_that_lost_its_lease_changes_nothing(store):
    store.record(order(1))
    stale, current = store.claim(LAPSED), store.claim(LONG)
    before = store.get(name(1))
    assert not store.renew(stale, LONG, 0.9, "Stale", 1)
    assert not store.succeed(stale, "Stale.", [])
    assert not store.fail(stale, "Stale.")
    assert not store.release(stale, counts=True)
    assert store.get(name(1)) == before
    assert store.succeed(current, "Fine.", [])
    assert not store.succeed(stale, "Stale.", [])
    assert store.get(name(1)).headline == "Fine."


def test_a_late_renewal_keeps_a_job_that_nobody_took(store):
    store.record(order(1))
    assert store.renew(store.claim(LAPSED), LONG, 0.5, "Working", 12)
    assert store.claim(LONG) is None
    job = store.get(name(1))
    assert (job.progress, job.stage, job.seconds_left, job.attempts) == (0.5, "Working", 12, 1)


def test_success_can_be_reported_again_after_a_lost_reply(store):
    store.record(order(1))
    claim = store.claim(LONG)
    assert store.succeed(claim, "Fine.", [])
    assert store.succeed(claim, "Fine.", [])


def test_a_job_is_retried_twice_and_then_fails(store):
    store.record(order(1))
    assert [store.claim(LAPSED).fence for _ in range(3)] == [1, 2, 3]
    assert store.claim(LONG) is None
    job = store.get(name(1))
    assert (job.state, job.attempts, store.unfinished()) == ("failed", 3, 0)
    assert "died 3 times" in job.error


def test_an_orderly_stop_uses_up_no_attempt(store):
    store.record(order(1))
    for _ in range(5):
        assert store.release(store.claim(LONG), counts=False)
    assert store.claim(LONG).fence == 6
    assert store.get(name(1)).attempts == 1


def test_a_cancel_stops_queued_and_running_jobs_but_leaves_a_result(store):
    for number in (1, 2, 3):
        store.record(order(number))
    done, running = store.claim(LONG), store.claim(LAPSED)
    store.succeed(done, "Fine.", [])
    assert [store.cancel(name(number)) for number in (1, 2, 3)] == [False, True, True]
    assert not store.renew(running, LONG, 0.5, "", 1)
    assert not store.succeed(running, "Late.", [])
    assert store.claim(LONG) is None
    assert [job.state for job in store.newest(10)] == ["cancelled", "cancelled", "done"]


def test_the_list_goes_on_where_a_page_ended(store):
    for number in range(5):
        store.record(order(number))
    first = store.newest(2)
    rest = store.newest(10, before=first[-1].order.rank)
    assert [job.id for job in first + rest] == [name(number) for number in (4, 3, 2, 1, 0)]


@pytest.mark.parametrize(
    "payload",
    [
        b"",
        b"\xff",
        order(1).replace(b'"format":1', b'"format":2'),
        order(1).replace(name(1).encode(), b"../x"),
    ],
    ids=["empty", "binary", "newer", "path"],
)
def test_a_message_that_is_no_request_is_refused(store, payload):
    with pytest.raises(InputError, match="not a job request"):
        store.record(payload)
    assert store.newest(10) == []


def test_only_unfinished_jobs_are_promised_disk(store):
    for number in (1, 2, 3):
        store.record(order(number))
    store.succeed(store.claim(LONG), "Fine.", ["result.nc"])
    store.claim(LONG)
    assert store.promised_bytes() == 2
