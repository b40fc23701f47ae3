"""Jobs' states in Redis.

One sorted set is both the queue and the table of leases: a job's score is the time from which it may be
claimed. A claim moves that time ahead and raises the job's fence. Every later write names its fence, so a
worker that was frozen, and has lost the job, changes nothing. Times come from Redis's clock.
"""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field, computed_field
from redis import Redis

from anabranch.analysis import Estimate
from anabranch.errors import InputError
from anabranch_connectors.jobs.limits import Limits
from anabranch_connectors.jobs.request import JOB_ID, Task
from anabranch_connectors.store.keys import JOB, JOBS, JOBS_DUE, JOBS_WAKE

MAX_ATTEMPTS = 3
# A request may reach us again for as long as the bus keeps it, and must not revive a deleted job.
TOMBSTONE_SECONDS = 30 * 86_400


State = Literal["queued", "running", "done", "failed", "cancelled"]


class Order(BaseModel):
    """An accepted request, as it travels on the bus."""

    format: Literal[1] = 1
    id: str = Field(pattern=JOB_ID)
    submitted: datetime
    task: Task
    limits: Limits
    estimate: Estimate

    @property
    def rank(self) -> int:
        """Its place in the list of jobs: the microsecond of its submission."""
        return round(self.submitted.timestamp() * 1e6)


class Job(BaseModel):
    """A job and how far it is."""

    id: str
    state: State
    analysis: str
    source: str = Field(description="The input, in words.")
    options: dict[str, Any]
    progress: float = Field(0, description="From 0 to 1.")
    stage: str = ""
    seconds_left: float | None = None
    attempts: int = 0
    submitted: datetime
    started: datetime | None = None
    ended: datetime | None = None
    headline: str | None = Field(None, description="The result in one sentence.")
    files: list[str] = Field([], description="The output files, once it is done.")
    error: str | None = None
    order: Order = Field(exclude=True)
    fence: int = Field(0, exclude=True)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def finished(self) -> bool:
        return self.state not in ("queued", "running")


@dataclass(frozen=True)
class Claim:
    order: Order
    fence: int


_NOW = "local clock = redis.call('TIME'); local now = clock[1] + clock[2] / 1e6\n"
_HOLDS = """
local state, fence = unpack(redis.call('HMGET', KEYS[1], 'state', 'fence'))
if state ~= 'running' or fence ~= ARGV[2] then return 0 end
"""
_RECORD = """
if redis.call('EXISTS', KEYS[1]) == 0 then
    redis.call('HSET', KEYS[1], 'order', ARGV[2], 'state', 'queued')
    redis.call('ZADD', KEYS[2], ARGV[3], ARGV[1])
end
if ARGV[4] == 'due' and redis.call('HGET', KEYS[1], 'state') == 'queued' then
    redis.call('ZADD', KEYS[3], 'NX', now, ARGV[1])
    redis.call('LPUSH', KEYS[4], 1)
    redis.call('LTRIM', KEYS[4], 0, 15)
end
"""
_CLAIM = """
for _, id in ipairs(redis.call('ZRANGE', KEYS[1], '-inf', now, 'BYSCORE', 'LIMIT', 0, 16)) do
    local job = ARGV[1] .. id
    if tonumber(redis.call('HGET', job, 'attempts') or 0) >= tonumber(ARGV[3]) then
        redis.call('HSET', job, 'state', 'failed', 'ended', now, 'error', ARGV[4])
        redis.call('ZREM', KEYS[1], id)
    else
        redis.call('HINCRBY', job, 'attempts', 1)
        redis.call('HSET', job, 'state', 'running', 'started', now, 'progress', 0, 'stage', 'Starting')
        redis.call('HDEL', job, 'seconds_left')
        redis.call('ZADD', KEYS[1], now + ARGV[2], id)
        return {redis.call('HGET', job, 'order'), redis.call('HINCRBY', job, 'fence', 1)}
    end
end
"""
_RENEW = """
redis.call('ZADD', KEYS[2], now + ARGV[3], ARGV[1])
redis.call('HSET', KEYS[1], unpack(ARGV, 4))
return 1
"""
# The reply to a first try may be lost, and the second must not tell the worker to discard its results.
_ENDED_BY_CALLER = """
local last = redis.call('HMGET', KEYS[1], 'state', 'fence')
if last[1] == ARGV[4] and last[2] == ARGV[2] then return 1 end
"""
_END = """
redis.call('ZREM', KEYS[2], ARGV[1])
redis.call('HSET', KEYS[1], 'ended', now, unpack(ARGV, 3))
return 1
"""
_RELEASE = """
redis.call('HSET', KEYS[1], 'state', 'queued', 'progress', 0, 'stage', '')
redis.call('HINCRBY', KEYS[1], 'attempts', ARGV[3])
redis.call('ZADD', KEYS[2], 0, ARGV[1])
return 1
"""
_CANCEL = """
local state = redis.call('HGET', KEYS[1], 'state')
if state ~= 'queued' and state ~= 'running' then return 0 end
redis.call('HSET', KEYS[1], 'state', 'cancelled', 'ended', now)
redis.call('ZREM', KEYS[2], ARGV[1])
return 1
"""


class JobStore:
    """Each method is one atomic step. The client must not decode responses."""

    def __init__(self, redis: Redis) -> None:
        self._redis: Any = redis
        self._record = redis.register_script(_NOW + _RECORD)
        self._claim = redis.register_script(_NOW + _CLAIM)
        self._renew = redis.register_script(_NOW + _HOLDS + _RENEW)
        self._end = redis.register_script(_NOW + _ENDED_BY_CALLER + _HOLDS + _END)
        self._release = redis.register_script(_HOLDS + _RELEASE)
        self._cancel = redis.register_script(_NOW + _CANCEL)

    def record(self, payload: bytes, *, due: bool = True) -> None:
        """Takes an order from the bus and lets workers claim it. Taking it again changes nothing.

        With `due` false it is only listed, so that its sender sees it while it is on the bus.
        """
        try:
            order = Order.model_validate_json(payload)
        except ValueError:
            raise InputError("A message on the jobs bus is not a job request of this version.") from None
        arguments: list[Any] = [order.id, payload, order.rank, "due" if due else "listed"]
        self._record([JOB + order.id, JOBS, JOBS_DUE, JOBS_WAKE], arguments)

    def get(self, job_id: str) -> Job | None:
        return _job(self._redis.hgetall(JOB + job_id))

    def newest(self, limit: int, before: int | None = None) -> list[Job]:
        """Jobs from the newest, of those whose rank is below `before`."""
        ids = self._redis.zrevrangebyscore(JOBS, "+inf" if before is None else f"({before}", "-inf", 0, limit)
        with self._redis.pipeline(transaction=False) as reads:
            for job_id in ids:
                reads.hgetall(JOB + job_id.decode())
            return [job for fields in reads.execute() if (job := _job(fields))]

    def unfinished(self) -> int:
        return self._redis.zcard(JOBS_DUE)

    def promised_bytes(self) -> float:
        """What the queued and running jobs are estimated to write."""
        with self._redis.pipeline(transaction=False) as reads:
            for job_id in self._redis.zrange(JOBS_DUE, 0, -1):
                reads.hget(JOB + job_id.decode(), "order")
            return sum(Order.model_validate_json(order).estimate.disk for order in reads.execute() if order)

    def wait(self, seconds: float) -> None:
        """Returns when a job may have arrived, or after this long."""
        if seconds > 0:
            self._redis.blpop([JOBS_WAKE], timeout=seconds)

    def claim(self, lease: float) -> Claim | None:
        """The job that has waited longest, or whose lease has run out. It is the caller's for `lease` s."""
        failure = (
            f"The job's process died {MAX_ATTEMPTS} times, so it was not tried again. "
            "The machine may be out of memory: see the worker's log."
        )
        claimed: Any = self._claim([JOBS_DUE], [JOB, lease, MAX_ATTEMPTS, failure])
        return Claim(Order.model_validate_json(claimed[0]), claimed[1]) if claimed else None

    def renew(
        self, claim: Claim, lease: float, progress: float, stage: str, seconds_left: float | None
    ) -> bool:
        """Extends the lease. False when the job was cancelled or is another's by now."""
        fields = ["progress", progress, "stage", stage, "seconds_left", json.dumps(seconds_left)]
        return self._fenced(self._renew, claim, lease, *fields)

    def succeed(self, claim: Claim, headline: str, files: list[str]) -> bool:
        fields = ["progress", 1, "headline", headline, "files", json.dumps(files)]
        return self._fenced(self._end, claim, "state", "done", *fields)

    def fail(self, claim: Claim, error: str) -> bool:
        return self._fenced(self._end, claim, "state", "failed", "error", error)

    def release(self, claim: Claim, *, counts: bool) -> bool:
        """Puts the job at the head of the queue. A worker that is told to stop uses up no attempt."""
        return self._fenced(self._release, claim, 0 if counts else -1)

    def cancel(self, job_id: str) -> bool:
        """False when the job had already ended."""
        return bool(self._cancel([JOB + job_id, JOBS_DUE], [job_id]))

    def forget(self, job_id: str) -> None:
        with self._redis.pipeline() as step:
            step.delete(JOB + job_id).hset(JOB + job_id, "state", "deleted")
            step.expire(JOB + job_id, TOMBSTONE_SECONDS).zrem(JOBS, job_id).zrem(JOBS_DUE, job_id).execute()

    def _fenced(self, script: Any, claim: Claim, *arguments: Any) -> bool:
        return bool(script([JOB + claim.order.id, JOBS_DUE], [claim.order.id, claim.fence, *arguments]))


def _job(stored: dict[bytes, bytes]) -> Job | None:
    fields: dict[str, Any] = {key.decode(): value.decode() for key, value in stored.items()}
    if "order" not in fields:
        return None
    order = Order.model_validate_json(fields["order"])
    fields["files"] = json.loads(fields.get("files", "[]"))
    fields["seconds_left"] = json.loads(fields.get("seconds_left", "null"))
    if fields["state"] != "running":
        fields |= {"seconds_left": None, "stage": ""}
    task = order.task.model_dump(include={"analysis", "source", "options"})
    return Job.model_validate(fields | task | {"id": order.id, "submitted": order.submitted, "order": order})
