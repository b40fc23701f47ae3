"""The service's settings: one frozen object, passed down. Each has an ANABRANCH_* environment twin."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import unquote, urlsplit

import psutil
from platformdirs import user_data_path
from pydantic import BeforeValidator, ByteSize, DirectoryPath, Field, ValidationError, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from anabranch import InputError
from anabranch_service.setting_types import (
    ClientOptions,
    HostNames,
    Secret,
    Token,
    WebUrl,
    WebUrls,
    is_loopback,
)


def _paths(value: Any) -> Any:
    return value.split(os.pathsep) if isinstance(value, str) else value


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="ANABRANCH_", frozen=True, env_ignore_empty=True)

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65_535)
    data_dir: Path = Field(default_factory=lambda: user_data_path("anabranch"))
    redis: str | None = Field(None, repr=False)
    """A Redis URL. The supervisor fills it in for its children when the server is embedded."""
    kafka: str | None = None
    no_workers: bool = False
    disk_budget: ByteSize = Field(ByteSize(5 * 10**9), ge=10**6)
    """For the records and labels of all streams together."""
    retention_days: float | None = Field(None, gt=0)
    """Records and labels older than this go even when the budget has room."""
    max_body: ByteSize = Field(ByteSize(256 * 2**20), ge=2**20)
    allow_folder: Annotated[list[DirectoryPath], NoDecode, BeforeValidator(_paths)] = []
    """Folders whose files jobs may read. The environment gives them like PATH."""
    max_upload: ByteSize = Field(ByteSize(4 * 10**9), ge=10**4)
    job_memory: ByteSize = Field(
        default_factory=lambda: ByteSize(psutil.virtual_memory().total // 2), ge=10**6
    )
    job_disk: ByteSize | None = Field(None, ge=10**6)
    job_time: float = Field(4 * 3_600, gt=0, le=365 * 86_400)
    job_slots: int = Field(2, ge=1, le=256)
    job_lease: float = Field(10, ge=1)
    """Seconds of silence after which a job's worker counts as dead."""
    job_niceness: int = Field(10, ge=0, le=19)
    token: Token | None = Field(None, repr=False)
    read_token: Token | None = Field(None, repr=False)
    allowed_host: HostNames = []
    public_url: WebUrl | None = None
    """Where people reach the service: for links in alerts, and for the Origin check behind a proxy."""
    log_format: Literal["text", "json"] = "text"
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    kafka_option: ClientOptions = Field({}, repr=False)
    kafka_prefix: str = Field("anabranch", pattern=r"^[A-Za-z0-9._-]{1,200}$")
    kafka_partitions: int = Field(32, ge=1, le=4_096)
    kafka_keep_hours: float = Field(1.0, ge=0, le=24 * 365)
    """How long the bus keeps what is already checkpointed, so that a restored backup can catch up."""
    topics_kafka: str | None = None
    """The cluster of the streams' source and output topics, if it is not the bus's."""
    topics_kafka_option: ClientOptions = Field({}, repr=False)
    webhook: WebUrls = Field([], repr=False)
    webhook_secret: Secret | None = Field(None, repr=False)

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

    def secrets(self) -> list[str]:
        """What must never reach a log."""
        options = [*self.kafka_option.items(), *self.topics_kafka_option.items()]
        hidden = [value for key, value in options if key.endswith(("password", "secret", "key.pem"))]
        password = unquote(urlsplit(self.redis or "").password or "")
        return list(
            filter(None, [self.token, self.read_token, self.webhook_secret, password, *self.webhook, *hidden])
        )


def load_settings(**given: Any) -> Settings:
    """The environment's settings, overridden by those given that are not None."""
    try:
        return Settings(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0]) if first["loc"] else ""
        subject = f"--{name.replace('_', '-')} (ANABRANCH_{name.upper()}): " if name else ""
        raise InputError(f"{subject}{first['msg'].removeprefix('Value error, ')}.") from None
