"""The service's settings: one frozen object, passed down. Each has an ANABRANCH_* environment twin."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qs, unquote, urlsplit

from platformdirs import user_data_path
from pydantic import ByteSize, Field, ValidationError, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from anabranch import InputError
from anabranch_service.hosting.memory import usable_memory
from anabranch_service.hosting.setting_types import (
    ClientOptions,
    Folders,
    Origins,
    PublicUrl,
    RedisUrl,
    Secret,
    Token,
    Webhooks,
    Words,
    is_loopback,
    routed,
)


@dataclass(frozen=True)
class Flag:
    """How a setting shows as an option. A worker lacks those that are only for the `web` process."""

    metavar: str | None
    help: str
    panel: str | None = None
    default: str | None = None
    web: bool = False
    repeats: bool = False


_access = partial(Flag, panel="Access", web=True)
_jobs, _kafka, _alerts, _logs = (partial(Flag, panel=name) for name in ("Jobs", "Kafka", "Alerts", "Logs"))


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="ANABRANCH_", frozen=True, env_ignore_empty=True)

    host: Annotated[str, Flag("TEXT", "Any but a loopback address needs a token.", web=True)] = "127.0.0.1"
    port: Annotated[int, Flag("N", "0 picks a free one.", web=True)] = Field(8000, ge=0, le=65_535)
    data_dir: Annotated[Path, Flag("DIR", "Where results are kept.", default="your data folder")] = Field(
        default_factory=lambda: user_data_path("anabranch")
    )
    redis: Annotated[RedisUrl | None, Flag("URL", "Use this Redis, and start no private one.")] = Field(
        None, repr=False
    )
    """The supervisor fills it in for its children when the server is embedded."""
    redis_memory: Annotated[
        ByteSize, Flag("SIZE", "For all streams in Redis; old history goes first.", default="5GB")
    ] = Field(ByteSize(5 * 10**9), ge=10**6)
    allow_volatile_redis: Annotated[
        bool, Flag(None, "Accept a Redis with no append-only file, which a restart may empty.")
    ] = False
    kafka: Annotated[str | None, Flag("HOSTS", "Carry records on Kafka, not on Redis.")] = None
    no_workers: Annotated[bool, Flag(None, "Leave the work to `anabranch worker`.", web=True)] = False
    disk_budget: Annotated[
        ByteSize, Flag("SIZE", "For stored records; the oldest go first.", default="5GB")
    ] = Field(ByteSize(5 * 10**9), ge=10**6)
    retention_days: Annotated[float | None, Flag("N", "Also delete stored records older than this.")] = Field(
        None, gt=0
    )
    max_body: Annotated[ByteSize, Flag("SIZE", "Of a request with records.", default="256MiB", web=True)] = (
        Field(ByteSize(256 * 2**20), ge=2**20)
    )

    token: Annotated[Token | None, _access("TEXT", "Guards everything. Best given as ANABRANCH_TOKEN.")] = (
        Field(None, repr=False)
    )
    read_token: Annotated[Token | None, _access("TEXT", "A second token, which can change nothing.")] = Field(
        None, repr=False
    )
    allowed_host: Annotated[Words, _access("NAME", "A name to answer to.", repeats=True)] = []
    public_url: Annotated[
        PublicUrl | None, _access("URL", "Where people reach the service. It may have a path.", web=False)
    ] = None
    frame_origin: Annotated[Origins, _access("URL", "A site that may frame the pages.", repeats=True)] = []

    allow_folder: Annotated[Folders, _jobs("DIR", "Jobs may read its files.", web=True, repeats=True)] = []
    max_upload: Annotated[
        ByteSize, _jobs("SIZE", "Of a job's uploads together.", default="4GB", web=True)
    ] = Field(ByteSize(4 * 10**9), ge=10**4)
    job_memory: Annotated[
        ByteSize, _jobs("SIZE", "The most that one job may use.", default="half of this machine's", web=True)
    ] = Field(default_factory=lambda: ByteSize(usable_memory() // 2), ge=10**6)
    job_disk: Annotated[
        ByteSize | None,
        _jobs("SIZE", "For the files of all jobs.", default="half of the room on the disk", web=True),
    ] = Field(None, ge=10**6)
    job_time: Annotated[float, _jobs("SECONDS", "The longest that one job may run.", web=True)] = Field(
        4 * 3_600, gt=0, le=365 * 86_400
    )
    job_slots: Annotated[int, _jobs("N", "Jobs that a worker runs at once.")] = Field(2, ge=1, le=256)
    job_lease: Annotated[float, _jobs("SECONDS", "A worker that is silent so long loses its jobs.")] = Field(
        10, ge=1
    )
    job_niceness: Annotated[int, _jobs("N", "How far jobs give way to streams, from 0 to 19.")] = Field(
        10, ge=0, le=19
    )

    kafka_option: Annotated[
        ClientOptions, _kafka("KEY=VALUE", "A librdkafka option, as for TLS or SASL.", repeats=True)
    ] = Field({}, repr=False)
    kafka_prefix: Annotated[str, _kafka("NAME", "Starts the names of its topics.")] = Field(
        "anabranch", pattern=r"^[A-Za-z0-9._-]{1,200}$"
    )
    kafka_partitions: Annotated[int, _kafka("N", "Of the bus, when it is created.")] = Field(
        32, ge=1, le=4_096
    )
    kafka_replicas: Annotated[
        int | None, _kafka("N", "Of the topics that it creates.", default="3, or all brokers")
    ] = Field(None, ge=1, le=100)
    kafka_keep_hours: Annotated[float, _kafka("N", "How long the bus keeps what is done.")] = Field(
        1, ge=0, le=24 * 365
    )
    """What is already checkpointed lets a restored backup catch up."""
    topics_kafka: Annotated[
        str | None, _kafka("HOSTS", "The cluster of streams' sources and outputs.", default="--kafka")
    ] = None
    topics_kafka_option: Annotated[
        ClientOptions, _kafka("KEY=VALUE", "For --topics-kafka.", repeats=True)
    ] = Field({}, repr=False)
    schema_registry: Annotated[str | None, _kafka("URL", "For topics of Avro, Protobuf or JSON Schema.")] = (
        Field(None, repr=False)
    )

    webhook: Annotated[
        Webhooks, _alerts("[STREAMS=]URL", "Gets each alert as signed JSON.", repeats=True)
    ] = Field([], repr=False)
    notify: Annotated[
        Words, _alerts("[STREAMS=]URL", "An Apprise URL, for chat, paging or mail.", repeats=True)
    ] = Field([], repr=False)
    webhook_secret: Annotated[
        Secret | None, _alerts("TEXT", "Signs them. Best given as ANABRANCH_WEBHOOK_SECRET.")
    ] = Field(None, repr=False)

    log_format: Annotated[Literal["text", "json"], _logs("text|json", "One line for each entry.")] = "text"
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], _logs("LEVEL", "debug, info, warning or error.")
    ] = "info"

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if not self.token and not is_loopback(self.host):
            raise ValueError(
                f"Listening on {self.host} lets other machines in, so it needs a token. "
                "Set ANABRANCH_TOKEN to a long random one, such as `openssl rand -hex 24` prints"
            )
        if self.read_token and self.token in (None, self.read_token):
            raise ValueError("--read-token needs --token too, and the two must differ")
        if self.webhook and not self.webhook_secret:
            raise ValueError("Webhooks are signed, so --webhook needs ANABRANCH_WEBHOOK_SECRET")
        if self.kafka and not self.redis:
            raise ValueError("--kafka needs --redis URL too, where all of its workers keep their results")
        return self

    @property
    def link_base(self) -> str:
        return (self.public_url or f"http://127.0.0.1:{self.port}").rstrip("/")

    def secrets(self) -> list[str]:
        """What must never reach a log."""
        targets = [routed(target)[1] for target in (*self.webhook, *self.notify, self.schema_registry or "")]
        options = [*self.kafka_option.items(), *self.topics_kafka_option.items()]
        hidden = [value for key, value in options if key.endswith(("password", "secret", "key.pem"))]
        url = urlsplit(self.redis or "")
        hidden += [url.password or "", unquote(url.password or ""), *parse_qs(url.query).get("password", ())]
        return list(filter(None, [self.token, self.read_token, self.webhook_secret, *targets, *hidden]))


def load_settings(**given: Any) -> Settings:
    """The environment's settings, overridden by those given that are not None."""
    try:
        return Settings(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0]) if first["loc"] else ""
        subject = f"--{name.replace('_', '-')} (ANABRANCH_{name.upper()}): " if name else ""
        raise InputError(f"{subject}{first['msg'].removeprefix('Value error, ')}.") from None
