"""A Faust application whose consumer starts each partition where its caller says.

Faust undoes a seek made in any of its public hooks, so this overrides internals, and its version is pinned.
"""

import ssl
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import faust
from aiokafka.structs import TopicPartition
from faust.auth import SASLCredentials, SSLCredentials
from faust.transport.drivers import aiokafka as driver
from faust.types import TP

from anabranch import InputError
from anabranch_connectors.kafka.cluster import KafkaCluster

SESSION_SECONDS = 10
MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: Any) -> Any:
        consumer = super()._create_worker_consumer(transport)
        # While a busy partition's messages wait, only idle ones are fetched, which Faust lets take 1.5 s.
        consumer._fetch_max_wait_ms = 100
        return consumer

    async def note_offsets(self, offsets: Mapping[TP, int]) -> None:
        commit = self._ensure_consumer().commit
        await self.call_thread(commit, {TopicPartition(*tp): offset for tp, offset in offsets.items()})


class _Consumer(driver.Consumer):
    def _new_consumer_thread(self) -> _ConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    async def seek_to_committed(self) -> Mapping[TP, int]:
        committed = await super().seek_to_committed()
        assigned = self.assignment()
        starts = {tp: offset for tp, offset in self.app.starts().items() if tp in assigned}  # type: ignore[attr-defined]
        await self.seek_wait({TopicPartition(*tp): offset for tp, offset in starts.items()})
        return {**committed, **starts}

    def on_buffer_full(self, tp: TP) -> None:
        """A full buffer already holds the fetcher back. Faust would also leave the partition for a second."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust would log idle partitions as stalled, and do nothing. The worker has its own watch."""


class _Transport(driver.Transport):
    Consumer = _Consumer


class ResumingApp(faust.App):
    """`starts` gives the offset at which to read each partition. Others start where Kafka says."""

    def __init__(self, group: str, cluster: KafkaCluster, starts: Callable[[], Mapping[TP, int]]) -> None:
        super().__init__(
            group,
            broker=[f"kafka://{address}" for address in cluster.addresses],
            broker_credentials=credentials(cluster.options),
            broker_session_timeout=SESSION_SECONDS,
            broker_heartbeat_interval=1,
            broker_request_timeout=SESSION_SECONDS + 5,
            broker_rebalance_timeout=SESSION_SECONDS + 5,
            consumer_auto_offset_reset="earliest",
            env_prefix="ANABRANCH_FAUST",  # Or a BROKER_URL meant for another program would win.
            key_serializer="raw",
            value_serializer="raw",
            stream_buffer_maxsize=16,
            stream_recovery_delay=0,
            stream_wait_empty=False,
            table_standby_replicas=0,  # Chooses the round-robin assignor.
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,
        )
        self.starts = starts

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self, loop=self.loop)

    def _create_directories(self) -> None:
        """There are no tables, and the working folder may be read-only."""

    async def note_offsets(self, offsets: Mapping[TP, int]) -> None:
        """Commits to Kafka, for lag tools. Unlike Faust's own commit, a failure does not end the app."""
        await self.consumer._thread.note_offsets(offsets)  # type: ignore[attr-defined]


def credentials(options: Mapping[str, str]) -> SASLCredentials | SSLCredentials | None:
    """Faust's client is not librdkafka, so the options for TLS and SASL are translated."""
    protocol = options.get("security.protocol", "plaintext").upper()
    context = _tls_context(options) if protocol.endswith("SSL") else None
    if not protocol.startswith("SASL"):
        return SSLCredentials(context) if context else None
    mechanism = options.get("sasl.mechanism") or options.get("sasl.mechanisms", "GSSAPI")
    if mechanism not in MECHANISMS:
        raise InputError(f"sasl.mechanism is {mechanism}, but the bus needs one of {', '.join(MECHANISMS)}.")
    return SASLCredentials(
        username=options.get("sasl.username"),
        password=options.get("sasl.password"),
        ssl_context=context,
        mechanism=mechanism,
    )


def _tls_context(options: Mapping[str, str]) -> ssl.SSLContext:
    if "ssl.keystore.location" in options:
        raise InputError("The bus cannot use ssl.keystore.location. Give the certificate and its key as PEM.")
    location = options.get("ssl.ca.location", "probe")
    authority = {} if location == "probe" else {"capath" if Path(location).is_dir() else "cafile": location}
    try:
        context = ssl.create_default_context(cadata=options.get("ssl.ca.pem"), **authority)  # type: ignore[arg-type]
        chain = [
            Path(path).read_text()
            if (path := options.get(f"ssl.{part}.location"))
            else options.get(f"ssl.{part}.pem")
            for part in ("certificate", "key")
        ]
        if chain[0]:
            with tempfile.NamedTemporaryFile("w") as file:  # Python reads a chain only from a file.
                print(*filter(None, chain), sep="\n", file=file, flush=True)
                context.load_cert_chain(file.name, password=options.get("ssl.key.password", ""))
    except (OSError, UnicodeError) as error:
        raise InputError(f"Kafka's certificates or key cannot be read: {error}") from None
    context.check_hostname = options.get("ssl.endpoint.identification.algorithm") != "none"
    if options.get("enable.ssl.certificate.verification", "true").lower() == "false":
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context
