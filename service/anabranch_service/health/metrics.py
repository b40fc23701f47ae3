"""Prometheus metrics. They are read from Redis at each scrape, so any web process speaks for all workers."""

from collections.abc import Iterator
from contextlib import suppress

import redis
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from anabranch_connectors.jobs.store import JobStore
from anabranch_service.alerts.outbox import alert_counts
from anabranch_service.health.checkup import check
from anabranch_service.hosting.runtime import Runtime

_OF_STREAMS = (
    (Counter, "records", "records", "Records processed."),
    (Counter, "groups", "groups", "Groups processed."),
    (Counter, "outliers", "outliers", "Outliers in the full space."),
    (Counter, "incidents", "incidents", "Incidents raised."),
    (Counter, "alerts", "alerts", "Incidents that became alerts."),
    (Gauge, "open_incidents", "open_incidents", "Incidents that are open."),
    (Gauge, "open_alerts", "open_alerts", "Open incidents that became alerts."),
    (Gauge, "surprise", "surprise", "The newest record's surprise."),
    (Counter, "rejected_records", "rejected", "Records and messages set aside."),
    (Counter, "duplicate_records", "duplicates", "Records that came again, and were dropped."),
    (Gauge, "queued_records", "queued", "Records on the bus."),
    (Gauge, "waiting_records", "waiting", "Records that wait for their group to close."),
    (Gauge, "lag_seconds", "lag", "How long the oldest queued record has been on the bus."),
    (Gauge, "window", "window", "The open window's id."),
    (Gauge, "last_record_timestamp_seconds", "last_record_at", "When the last processed record was sent."),
    (Gauge, "silent", "silent", "1 while the feed is silent."),
    (Gauge, "stopped", "error", "1 while the stream is stopped by an error."),
)


class ServiceMetrics(Collector):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def collect(self) -> Iterator[Metric]:
        checkup = check(self._runtime)
        health = checkup.health
        yield Gauge("anabranch_healthy", "0 while /healthz reports failure.", health.status != "failing")
        yield Gauge("anabranch_ready", "1 while Redis and the bus answer.", health.ready)
        yield Gauge("anabranch_problems", "Problems that /healthz lists.", len(health.problems))
        yield Gauge("anabranch_redis_up", "1 while Redis answers.", checkup.redis_up)
        if not checkup.redis_up:
            return
        yield Gauge("anabranch_processors", "Processors at work.", health.processors)
        for kind, name, field, meaning in _OF_STREAMS:
            family = kind(f"anabranch_{name}", meaning, labels=["stream"])
            for stream in checkup.streams:
                value = bool(stream.error) if field == "error" else getattr(stream, field)
                if value is not None:
                    family.add_metric([stream.name], value)
            yield family
        cpu = Counter("anabranch_worker_cpu_seconds", "CPU time used.", labels=["role", "worker"])
        memory = Gauge("anabranch_worker_memory_bytes", "Resident memory.", labels=["role", "worker"])
        for beat in checkup.beats:
            cpu.add_metric([beat.role, beat.worker], beat.cpu_seconds)
            memory.add_metric([beat.role, beat.worker], beat.memory_bytes)
        yield from (cpu, memory)
        with suppress(redis.RedisError):
            yield from self._from_redis()

    def _from_redis(self) -> Iterator[Metric]:
        client = self._runtime.redis
        yield Gauge(
            "anabranch_redis_memory_bytes", "Memory that Redis uses.", client.info("memory")["used_memory"]
        )
        yield Gauge("anabranch_unfinished_jobs", "Jobs queued or running.", JobStore(client).unfinished())
        calls = Counter("anabranch_webhook_calls", "Calls of webhooks.", labels=["outcome"])
        for outcome, count in alert_counts(client).items():
            calls.add_metric([outcome], count)
        yield calls
